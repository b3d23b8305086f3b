//! The RBAC rules that a charm's controllers need, worked out from what they declare.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Analysis;
use crate::charm::{Controller, Expression, Lookup, ObjectKind};

const READ: &[&str] = &["get", "list", "watch"];
const WRITE: &[&str] = &["create", "update", "patch", "delete"];
/// The kinds whose pods are read for their health.
const WORKLOADS: [&str; 7] = [
    "DaemonSet",
    "Deployment",
    "Job",
    "Pod",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];
/// Nothing is deleted that might own a claim, even through these.
const WAYS_TO_A_CLAIM: [(&str, &str); 5] = [
    ("", "persistentvolumeclaims"),
    ("", "pods"),
    ("apps", "deployments"),
    ("apps", "replicasets"),
    ("apps", "statefulsets"),
];

/// The verbs, by group and resource.
#[derive(Default)]
struct Rules(BTreeMap<(String, String), BTreeSet<&'static str>>);

#[derive(Default)]
struct Rights {
    cluster: Rules,
    /// In the controller's own namespace.
    home: Rules,
}

/// The rules of a ClusterRole under `cluster`, and those of a Role under `namespace`.
pub(super) fn of(controllers: &[Controller]) -> Value {
    // A component may hold objects of any kind, roles among them, so no narrower role would do.
    if controllers.iter().any(|each| each.components.is_some()) {
        let everything = [
            json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}),
            json!({"nonResourceURLs": ["*"], "verbs": ["*"]}),
        ];
        return json!({"cluster": everything, "namespace": []});
    }
    let mut rights = Rights::default();
    for controller in controllers {
        rights.for_family(controller);
        rights.for_lookups(controller);
    }
    json!({"cluster": rights.cluster.to_json(), "namespace": rights.home.to_json()})
}

impl Rights {
    fn within(&mut self, namespace: Option<&Expression>) -> &mut Rules {
        match namespace {
            Some(expression) if expression.0.trim() == "namespace" => &mut self.home,
            _ => &mut self.cluster,
        }
    }

    /// For the parents and their children.
    fn for_family(&mut self, controller: &Controller) {
        let rules = self.within(controller.watch.namespace.as_ref());
        let parent = controller.watch.target();
        rules.allow_kind(&parent, READ);
        if controller.finalizer.is_some() || !controller.annotate.is_empty() {
            rules.allow_kind(&parent, &["patch"]);
        }
        if !controller.foreign_status {
            rules.allow(parent.group(), &(parent.plural() + "/status"), &["patch"]);
        }
        rules.allow("", "events", &["create"]);
        for child in &controller.children {
            rules.allow_kind(child, READ);
            rules.allow_kind(child, WRITE);
            rules.allow_guarding_claims();
            if WORKLOADS.contains(&child.kind.as_str()) {
                rules.allow("", "pods", &["list", "watch"]);
                rules.allow("apps", "replicasets", &["list", "watch"]);
                rules.allow("", "events", &["list"]);
                rules.allow(
                    "autoscaling",
                    "horizontalpodautoscalers",
                    &["list", "watch"],
                );
            }
            if child.kind == "PersistentVolumeClaim" {
                rules.allow("", "pods", &["watch"]);
            }
        }
        if controller
            .children
            .iter()
            .any(|child| child.kind == "PersistentVolumeClaim")
        {
            self.cluster
                .allow("storage.k8s.io", "storageclasses", &["get"]);
        }
    }

    fn for_lookups(&mut self, controller: &Controller) {
        for (_, lookup) in controller.lookups() {
            let rules = self.within(lookup.namespace.as_ref());
            rules.allow_kind(&lookup.target(), READ);
        }
        for label in controller.steps.iter().flat_map(|step| &step.label) {
            for lookup in lookups_behind(&label.objects, controller) {
                let rules = self.within(lookup.namespace.as_ref());
                rules.allow_kind(&lookup.target(), &["patch"]);
            }
        }
        for deletion in &controller.deletions {
            for lookup in lookups_behind(&deletion.objects, controller) {
                let rules = self.within(lookup.namespace.as_ref());
                rules.allow_kind(&lookup.target(), &["patch", "delete"]);
                rules.allow_guarding_claims();
                // These go only if they hold nothing, of whatever kind.
                if ["Namespace", "CustomResourceDefinition"].contains(&lookup.kind.as_str()) {
                    rules.allow("*", "*", &["list"]);
                }
            }
        }
    }
}

impl Rules {
    fn allow(&mut self, group: &str, resource: &str, verbs: &[&'static str]) {
        let key = (group.to_owned(), resource.to_owned());
        self.0.entry(key).or_default().extend(verbs);
    }

    fn allow_kind(&mut self, kind: &ObjectKind, verbs: &[&'static str]) {
        self.allow(kind.group(), &kind.plural(), verbs);
    }

    fn allow_guarding_claims(&mut self) {
        for (group, resource) in WAYS_TO_A_CLAIM {
            self.allow(group, resource, &["list"]);
        }
    }

    fn to_json(&self) -> Value {
        let rules = self.0.iter().map(|((group, resource), verbs)| {
            json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
        });
        rules.collect()
    }
}

/// The lookups that an expression reads, even through `computed`.
fn lookups_behind<'a>(expression: &Expression, controller: &'a Controller) -> Vec<&'a Lookup> {
    let mut mentions = Analysis::of_expression(&expression.0).mentions;
    for (name, computed) in controller
        .steps
        .iter()
        .flat_map(|step| &step.computed)
        .rev()
    {
        if mentions.iter().any(|mention| mention.name == *name) {
            mentions.extend(Analysis::of_expression(&computed.0).mentions);
        }
    }
    mentions.retain(|mention| mention.name == "lookups");
    let read = controller.lookups().filter(|(name, _)| {
        let mut keys = mentions.iter().map(|mention| mention.key.as_ref());
        keys.any(|key| key.is_none_or(|key| key == *name))
    });
    read.map(|(_, lookup)| lookup).collect()
}
