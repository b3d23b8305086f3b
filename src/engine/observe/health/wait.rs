//! Watching objects until they are healthy.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use tokio::time::{Instant, sleep_until};

use super::{Ailments, pod, rules, workload};
use crate::{
    cluster::{self, Change, Cluster, Query, View, concurrently, kinds::POD},
    engine::{
        model::{Application, ObjectId, Problem, Progress, Result, Target},
        observe::{
            reads::api_for,
            tracker::{Tracked, Tracker, Update},
        },
    },
};

/// Most waits are over by then, so they need no status of their own and no watch on pods.
const BRIEF: Duration = Duration::from_millis(300);
/// An unschedulable pod turns into a failure by age alone, which no watch reports.
const SECOND_LOOK: Duration = Duration::from_secs(16);

type Unhealthy<'t> = HashMap<ObjectId, &'t mut Target>;
type PodChanges = SelectAll<BoxStream<'static, cluster::Result<Change>>>;

/// Waits until every target is healthy, one has failed, or `deadline` has passed.
pub async fn await_health(
    app: &Application,
    targets: Vec<&mut Target>,
    deadline: Instant,
) -> Result<Ailments> {
    let cluster = &app.cluster;
    let mut unhealthy = Unhealthy::new();
    for target in targets {
        if rules::of_target(target).is_err() {
            unhealthy.insert(target.id.clone(), target);
        }
    }
    let is_decided = unhealthy.is_empty() || unhealthy.values().any(|target| has_failed(target));
    if is_decided || Instant::now() >= deadline {
        return Ok(diagnose(cluster, &unhealthy).await);
    }

    let mut tracker = track(cluster, &unhealthy).await?;
    let mut pod_changes = PodChanges::new();
    let mut is_first_look = true;
    let mut next_look = Instant::now() + BRIEF;
    while !unhealthy.is_empty() {
        tokio::select! {
            updates = tracker.next() => {
                if take_in(updates?, &mut unhealthy).is_err() {
                    return Ok(diagnose(cluster, &unhealthy).await);
                }
            }
            // A pod's failure does not show on its workload.
            Some(Ok(change)) = pod_changes.next() => {
                if matches!(&change, Change::Updated(pod) if pod::failure(pod).is_some()) {
                    next_look = next_look.min(Instant::now() + BRIEF);
                }
            }
            () = sleep_until(next_look.min(deadline)) => {
                let ailments = diagnose(cluster, &unhealthy).await;
                if Instant::now() >= deadline || ailments.values().any(Problem::needs_a_person) {
                    return Ok(ailments);
                }
                next_look = Instant::now() + SECOND_LOOK;
                if is_first_look {
                    is_first_look = false;
                    announce(app, &ailments);
                    pod_changes = watch_pods(cluster, &unhealthy);
                }
            }
        }
    }
    Ok(Ailments::new())
}

fn has_failed(target: &Target) -> bool {
    rules::of_target(target).is_err_and(|problem| problem.needs_a_person())
}

/// A target failed or vanished, so there is no point in waiting on.
struct Hopeless;

fn take_in(updates: Vec<Update>, unhealthy: &mut Unhealthy) -> Result<(), Hopeless> {
    for Update { id, live } in updates {
        let Some(target) = unhealthy.get_mut(&id) else {
            continue;
        };
        target.live = live;
        if target.live.is_none() || has_failed(target) {
            return Err(Hopeless);
        }
        if rules::of_target(target).is_ok() {
            target.healthy_at = Some(Instant::now());
            unhealthy.remove(&id);
        }
    }
    Ok(())
}

async fn track(cluster: &Cluster, targets: &Unhealthy<'_>) -> Result<Tracker> {
    let discovery = cluster.discovery().await?;
    let mut tracked = Vec::new();
    for target in targets.values() {
        if let Some(api) = api_for(cluster, &discovery, &target.id, &target.declared.version)
            && let Some(live) = &target.live
        {
            tracked.push(Tracked {
                id: target.id.clone(),
                api: api.view(View::Whole),
                live: live.clone(),
            });
        }
    }
    Ok(Tracker::new(&tracked))
}

fn watch_pods(cluster: &Cluster, targets: &Unhealthy) -> PodChanges {
    let namespaces: BTreeSet<_> = targets
        .keys()
        .filter_map(|id| id.namespace.as_deref())
        .collect();
    let mut changes = PodChanges::new();
    for namespace in namespaces {
        let pods = cluster.api_of(POD, Some(namespace)).view(View::Whole);
        changes.push(pods.watch(Query::default(), Some("0".into())).boxed());
    }
    changes
}

fn announce(app: &Application, ailments: &Ailments) {
    if let Some((id, problem)) = ailments.iter().min_by_key(|(id, _)| *id) {
        app.announce(Progress::Waiting(&format!("{id}: {problem}")));
    }
}

/// Says what is wrong with each target, in the words of its pods if they have a reason.
async fn diagnose(cluster: &Cluster, targets: &Unhealthy<'_>) -> Ailments {
    let diagnoses = targets.values().map(async |target| {
        let problem = diagnose_one(cluster, target).await?;
        Some((target.id.clone(), problem))
    });
    concurrently(diagnoses)
        .await
        .into_iter()
        .flatten()
        .collect()
}

async fn diagnose_one(cluster: &Cluster, target: &Target) -> Option<Problem> {
    let own = rules::of_target(target).err()?;
    let Some(live) = &target.live else {
        return Some(own);
    };
    match workload::worst_pod(cluster, &target.id, live).await {
        Ok(Some(of_pod)) => Some(Problem::new(of_pod.cause.max(own.cause), of_pod)),
        Ok(None) => Some(own),
        Err(why) => {
            tracing::debug!("{}: cannot read its pods: {why}", target.id);
            Some(own)
        }
    }
}
