//! Where each of Kubernetes' workloads describes its pods.

use serde_json::Value;

/// The built-in kinds that have a pod template, or are a pod.
pub const KINDS: [&str; 8] = [
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Job",
    "Pod",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

/// The keys that lead from an object to the part that has its pods' `metadata` and `spec`.
const OF_POD: &[&str] = &[];
const OF_CRON_JOB: &[&str] = &["spec", "jobTemplate", "spec", "template"];
const USUAL: &[&str] = &["spec", "template"];

/// The keys that lead to the pod template of this kind, if it is built in and has one.
pub fn path(group: &str, kind: &str) -> Option<&'static [&'static str]> {
    match (group, kind) {
        ("", "Pod") => Some(OF_POD),
        ("batch", "CronJob") => Some(OF_CRON_JOB),
        ("apps" | "batch", _) | ("", "ReplicationController") => Some(USUAL),
        _ => None,
    }
}

/// What `object` has in each place where some kind has its pod template. Custom kinds copy these.
pub fn candidates(object: &Value) -> [&Value; 3] {
    [OF_POD, OF_CRON_JOB, USUAL].map(|path| at(object, path))
}

/// What `object` has at `path`, or null.
pub fn at<'a>(object: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(object, |value, key| &value[key])
}
