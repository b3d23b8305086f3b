//! Someone else's release as a charm: a Helm `chart` as it is, or manifests as the files under `templates/upstream/`.
//!
//! A [`Release`] of manifests is read from its `origin`. Its objects move to the application's `namespace`,
//! and each becomes a `template`. `new_charm` writes a charm around either kind, and `update` swaps a newer one
//! into a charm that exists, and gives the `changes`.
//!
//! The same release gives the same files, and none of the author's files is ever edited. Whatever is left out, or
//! may not work, is said.

mod changes;
mod chart;
mod namespace;
mod new_charm;
mod objects;
mod origin;
mod template;
mod update;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use objects::{HOME, name_of};

pub use self::{changes::Changes, new_charm::draft, origin::Origin, update::update};
use crate::{
    engine::{ObjectId, Owner},
    helm,
    render::Manifest,
};

struct Release {
    objects: Vec<Manifest>,
    advice: Vec<String>,
}

impl Release {
    /// `home` is the namespace that becomes the application's.
    fn read(origin: &Origin, home: Option<&str>) -> Result<Self> {
        let mut advice = Vec::new();
        let mut objects = origin.manifests(&mut advice)?;
        namespace::move_home(&mut objects, home, &mut advice)?;
        for hook in objects.extract_if(.., |each| helm::is_for_another_time(&each.object)) {
            let events = helm::hook_events(&hook.object).join(", ");
            advice.push(format!(
                "Left out: {}, Helm's hook for {events}.",
                name_of(&hook)
            ));
        }
        ensure!(
            !objects.is_empty(),
            "{origin} holds no Kubernetes manifests"
        );
        let mut seen = HashSet::new();
        objects.retain(|each| seen.insert(each.object.to_string()));
        namespace::settle(&mut objects, &mut advice);
        let is_helms = |each: &Manifest| {
            let has_data = each.kind() == "Secret"
                && each.object["metadata"]["labels"]
                    .to_string()
                    .to_lowercase()
                    .contains("helm");
            has_data || !helm::hook_events(&each.object).is_empty()
        };
        if objects.iter().any(is_helms) {
            advice.push(
                "This is Helm's output. Its hooks are applied with the rest, and every deployment would share a \
                 random value in its Secrets. Give --from the chart itself."
                    .into(),
            );
        }
        Ok(Self { objects, advice })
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
