//! One look at the health of objects: their own status, and what other objects add to it.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::{
    rules,
    symptom::{Outlook, Symptom},
    workload,
};
use crate::{
    cluster::{
        Class, Cluster, Live, Pick, View, concurrently,
        kinds::{self, CLAIM, JOB, POD, STORAGE_CLASS},
    },
    engine::model::{ObjectId, Problem, Result, Target},
};

/// The scheduler puts it on a claim once a pod needs the volume.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// They are read one after another, and more would take longer than a list.
const MOST_PODS_BY_NAME: usize = 4;
const RETRY: Duration = Duration::from_secs(2);

pub type Symptoms = HashMap<ObjectId, Symptom>;

/// What is wrong with each target that is not healthy.
pub async fn examine(cluster: &Cluster, targets: &[&Target]) -> Symptoms {
    let pods = read_pods(cluster, targets).await;
    let examinations = targets.iter().map(async |target| {
        let symptom = match pods.get(&target.id.namespace.as_deref()) {
            Some(Err(unread)) if needs_its_pods(target) => unread.clone().into(),
            Some(Ok(pods)) => examine_one(cluster, target, pods).await?,
            _ => examine_one(cluster, target, &[]).await?,
        };
        Some((target.id.clone(), symptom))
    });
    let symptoms = concurrently(examinations).await;
    symptoms.into_iter().flatten().collect()
}

fn needs_its_pods(target: &Target) -> bool {
    let live = target.live.as_ref();
    live.is_some_and(|live| workload::has_telling_pods(&target.id, live))
}

/// Lists the workloads' pods, once for each namespace. Where that is forbidden, their status has to do.
async fn read_pods<'t>(
    cluster: &Cluster,
    targets: &[&'t Target],
) -> HashMap<Option<&'t str>, Result<Vec<Live>>> {
    let mut workloads: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut seem_healthy = true;
    for target in targets {
        if let Some(live) = &target.live
            && workload::has_telling_pods(&target.id, live)
        {
            let namespace = target.id.namespace.as_deref();
            workloads.entry(namespace).or_default().push(live);
            seem_healthy &= rules::of_target(target).is_ok();
        }
    }
    let lists = workloads.iter().map(async |(namespace, workloads)| {
        if seem_healthy
            && !cluster.has_cache()
            && let Some(pods) = pods_by_name(cluster, *namespace, workloads).await
        {
            return (*namespace, Ok(pods));
        }
        let selector = workload::common_selector(workloads);
        let resource = kinds::resource(POD);
        let listed = cluster.find(&resource, *namespace, Pick::Labelled(&selector));
        let pods = match listed.await {
            Ok(pods) => Ok(pods),
            Err(error) if error.class == Class::Forbidden => Ok(Vec::new()),
            Err(error) => Err(Problem::from(error).changing_in(RETRY)),
        };
        (*namespace, pods)
    });
    concurrently(lists).await.into_iter().collect()
}

/// The few pods of workloads that seem healthy. For a consistent list, a server may go through every pod in
/// the namespace. So its cache only suggests names, and each pod is then read afresh. `None` unless that gives
/// every workload all the pods that it counts.
async fn pods_by_name(
    cluster: &Cluster,
    namespace: Option<&str>,
    workloads: &[&Live],
) -> Option<Vec<Live>> {
    let counts: Option<Vec<_>> = workloads
        .iter()
        .map(|live| workload::pod_count(live))
        .collect();
    let counts = counts.filter(|counts| counts.iter().sum::<usize>() <= MOST_PODS_BY_NAME)?;
    let api = cluster.api_of(POD, namespace).view(View::Whole);
    let suggested = api
        .list_cached(&workload::common_selector(workloads))
        .await
        .ok()?;
    let ours: Vec<_> = workloads
        .iter()
        .flat_map(|live| workload::pods_of(live, &suggested))
        .collect();
    if ours.len() > MOST_PODS_BY_NAME {
        return None;
    }
    let mut pods = Vec::new();
    for pod in ours {
        pods.push(api.get(&pod.metadata.name).await.ok()??);
    }
    let running = workloads.iter().map(|live| {
        let own = workload::pods_of(live, &pods);
        own.filter(|pod| pod["status"]["phase"] == "Running")
            .count()
    });
    running.eq(counts).then_some(pods)
}

async fn examine_one(cluster: &Cluster, target: &Target, pods: &[Live]) -> Option<Symptom> {
    let own = rules::of_target(target).err();
    let Some(live) = &target.live else {
        return own.map(|problem| Symptom {
            problem,
            outlook: Outlook::Hopeless,
        });
    };
    let id = &target.id;
    if target.declared.ready_when.is_some() {
        if own.is_none() && id.group != "apps" {
            return None;
        }
    } else if id.is(CLAIM) && awaits_a_consumer(cluster, live).await {
        return None;
    }
    let of_pod = if id.is(POD) {
        workload::of_bare_pod(cluster, live).await
    } else if workload::has_telling_pods(id, live) {
        workload::worst_pod(cluster, id, live, pods, own.is_none()).await
    } else {
        None
    };
    match (own, of_pod) {
        (Some(own), Some(of_pod)) => Some(combined(id, own, of_pod)),
        (Some(own), None) => {
            let own = workload::with_what_a_pod_lacks(own, live, pods);
            Some(workload::with_second_look(own, live, pods).into())
        }
        (None, of_pod) => of_pod,
    }
}

/// Joins a workload's problem with its pod's, whose words say more than a count of pods.
fn combined(id: &ObjectId, own: Problem, mut of_pod: Symptom) -> Symptom {
    if of_pod.outlook == Outlook::Settling {
        return own.into();
    }
    if own.needs_a_person() {
        if id.is(JOB) {
            of_pod.problem.message = format!("{own}; {}", of_pod.problem);
        }
        of_pod.problem.cause = own.cause;
        of_pod.outlook = Outlook::Hopeless;
    }
    of_pod
}

/// Whether it is a claim that gets no volume until a pod uses it, and that no pod uses.
async fn awaits_a_consumer(cluster: &Cluster, claim: &Live) -> bool {
    let is_unused = claim["status"]["phase"] == "Pending"
        && claim["spec"]["volumeName"].is_null()
        && !claim.metadata.is_deleting()
        && !claim.metadata.annotations.contains_key(SELECTED_NODE);
    let class = claim["spec"]["storageClassName"].as_str();
    let Some(name) = class.filter(|name| is_unused && !name.is_empty()) else {
        return false;
    };
    let class = cluster.api_of(STORAGE_CLASS, None).view(View::Whole);
    matches!(
        class.get(name).await,
        Ok(Some(class)) if class["volumeBindingMode"] == "WaitForFirstConsumer"
    )
}
