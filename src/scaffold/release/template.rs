//! An object as a template that gives it back, in the application's namespace.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    objects::HOME,
    phases::{self, HISTORY, Phase, Runs},
};
use crate::{
    engine::marks,
    render::{Manifest, OMIT, helm},
    scaffold::manifests::{has_delimiters, raw},
    yaml,
};

/// The annotation that a hook's pod has, so that the hook runs again in each release.
const RELEASE: &str = "kubecharm/release";
/// Stands for the expression that says whether a hook is omitted, until the template is written.
const OMITS: &str = "zkcomitz";
const HEADING: &str = "# `kubecharm import` replaces this file. To change the object, patch it.\n";

/// The files of every phase, by path. `digest` is that of the release.
pub fn all(phases: &[Phase], digest: &str) -> BTreeMap<String, String> {
    // The ConfigMap tells of an upgrade both before and after it is applied.
    let is_upgraded = format!("lookups.{HISTORY} and lookups.{HISTORY}.data.first != \"{digest}\"");
    let mut files = BTreeMap::new();
    for phase in phases {
        if phase.name == HISTORY {
            let text = format!(
                "{HEADING}apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{{{ app_name ~ \"-{HISTORY}\" }}}}\n\
                 data:\n  first: {{{{ \"upgraded\" if {is_upgraded} else \"{digest}\" }}}}\n"
            );
            files.insert(format!("{HISTORY}/{HISTORY}.yaml.j2"), text);
        }
        for manifest in &phase.objects {
            let (before, after) = match phases::runs(manifest) {
                Some(Runs::OnceUpgraded) => ("true", "false"),
                _ => ("false", "true"),
            };
            let omits = format!("{{{{ \"{after}\" if {is_upgraded} else \"{before}\" }}}}");
            let text =
                to_jinja(&yaml::to_string(&prepared(manifest, digest))).replace(OMITS, &omits);
            let mut path = format!("{}/{}", phase.name, stem_of(manifest));
            while files.contains_key(&format!("{path}.yaml.j2")) {
                path += "_";
            }
            files.insert(format!("{path}.yaml.j2"), format!("{HEADING}{text}"));
        }
    }
    files
}

/// A name that any file system takes.
fn stem_of(manifest: &Manifest) -> String {
    let name = format!("{}-{}", manifest.kind(), manifest.name()).replace(HOME, "model");
    let name = name
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    name.chars().take(200).collect()
}

/// The object without what speaks to Helm, and with what makes a Job run again.
fn prepared(manifest: &Manifest, digest: &str) -> Value {
    let mut object = manifest.object.clone();
    if matches!(manifest.kind(), "Job" | "Pod") {
        object["metadata"]["annotations"][marks::RECREATE] = "true".into();
    }
    if manifest.kind() == "Job"
        && phases::runs(manifest).is_some()
        && object["spec"]["template"].is_object()
    {
        object["spec"]["template"]["metadata"]["annotations"][RELEASE] = digest.into();
    }
    let metadata = &mut object["metadata"];
    if phases::runs(manifest).is_some_and(|runs| runs != Runs::Always) {
        metadata["annotations"][OMIT] = OMITS.into();
    }
    if let Some(annotations) = metadata
        .get_mut("annotations")
        .and_then(Value::as_object_mut)
    {
        annotations.retain(|key, _| !key.starts_with(helm::HOOK));
    }
    if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
        labels.retain(|key, value| key != marks::MANAGED_BY || value != "Helm");
    }
    object
}

/// Turns YAML into a template that fills in the namespace. That is a DNS label, so it is safe within any
/// scalar, but alone it may need quotes.
fn to_jinja(text: &str) -> String {
    let literal = |text: &str| {
        if has_delimiters(text) || text.ends_with('{') {
            raw(text)
        } else {
            text.to_owned()
        }
    };
    let mut jinja = String::new();
    // Where the lines of a block scalar must be indented beyond, while in one.
    let mut block = None;
    for line in text.lines() {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let is_in_block = block.is_some_and(|outer| line.is_empty() || indent >= outer);
        if !is_in_block {
            let is_opening = line.ends_with(" |") || line.ends_with(" |-");
            let key = line.trim_start_matches([' ', '-']);
            let depth = if key.starts_with('|') {
                line.len() - key.len()
            } else {
                line.len() - key.len() + 2
            };
            block = is_opening.then_some(depth);
        }
        let is_whole_value =
            line.ends_with(&format!(": {HOME}")) || line.ends_with(&format!("- {HOME}"));
        let (line, end) = match line.strip_suffix(HOME) {
            Some(start) if is_whole_value && !is_in_block => (start, "{{ namespace }}\n"),
            _ => (line, "\n"),
        };
        let pieces: Vec<_> = line.split(HOME).map(literal).collect();
        jinja.extend([&pieces.join("{{ namespace | safe }}"), end]);
    }
    jinja
}
