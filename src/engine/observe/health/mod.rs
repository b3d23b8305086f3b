//! Whether objects are healthy, and waiting until they are.

mod pods;
mod rules;

use std::{collections::HashMap, time::Duration};

use futures::{
    StreamExt,
    stream::{SelectAll, select_all},
};
use tokio::time::{Instant, sleep_until};

pub use rules::{has_finished, is_expiring, of_definition};

use crate::engine::{
    Engine, ObjectId, Problem, Progress, concurrently,
    planner::Target,
    problem::Result,
    tracker::{Tracked, Tracker},
};
use crate::{
    cluster::{Change, Query, View},
    render,
};

/// Most waits are over by then, so they need no status of their own and no watch on pods.
const BRIEF: Duration = Duration::from_millis(300);
/// An unschedulable pod turns into a failure by age alone, which no watch reports.
const SECOND_LOOK: Duration = Duration::from_secs(16);

/// What is wrong with each unhealthy object.
pub type Ailments = HashMap<ObjectId, Problem>;

fn assess(target: &Target) -> Result<()> {
    let Some(live) = &target.live else {
        return Err(Problem::pending("it was deleted meanwhile"));
    };
    let by_kind = rules::assess(&target.id, live);
    let Some(condition) = target
        .traits
        .ready_when
        .as_ref()
        .filter(|_| !live.metadata.is_deleting())
    else {
        return by_kind;
    };
    if !render::holds(condition, &live.to_json())? {
        // The kind's own rule still tells a failure from a delay.
        let failure = by_kind.err().filter(Problem::needs_a_person);
        return Err(
            failure.unwrap_or_else(|| Problem::pending(format!("`{condition}` does not hold yet")))
        );
    }
    // An earlier generation's status, or its pods, may be what satisfies the condition.
    if target.id.group == "apps" || rules::is_behind(&target.id, live) {
        by_kind
    } else {
        Ok(())
    }
}

impl Engine {
    /// Waits until every target is healthy, one has failed, or `deadline` has passed.
    pub(in crate::engine) async fn await_health(
        &self,
        targets: Vec<&mut Target>,
        deadline: Instant,
    ) -> Result<Ailments> {
        let unhealthy = targets.into_iter().filter(|target| assess(target).is_err());
        let mut pending: HashMap<_, _> = unhealthy
            .map(|target| (target.id.clone(), target))
            .collect();
        let has_failed =
            |target: &Target| assess(target).is_err_and(|problem| problem.needs_a_person());
        if pending.is_empty()
            || Instant::now() >= deadline
            || pending.values().any(|target| has_failed(target))
        {
            return Ok(self.diagnose(&pending).await);
        }

        let discovery = self.cluster.discovery().await?;
        let tracked = pending.values().filter_map(|target| {
            let api = self
                .api(&discovery, &target.id, &target.traits.version)?
                .view(View::Whole);
            Some(Tracked {
                id: target.id.clone(),
                api,
                live: target.live.clone()?,
            })
        });
        let mut tracker = Tracker::new(&tracked.collect::<Vec<_>>());
        let mut pod_changes: Option<SelectAll<_>> = None;
        let mut next_look = Instant::now() + BRIEF;
        while !pending.is_empty() {
            tokio::select! {
                changes = tracker.next() => for (id, live) in changes? {
                    let Some(target) = pending.get_mut(&id) else { continue };
                    target.live = live;
                    if has_failed(target) || target.live.is_none() {
                        return Ok(self.diagnose(&pending).await);
                    }
                    if assess(target).is_ok() {
                        target.healthy_at = Some(Instant::now());
                        pending.remove(&id);
                    }
                },
                // A pod's failure does not show on its workload.
                Some(Ok(change)) = async { pod_changes.as_mut()?.next().await } => {
                    if matches!(&change, Change::Updated(pod) if pods::failure(pod).is_some()) {
                        next_look = next_look.min(Instant::now() + BRIEF);
                    }
                }
                () = sleep_until(next_look.min(deadline)) => {
                    let ailments = self.diagnose(&pending).await;
                    if Instant::now() >= deadline || ailments.values().any(Problem::needs_a_person) {
                        return Ok(ailments);
                    }
                    next_look = Instant::now() + SECOND_LOOK;
                    if pod_changes.is_none() {
                        let first = ailments.iter().min_by_key(|(id, _)| *id);
                        first.inspect(|(id, problem)| self.announce(Progress::Waiting(&format!("{id}: {problem}"))));
                        let mut namespaces: Vec<_> = pending.keys().filter_map(|id| id.namespace.as_deref()).collect();
                        namespaces.sort_unstable();
                        namespaces.dedup();
                        let watch = |namespace| pods::api(self, namespace).watch(Query::default(), Some("0".into())).boxed();
                        pod_changes = Some(select_all(namespaces.into_iter().map(watch)));
                    }
                }
            }
        }
        Ok(Ailments::new())
    }

    /// Says what is wrong with each target, in the words of its pods if they have a reason.
    async fn diagnose(&self, targets: &HashMap<ObjectId, &mut Target>) -> Ailments {
        let diagnoses = targets.values().map(async |target| {
            let own = assess(target).err()?;
            let of_pod = match &target.live {
                Some(live) => pods::diagnose(self, &target.id, live)
                    .await
                    .unwrap_or_else(|why| {
                        tracing::debug!("{}: cannot read its pods: {why}", target.id);
                        None
                    }),
                None => None,
            };
            let problem = match of_pod {
                Some(of_pod) => Problem::new(of_pod.cause.max(own.cause), of_pod),
                None => own,
            };
            Some((target.id.clone(), problem))
        });
        concurrently(diagnoses)
            .await
            .into_iter()
            .flatten()
            .collect()
    }
}
