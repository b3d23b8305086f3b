//! A part of an object, to be merged into it.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::merge::merge;
use crate::{
    pod_template,
    render::{Manifest, manifest::Identity},
    text, yaml,
};

/// The kind of a patch without a name, which picks all of [`pod_template::KINDS`].
const EVERY_WORKLOAD: &str = "Workload";

/// A partial object to merge into a rendered one. Its `kind` and `metadata.name` pick that object.
#[derive(Clone)]
pub struct Patch {
    fields: Value,
    /// The option or the file that holds it.
    pub origin: String,
}

impl Patch {
    /// Parses the patches in `text`, which is a list, a single patch, or several documents.
    pub fn all_in(text: &str, origin: &str) -> Result<Vec<Self>> {
        let mut patches = Vec::new();
        for document in yaml::documents(text)? {
            let items = match document.value {
                Value::Array(items) => items,
                single => vec![single],
            };
            for fields in items {
                let origin = origin.to_owned();
                let patch = Self { fields, origin };
                patch.check(patches.len() + 1)?;
                patches.push(patch);
            }
        }
        Ok(patches)
    }

    fn check(&self, number: usize) -> Result<()> {
        let is_aimed = !self.kind().is_empty() && !self.name().is_empty();
        ensure!(
            is_aimed || self.is_for_every_workload(),
            "patch {number} needs a kind and a metadata.name, or `kind: {EVERY_WORKLOAD}`"
        );
        ensure!(
            self.fields["$patch"].is_null() || (self.deletes() && is_aimed),
            "patch {number}: `$patch` can only be `delete`, for one named object"
        );
        Ok(())
    }

    fn kind(&self) -> &str {
        self.fields["kind"].as_str().unwrap_or_default()
    }

    /// The name of the object that it picks, which is empty in a patch for every workload.
    pub fn name(&self) -> &str {
        self.fields["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn namespace(&self) -> Option<&str> {
        let namespace = self.fields["metadata"]["namespace"].as_str();
        namespace.filter(|namespace| !namespace.is_empty())
    }

    fn is_for_every_workload(&self) -> bool {
        self.kind() == EVERY_WORKLOAD && self.name().is_empty()
    }

    /// Whether the patch drops its whole object, by `$patch: delete`.
    pub fn deletes(&self) -> bool {
        self.fields["$patch"] == "delete"
    }

    /// Whether the patch is for this object. Namespaces are compared only if both have one.
    pub fn picks(&self, (kind, name, namespace): Identity) -> bool {
        if let (Some(wanted), Some(namespace)) = (self.namespace(), namespace)
            && wanted != namespace
        {
            return false;
        }
        if self.is_for_every_workload() {
            return pod_template::KINDS.contains(&kind);
        }
        (self.kind(), self.name()) == (kind, name)
    }

    /// Merges the patch into the object, and fails if the result is no valid manifest.
    pub fn merge_into(&self, manifest: &mut Manifest) -> Result<()> {
        let mut changes = self.fields.clone();
        // A patch picks its object by these, and cannot move it.
        take(&mut changes, "apiVersion");
        take(&mut changes, "kind");
        if let Some(metadata) = changes.get_mut("metadata") {
            take(metadata, "namespace");
        }
        // Such a patch is written as for a Deployment, and these two keep their pod elsewhere.
        if self.is_for_every_workload()
            && matches!(manifest.kind(), "CronJob" | "Pod")
            && let Some(mut spec) = take(&mut changes, "spec")
        {
            if manifest.kind() == "CronJob" {
                changes["spec"]["jobTemplate"]["spec"] = spec;
            } else if let Some(pod) = take(&mut spec, "template") {
                merge(&mut manifest.object, pod, "", false)?;
            }
        }
        let is_service = manifest.kind() == "Service" && manifest.api_version() == "v1";
        merge(&mut manifest.object, changes, "", is_service)?;
        manifest.check()
    }

    /// The message for a patch that picks none of `objects`, with the nearest name if there is one.
    pub fn why_unmatched(&self, objects: &[Identity]) -> String {
        if self.is_for_every_workload() {
            return "the charm has no workload to patch".into();
        }
        let wanted = format!("{}/{}", self.kind(), self.name());
        let known: Vec<_> = objects
            .iter()
            .map(|(kind, name, _)| format!("{kind}/{name}"))
            .collect();
        if let Some(namespace) = self.namespace()
            && known.contains(&wanted)
        {
            return format!("{wanted} is not in the namespace {namespace}");
        }
        let hint = text::did_you_mean(&wanted, known.iter().map(String::as_str));
        format!("the charm has no {wanted} to patch{hint}")
    }
}

fn take(map: &mut Value, key: &str) -> Option<Value> {
    map.as_object_mut()?.shift_remove(key)
}
