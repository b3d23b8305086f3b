//! The order of a removal, and its waits.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    time::Duration,
};

use jiff::Timestamp;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{
    aggregation,
    one_object::{Doomed, RemovalMode, RemovalResult, Remover},
};
use crate::{
    cluster::{
        View, concurrently,
        kinds::{CLUSTER_ROLE, CRD, NAMESPACE, POD},
    },
    engine::{
        guard::{Dependents, Guard, conversion},
        inventory::{Inventory, strays},
        model::{Application, ObjectId, Outcome, Problem, Progress, RemovalPolicy, Result, Tier},
        observe::{
            reads::{self, Freshness, Read},
            tracker,
        },
        report::{ObjectReport, Report},
    },
};

/// Most deletions are over by then, so they are not worth naming.
const BRIEF: Duration = Duration::from_secs(1);

pub struct Removal<'a> {
    pub app: &'a Application,
    pub policy: RemovalPolicy,
    /// Until when to wait for objects to go.
    pub deadline: Instant,
    pub mode: RemovalMode,
    /// Asked before each phase.
    pub may_proceed: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// While their controller runs and can clear their finalizers.
    CustomResources(Reverse<usize>),
    /// Under `delete-all`, CRDs take their instances with them, which need the controller as well.
    DefinitionsWithInstances,
    /// Before their backends, without which they would refuse requests.
    Webhooks,
    Step(Reverse<(usize, Tier)>),
    /// Once everything of ours has left them.
    Namespaces,
}

type RemovalResults = BTreeMap<ObjectId, RemovalResult>;

impl<'a> Removal<'a> {
    /// A removal that does not wait, and that nothing calls off.
    pub fn new(app: &'a Application, policy: RemovalPolicy, mode: RemovalMode) -> Self {
        Self {
            app,
            policy,
            deadline: Instant::now(),
            mode,
            may_proceed: &|| true,
        }
    }

    /// Removes what may be removed of `doomed`, and forgets what is gone or no longer ours.
    pub async fn run(
        &self,
        inventory: &mut Inventory,
        doomed: &[ObjectId],
        report: &mut Report,
    ) -> Result<()> {
        let mut guard = Guard::new(self.app, self.policy, inventory, doomed);
        guard.is_dry_run = self.mode == RemovalMode::DryRun;
        if self.mode != RemovalMode::Prune {
            guard.strangers.get_mut().clear();
        }
        let dependents = Dependents::new(self.app, self.policy, inventory, doomed);
        // A custom resource, a webhook or a workload that will not go, and so still needs what comes after it.
        let mut obstacle: Option<ObjectId> = None;
        let mut phases = self.phases(inventory, doomed);
        let mut has_checked_conversion = self.policy != RemovalPolicy::KeepData;
        while let Some((phase, objects)) = phases.pop_first() {
            // Only now is it clear which instances stay.
            if phase >= Phase::Webhooks && !has_checked_conversion {
                guard.hold = conversion::need_for(self.app, &guard, inventory, doomed).await?;
                has_checked_conversion = true;
            }
            let remover = Remover {
                app: self.app,
                guard: &guard,
                dependents: &dependents,
                mode: self.mode,
                awaits_pods: self.mode == RemovalMode::Teardown || !phases.is_empty(),
            };
            if !(self.may_proceed)() {
                return Err(Problem::pending("removal was called off"));
            }
            let mut results = match &obstacle {
                Some(obstacle) if phase > Phase::Webhooks => left_for(obstacle, &objects),
                _ => self.run_phase(&remover, &objects).await?,
            };
            for Doomed { id, entry } in &objects {
                let Some(result) = results.remove(id) else {
                    continue;
                };
                let outcome = result.report.outcome;
                // No hook follows Juju's removal, so there a slow pod must not leave all the rest behind.
                let is_last_chance = self.mode == RemovalMode::Teardown && self.app.host.is_juju();
                let runs_pods = id.makes_pods() || id.is(POD);
                let is_needy = phase <= Phase::Webhooks || (runs_pods && !is_last_chance);
                if outcome == Outcome::Left && is_needy && obstacle.is_none() {
                    obstacle = Some(id.clone());
                }
                if outcome != Outcome::Deleted {
                    guard.note_survivor(id, entry);
                }
                if !result.is_listed {
                    inventory.objects.remove(id);
                    inventory.changed = Some(Timestamp::now());
                }
                if result.was_absent && self.mode == RemovalMode::Prune {
                    strays::note(inventory, id, entry);
                }
                if self.mode != RemovalMode::DryRun {
                    self.app.announce(Progress::Done { id, outcome });
                }
                report.add(&entry.declared.step, [result.report]);
            }
        }
        inventory.strangers = guard.strangers.into_inner();
        Ok(())
    }

    fn phases(&self, inventory: &Inventory, doomed: &[ObjectId]) -> BTreeMap<Phase, Vec<Doomed>> {
        let mut phases: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for id in doomed {
            let Some(entry) = inventory.objects.get(id) else {
                continue;
            };
            let position = entry.declared.position;
            let phase = match id.tier() {
                Tier::CustomResources => Phase::CustomResources(Reverse(position)),
                Tier::Webhooks => Phase::Webhooks,
                _ if id.is(CRD) && self.policy == RemovalPolicy::DeleteAll => {
                    Phase::DefinitionsWithInstances
                }
                _ if id.is(NAMESPACE) => Phase::Namespaces,
                tier => Phase::Step(Reverse((position, tier))),
            };
            phases.entry(phase).or_default().push(Doomed {
                id: id.clone(),
                entry: entry.clone(),
            });
        }
        phases
    }

    async fn run_phase(&self, remover: &Remover<'_>, objects: &[Doomed]) -> Result<RemovalResults> {
        let start = Instant::now();
        let mut wanted = Vec::new();
        for Doomed { id, entry } in objects {
            // Only the whole of a role tells what it aggregates.
            let view = if id.is(CLUSTER_ROLE) {
                View::Whole
            } else {
                View::Metadata
            };
            wanted.push(Read {
                id,
                version: &entry.declared.version,
                view,
            });
        }
        let found = reads::read_all(self.app, &wanted, Freshness::Consistent).await?;
        let waves =
            aggregation::waves(
                objects.iter().zip(found).collect(),
                |(object, found)| match found {
                    Ok(Some(role)) if object.id.is(CLUSTER_ROLE) => Some(role),
                    _ => None,
                },
            );

        let mut results = RemovalResults::new();
        for wave in waves {
            let removals = wave.into_iter().map(async |(object, found)| {
                let removed = remover.remove(object, found).await;
                let mut result =
                    removed.unwrap_or_else(|problem| RemovalResult::left(&object.id, problem));
                result.report.elapsed = start.elapsed();
                (object.id.clone(), result)
            });
            results.extend(concurrently(removals).await);
        }
        self.await_deletions(&mut results, start).await;
        Ok(results)
    }

    /// Waits for the objects that linger. One that is still there at the deadline is left.
    async fn await_deletions(&self, results: &mut RemovalResults, start: Instant) {
        let lingering: Vec<_> = results
            .values_mut()
            .filter_map(|result| result.lingering.take())
            .collect();
        let ids: BTreeSet<_> = lingering.iter().map(|object| object.id.clone()).collect();
        let awaited = watch::Sender::new(ids);
        let left = {
            let mut wait = pin!(tracker::until_gone(lingering, self.deadline, |id| {
                if let Some(result) = results.get_mut(&id) {
                    result.report.elapsed = start.elapsed();
                }
                awaited.send_if_modified(|ids| ids.remove(&id));
            }));
            if let Ok(left) = timeout(BRIEF, &mut wait).await {
                left
            } else {
                if let Some(first) = awaited.borrow().first() {
                    self.app
                        .announce(Progress::Waiting(&format!("{first} to be deleted")));
                }
                wait.await
            }
        };
        for (id, problem) in left {
            let mut result = RemovalResult::left(&id, problem);
            result.report.elapsed = start.elapsed();
            results.insert(id, result);
        }
    }
}

fn left_for(obstacle: &ObjectId, objects: &[Doomed]) -> RemovalResults {
    let note = format!("{obstacle} may need it and is not gone");
    let mut results = RemovalResults::new();
    for Doomed { id, .. } in objects {
        results.insert(
            id.clone(),
            RemovalResult::listed(ObjectReport::new(id, Outcome::Left).because(&note)),
        );
    }
    results
}
