//! Someone else's release as the files under `templates/upstream/`.
//!
//! A [`Release`] is read from its `origin`, perhaps through `helm`. Its objects move to the application's
//! `namespace`, fall into `phases`, and each becomes a `template`. `new_charm` writes a charm around
//! them, and `update` swaps them into one that exists, and gives the `changes`.
//!
//! The same release gives the same files. Of the author's files, only the `steps` of `charm.yaml` are
//! ever edited. Whatever is left out, or may not work, is said.

mod changes;
mod helm;
mod namespace;
mod new_charm;
mod origin;
mod phases;
mod random;
mod steps;
mod template;
mod update;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;

pub use self::{changes::Changes, new_charm::draft, origin::Origin, update::update};
use self::{helm::Chart, phases::Phase};
use crate::{
    charm::Upstream,
    engine::{ObjectId, Owner},
    render::Manifest,
};

/// The folder under `templates/` that is the release's.
const FOLDER: &str = "upstream";
/// Stands for the application's namespace until the templates are written. Short, as charts cut names.
const HOME: &str = "zkcnsz";

struct Release {
    objects: Vec<Manifest>,
    /// If Helm rendered it.
    chart: Option<Chart>,
    /// The fields that Helm fills anew each time.
    random: Vec<random::Field>,
    advice: Vec<String>,
}

/// What a release adds to a charm.
struct Layout {
    phases: Vec<Phase>,
    /// By their paths under the release's folder.
    templates: BTreeMap<String, String>,
}

impl Release {
    fn read(charm: &str, origin: &Origin, upstream: &Upstream) -> Result<Self> {
        let mut release = Self {
            objects: Vec::new(),
            chart: None,
            random: Vec::new(),
            advice: Vec::new(),
        };
        let mut again = None;
        if let Origin::Chart { chart, version } = origin {
            ensure!(
                upstream.namespace.is_none(),
                "a chart is rendered for the application's namespace, so it takes no other"
            );
            let helm = helm::Call {
                chart,
                version: version.as_deref(),
                release: upstream.release.as_deref().unwrap_or(charm),
                values: &upstream.values,
            };
            release.objects = helm.render()?;
            again = Some(helm.render()?);
            release.chart = Some(helm.describe()?);
        } else {
            release.objects = origin.manifests(&mut release.advice)?;
            let home = upstream.namespace.as_deref();
            namespace::move_home(&mut release.objects, home, &mut release.advice)?;
        }
        phases::leave_out_others(&mut release.objects, &mut release.advice);
        ensure!(
            !release.objects.is_empty(),
            "{origin} holds no Kubernetes manifests"
        );
        namespace::settle(&mut release.objects, &mut release.advice);
        if let Some(mut again) = again {
            phases::leave_out_others(&mut again, &mut Vec::new());
            namespace::settle(&mut again, &mut Vec::new());
            release.random = random::between(&release.objects, &again);
        }
        let advice = random::advice(&release.objects, &release.random, release.chart.is_some());
        release.advice.extend(advice);
        Ok(release)
    }

    fn layout(&self) -> Result<Layout> {
        let phases = phases::of(&self.objects, self.chart.is_some())?;
        let digest = random::digest_without(&self.objects, &self.random);
        let templates = template::all(&phases, &digest);
        Ok(Layout { phases, templates })
    }

    /// Those of its objects and pods that Juju would take for its own, were the application so named.
    fn clashes_as(&self, app: &str) -> Vec<String> {
        let owner = Owner::new(HOME, app);
        let mut clashes = Vec::new();
        for manifest in &self.objects {
            let namespace = manifest.namespace().unwrap_or(HOME);
            let id = ObjectId::new(
                (manifest.group(), manifest.kind()),
                Some(namespace),
                manifest.name(),
            );
            let labels = &manifest.object["spec"]["template"]["metadata"]["labels"];
            if owner.is_jujus(&id) || owner.is_fatal_under_juju_3(&id) {
                clashes.push(name_of(manifest));
            } else if namespace == HOME && labels["app.kubernetes.io/name"] == app {
                clashes.push(format!("the pods of {}", name_of(manifest)));
            }
        }
        clashes
    }

    /// A name for the application under which Juju and the release keep out of each other's way.
    /// If that is not the charm's, the advice says so.
    fn choose_app(&mut self, charm: &str) -> String {
        let clashes = self.clashes_as(charm);
        if clashes.is_empty() {
            return charm.to_owned();
        }
        let mut app = format!("{charm}-k8s");
        while !self.clashes_as(&app).is_empty() {
            app += "-app";
        }
        self.advice.push(format!(
            "In an application named {charm}, Juju would take these for its own: {}. \
             Name the application otherwise: juju deploy ./{charm}.charm {app} --trust",
            clashes.join(", ")
        ));
        app
    }
}

/// Such as `Service/web`, with the namespace if that is another than the application's.
fn name_of(manifest: &Manifest) -> String {
    let name = match manifest.namespace().filter(|namespace| *namespace != HOME) {
        Some(namespace) => format!("{}/{namespace}/{}", manifest.kind(), manifest.name()),
        None => format!("{}/{}", manifest.kind(), manifest.name()),
    };
    name.replace(HOME, "$MODEL")
}

/// Calls `visit` with each string of a value, and the key that it lies under. For a variable's value
/// that is the variable's name, and for a selector's values their key.
fn each_string(value: &mut Value, key: &str, visit: &mut dyn FnMut(&str, &mut String)) {
    match value {
        Value::String(text) => visit(key, text),
        Value::Array(items) => {
            let mut flag = None;
            for item in items {
                each_string(item, flag.as_deref().unwrap_or(key), visit);
                let text = item
                    .as_str()
                    .filter(|text| text.starts_with('-') && !text.contains('='));
                flag = text.map(str::to_owned);
            }
        }
        Value::Object(fields) => {
            let subject = fields.get("name").or(fields.get("key"));
            let subject = subject.and_then(Value::as_str).map(str::to_owned);
            for (key, field) in fields {
                match (key.as_str(), &subject) {
                    ("description", _) => {}
                    ("value" | "values", Some(subject)) => each_string(field, subject, visit),
                    _ => each_string(field, key, visit),
                }
            }
        }
        _ => {}
    }
}
