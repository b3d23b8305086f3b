//! The RBAC rules that a charm's controllers need, worked out from what they declare.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Analysis;
use crate::charm::{Charm, Controller, Expression, Lookup, ObjectKind, Templates};

const READ: &[&str] = &["get", "list", "watch"];
const CRDS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");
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
/// A claim, and the kinds through which an object usually owns one.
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
pub(super) fn of(charm: &Charm) -> Value {
    let controllers = &charm.spec.controllers;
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
        rights.for_lookups(controller, &charm.templates);
    }
    json!({"cluster": rights.cluster.to_json(), "namespace": rights.home.to_json()})
}

impl Rights {
    fn within(&mut self, is_at_home: bool) -> &mut Rules {
        if is_at_home {
            &mut self.home
        } else {
            &mut self.cluster
        }
    }

    /// Allows what the controller does with its parents and their children.
    fn for_family(&mut self, controller: &Controller) {
        let is_at_home = is_home(controller.watch.namespace.as_ref());
        let rules = self.within(is_at_home);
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
            self.for_deleting(child, is_at_home);
            self.for_reading(child, is_at_home);
            let rules = self.within(is_at_home);
            rules.allow_kind(child, &["create", "update"]);
            let is_workload = WORKLOADS.contains(&child.kind.as_str());
            if is_workload {
                rules.allow("", "pods", &["list", "watch"]);
                rules.allow("apps", "replicasets", &["list", "watch"]);
                rules.allow("", "events", &["list"]);
            }
            if is_workload || may_be_custom(child) {
                rules.allow(
                    "autoscaling",
                    "horizontalpodautoscalers",
                    &["list", "watch"],
                );
            }
            if child.kind == "PersistentVolumeClaim" {
                rules.allow("", "pods", &["watch"]);
                self.cluster
                    .allow("storage.k8s.io", "storageclasses", &["get"]);
            }
        }
    }

    fn for_lookups(&mut self, controller: &Controller, templates: &Templates) {
        let is_at_home = |lookup: &Lookup| match &lookup.namespace {
            Some(namespace) => is_home(Some(namespace)),
            None => {
                is_home(controller.watch.namespace.as_ref())
                    && is_surely_namespaced(&lookup.target())
            }
        };
        for (_, lookup) in controller.lookups() {
            self.for_reading(&lookup.target(), is_at_home(lookup));
        }
        for deletion in &controller.deletions {
            for lookup in lookups_behind(&deletion.objects, controller, templates) {
                self.for_deleting(&lookup.target(), is_at_home(lookup));
                // These go only if they hold nothing, of whatever kind.
                if ["Namespace", "CustomResourceDefinition"].contains(&lookup.kind.as_str()) {
                    self.cluster.allow("*", "*", &["list"]);
                }
            }
        }
    }

    fn for_reading(&mut self, kind: &ObjectKind, is_at_home: bool) {
        self.within(is_at_home).allow_kind(kind, READ);
        // Only its CRD can say whether a kind that does not answer is gone.
        if may_be_custom(kind) {
            self.cluster.allow(CRDS.0, CRDS.1, &["get"]);
        }
    }

    /// Allows deleting a kind, and the lists which show that it owns no claim, volume, namespace or CRD.
    fn for_deleting(&mut self, kind: &ObjectKind, is_at_home: bool) {
        let rules = self.within(is_at_home);
        rules.allow_kind(kind, &["patch", "delete"]);
        for (group, resource) in WAYS_TO_A_CLAIM {
            rules.allow(group, resource, &["list"]);
        }
        if !is_at_home && !is_surely_namespaced(kind) {
            for (group, resource) in [("", "namespaces"), ("", "persistentvolumes"), CRDS] {
                rules.allow(group, resource, &["list"]);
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

    fn to_json(&self) -> Value {
        let rules = self.0.iter().map(|((group, resource), verbs)| {
            json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
        });
        rules.collect()
    }
}

fn is_home(namespace: Option<&Expression>) -> bool {
    namespace.is_some_and(|expression| expression.0.trim() == "namespace")
}

fn may_be_custom(kind: &ObjectKind) -> bool {
    kind.group().contains('.') && kind.group() != "rbac.authorization.k8s.io"
}

fn is_surely_namespaced(kind: &ObjectKind) -> bool {
    match kind.group() {
        "" => !["Namespace", "Node", "PersistentVolume"].contains(&kind.kind.as_str()),
        "rbac.authorization.k8s.io" => !kind.kind.starts_with("Cluster"),
        group => !group.contains('.'),
    }
}

/// The lookups that an expression reads, even through `computed` and `documents`.
fn lookups_behind<'a>(
    expression: &Expression,
    controller: &'a Controller,
    templates: &Templates,
) -> Vec<&'a Lookup> {
    let mentions_in = |Expression(source): &Expression| {
        let mut mentions = Analysis::of_expression(source).mentions;
        for name in templates.names().filter(|name| source.contains(name)) {
            mentions.extend(Analysis::of_template(templates, name).mentions);
        }
        mentions
    };
    let mut mentions = mentions_in(expression);
    for (name, computed) in controller
        .steps
        .iter()
        .flat_map(|step| &step.computed)
        .rev()
    {
        if mentions.iter().any(|mention| mention.name == *name) {
            mentions.extend(mentions_in(computed));
        }
    }
    mentions.retain(|mention| mention.name == "lookups");
    let read = controller.lookups().filter(|(name, _)| {
        let mut keys = mentions.iter().map(|mention| mention.key.as_ref());
        keys.any(|key| key.is_none_or(|key| key == *name))
    });
    read.map(|(_, lookup)| lookup).collect()
}
