//! The reason that a workload's pods give for not being ready.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::rules::{condition, explain, rolls_by_itself};
use crate::{
    cluster::{Api, Live, Pick, Resource, View},
    engine::{Engine, ObjectId, Problem, problem::Result},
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
const REVISION: &str = "deployment.kubernetes.io/revision";

pub fn api(engine: &Engine, namespace: &str) -> Api {
    engine
        .cluster
        .api(&Resource::well_known("", "Pod", true), Some(namespace))
        .view(View::Whole)
}

/// Why a pod will not turn ready, if it says.
pub fn failure(pod: &Live) -> Option<Problem> {
    let status = &pod["status"];
    let containers = || {
        ["initContainerStatuses", "containerStatuses"]
            .into_iter()
            .filter_map(|key| status[key].as_array())
            .flatten()
    };
    for container in containers() {
        let waiting = &container["state"]["waiting"];
        let was_killed = |state: &str| container[state]["terminated"]["reason"] == "OOMKilled";
        let is_fatal = FATAL.iter().any(|reason| waiting["reason"] == *reason);
        if was_killed("state") || (is_fatal && was_killed("lastState")) {
            let name = container["name"].as_str().unwrap_or_default();
            return Some(Problem::blocked(format!(
                "OOMKilled: container {name} needs a higher memory limit"
            )));
        }
        if is_fatal {
            return Some(Problem::blocked(explain(waiting)));
        }
    }
    if status["phase"] == "Failed" {
        let exit = containers()
            .map(|container| &container["state"]["terminated"])
            .find(|exit| exit["exitCode"].as_i64() > Some(0));
        return Some(Problem::blocked(
            match exit.filter(|_| status["reason"].is_null()) {
                Some(exit) => format!("it exited with code {}", exit["exitCode"]),
                None => explain(status),
            },
        ));
    }
    let unscheduled = condition(pod, "PodScheduled")
        .filter(|condition| condition["reason"] == "Unschedulable")?;
    let is_old = pod
        .metadata
        .creation_timestamp
        .is_some_and(|born| Timestamp::now().duration_since(born) > SCHEDULING_GRACE);
    Some(if is_old {
        Problem::blocked(explain(unscheduled))
    } else {
        Problem::pending(explain(unscheduled))
    })
}

/// The worst failure among a workload's pods. One of an older revision needs no person if the change
/// under way will replace it.
pub async fn diagnose(engine: &Engine, id: &ObjectId, workload: &Live) -> Result<Option<Problem>> {
    let is_current =
        workload["status"]["observedGeneration"].as_i64() == workload.metadata.generation;
    let has_pods = (id.group == "apps" && is_current) || id.is(("batch", "Job"));
    let (true, Some(namespace)) = (has_pods, &id.namespace) else {
        return Ok(None);
    };
    let selector = selector(&workload["spec"]["selector"]);
    let find = async |group, kind| {
        engine
            .cluster
            .find(
                &Resource::well_known(group, kind, true),
                Some(namespace),
                Pick::Labelled(&selector),
            )
            .await
    };
    let mut pods = find("", "Pod").await?;
    pods.retain(|pod| !pod.metadata.is_deleting() && failure(pod).is_some());
    if pods.is_empty() {
        return Ok(None);
    }
    let revision = match id.kind.as_str() {
        "Deployment" => {
            let newest = find("apps", "ReplicaSet").await?.into_iter().find(|set| {
                set.metadata
                    .owner_references
                    .iter()
                    .any(|owner| owner.uid == workload.metadata.uid)
                    && set.metadata.annotations.get(REVISION)
                        == workload.metadata.annotations.get(REVISION)
            });
            Some((
                "pod-template-hash",
                newest.and_then(|mut set| set.metadata.labels.remove("pod-template-hash")),
            ))
        }
        "StatefulSet" => Some((
            "controller-revision-hash",
            workload["status"]["updateRevision"]
                .as_str()
                .map(str::to_owned),
        )),
        "DaemonSet" => Some((
            "pod-template-generation",
            workload
                .metadata
                .annotations
                .get("deprecated.daemonset.template.generation")
                .cloned(),
        )),
        _ => None,
    };
    // An ordered StatefulSet waits for a pod to turn ready before it replaces any, even that one.
    let replaces_failing_pods =
        rolls_by_itself(workload) && workload["spec"]["podManagementPolicy"] != "OrderedReady";
    let problems = pods.iter().filter_map(|pod| {
        let problem = failure(pod)?.about(format_args!("pod {}", pod.metadata.name));
        let is_outdated = revision
            .as_ref()
            .is_some_and(|(label, current)| pod.metadata.labels.get(*label) != current.as_ref());
        Some(match is_outdated {
            // A pod that has ended is replaced, or makes its Job fail in the end.
            _ if pod["status"]["phase"] == "Failed" => Problem::pending(problem),
            true if replaces_failing_pods => Problem::pending(problem),
            true => Problem::new(
                problem.cause,
                format_args!("{problem}; delete this outdated pod to replace it"),
            ),
            false => problem,
        })
    });
    Ok(problems.max_by_key(|problem| problem.cause))
}

/// A LabelSelector in the syntax of a query.
fn selector(selector: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let labels = selector["matchLabels"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| format!("{key}={}", text(value)));
    let expressions = selector["matchExpressions"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|expression| {
            let key = text(&expression["key"]);
            let values: Vec<_> = expression["values"]
                .as_array()
                .into_iter()
                .flatten()
                .map(text)
                .collect();
            match text(&expression["operator"]).to_lowercase().as_str() {
                "exists" => key,
                "doesnotexist" => format!("!{key}"),
                operator => format!("{key} {operator} ({})", values.join(",")),
            }
        });
    labels.chain(expressions).collect::<Vec<_>>().join(",")
}
