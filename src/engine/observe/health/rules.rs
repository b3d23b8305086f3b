//! When an object of each kind is healthy. These follow kstatus, except that a Job must complete, a
//! failed Pod has failed, and an APIService must be available.

use serde_json::Value;

use super::pods;
use crate::{
    cluster::Live,
    engine::{ObjectId, Problem, problem::Result, tracker},
};

/// `Ok` if the object's current generation is healthy.
pub fn assess(id: &ObjectId, live: &Live) -> Result<()> {
    if live.metadata.is_deleting() && !is_expiring(live) {
        return Err(tracker::still_deleting(live));
    }
    if is_behind(id, live) {
        return Err(Problem::pending(
            "its controller has not seen the change yet",
        ));
    }
    for condition in conditions(live).filter(|condition| condition["status"] == "True") {
        match condition["type"].as_str() {
            Some("Reconciling") => return Err(Problem::pending(explain(condition))),
            Some("Stalled") => return Err(Problem::blocked(explain(condition))),
            _ => {}
        }
    }
    match id.group_kind() {
        ("apps", "Deployment") => deployment(live),
        ("apps", "StatefulSet") => stateful_set(live),
        ("apps", "DaemonSet") => daemon_set(live),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => replica_set(live),
        ("batch", "Job") => job(live),
        ("", "Pod") => pod(live),
        ("", "PersistentVolumeClaim") => claim(live),
        ("apiregistration.k8s.io", "APIService") => require(live, "Available"),
        _ if condition(live, "Ready").is_some() => require(live, "Ready"),
        _ => Ok(()),
    }
}

/// Whether the status is that of an earlier generation.
pub fn is_behind(id: &ObjectId, live: &Live) -> bool {
    match live["status"]["observedGeneration"].as_i64() {
        Some(observed) => live
            .metadata
            .generation
            .is_some_and(|generation| generation != observed),
        None => {
            (id.group == "apps" && !live["spec"].is_null()) || id.is(("", "ReplicationController"))
        }
    }
}

/// Whether it is a Job that has completed, and that the cluster is now clearing away.
pub fn is_expiring(live: &Live) -> bool {
    live.metadata.is_deleting()
        && live["spec"]["ttlSecondsAfterFinished"].is_number()
        && true_condition(live, "Complete").is_some()
}

/// Whether a Job has completed or failed.
pub fn has_finished(job: &Live) -> bool {
    true_condition(job, "Complete")
        .or(true_condition(job, "Failed"))
        .is_some()
}

/// The health of a CRD that was read whole.
pub fn of_definition(crd: &Live) -> Result<()> {
    let refusal = ["NamesAccepted", "Established"]
        .into_iter()
        .filter_map(|name| condition(crd, name))
        .find(|condition| condition["status"] == "False" && condition["reason"] != "Installing");
    refusal.map_or_else(
        || require(crd, "Established"),
        |refusal| Err(Problem::blocked(explain(refusal))),
    )
}

fn deployment(live: &Live) -> Result<()> {
    let progressing = condition(live, "Progressing");
    let stalled = progressing.filter(|condition| condition["reason"] == "ProgressDeadlineExceeded");
    let rollout = || {
        no_replica_failure(live)?;
        at_least(
            live,
            desired(live),
            &[("updatedReplicas", "updated"), ("readyReplicas", "ready")],
        )?;
        at_least(
            live,
            count(live, "updatedReplicas"),
            &[("availableReplicas", "available")],
        )?;
        no_surplus(live)?;
        let has_deadline = live["spec"]["progressDeadlineSeconds"]
            .as_i64()
            .is_some_and(|limit| limit != i64::from(i32::MAX));
        if has_deadline
            && !progressing.is_some_and(|condition| condition["reason"] == "NewReplicaSetAvailable")
        {
            return Err(Problem::pending("the rollout is not complete"));
        }
        require(live, "Available")
    };
    rollout().map_err(|why| {
        if stalled.is_some() {
            Problem::blocked(format!("ProgressDeadlineExceeded: {why}"))
        } else {
            why
        }
    })
}

fn stateful_set(live: &Live) -> Result<()> {
    let strategy = &live["spec"]["updateStrategy"];
    at_least(live, desired(live), &[("readyReplicas", "ready")])?;
    no_surplus(live)?;
    if !rolls_by_itself(live) {
        return Ok(());
    }
    let partition = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    at_least(
        live,
        desired(live) - partition,
        &[("updatedReplicas", "updated")],
    )?;
    if partition == 0 && live["status"]["currentRevision"] != live["status"]["updateRevision"] {
        return Err(Problem::pending("the rollout is not complete"));
    }
    Ok(())
}

fn daemon_set(live: &Live) -> Result<()> {
    let counts = [
        ("currentNumberScheduled", "scheduled"),
        ("updatedNumberScheduled", "updated"),
        ("numberReady", "ready"),
        ("numberAvailable", "available"),
    ];
    let counts: Vec<_> = counts
        .into_iter()
        .filter(|(_, state)| *state != "updated" || rolls_by_itself(live))
        .collect();
    at_least(live, count(live, "desiredNumberScheduled"), &counts)
}

fn replica_set(live: &Live) -> Result<()> {
    no_replica_failure(live)?;
    let counts = [
        ("fullyLabeledReplicas", "labelled"),
        ("readyReplicas", "ready"),
        ("availableReplicas", "available"),
    ];
    at_least(live, desired(live), &counts)?;
    no_surplus(live)
}

fn job(live: &Live) -> Result<()> {
    if let Some(failure) = true_condition(live, "Failed") {
        return Err(Problem::blocked(explain(failure)));
    }
    let is_settled = true_condition(live, "Complete").is_some() || live["spec"]["suspend"] == true;
    if is_settled {
        Ok(())
    } else {
        Err(Problem::pending("it has not completed"))
    }
}

fn pod(live: &Live) -> Result<()> {
    match live["status"]["phase"].as_str() {
        Some("Succeeded") => Ok(()),
        Some("Running") if true_condition(live, "Ready").is_some() => Ok(()),
        _ => Err(pods::failure(live).unwrap_or_else(|| Problem::pending("it is not ready"))),
    }
}

fn claim(live: &Live) -> Result<()> {
    match live["status"]["phase"].as_str() {
        Some("Bound") => Ok(()),
        Some("Lost") => Err(Problem::blocked("its volume is lost")),
        _ => Err(Problem::pending("it is not bound to a volume")),
    }
}

/// Under OnDelete it does not, so there ready pods are all that can be asked for.
pub fn rolls_by_itself(live: &Live) -> bool {
    live["spec"]["updateStrategy"]["type"] != "OnDelete"
}

fn desired(live: &Live) -> i64 {
    live["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(live: &Live, field: &str) -> i64 {
    live["status"][field].as_i64().unwrap_or(0)
}

fn at_least(live: &Live, wanted: i64, counts: &[(&str, &str)]) -> Result<()> {
    match counts.iter().find(|(field, _)| count(live, field) < wanted) {
        Some((field, state)) => Err(Problem::pending(format!(
            "{} of {wanted} pods {state}",
            count(live, field)
        ))),
        None => Ok(()),
    }
}

fn no_surplus(live: &Live) -> Result<()> {
    if count(live, "replicas") > desired(live) {
        Err(Problem::pending("old pods are still running"))
    } else {
        Ok(())
    }
}

/// This is where a quota or a webhook that refuses the pods shows.
fn no_replica_failure(live: &Live) -> Result<()> {
    true_condition(live, "ReplicaFailure")
        .map_or(Ok(()), |failure| Err(Problem::pending(explain(failure))))
}

fn require(live: &Live, name: &str) -> Result<()> {
    let Some(condition) = condition(live, name) else {
        return Err(Problem::pending(format!("it is not {name} yet")));
    };
    let observed = condition["observedGeneration"].as_i64();
    if observed
        .zip(live.metadata.generation)
        .is_some_and(|(observed, generation)| observed < generation)
    {
        return Err(Problem::pending(
            "its controller has not seen the change yet",
        ));
    }
    if condition["status"] == "True" {
        Ok(())
    } else {
        Err(Problem::pending(format!(
            "not {name}: {}",
            explain(condition)
        )))
    }
}

fn conditions(live: &Live) -> impl Iterator<Item = &Value> {
    live["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
}

pub fn condition<'a>(live: &'a Live, name: &str) -> Option<&'a Value> {
    conditions(live).find(|condition| condition["type"] == name)
}

fn true_condition<'a>(live: &'a Live, name: &str) -> Option<&'a Value> {
    condition(live, name).filter(|condition| condition["status"] == "True")
}

/// The reason and message of a condition or a container's state.
pub fn explain(state: &Value) -> String {
    let parts: Vec<_> = ["reason", "message"]
        .iter()
        .filter_map(|key| state[key].as_str())
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() {
        "no reason given".to_owned()
    } else {
        parts.join(": ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    /// Each row is a kind, its `spec`, its `status` at generation 2, and the verdict.
    const CASES: &str = "
- [apps/Deployment, {}, {}, 'pending: its controller has not seen']
- [apps/Deployment, {}, {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1}, 'pending: its controller']
- [apps/Deployment, {}, {observedGeneration: 2, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}, 'pending: old pods']
- [apps/Deployment, {replicas: 3}, {observedGeneration: 2, updatedReplicas: 3, readyReplicas: 2}, 'pending: 2 of 3 pods ready']
- [apps/Deployment, {replicas: 0}, {observedGeneration: 2, conditions: [{type: Available, status: 'True'}]}, healthy]
- [apps/Deployment, {}, {observedGeneration: 2, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}, 'blocked: ProgressDeadline']
- [apps/Deployment, {}, {observedGeneration: 2, conditions: [{type: ReplicaFailure, status: 'True', message: quota}]}, 'pending: quota']
- [apps/StatefulSet, {}, {observedGeneration: 2}, 'pending: 0 of 1 pods ready']
- [apps/StatefulSet, {}, {observedGeneration: 2, readyReplicas: 1, updatedReplicas: 1, currentRevision: a, updateRevision: b}, 'pending: the rollout']
- [apps/StatefulSet, {replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}}, {observedGeneration: 2, readyReplicas: 2, updatedReplicas: 1, updateRevision: b}, healthy]
- [apps/StatefulSet, {updateStrategy: {type: OnDelete}}, {observedGeneration: 2, readyReplicas: 1}, healthy]
- [apps/DaemonSet, {}, {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2}, 'pending: 0 of 2 pods updated']
- [apps/ReplicaSet, {}, {observedGeneration: 2, fullyLabeledReplicas: 1, readyReplicas: 1, availableReplicas: 1}, healthy]
- [batch/Job, {}, {active: 1}, 'pending: it has not completed']
- [batch/Job, {}, {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}, 'blocked: BackoffLimitExceeded']
- [batch/Job, {suspend: true}, {}, healthy]
- [/Pod, {}, {phase: Running}, 'pending: it is not ready']
- [/Pod, {}, {phase: Failed, reason: Evicted}, 'blocked: Evicted']
- [/Pod, {}, {phase: Pending, initContainerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}, 'blocked: ErrImagePull']
- [/PersistentVolumeClaim, {}, {phase: Pending}, 'pending: it is not bound']
- [apiregistration.k8s.io/APIService, {}, {}, 'pending: it is not Available']
- [example.com/Thing, {}, {}, healthy]
- [example.com/Thing, {}, {conditions: [{type: Ready, status: Unknown, reason: Starting}]}, 'pending: not Ready: Starting']
- [example.com/Thing, {}, {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}, 'pending: its controller']
- [example.com/Thing, {}, {conditions: [{type: Stalled, status: 'True', reason: Bad}]}, 'blocked: Bad']
";

    #[test]
    fn each_kind_is_judged_by_its_rule() {
        for (kind, spec, status, expected) in
            yaml::from_str::<Vec<(String, Value, Value, String)>>(CASES).unwrap()
        {
            let (group, kind) = kind.split_once('/').unwrap();
            let id = ObjectId {
                group: group.into(),
                kind: kind.into(),
                namespace: None,
                name: "x".into(),
            };
            let object =
                serde_json::json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
            let verdict = match assess(&id, &serde_json::from_str(&object.to_string()).unwrap()) {
                Ok(()) => "healthy".to_owned(),
                Err(problem) => format!(
                    "{}: {problem}",
                    if problem.needs_a_person() {
                        "blocked"
                    } else {
                        "pending"
                    }
                ),
            };
            assert!(verdict.starts_with(&expected), "{object}: {verdict}");
        }
    }
}
