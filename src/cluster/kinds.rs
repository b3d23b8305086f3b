//! The kinds that kubecharm treats specially.

/// An API group and a kind in it. The core group is empty.
pub type GroupKind<'a> = (&'a str, &'a str);

pub const ADMISSION: &str = "admissionregistration.k8s.io";
pub const RBAC: &str = "rbac.authorization.k8s.io";

pub const API_SERVICE: GroupKind = ("apiregistration.k8s.io", "APIService");
pub const AUTOSCALER: GroupKind = ("autoscaling", "HorizontalPodAutoscaler");
pub const CLAIM: GroupKind = ("", "PersistentVolumeClaim");
pub const CLUSTER_ROLE: GroupKind = (RBAC, "ClusterRole");
pub const CONFIG_MAP: GroupKind = ("", "ConfigMap");
pub const CRD: GroupKind = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const CRON_JOB: GroupKind = ("batch", "CronJob");
pub const DAEMON_SET: GroupKind = ("apps", "DaemonSet");
pub const DEPLOYMENT: GroupKind = ("apps", "Deployment");
pub const EVENT: GroupKind = ("", "Event");
pub const JOB: GroupKind = ("batch", "Job");
pub const LEASE: GroupKind = ("coordination.k8s.io", "Lease");
pub const NAMESPACE: GroupKind = ("", "Namespace");
pub const POD: GroupKind = ("", "Pod");
pub const REPLICA_SET: GroupKind = ("apps", "ReplicaSet");
pub const REPLICATION_CONTROLLER: GroupKind = ("", "ReplicationController");
pub const SECRET: GroupKind = ("", "Secret");
pub const SERVICE: GroupKind = ("", "Service");
pub const SERVICE_ACCOUNT: GroupKind = ("", "ServiceAccount");
pub const STATEFUL_SET: GroupKind = ("apps", "StatefulSet");
pub const STORAGE_CLASS: GroupKind = ("storage.k8s.io", "StorageClass");
pub const VOLUME: GroupKind = ("", "PersistentVolume");

/// The resource of one of the kinds above. Every server has it at `v1`, so it needs no discovery.
pub fn resource(group_kind: GroupKind) -> Resource {
    let (group, kind) = group_kind;
    let ending = if kind.ends_with('s') { "es" } else { "s" };
    Resource {
        group: group.into(),
        version: "v1".into(),
        kind: kind.into(),
        plural: format!("{}{ending}", kind.to_lowercase()),
        namespaced: !matches!(
            group_kind,
            API_SERVICE | CLUSTER_ROLE | CRD | NAMESPACE | STORAGE_CLASS | VOLUME
        ),
        stored: true,
        has_status: false,
    }
}

/// Whether the group is Kubernetes' own. Many CRDs have one under `k8s.io` too, so only a list can tell.
pub fn is_built_in(group: &str) -> bool {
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
    match group.strip_suffix(".k8s.io") {
        Some(name) => UNDER_K8S_IO.contains(&name),
        None => !group.contains('.'),
    }
}

/// The `apps` of `apps/v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The `v1` of `apps/v1`.
pub fn version_of(api_version: &str) -> &str {
    api_version
        .split_once('/')
        .map_or(api_version, |(_, version)| version)
}

/// One version of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// Whether it can be listed and deleted, unlike reviews and metrics.
    pub stored: bool,
    /// Whether it has the subresource `status`.
    pub has_status: bool,
}

impl Resource {
    /// The `apiVersion` of its manifests, such as `apps/v1` or `v1`.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// Its API group and kind, to match against the constants above.
    pub fn group_kind(&self) -> GroupKind<'_> {
        (&self.group, &self.kind)
    }
}
