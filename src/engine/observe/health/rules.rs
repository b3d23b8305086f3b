//! When an object of each kind is healthy. These follow kstatus, except that a Job must complete, a
//! failed Pod has failed, and an APIService must be available.

use serde_json::Value;

use super::{
    conditions::{condition, conditions, explain, true_condition},
    pod,
};
use crate::{
    cluster::{
        Live,
        kinds::{
            API_SERVICE, CLAIM, DAEMON_SET, DEPLOYMENT, JOB, POD, REPLICA_SET,
            REPLICATION_CONTROLLER, STATEFUL_SET,
        },
    },
    engine::{
        model::{ObjectId, Problem, Result, Target},
        observe::tracker,
    },
    render,
};

const NOT_SEEN: &str = "its controller has not seen the change yet";

/// `Ok` if the target is healthy, by its own `ready-when` or else by its kind's rule.
pub fn of_target(target: &Target) -> Result<()> {
    let Some(live) = &target.live else {
        return Err(Problem::pending("it was deleted meanwhile"));
    };
    match &target.declared.ready_when {
        Some(expression) if !live.metadata.is_deleting() => {
            by_expression(expression, &target.id, live)
        }
        None if target.past.expects_status && live["status"].is_null() => {
            Err(Problem::pending(NOT_SEEN))
        }
        _ => by_kind(&target.id, live),
    }
}

fn by_expression(expression: &str, id: &ObjectId, live: &Live) -> Result<()> {
    if !render::holds(expression, &live.to_json()).map_err(Problem::in_charm)? {
        // The kind's own rule still tells a failure from a delay.
        return match by_kind(id, live) {
            Err(failure) if failure.needs_a_person() => Err(failure),
            _ => Err(Problem::pending(format!(
                "`{expression}` does not hold yet"
            ))),
        };
    }
    // An earlier generation's status, or its pods, may be what satisfies the expression.
    if id.group == "apps" || is_behind(id, live) {
        return by_kind(id, live);
    }
    Ok(())
}

fn by_kind(id: &ObjectId, live: &Live) -> Result<()> {
    if live.metadata.is_deleting() && !is_expiring(live) {
        return Err(tracker::still_deleting(live));
    }
    if is_behind(id, live) {
        return Err(Problem::pending(NOT_SEEN));
    }
    for condition in conditions(live)
        .iter()
        .filter(|condition| condition["status"] == "True")
    {
        match condition["type"].as_str() {
            Some("Reconciling") => return Err(Problem::pending(explain(condition))),
            Some("Stalled") => return Err(Problem::blocked(explain(condition))),
            _ => {}
        }
    }
    match id.group_kind() {
        DEPLOYMENT => deployment(live),
        STATEFUL_SET => stateful_set(live),
        DAEMON_SET => daemon_set(live),
        REPLICA_SET | REPLICATION_CONTROLLER => replica_set(live),
        JOB => job(live),
        POD => bare_pod(live),
        CLAIM => claim(live),
        API_SERVICE => require(live, "Available"),
        _ if condition(live, "Ready").is_some() => require(live, "Ready"),
        _ => Ok(()),
    }
}

/// Whether the status is that of an earlier generation.
fn is_behind(id: &ObjectId, live: &Live) -> bool {
    let Some(observed) = observed_generation(&live["status"]) else {
        // These always report one, once their controller has seen them.
        return (id.group == "apps" && !live["spec"].is_null()) || id.is(REPLICATION_CONTROLLER);
    };
    live.metadata
        .generation
        .is_some_and(|generation| generation != observed)
}

/// The `observedGeneration` of a status or a condition. Some operators write it as a string.
pub fn observed_generation(status: &Value) -> Option<i64> {
    let observed = &status["observedGeneration"];
    observed
        .as_i64()
        .or_else(|| observed.as_str()?.parse().ok())
}

/// Whether it is a Job that has completed, and that the cluster is now clearing away.
pub fn is_expiring(live: &Live) -> bool {
    live.metadata.is_deleting()
        && live["spec"]["ttlSecondsAfterFinished"].is_number()
        && true_condition(live, "Complete").is_some()
}

/// Whether a Job has completed or failed.
pub fn has_finished(job: &Live) -> bool {
    true_condition(job, "Complete").is_some() || true_condition(job, "Failed").is_some()
}

/// Whether a workload runs pods of an earlier revision, as a healthy one may under `partition` or `OnDelete`.
pub fn has_outdated_pods(target: &Target) -> bool {
    let (all, updated) = match target.id.group_kind() {
        STATEFUL_SET => ("replicas", "updatedReplicas"),
        DAEMON_SET => ("currentNumberScheduled", "updatedNumberScheduled"),
        _ => return false,
    };
    let live = target.live.as_ref();
    live.is_some_and(|live| count(live, updated) < count(live, all))
}

/// The health of a CRD that was read whole.
pub fn of_definition(crd: &Live) -> Result<()> {
    for name in ["NamesAccepted", "Established"] {
        if let Some(condition) = condition(crd, name)
            && condition["status"] == "False"
            && condition["reason"] != "Installing"
        {
            return Err(Problem::blocked(explain(condition)));
        }
    }
    require(crd, "Established")
}

fn deployment(live: &Live) -> Result<()> {
    if is_paused(live) && awaits_a_rollout(live) {
        return Err(Problem::blocked(
            "it is paused, so its pods are not rolled out; unset `spec.paused`",
        ));
    }
    let progress =
        condition(live, "Progressing").and_then(|condition| condition["reason"].as_str());
    match rollout(live, progress) {
        Err(why) if progress == Some("ProgressDeadlineExceeded") => {
            Err(Problem::blocked(format!("ProgressDeadlineExceeded: {why}")))
        }
        verdict => verdict,
    }
}

fn is_paused(deployment: &Live) -> bool {
    deployment["spec"]["paused"] == true
}

fn awaits_a_rollout(deployment: &Live) -> bool {
    let pods = count(deployment, "replicas");
    count(deployment, "updatedReplicas") < pods || (pods == 0 && desired(deployment) > 0)
}

fn rollout(live: &Live, progress: Option<&str>) -> Result<()> {
    no_replica_failure(live)?;
    at_least(live, desired(live), "updatedReplicas", "updated")?;
    at_least(live, desired(live), "readyReplicas", "ready")?;
    at_least(
        live,
        count(live, "updatedReplicas"),
        "availableReplicas",
        "available",
    )?;
    no_surplus(live)?;
    let deadline = live["spec"]["progressDeadlineSeconds"].as_i64();
    let has_deadline = deadline.is_some_and(|seconds| seconds != i64::from(i32::MAX));
    if has_deadline && !is_paused(live) && progress != Some("NewReplicaSetAvailable") {
        return Err(Problem::pending("the rollout is not complete"));
    }
    require(live, "Available")
}

fn stateful_set(live: &Live) -> Result<()> {
    at_least(live, desired(live), "readyReplicas", "ready")?;
    no_surplus(live)?;
    if !rolls_by_itself(live) {
        return Ok(());
    }
    let strategy = &live["spec"]["updateStrategy"];
    let partition = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    at_least(
        live,
        desired(live) - partition,
        "updatedReplicas",
        "updated",
    )?;
    if partition == 0 && live["status"]["currentRevision"] != live["status"]["updateRevision"] {
        return Err(Problem::pending("the rollout is not complete"));
    }
    Ok(())
}

fn daemon_set(live: &Live) -> Result<()> {
    let wanted = count(live, "desiredNumberScheduled");
    at_least(live, wanted, "currentNumberScheduled", "scheduled")?;
    if rolls_by_itself(live) {
        at_least(live, wanted, "updatedNumberScheduled", "updated")?;
    }
    at_least(live, wanted, "numberReady", "ready")?;
    at_least(live, wanted, "numberAvailable", "available")
}

fn replica_set(live: &Live) -> Result<()> {
    no_replica_failure(live)?;
    at_least(live, desired(live), "fullyLabeledReplicas", "labelled")?;
    at_least(live, desired(live), "readyReplicas", "ready")?;
    at_least(live, desired(live), "availableReplicas", "available")?;
    no_surplus(live)
}

fn job(live: &Live) -> Result<()> {
    if let Some(failure) = true_condition(live, "Failed") {
        return Err(Problem::blocked(explain(failure)));
    }
    if true_condition(live, "Complete").is_some() || live["spec"]["suspend"] == true {
        return Ok(());
    }
    Err(Problem::pending("it has not completed"))
}

fn bare_pod(live: &Live) -> Result<()> {
    match live["status"]["phase"].as_str() {
        Some("Succeeded") => Ok(()),
        Some("Running") if true_condition(live, "Ready").is_some() => Ok(()),
        Some("Failed") => Err(Problem::blocked(pod::why_it_ended(live))),
        _ => Err(Problem::pending("it is not ready")),
    }
}

fn claim(live: &Live) -> Result<()> {
    match live["status"]["phase"].as_str() {
        Some("Bound") => Ok(()),
        Some("Lost") => Err(Problem::blocked("its volume is lost")),
        _ => Err(Problem::pending("it is not bound to a volume")),
    }
}

/// Whether a workload replaces its own pods. Under `OnDelete`, ready pods are all that can be asked for.
pub fn rolls_by_itself(live: &Live) -> bool {
    live["spec"]["updateStrategy"]["type"] != "OnDelete"
}

fn desired(live: &Live) -> i64 {
    live["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(live: &Live, field: &str) -> i64 {
    live["status"][field].as_i64().unwrap_or(0)
}

/// `state` is the word for the pods that the status's `field` counts.
fn at_least(live: &Live, wanted: i64, field: &str, state: &str) -> Result<()> {
    let found = count(live, field);
    if found < wanted {
        return Err(Problem::pending(format!(
            "{found} of {wanted} pods {state}"
        )));
    }
    Ok(())
}

fn no_surplus(live: &Live) -> Result<()> {
    if count(live, "replicas") > desired(live) {
        return Err(Problem::pending("old pods are still running"));
    }
    Ok(())
}

/// This is where a quota or a webhook that refuses the pods shows.
fn no_replica_failure(live: &Live) -> Result<()> {
    match true_condition(live, "ReplicaFailure") {
        Some(failure) => Err(Problem::pending(explain(failure))),
        None => Ok(()),
    }
}

fn require(live: &Live, name: &str) -> Result<()> {
    let Some(condition) = condition(live, name) else {
        return Err(Problem::pending(format!("it is not {name} yet")));
    };
    if let Some(observed) = observed_generation(condition)
        && Some(observed) < live.metadata.generation
    {
        return Err(Problem::pending(NOT_SEEN));
    }
    if condition["status"] != "True" {
        return Err(Problem::pending(format!(
            "not {name}: {}",
            explain(condition)
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
- [apps/Deployment, {paused: true}, {observedGeneration: 2, replicas: 1, readyReplicas: 1}, 'blocked: it is paused']
- [apps/Deployment, {paused: true}, {observedGeneration: 2}, 'blocked: it is paused']
- [apps/Deployment, {paused: true, progressDeadlineSeconds: 600}, {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: 'True'}]}, healthy]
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
- [/PersistentVolumeClaim, {}, {phase: Pending}, 'pending: it is not bound']
- [apiregistration.k8s.io/APIService, {}, {}, 'pending: it is not Available']
- [example.com/Thing, {}, {}, healthy]
- [example.com/Thing, {}, {conditions: [{type: Ready, status: Unknown, reason: Starting}]}, 'pending: not Ready: Starting']
- [example.com/Thing, {}, {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}, 'pending: its controller']
- [example.com/Thing, {}, {conditions: [{type: Stalled, status: 'True', reason: Bad}]}, 'blocked: Bad']
";

    /// Each row is a kind, its `ready-when`, its `status` at generation 2, and the verdict.
    const WITH_READY_WHEN: &str = "
- [example.com/Thing, object.status.phase == 'Up', {phase: Up}, healthy]
- [example.com/Thing, object.status.phase == 'Up', {}, 'pending: `object.status.phase']
- [example.com/Thing, object.status.phase == 'Up', {phase: Up, observedGeneration: 1}, 'pending: its controller']
- [example.com/Thing, object.status.phase == 'Up', {phase: Up, observedGeneration: '1'}, 'pending: its controller']
- [example.com/Thing, object.status.phase == 'Up', {phase: Up, observedGeneration: '2'}, healthy]
- [example.com/Thing, object.status.phase == 'Up', {phase: Up, conditions: [{type: Ready, status: 'False'}]}, healthy]
- [example.com/Thing, object.status.phase == 'Up', {conditions: [{type: Stalled, status: 'True', reason: Bad}]}, 'blocked: Bad']
- [apps/StatefulSet, object.metadata.generation > 1, {observedGeneration: 2}, 'pending: 0 of 1 pods ready']
- [/PersistentVolumeClaim, object.status.phase == 'Pending', {phase: Pending}, healthy]
";

    /// Each row is a CRD's conditions, and the verdict.
    const DEFINITIONS: &str = "
- [[], 'pending: it is not Established']
- [[{type: Established, status: 'False', reason: Installing}], 'pending: not Established']
- [[{type: NamesAccepted, status: 'False', reason: KindConflict}], 'blocked: KindConflict']
- [[{type: Established, status: 'True'}], healthy]
";

    fn object(kind: &str, spec: Value, status: Value) -> (ObjectId, Live) {
        let id = ObjectId::new(kind.split_once('/').unwrap(), None, "x");
        let object = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        (id, serde_json::from_str(&object.to_string()).unwrap())
    }

    #[track_caller]
    fn assert_verdict(verdict: Result<()>, expected: &str, live: &Live) {
        let verdict = match verdict {
            Ok(()) => "healthy".to_owned(),
            Err(problem) if problem.needs_a_person() => format!("blocked: {problem}"),
            Err(problem) => format!("pending: {problem}"),
        };
        assert!(
            verdict.starts_with(expected),
            "{}: {verdict}",
            live.to_json()
        );
    }

    #[test]
    fn each_kind_is_judged_by_its_rule() {
        let cases: Vec<(String, Value, Value, String)> = yaml::from_str(CASES).unwrap();
        for (kind, spec, status, expected) in cases {
            let (id, live) = object(&kind, spec, status);
            assert_verdict(by_kind(&id, &live), &expected, &live);
        }
    }

    #[test]
    fn ready_when_replaces_the_rule_but_not_the_generation_or_a_failure() {
        let cases: Vec<(String, String, Value, String)> = yaml::from_str(WITH_READY_WHEN).unwrap();
        for (kind, expression, status, expected) in cases {
            let (id, live) = object(&kind, json!({}), status);
            assert_verdict(by_expression(&expression, &id, &live), &expected, &live);
        }
    }

    #[test]
    fn a_definition_is_healthy_once_established() {
        let cases: Vec<(Value, String)> = yaml::from_str(DEFINITIONS).unwrap();
        for (conditions, expected) in cases {
            let (_, live) = object("/", json!({}), json!({"conditions": conditions}));
            assert_verdict(of_definition(&live), &expected, &live);
        }
    }
}
