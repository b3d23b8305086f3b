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

use super::{
    Ailments,
    container::SETTLING,
    examine::{Symptoms, examine},
    pod, rules,
    symptom::Outlook,
};
use crate::{
    cluster::{self, Change, Cluster, Live, Query, View, kinds::POD, server_time},
    engine::{
        model::{Application, ObjectId, Progress, Result, Target},
        observe::{
            reads::api_for,
            tracker::{Tracked, Tracker, Update},
        },
    },
    time::scaled,
};

/// Most waits are over by then, so they need no status of their own and no watch on pods.
const BRIEF: Duration = Duration::from_millis(300);
/// How soon mere progress is looked at, and so announced.
const PROGRESS_LAG: Duration = Duration::from_secs(2);
/// In case no watch tells us, as when we may not watch pods.
const LONGEST_SILENCE: Duration = Duration::from_secs(16);

type Unhealthy<'t> = HashMap<ObjectId, &'t mut Target>;
type PodChanges = SelectAll<BoxStream<'static, cluster::Result<Change>>>;

/// Says what ails the targets as they are.
pub async fn look(cluster: &Cluster, targets: &[&Target]) -> Ailments {
    ailments(examine(cluster, targets).await)
}

/// Waits until every target is healthy, one has failed, or `deadline` has passed. Containers that
/// only have to stay up for some seconds more get them, even past the deadline.
pub async fn await_health(
    app: &Application,
    targets: Vec<&mut Target>,
    deadline: Instant,
) -> Result<Ailments> {
    let cluster = &app.cluster;
    let start = Instant::now();
    let mut unhealthy = Unhealthy::new();
    for target in targets {
        unhealthy.insert(target.id.clone(), target);
    }
    let mut symptoms = drop_healthy(cluster, &mut unhealthy).await;
    if end_of_wait(&symptoms, deadline).is_none() {
        return Ok(ailments(symptoms));
    }

    let mut news = News::of(cluster, &unhealthy).await?;
    while let Some(end) = end_of_wait(&symptoms, deadline) {
        let mut next_look = start + BRIEF;
        if Instant::now() >= next_look {
            announce(app, &symptoms);
            news.follow_pods(cluster, &unhealthy);
            next_look = Instant::now() + LONGEST_SILENCE;
        }
        let changes = symptoms.values().filter_map(|each| each.problem.changes_at);
        let next_look = changes.fold(next_look.min(end), Instant::min);
        news.wait(&mut unhealthy, next_look).await?;
        // If time alone makes a target healthy, it is so only from now, whatever its status said earlier.
        for (id, symptom) in &symptoms {
            if let Some(target) = unhealthy.get_mut(id)
                && symptom
                    .problem
                    .changes_at
                    .is_some_and(|at| at <= Instant::now())
            {
                target.healthy_at = Some(Instant::now());
            }
        }
        symptoms = drop_healthy(cluster, &mut unhealthy).await;
    }
    Ok(ailments(symptoms))
}

/// Returns the symptoms of the targets that remain.
async fn drop_healthy(cluster: &Cluster, unhealthy: &mut Unhealthy<'_>) -> Symptoms {
    let targets: Vec<_> = unhealthy.values().map(|target| &**target).collect();
    let symptoms = examine(cluster, &targets).await;
    unhealthy.retain(|id, _| symptoms.contains_key(id));
    symptoms
}

/// Until when to wait on, or `None` if the wait is over.
fn end_of_wait(symptoms: &Symptoms, deadline: Instant) -> Option<Instant> {
    let end = match symptoms.values().map(|symptom| symptom.outlook).max()? {
        Outlook::Settling => deadline + scaled(SETTLING) + Duration::from_secs(2),
        Outlook::MayPass => deadline,
        Outlook::Hopeless => return None,
    };
    (Instant::now() < end).then_some(end)
}

fn ailments(symptoms: Symptoms) -> Ailments {
    let problems = symptoms.into_iter();
    problems
        .map(|(id, symptom)| (id, symptom.problem))
        .collect()
}

fn announce(app: &Application, symptoms: &Symptoms) {
    if let Some((id, symptom)) = symptoms.iter().min_by_key(|(id, _)| *id) {
        app.announce(Progress::Waiting(&format!("{id}: {}", symptom.problem)));
    }
}

/// The watches that tell when another look is worth its requests.
struct News {
    tracker: Tracker,
    pods: Option<PodChanges>,
}

impl News {
    async fn of(cluster: &Cluster, targets: &Unhealthy<'_>) -> Result<Self> {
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
        Ok(Self {
            tracker: Tracker::new(&tracked),
            pods: None,
        })
    }

    /// Starts watching the pods in the targets' namespaces, as a pod's failure does not show on its workload.
    fn follow_pods(&mut self, cluster: &Cluster, targets: &Unhealthy) {
        if self.pods.is_some() {
            return;
        }
        let namespaces: BTreeSet<_> = targets
            .keys()
            .filter_map(|id| id.namespace.as_deref())
            .collect();
        let mut changes = PodChanges::new();
        for namespace in namespaces {
            let pods = cluster.api_of(POD, Some(namespace)).view(View::Whole);
            changes.push(pods.watch(Query::default(), Some("0".into())).boxed());
        }
        self.pods = Some(changes);
    }

    /// Keeps the targets current until `next_look`, or until there is a reason to look sooner.
    async fn wait(&mut self, unhealthy: &mut Unhealthy<'_>, mut next_look: Instant) -> Result<()> {
        loop {
            let pod_change = async { self.pods.as_mut()?.next().await };
            tokio::select! {
                updates = self.tracker.next() => {
                    if let Some(lag) = take_in(updates?, unhealthy) {
                        if lag.is_zero() {
                            return Ok(());
                        }
                        next_look = next_look.min(Instant::now() + lag);
                    }
                }
                Some(change) = pod_change => {
                    if matches!(&change, Ok(Change::Updated(pod)) if is_worth_a_look(pod)) {
                        next_look = next_look.min(Instant::now() + BRIEF);
                    }
                }
                () = sleep_until(next_look) => return Ok(()),
            }
        }
    }
}

fn is_worth_a_look(pod: &Live) -> bool {
    pod::symptom(pod, server_time()).is_some() || pod::is_being_set_up(pod)
}

/// Returns how soon to look again, if any update was about a target.
fn take_in(updates: Vec<Update>, unhealthy: &mut Unhealthy) -> Option<Duration> {
    let mut lag = None;
    let mut has_recovery = false;
    for Update { id, live } in updates {
        let Some(target) = unhealthy.get_mut(&id) else {
            continue;
        };
        target.live = live;
        match rules::of_target(target) {
            Ok(()) => {
                target.healthy_at = Some(Instant::now());
                has_recovery = true;
            }
            Err(problem) if problem.needs_a_person() || target.live.is_none() => {
                lag = Some(Duration::ZERO);
            }
            Err(_) => {}
        }
        lag.get_or_insert(PROGRESS_LAG);
    }
    if has_recovery
        && unhealthy
            .values()
            .all(|target| rules::of_target(target).is_ok())
    {
        return Some(Duration::ZERO);
    }
    lag
}
