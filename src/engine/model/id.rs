//! An object's identity, and what follows from its kind alone.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cluster::{Live, Resource, View};

pub const AUTOSCALER: (&str, &str) = ("autoscaling", "HorizontalPodAutoscaler");
pub const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const NAMESPACE: (&str, &str) = ("", "Namespace");
pub const SECRET: (&str, &str) = ("", "Secret");
pub const RBAC: &str = "rbac.authorization.k8s.io";

/// What makes two objects the same one. The API version is no part of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

/// The order of work within a step. Objects of one tier do not depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Namespaces and CRDs.
    Definitions,
    /// Accounts, roles, classes, configuration and the like.
    Foundations,
    /// What refers to foundations, and what pods expect to find when they start.
    Bindings,
    Workloads,
    /// Whatever makes the API server call a workload or refuse requests.
    Webhooks,
    CustomResources,
}

impl ObjectId {
    pub fn of(resource: &Resource, live: &Live) -> Self {
        let (namespace, name) = (live.metadata.namespace.clone(), live.metadata.name.clone());
        Self {
            group: resource.group.clone(),
            kind: resource.kind.clone(),
            namespace,
            name,
        }
    }

    pub fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub fn is(&self, group_kind: (&str, &str)) -> bool {
        self.group_kind() == group_kind
    }

    pub fn is_volume(&self) -> bool {
        matches!(
            self.group_kind(),
            ("", "PersistentVolumeClaim" | "PersistentVolume")
        )
    }

    pub fn is_custom(&self) -> bool {
        !is_built_in(&self.group)
    }

    pub fn tier(&self) -> Tier {
        match self.group_kind() {
            CRD | NAMESPACE => Tier::Definitions,
            (RBAC, "RoleBinding" | "ClusterRoleBinding")
            | ("", "Service" | "PersistentVolumeClaim") => Tier::Bindings,
            // Before its workload, which can then leave `replicas` to it.
            AUTOSCALER => Tier::Bindings,
            ("apps" | "batch", _) | ("", "Pod" | "ReplicationController") => Tier::Workloads,
            ("networking.k8s.io", "Ingress") => Tier::Workloads,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Tier::Webhooks,
            (group, _) if is_built_in(group) => Tier::Foundations,
            _ => Tier::CustomResources,
        }
    }

    /// How much of the object its health depends on. Discovery tells whether a CRD is served.
    pub fn view(&self) -> View {
        match self.group_kind() {
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("batch", "Job")
            | ("", "Pod" | "PersistentVolumeClaim" | "ReplicationController")
            | ("apiregistration.k8s.io", _) => View::Whole,
            (group, _) if is_built_in(group) => View::Metadata,
            _ => View::Whole,
        }
    }
}

/// Many CRDs have a group under `k8s.io` too, so only a list can tell.
fn is_built_in(group: &str) -> bool {
    const UNDER_K8S_IO: [&str; 15] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    !group.contains('.')
        || group
            .strip_suffix(".k8s.io")
            .is_some_and(|name| UNDER_K8S_IO.contains(&name))
}

impl fmt::Display for ObjectId {
    /// `Deployment/web`, or with `{:#}`, `Deployment/shop/web`.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_ref().filter(|_| f.alternate()) {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}
