//! One rendered object, and what can be wrong with it.

use serde_json::Value;

use super::{Findings, Severity, templates::Output};
use crate::{
    cluster::kinds::RBAC,
    engine::{ObjectId, Owner},
    pod_template,
    render::{Manifest, Renderer},
    yaml,
};

/// Juju's Services select pods by this label, and its count of units does too.
pub const JUJUS_LABEL: &str = "app.kubernetes.io/name";

/// A rendered object, and where it came from.
pub struct Object<'a> {
    pub id: ObjectId,
    pub body: &'a Value,
    pub(super) manifest: &'a Manifest,
    pub(super) output: &'a Output,
}

impl<'a> Object<'a> {
    /// Identifies a manifest without a cluster. A kind that is not known to be cluster-scoped gets a namespace.
    pub fn new(output: &'a Output, manifest: &'a Manifest, owner: &Owner) -> Self {
        let group = manifest.group();
        let kind = manifest.kind();
        let is_global = matches!(
            (group, kind),
            (RBAC, "ClusterRole" | "ClusterRoleBinding")
                | ("", "Namespace" | "PersistentVolume")
                | (
                    "apiextensions.k8s.io"
                        | "admissionregistration.k8s.io"
                        | "apiregistration.k8s.io",
                    _
                )
                | ("storage.k8s.io", "StorageClass")
                | ("scheduling.k8s.io", "PriorityClass")
        );
        let namespace =
            (!is_global).then(|| manifest.namespace().unwrap_or(&owner.namespace).to_owned());
        let id = ObjectId {
            group: group.into(),
            kind: kind.into(),
            namespace,
            name: manifest.name().into(),
        };
        Self {
            id,
            body: &manifest.object,
            manifest,
            output,
        }
    }

    /// The path of the labels of the pods that it makes, and those labels.
    pub fn pod_labels(&self) -> Option<(String, &'a Value)> {
        let template = pod_template::path(&self.id.group, &self.id.kind)?;
        let path = [template, &["metadata", "labels"]].concat();
        Some((path.join("."), pod_template::at(self.body, &path)))
    }

    /// Adds each flaw as a finding, at the template and line that produced its field.
    pub fn report(&self, flaws: Vec<Flaw>, renderer: &Renderer, findings: &mut Findings) {
        for flaw in flaws {
            let place = self.locate(renderer, &flaw.path);
            let message = format!("{place}: {}: {}", self.id, flaw.message);
            findings.in_file(
                flaw.severity,
                flaw.rule,
                &self.output.file.name,
                "",
                message,
            );
        }
    }

    /// The template and line of a field.
    pub(super) fn locate(&self, renderer: &Renderer, path: &str) -> String {
        let file = &self.output.file;
        let first = self.manifest.line;
        // Only its own document, or each finding would cost the rest of the file.
        let document = file
            .text_from(first)
            .split("\n---")
            .next()
            .unwrap_or_default();
        let within = yaml::line_at(document, path).unwrap_or(1);
        renderer.locate(file, first + within - 1)
    }
}

/// What is wrong with one field of an object.
pub struct Flaw {
    pub severity: Severity,
    pub rule: &'static str,
    /// Such as `spec.ports[1]`.
    pub path: String,
    pub message: String,
}

impl Flaw {
    /// A flaw at the field `path` that fails `lint`.
    pub fn error(rule: &'static str, path: impl Into<String>, message: String) -> Self {
        Self {
            severity: Severity::Error,
            rule,
            path: path.into(),
            message,
        }
    }

    /// A flaw at the field `path` that does not fail `lint`.
    pub fn warning(rule: &'static str, path: impl Into<String>, message: String) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(rule, path, message)
        }
    }
}
