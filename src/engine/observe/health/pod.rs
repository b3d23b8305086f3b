//! The reason that a pod gives for not being ready.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::conditions::{condition, explain};
use crate::{
    cluster::Live,
    engine::model::{Problem, body::items},
};

/// Reasons for waiting that do not pass by themselves.
const FATAL: [&str; 8] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];
/// A pod is briefly unschedulable while its volume binds.
const SCHEDULING_GRACE: SignedDuration = SignedDuration::from_secs(15);

/// Why a pod will not turn ready, if it says.
pub fn failure(pod: &Live) -> Option<Problem> {
    if let Some(problem) = containers(pod).find_map(container_failure) {
        return Some(problem);
    }
    if pod["status"]["phase"] == "Failed" {
        return Some(Problem::blocked(why_it_ended(pod)));
    }
    let scheduled = condition(pod, "PodScheduled")?;
    if scheduled["reason"] != "Unschedulable" {
        return None;
    }
    let born = pod
        .metadata
        .creation_timestamp
        .unwrap_or_else(Timestamp::now);
    if Timestamp::now().duration_since(born) > SCHEDULING_GRACE {
        Some(Problem::blocked(explain(scheduled)))
    } else {
        Some(Problem::pending(explain(scheduled)))
    }
}

fn containers(pod: &Live) -> impl Iterator<Item = &Value> {
    let init = items(&pod["status"]["initContainerStatuses"]);
    init.iter()
        .chain(items(&pod["status"]["containerStatuses"]))
}

fn container_failure(container: &Value) -> Option<Problem> {
    let waiting = &container["state"]["waiting"];
    let is_fatal = FATAL.iter().any(|reason| waiting["reason"] == *reason);
    let was_killed = |state: &str| container[state]["terminated"]["reason"] == "OOMKilled";
    if was_killed("state") || (is_fatal && was_killed("lastState")) {
        let name = container["name"].as_str().unwrap_or_default();
        return Some(Problem::blocked(format!(
            "OOMKilled: container {name} needs a higher memory limit"
        )));
    }
    if is_fatal {
        return Some(Problem::blocked(explain(waiting)));
    }
    None
}

fn why_it_ended(pod: &Live) -> String {
    if pod["status"]["reason"].is_null() {
        for container in containers(pod) {
            if let Some(code @ 1..) = container["state"]["terminated"]["exitCode"].as_i64() {
                return format!("it exited with code {code}");
            }
        }
    }
    explain(&pod["status"])
}
