//! What controllers make of sample parents.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    Findings, Severity, fields,
    object::{Flaw, Object},
    templates::Output,
};
use crate::{
    controller::{Definition, Sample},
    engine::Owner,
    render::{Manifest, Renderer, manifests_in},
    text, yaml,
};

/// The folder of a charm whose files are always checked.
const FOLDER: &str = "parents";

struct Checker<'a> {
    renderer: &'a Renderer<'a>,
    /// The charm's own objects, among which a parent's CRD may be.
    objects: &'a [&'a Value],
    findings: &'a mut Findings,
    /// The file at hand.
    file: String,
}

/// Checks the charm's own samples, and the `given` files.
pub fn check(renderer: &Renderer, objects: &[&Value], given: &[PathBuf], findings: &mut Findings) {
    let charm = renderer.charm;
    let mut files = given.to_vec();
    if !charm.spec.controllers.is_empty() {
        let entries = fs::read_dir(charm.dir.join(FOLDER)).into_iter().flatten();
        let is_yaml = |path: &PathBuf| {
            path.extension()
                .is_some_and(|end| end == "yaml" || end == "yml")
        };
        files.extend(entries.flatten().map(|entry| entry.path()).filter(is_yaml));
    }
    let mut checker = Checker {
        renderer,
        objects,
        findings,
        file: String::new(),
    };
    for path in files {
        let shown = path.strip_prefix(&charm.dir).unwrap_or(&path);
        checker.file = shown.display().to_string();
        if let Err(error) = checker.file_at(&path) {
            checker.add(Severity::Error, "invalid-file", format!("{error:#}"));
        }
    }
}

impl Checker<'_> {
    fn file_at(&mut self, path: &Path) -> Result<()> {
        let text = text::read(path)?;
        let parents = manifests_in(&text)?;
        ensure!(!parents.is_empty(), "it holds no object");
        for parent in &parents {
            let definition = Definition::among(self.objects, parent.api_version(), parent.kind());
            let schema = definition.map_or(&Value::Null, |definition| definition.schema);
            self.fields_of(parent, schema, &text);
            match Sample::all(self.renderer, parent, self.objects) {
                Ok(samples) => {
                    for sample in samples {
                        self.sample(parent, sample, schema);
                    }
                }
                Err(error) => {
                    let message = format!("{error:#} (for {})", name_of(parent));
                    self.add(Severity::Error, "render", message);
                }
            }
        }
        Ok(())
    }

    fn fields_of(&mut self, parent: &Manifest, schema: &Value, text: &str) {
        let mut content = parent.object.clone();
        if let Some(fields) = content.as_object_mut() {
            fields.retain(|key, _| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        }
        let document: String = text.split_inclusive('\n').skip(parent.line - 1).collect();
        for flaw in fields::check_against(schema, &content, "") {
            let line = parent.line + yaml::line_at(&document, &flaw.path).unwrap_or(1) - 1;
            let message = format!("line {line}: {}: {}", name_of(parent), flaw.message);
            self.add(flaw.severity, flaw.rule, message);
        }
    }

    fn sample(&mut self, parent: &Manifest, sample: Sample, schema: &Value) {
        let controller = sample.controller();
        if let Some(stop) = &sample.stop {
            let message = format!("{} goes no further: {stop}", name_of(parent));
            self.add(Severity::Note, "not-rendered", message);
        }
        if let (Some(status), Some(declared)) = (&sample.status, &controller.status) {
            let schema = &schema["properties"]["status"];
            for flaw in fields::check_against(schema, status, "status") {
                let message = format!("templates/{}: {}", declared.template, flaw.message);
                self.add(flaw.severity, flaw.rule, message);
            }
        }
        let owner = Owner::new(&self.renderer.namespace, &controller.name);
        for (file, manifests) in sample.children {
            let output = Output {
                file,
                manifests,
                is_active: true,
            };
            for child in &output.manifests {
                let mut flaws = fields::check(&child.object);
                let is_listed = controller
                    .children
                    .iter()
                    .any(|listed| (listed.group(), &*listed.kind) == (child.group(), child.kind()));
                if !is_listed {
                    let message = "its kind is not among the controller's `children`";
                    flaws.push(Flaw::error("unlisted-child", "kind", message.into()));
                }
                Object::new(&output, child, &owner).report(flaws, self.renderer, self.findings);
            }
        }
    }

    fn add(&mut self, severity: Severity, rule: &'static str, message: String) {
        self.findings
            .in_file(severity, rule, &self.file, "", message);
    }
}

fn name_of(parent: &Manifest) -> String {
    format!("{}/{}", parent.kind(), parent.name())
}
