//! What a workload's pods say that its own status does not.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;

use super::{pod, rules::rolls_by_itself};
use crate::{
    cluster::{
        Cluster, Live, Pick,
        kinds::{self, DAEMON_SET, DEPLOYMENT, GroupKind, JOB, POD, REPLICA_SET, STATEFUL_SET},
    },
    engine::model::{ObjectId, Problem, Result},
};

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const TEMPLATE_HASH: &str = "pod-template-hash";

/// The label that the pods of a workload's newest revision have.
struct Revision {
    label: &'static str,
    /// `None` if there are no such pods yet.
    value: Option<String>,
}

/// The worst failure among a workload's pods. One of an older revision needs no person if the change
/// under way will replace it.
pub async fn worst_pod(
    cluster: &Cluster,
    id: &ObjectId,
    workload: &Live,
) -> Result<Option<Problem>> {
    let is_current =
        workload["status"]["observedGeneration"].as_i64() == workload.metadata.generation;
    let has_pods = (id.group == "apps" && is_current) || id.is(JOB);
    if !has_pods {
        return Ok(None);
    }
    let mut pods = selected_by(cluster, workload, POD).await?;
    pods.retain(|pod| !pod.metadata.is_deleting() && pod::failure(pod).is_some());
    if pods.is_empty() {
        return Ok(None);
    }
    let revision = newest_revision(cluster, id, workload).await?;
    let problems = pods
        .iter()
        .filter_map(|pod| problem_of(pod, workload, revision.as_ref()));
    Ok(problems.max_by_key(|problem| problem.cause))
}

fn problem_of(pod: &Live, workload: &Live, revision: Option<&Revision>) -> Option<Problem> {
    let problem = pod::failure(pod)?.about(format_args!("pod {}", pod.metadata.name));
    // A pod that has ended is replaced, or makes its Job fail in the end.
    if pod["status"]["phase"] == "Failed" {
        return Some(Problem::pending(problem));
    }
    let is_outdated = revision
        .is_some_and(|newest| pod.metadata.labels.get(newest.label) != newest.value.as_ref());
    if !is_outdated {
        return Some(problem);
    }
    // An ordered StatefulSet waits for a pod to turn ready before it replaces any, even that one.
    if rolls_by_itself(workload) && workload["spec"]["podManagementPolicy"] != "OrderedReady" {
        return Some(Problem::pending(problem));
    }
    Some(Problem::new(
        problem.cause,
        format!("{problem}; delete this outdated pod to replace it"),
    ))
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
