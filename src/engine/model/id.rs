//! An object's identity, and what follows from its kind alone.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    cluster::{
        Live, Resource, View,
        kinds::{
            self, ADMISSION, API_SERVICE, AUTOSCALER, CLAIM, CONFIG_MAP, CRD, CRON_JOB, DAEMON_SET,
            DEPLOYMENT, GroupKind, JOB, NAMESPACE, POD, RBAC, REPLICA_SET, REPLICATION_CONTROLLER,
            SECRET, SERVICE, STATEFUL_SET, VOLUME,
        },
    },
    redact,
};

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
    pub fn new((group, kind): GroupKind, namespace: Option<&str>, name: &str) -> Self {
        Self {
            group: group.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        }
    }

    /// The identity of a live object of the kind `resource`.
    pub fn of(resource: &Resource, live: &Live) -> Self {
        let namespace = live.metadata.namespace.as_deref();
        Self::new(resource.group_kind(), namespace, &live.metadata.name)
    }

    /// Its API group and kind, to match against the constants in [`kinds`].
    pub fn group_kind(&self) -> GroupKind<'_> {
        (&self.group, &self.kind)
    }

    /// Whether it is of this group and kind, at any version.
    pub fn is(&self, group_kind: GroupKind) -> bool {
        self.group_kind() == group_kind
    }

    /// Whether it is a PersistentVolume or a PersistentVolumeClaim.
    pub fn is_volume(&self) -> bool {
        self.is(CLAIM) || self.is(VOLUME)
    }

    /// Whether it is a Secret or a ConfigMap.
    pub fn has_keys(&self) -> bool {
        self.is(SECRET) || self.is(CONFIG_MAP)
    }

    /// Whether any object of its kind may hold users' data.
    pub fn is_of_data_kind(&self) -> bool {
        self.is(CRD) || self.is(NAMESPACE) || self.is_volume()
    }

    /// Whether its API group is not one of Kubernetes' own.
    pub fn is_custom(&self) -> bool {
        !kinds::is_built_in(&self.group)
    }

    /// Where its kind comes in the order of applying a step.
    pub fn tier(&self) -> Tier {
        match self.group_kind() {
            CRD | NAMESPACE => Tier::Definitions,
            (RBAC, "RoleBinding" | "ClusterRoleBinding") | SERVICE | CLAIM => Tier::Bindings,
            // After the accounts: Kubernetes deletes the token Secret of one that does not exist yet.
            SECRET => Tier::Bindings,
            // Before its workload, which can then leave `replicas` to it.
            AUTOSCALER => Tier::Bindings,
            ("apps" | "batch", _) | POD | REPLICATION_CONTROLLER => Tier::Workloads,
            ("networking.k8s.io", "Ingress") => Tier::Workloads,
            (ADMISSION, _) | API_SERVICE => Tier::Webhooks,
            _ if self.is_custom() => Tier::CustomResources,
            _ => Tier::Foundations,
        }
    }

    /// How much of the object its health depends on. Discovery tells whether a CRD is served.
    pub fn view(&self) -> View {
        match self.group_kind() {
            DEPLOYMENT | STATEFUL_SET | DAEMON_SET | REPLICA_SET | REPLICATION_CONTROLLER => {
                View::Whole
            }
            JOB | POD | CLAIM | API_SERVICE => View::Whole,
            _ if self.is_custom() => View::Whole,
            _ => View::Metadata,
        }
    }

    /// Whether it is a mutating or a validating webhook configuration.
    pub fn is_webhook_configuration(&self) -> bool {
        self.group == ADMISSION && self.kind.ends_with("WebhookConfiguration")
    }

    /// Whether it is a built-in workload that spawns pods. A bare Pod is not.
    pub fn makes_pods(&self) -> bool {
        matches!(
            self.group_kind(),
            DEPLOYMENT
                | STATEFUL_SET
                | DAEMON_SET
                | REPLICA_SET
                | REPLICATION_CONTROLLER
                | JOB
                | CRON_JOB
        )
    }

    /// Keeps the object's name readable in messages, whatever a Secret holds.
    pub fn allow_in_messages(&self) {
        redact::allow_name(&self.name);
        if let Some(namespace) = &self.namespace {
            redact::allow_name(namespace);
        }
    }
}

impl fmt::Display for ObjectId {
    /// `Deployment/web`, or with `{:#}`, `Deployment/shop/web`.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) if f.alternate() => {
                write!(f, "{}/{namespace}/{}", self.kind, self.name)
            }
            _ => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}
