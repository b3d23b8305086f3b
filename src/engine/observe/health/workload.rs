//! What a workload's pods say that its own status does not.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;

use super::{
    conditions::true_condition,
    pod,
    rules::{observed_generation, rolls_by_itself},
    symptom::Symptom,
};
use crate::{
    cluster::{
        Cluster, Live, Pick, Query, View,
        kinds::{self, DAEMON_SET, DEPLOYMENT, EVENT, GroupKind, JOB, REPLICA_SET, STATEFUL_SET},
        server_time,
    },
    engine::model::{ObjectId, Problem, Result},
};

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const TEMPLATE_HASH: &str = "pod-template-hash";
/// How often to read the events of a pod that is being set up, as we do not watch them.
const EVENT_INTERVAL: Duration = Duration::from_secs(3);

/// The label that the pods of a workload's newest revision have.
struct Revision {
    label: &'static str,
    /// `None` if there are no such pods yet.
    value: Option<String>,
}

/// Whether it has pods that could change the verdict on it.
pub fn has_telling_pods(id: &ObjectId, workload: &Live) -> bool {
    if id.is(JOB) {
        return true_condition(workload, "Complete").is_none()
            && workload["spec"]["suspend"] != true;
    }
    let is_current = observed_generation(&workload["status"]) == workload.metadata.generation;
    id.group == "apps" && is_current && workload["spec"]["selector"].is_object()
}

/// How many pods its status counts. `None` for a Job, and for a workload that has none.
pub fn pod_count(workload: &Live) -> Option<usize> {
    let status = &workload["status"];
    let count = status["replicas"]
        .as_u64()
        .or(status["desiredNumberScheduled"].as_u64());
    count?.try_into().ok()
}

/// A label selector that the pods of all these workloads match, and as few others as can be.
pub fn common_selector(workloads: &[&Live]) -> String {
    let labels: Vec<_> = workloads
        .iter()
        .map(|workload| &workload["spec"]["selector"]["matchLabels"])
        .collect();
    let first = labels.first().and_then(|labels| labels.as_object());
    let mut terms = Vec::new();
    for key in first.into_iter().flat_map(|labels| labels.keys()) {
        let values: Option<BTreeSet<_>> = labels.iter().map(|each| each[key].as_str()).collect();
        match values.map(Vec::from_iter).as_deref() {
            Some([only]) => terms.push(format!("{key}={only}")),
            Some(values) => terms.push(format!("{key} in ({})", values.join(","))),
            None => {}
        }
    }
    terms.join(",")
}

/// The symptom of a Pod that a template gives. While it is being set up, this lists its events.
pub async fn of_bare_pod(cluster: &Cluster, pod: &Live) -> Option<Symptom> {
    match pod::symptom(pod, server_time()) {
        None if pod::is_being_set_up(pod) => symptom_in_events(cluster, pod).await,
        symptom => symptom,
    }
}

/// The worst symptom among those of `pods` that are the workload's.
pub async fn worst_pod(
    cluster: &Cluster,
    id: &ObjectId,
    workload: &Live,
    pods: &[Live],
    looks_healthy: bool,
) -> Option<Symptom> {
    let now = server_time();
    let mut pods: Vec<_> = pods_of(workload, pods).collect();
    // An evicted pod stays around long after it has been replaced.
    pods.retain(|pod| !looks_healthy || pod["status"]["phase"] == "Running");
    // Of equals the last is chosen, so the same pod is named each time.
    pods.sort_by_key(|pod| (pod.metadata.creation_timestamp, &pod.metadata.name));

    let mut ailing = Vec::new();
    for pod in &pods {
        ailing.extend(pod::symptom(pod, now).map(|symptom| (*pod, symptom)));
    }
    if let Some(pod) = pods.iter().rfind(|pod| pod::is_being_set_up(pod))
        && pod::symptom(pod, now).is_none()
    {
        ailing.extend(
            symptom_in_events(cluster, pod)
                .await
                .map(|found| (*pod, found)),
        );
    }

    let mut revision = None;
    if ailing
        .iter()
        .any(|(_, found)| found.problem.needs_a_person())
    {
        revision = newest_revision(cluster, id, workload).await.unwrap_or(None);
    }
    ailing
        .into_iter()
        .map(|(pod, symptom)| for_workload(pod, symptom, workload, revision.as_ref()))
        .max_by_key(Symptom::rank)
}

/// Adds what the workload's newest pod lacks, if it is not ready although nothing is wrong with it.
pub fn with_what_a_pod_lacks(mut problem: Problem, workload: &Live, pods: &[Live]) -> Problem {
    let newest = pods_of(workload, pods)
        .filter_map(|pod| Some((&pod.metadata, pod::what_it_lacks(pod)?)))
        .max_by_key(|(pod, _)| (pod.creation_timestamp, &pod.name));
    if let Some((pod, lack)) = newest {
        problem.message += &format!("; pod {}: {lack}", pod.name);
    }
    problem
}

/// Asks for another look soon if the object is, or has, a pod whose events may come to say more.
pub fn with_second_look(problem: Problem, workload: &Live, pods: &[Live]) -> Problem {
    if pods_of(workload, pods)
        .chain([workload])
        .any(pod::is_being_set_up)
    {
        return problem.changing_in(EVENT_INTERVAL);
    }
    problem
}

/// The pods that the workload owns. Its selector can match others too, such as Juju's own.
pub fn pods_of<'p>(workload: &Live, pods: &'p [Live]) -> impl Iterator<Item = &'p Live> {
    pods.iter().filter(|pod| {
        let pod = &pod.metadata;
        let hash = pod.label(TEMPLATE_HASH).unwrap_or_default();
        let replica_set = format!("{}-{hash}", workload.metadata.name);
        let is_of_deployment = workload["spec"]["strategy"].is_object()
            && pod
                .owner_references
                .iter()
                .any(|owner| owner.name == replica_set);
        !pod.is_deleting() && (is_of_deployment || pod.is_owned_by(&workload.metadata.uid))
    })
}

async fn symptom_in_events(cluster: &Cluster, pod: &Live) -> Option<Symptom> {
    let api = cluster.api_of(EVENT, pod.metadata.namespace.as_deref());
    let query = Query::fields(format!("involvedObject.uid={}", pod.metadata.uid));
    let events = api.view(View::Whole).list(&query).await.ok()?;
    pod::symptom_in_events(pod, &events, server_time())
}

/// What a pod's symptom means for its workload, which may be about to replace the pod.
fn for_workload(
    pod: &Live,
    mut symptom: Symptom,
    workload: &Live,
    revision: Option<&Revision>,
) -> Symptom {
    symptom.problem = symptom
        .problem
        .about(format_args!("pod {}", pod.metadata.name));
    // A pod that has ended is replaced, or makes its Job fail in the end.
    if pod["status"]["phase"] == "Failed" {
        return symptom.passing();
    }
    let is_outdated = revision
        .is_some_and(|newest| pod.metadata.labels.get(newest.label) != newest.value.as_ref());
    if !is_outdated || !symptom.problem.needs_a_person() {
        return symptom;
    }
    // An ordered StatefulSet waits for a pod to turn ready before it replaces any, even that one.
    if rolls_by_itself(workload) && workload["spec"]["podManagementPolicy"] != "OrderedReady" {
        return symptom.passing();
    }
    symptom.problem.message += "; delete this outdated pod to replace it";
    symptom
}

async fn newest_revision(
    cluster: &Cluster,
    id: &ObjectId,
    workload: &Live,
) -> Result<Option<Revision>> {
    let annotations = &workload.metadata.annotations;
    let revision = match id.group_kind() {
        DEPLOYMENT => {
            let sets = selected_by(cluster, workload, REPLICA_SET).await?;
            let newest = sets.iter().map(|set| &set.metadata).find(|set| {
                set.is_owned_by(&workload.metadata.uid)
                    && set.annotations.get(DEPLOYMENT_REVISION)
                        == annotations.get(DEPLOYMENT_REVISION)
            });
            Revision {
                label: TEMPLATE_HASH,
                value: newest.and_then(|set| set.labels.get(TEMPLATE_HASH).cloned()),
            }
        }
        STATEFUL_SET => Revision {
            label: "controller-revision-hash",
            value: workload["status"]["updateRevision"]
                .as_str()
                .map(str::to_owned),
        },
        DAEMON_SET => Revision {
            label: "pod-template-generation",
            value: annotations
                .get("deprecated.daemonset.template.generation")
                .cloned(),
        },
        _ => return Ok(None),
    };
    Ok(Some(revision))
}

async fn selected_by(cluster: &Cluster, workload: &Live, kind: GroupKind<'_>) -> Result<Vec<Live>> {
    let selector =
        LabelSelector::deserialize(&workload["spec"]["selector"]).map_err(Problem::pending)?;
    let selector = Selector::try_from(selector)
        .map_err(Problem::pending)?
        .to_string();
    let namespace = workload.metadata.namespace.as_deref();
    Ok(cluster
        .find(&kinds::resource(kind), namespace, Pick::Labelled(&selector))
        .await?)
}
