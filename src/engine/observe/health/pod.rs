//! Why a pod is not to be relied on, by its status and its events.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    conditions::{condition, explain, true_condition},
    container::{Container, Purpose},
    symptom::{Symptom, time_left, time_of},
};
use crate::{
    cluster::Live,
    engine::model::{Problem, body::items},
};

/// A pod is briefly unschedulable while its volume binds.
const SCHEDULING_GRACE: Duration = Duration::from_secs(15);

/// The worst that the pod's status says.
pub fn symptom(pod: &Live, now: Timestamp) -> Option<Symptom> {
    match pod["status"]["phase"].as_str() {
        Some("Succeeded") => return None,
        Some("Failed") => return Some(Problem::blocked(why_it_ended(pod)).into()),
        _ => {}
    }
    let containers = containers(pod, now);
    let symptoms = containers.iter().filter_map(|each| each.symptom(now));
    symptoms
        .max_by_key(Symptom::rank)
        .or_else(|| unschedulable(pod, now))
}

/// What a pod that has no symptom still needs in order to be ready.
pub fn what_it_lacks(pod: &Live) -> Option<String> {
    let is_starting = matches!(pod["status"]["phase"].as_str(), Some("Pending" | "Running"));
    if !is_starting || true_condition(pod, "Ready").is_some() {
        return None;
    }
    for status in items(&pod["status"]["containerStatuses"]) {
        let name = status["name"].as_str().unwrap_or_default();
        if let Some(reason) = status["state"]["waiting"]["reason"].as_str() {
            return Some(format!("container {name} has not started: {reason}"));
        }
        if status["ready"] == false && status["state"]["running"].is_object() {
            return Some(format!(
                "container {name} has yet to pass its readiness probe"
            ));
        }
    }
    None
}

/// Whether a node has taken the pod and has yet to start on its containers. Only events say why.
pub fn is_being_set_up(pod: &Live) -> bool {
    pod["status"]["phase"] == "Pending"
        && true_condition(pod, "PodScheduled").is_some()
        && true_condition(pod, "PodReadyToStartContainers").is_none()
}

/// What the events of a pod that is being set up say.
pub fn symptom_in_events(pod: &Live, events: &[Live], now: Timestamp) -> Option<Symptom> {
    // An event outlives its cause, and images are pulled only once every volume is mounted.
    let is_past_mounting =
        |event: &Live| event["reason"] == "Pulling" || event["reason"] == "Pulled";
    if events.iter().any(is_past_mounting) {
        return None;
    }
    let latest = events
        .iter()
        .filter(|event| event["type"] == "Warning" && event["reason"] != "FailedScheduling")
        .max_by_key(|event| event.metadata.revision())?;
    let message = explain(&latest.to_json());
    if latest["reason"] == "FailedMount" {
        return Some(Symptom::once_lasting(message, unready_since(pod, now), now));
    }
    Some(Problem::pending(message).into())
}

/// Why a pod failed: its own reason, or else the first container that ran out of memory or exited badly.
pub fn why_it_ended(pod: &Live) -> String {
    if pod["status"]["reason"].is_null() {
        let init = items(&pod["status"]["initContainerStatuses"]);
        for status in init
            .iter()
            .chain(items(&pod["status"]["containerStatuses"]))
        {
            let end = &status["state"]["terminated"];
            if end["reason"] == "OOMKilled" {
                let name = status["name"].as_str().unwrap_or_default();
                return format!("OOMKilled: container {name} needs a higher memory limit");
            }
            if let Some(code @ 1..) = end["exitCode"].as_i64() {
                return format!("it exited with code {code}");
            }
        }
    }
    explain(&pod["status"])
}

fn containers(pod: &Live, now: Timestamp) -> Vec<Container<'_>> {
    let owners = &pod.metadata.owner_references;
    let is_of_job = owners.iter().any(|owner| owner.kind == "Job");
    let runs_for_good = !matches!(
        pod["spec"]["restartPolicy"].as_str(),
        Some("Never" | "OnFailure")
    );
    let mut containers = Vec::new();
    for (specs, statuses) in [
        ("initContainers", "initContainerStatuses"),
        ("containers", "containerStatuses"),
    ] {
        for status in items(&pod["status"][statuses]) {
            let spec = items(&pod["spec"][specs])
                .iter()
                .find(|spec| spec["name"] == status["name"])
                .unwrap_or(&Value::Null);
            let serves = specs == "containers" || spec["restartPolicy"] == "Always";
            let purpose = if is_of_job {
                Purpose::Job
            } else if serves && runs_for_good {
                Purpose::Serve
            } else {
                Purpose::Finish
            };
            containers.push(Container {
                spec,
                status,
                purpose,
                unready_since: unready_since(pod, now),
            });
        }
    }
    containers
}

fn unready_since(pod: &Live, now: Timestamp) -> Timestamp {
    condition(pod, "Ready")
        .and_then(|ready| time_of(&ready["lastTransitionTime"]))
        .or(pod.metadata.creation_timestamp)
        .unwrap_or(now)
}

fn unschedulable(pod: &Live, now: Timestamp) -> Option<Symptom> {
    let scheduled = condition(pod, "PodScheduled")?;
    if scheduled["reason"] != "Unschedulable" {
        return None;
    }
    let born = pod.metadata.creation_timestamp.unwrap_or(now);
    let problem = match time_left(born, SCHEDULING_GRACE, now) {
        Some(left) => Problem::pending(explain(scheduled)).changing_in(left),
        None => Problem::blocked(explain(scheduled)),
    };
    Some(problem.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::symptom::Outlook, *};
    use crate::yaml;

    /// Each row is what sets a pod apart, its one container's status, and the verdict at second 100.
    /// `@N` stands for the time of second N. The pod has not been ready since second 90.
    const CASES: &str = "
- [plain, {state: {running: {startedAt: '@95'}}}, 'settling: container c has only just started']
- [plain, {state: {running: {startedAt: '@90'}}}, healthy]
- [probe, {state: {running: {startedAt: '@100'}}}, healthy]
- [job, {state: {running: {startedAt: '@100'}}}, healthy]
- [plain, {state: {waiting: {reason: ContainerCreating}}}, healthy]
- [plain, {state: {waiting: {reason: ErrImagePull}}}, 'failed: ErrImagePull']
- [init, {state: {waiting: {reason: ErrImagePull}}}, 'failed: ErrImagePull']
- [job, {state: {waiting: {reason: ImagePullBackOff}}}, 'failed: ImagePullBackOff']
- [plain, {state: {waiting: {reason: CreateContainerConfigError, message: no secret}}}, 'pending: CreateContainerConfigError: no secret']
- [old, {state: {waiting: {reason: CreateContainerConfigError}}}, 'failed: CreateContainerConfigError']
- [plain, {state: {terminated: {exitCode: 1}}}, 'pending: container c exited with code 1']
- [plain, {state: {terminated: {exitCode: 0}}}, 'pending: container c exited with code 0']
- [init, {state: {terminated: {exitCode: 0}}, restartCount: 5, lastState: {terminated: {exitCode: 1}}}, healthy]
- [plain, {restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}}, 'pending: container c exited']
- [plain, {restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 2, message: \"a\\nno db\\n\"}}}, 'failed: CrashLoopBackOff: container c exited with code 2: no db']
- [plain, {restartCount: 3, state: {terminated: {exitCode: 2, message: no db}}}, 'failed: CrashLoopBackOff: container c exited with code 2: no db']
- [probe, {restartCount: 3, state: {running: {startedAt: '@99'}}, lastState: {terminated: {exitCode: 2, message: no db}}}, 'blocked: CrashLoopBackOff: container c exited with code 2: no db']
- [plain, {restartCount: 3, state: {running: {startedAt: '@85'}}, lastState: {terminated: {exitCode: 2, startedAt: '@20', finishedAt: '@40'}}}, 'blocked: CrashLoopBackOff']
- [plain, {restartCount: 3, state: {running: {startedAt: '@70'}}, lastState: {terminated: {exitCode: 2, startedAt: '@20', finishedAt: '@40'}}}, healthy]
- [plain, {restartCount: 9, state: {running: {startedAt: '@99'}}, lastState: {terminated: {exitCode: 2, startedAt: '@1', finishedAt: '@98'}}}, 'pending: container c exited']
- [plain, {restartCount: 9, state: {running: {startedAt: '@90'}}, lastState: {terminated: {exitCode: 2, startedAt: '@1', finishedAt: '@89'}}}, healthy]
- [plain, {restartCount: 3, state: {waiting: {reason: RunContainerError}}, lastState: {terminated: {exitCode: 128, startedAt: '1970-01-01T00:00:00Z', finishedAt: '@99'}}}, 'failed: CrashLoopBackOff']
- [plain, {restartCount: 3, state: {terminated: {exitCode: 137, reason: OOMKilled}}}, 'failed: OOMKilled']
- [probe, {restartCount: 4, state: {running: {startedAt: '@99'}}}, 'blocked: CrashLoopBackOff']
- [probe, {restartCount: 4, state: {running: {startedAt: '@30'}}}, healthy]
- [job, {restartCount: 5, state: {terminated: {exitCode: 1}}}, 'pending: container c exited']
";

    /// Each row is the reasons of a pod's events, oldest first, whether it is old, and the verdict.
    const EVENTS: &str = "
- [[Scheduled], true, healthy]
- [[FailedScheduling, Scheduled], true, healthy]
- [[FailedMount], false, 'pending: FailedMount: why']
- [[FailedMount], true, 'failed: FailedMount: why']
- [[FailedMount, Pulling], true, healthy]
- [[FailedMount, FailedCreatePodSandBox], true, 'pending: FailedCreatePodSandBox']
";

    fn second(number: i64) -> Timestamp {
        Timestamp::from_second(1_000_000 + number).unwrap()
    }

    fn pod(sort: &str, mut status: Value) -> Live {
        status["name"] = "c".into();
        let mut spec = json!({"name": "c"});
        let since = second(if sort == "old" { 0 } else { 90 });
        let mut pod = json!({
            "metadata": {},
            "status": {"conditions": [{"type": "Ready", "lastTransitionTime": since}]},
        });
        let mut keys = ("containers", "containerStatuses");
        match sort {
            "probe" => spec["readinessProbe"] = json!({}),
            "init" => keys = ("initContainers", "initContainerStatuses"),
            "job" => {
                pod["metadata"]["ownerReferences"] =
                    json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "1"}]);
            }
            _ => {}
        }
        pod["spec"][keys.0] = json!([spec]);
        pod["status"][keys.1] = json!([status]);
        serde_json::from_str(&pod.to_string()).unwrap()
    }

    fn verdict(symptom: Option<Symptom>) -> String {
        let Some(Symptom { problem, outlook }) = symptom else {
            return "healthy".into();
        };
        match outlook {
            Outlook::Settling => format!("settling: {problem}"),
            Outlook::MayPass if problem.needs_a_person() => format!("blocked: {problem}"),
            Outlook::MayPass => format!("pending: {problem}"),
            Outlook::Hopeless => format!("failed: {problem}"),
        }
    }

    #[test]
    fn a_container_is_judged_by_its_last_run_and_by_how_long_things_have_lasted() {
        let mut cases = CASES.to_owned();
        for number in 0..=100 {
            cases = cases.replace(&format!("'@{number}'"), &format!("'{}'", second(number)));
        }
        let cases: Vec<(String, Value, String)> = yaml::from_str(&cases).unwrap();
        for (sort, status, expected) in cases {
            let found = verdict(symptom(&pod(&sort, status.clone()), second(100)));
            assert!(found.starts_with(&expected), "{sort} {status}: {found}");
        }
    }

    #[test]
    fn a_failed_mount_counts_while_it_is_the_latest_news() {
        let cases: Vec<(Vec<String>, bool, String)> = yaml::from_str(EVENTS).unwrap();
        for (reasons, is_old, expected) in cases {
            let mut events = Vec::new();
            for (revision, reason) in reasons.iter().enumerate() {
                let event = json!({
                    "metadata": {"resourceVersion": revision.to_string()},
                    "type": if reason.starts_with("Failed") { "Warning" } else { "Normal" },
                    "reason": reason,
                    "message": "why",
                });
                events.push(serde_json::from_str(&event.to_string()).unwrap());
            }
            let pod = pod(if is_old { "old" } else { "plain" }, json!({}));
            let found = verdict(symptom_in_events(&pod, &events, second(100)));
            assert!(found.starts_with(&expected), "{reasons:?}: {found}");
        }
    }
}
