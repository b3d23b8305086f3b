//! Deleting recorded objects, for prune and teardown alike, in an order whose every prefix is safe.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::cluster::{Api, Live, View, scaled};
use crate::engine::{
    ATTEMPTS, Cause, Engine, ObjectId, ObjectReport, Outcome, Problem, Progress, RemovalPolicy,
    Report,
    aggregation::{self, CLUSTER_ROLE},
    concurrently,
    guard::{Guard, Verdict},
    id::{CRD, NAMESPACE, Tier},
    inventory::{Entry, Inventory},
    problem::Result,
    reads::{Found, Freshness, Read, Unread},
    sharing,
    sweep::{self, Exposure},
    tracker::{self, Tracked},
};

/// Deletion timestamps are in whole seconds, so up to one more passes for this.
const FRESH_DELETION: Duration = Duration::from_secs(10);
/// Most deletions are over by then, so they are not worth naming.
const BRIEF: Duration = Duration::from_secs(1);

pub struct Removal<'a> {
    pub engine: &'a Engine,
    pub policy: RemovalPolicy,
    /// Until when to wait for objects to go.
    pub deadline: Instant,
    pub manner: Manner,
    /// Asked before each phase.
    pub may_proceed: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// Waits for every object to go.
    Teardown,
    /// Does not wait again for an object that has long been stuck.
    Prune,
    /// Only says what would become of each object.
    Rehearsal,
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

/// What became of an object, and the object if it has yet to go.
struct Fate {
    report: ObjectReport,
    lingering: Option<Tracked>,
    /// Whether it stays in the inventory.
    is_listed: bool,
}

impl Fate {
    fn settled(report: ObjectReport) -> Self {
        Self {
            report,
            lingering: None,
            is_listed: false,
        }
    }

    fn listed(report: ObjectReport) -> Self {
        Self {
            is_listed: true,
            ..Self::settled(report)
        }
    }
}

impl<'a> Removal<'a> {
    /// One that does not wait, and that nothing calls off.
    pub fn new(engine: &'a Engine, policy: RemovalPolicy, manner: Manner) -> Self {
        Self {
            engine,
            policy,
            deadline: Instant::now(),
            manner,
            may_proceed: &|| true,
        }
    }

    fn phase(&self, id: &ObjectId, entry: &Entry) -> Phase {
        match id.tier() {
            Tier::CustomResources => Phase::CustomResources(Reverse(entry.traits.position)),
            Tier::Webhooks => Phase::Webhooks,
            _ if id.is(CRD) && self.policy == RemovalPolicy::DeleteAll => {
                Phase::DefinitionsWithInstances
            }
            _ if id.is(NAMESPACE) => Phase::Namespaces,
            tier => Phase::Step(Reverse((entry.traits.position, tier))),
        }
    }

    /// Removes what may be removed of `doomed`, and forgets what is gone or no longer ours.
    pub async fn run(
        &self,
        inventory: &mut Inventory,
        doomed: Vec<ObjectId>,
        report: &mut Report,
    ) -> Result<()> {
        let guard = Guard::new(
            self.engine,
            self.policy,
            inventory,
            &doomed,
            self.manner == Manner::Rehearsal,
        );
        let mut phases: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, entry) in doomed
            .iter()
            .filter_map(|id| Some((id, inventory.objects.get(id)?.clone())))
        {
            phases
                .entry(self.phase(id, &entry))
                .or_default()
                .push((id, entry));
        }
        let mut obstacle: Option<ObjectId> = None;
        for (phase, objects) in phases {
            if !(self.may_proceed)() {
                return Err(Problem::pending("removal was called off"));
            }
            let fates = match obstacle.as_ref().filter(|_| phase > Phase::Webhooks) {
                Some(obstacle) => {
                    let note = format!("{obstacle} may need it and is not gone");
                    objects
                        .iter()
                        .map(|(id, _)| {
                            Fate::listed(ObjectReport::new(id, Outcome::Left).because(&note))
                        })
                        .collect()
                }
                None => self.run_phase(&guard, &objects).await?,
            };
            for ((id, entry), fate) in objects.iter().zip(fates) {
                if fate.report.outcome == Outcome::Left && phase <= Phase::Webhooks {
                    obstacle.get_or_insert_with(|| (*id).clone());
                }
                if matches!(
                    fate.report.outcome,
                    Outcome::Kept | Outcome::Released | Outcome::Left
                ) {
                    guard.note_survivor(id, entry);
                }
                if !fate.is_listed {
                    inventory.objects.remove(id);
                    inventory.changed = Some(Timestamp::now());
                }
                if self.manner != Manner::Rehearsal {
                    self.engine.announce(Progress::Done(&fate.report));
                }
                report.add(&entry.traits.step, [fate.report]);
            }
        }
        Ok(())
    }

    async fn run_phase(
        &self,
        guard: &Guard<'_>,
        objects: &[(&ObjectId, Entry)],
    ) -> Result<Vec<Fate>> {
        let start = Instant::now();
        let view = |id: &ObjectId| {
            if id.is(CLUSTER_ROLE) {
                View::Whole
            } else {
                View::Metadata
            }
        };
        let reads = objects.iter().map(|(id, entry)| Read {
            id,
            version: &entry.traits.version,
            view: view(id),
        });
        let found = self
            .engine
            .read_all(&reads.collect::<Vec<_>>(), Freshness::Consistent)
            .await?;
        let waves = aggregation::waves(objects.iter().zip(found).collect(), |((id, _), found)| {
            found
                .as_ref()
                .ok()?
                .as_ref()
                .filter(|_| id.is(CLUSTER_ROLE))
        });
        let mut fates = Vec::new();
        for wave in waves {
            let removals = wave.into_iter().map(async |((id, entry), found)| {
                let mut fate =
                    self.remove(guard, id, entry, found)
                        .await
                        .unwrap_or_else(|problem| {
                            Fate::listed(ObjectReport::new(id, Outcome::Left).with_problem(problem))
                        });
                fate.report.elapsed = start.elapsed();
                fate
            });
            fates.extend(concurrently(removals).await);
        }
        let places: BTreeMap<_, _> = objects
            .iter()
            .enumerate()
            .map(|(at, (id, _))| (*id, at))
            .collect();
        fates.sort_by_key(|fate| places.get(&fate.report.id).copied());

        let lingering: Vec<_> = fates
            .iter_mut()
            .filter_map(|fate| fate.lingering.take())
            .collect();
        let endings = self.await_deletions(lingering).await;
        for fate in &mut fates {
            let Some((end, problem)) = endings.get(&fate.report.id) else {
                continue;
            };
            if let Some(problem) = problem {
                *fate = Fate::listed(
                    ObjectReport::new(&fate.report.id, Outcome::Left).with_problem(problem.clone()),
                );
            }
            fate.report.elapsed = *end - start;
        }
        Ok(fates)
    }

    /// When the wait for each object ended, and why it is still there if it is.
    async fn await_deletions(
        &self,
        lingering: Vec<Tracked>,
    ) -> BTreeMap<ObjectId, (Instant, Option<Problem>)> {
        let awaited = watch::Sender::new(
            lingering
                .iter()
                .map(|object| object.id.clone())
                .collect::<BTreeSet<_>>(),
        );
        let mut endings = BTreeMap::new();
        let wait = tracker::until_gone(lingering, self.deadline, |id| {
            awaited.send_modify(|ids| _ = ids.remove(&id));
            endings.insert(id, (Instant::now(), None));
        });
        let announce = async {
            sleep(BRIEF).await;
            let first = awaited.borrow().first().cloned();
            first.inspect(|id| {
                self.engine
                    .announce(Progress::Waiting(&format!("{id} to be deleted")))
            });
            std::future::pending().await
        };
        let left = tokio::select! { left = wait => left, never = announce => never };
        endings.extend(
            left.into_iter()
                .map(|(id, problem)| (id, (Instant::now(), Some(problem)))),
        );
        endings
    }

    async fn remove(
        &self,
        guard: &Guard<'_>,
        id: &ObjectId,
        entry: &Entry,
        found: Found,
    ) -> Result<Fate> {
        let gone = || {
            Ok(Fate::settled(
                ObjectReport::new(id, Outcome::Deleted).because("it was already gone"),
            ))
        };
        let discovery = self.engine.cluster.discovery().await?;
        let (mut live, api) = match (
            found,
            self.engine.api(&discovery, id, &entry.traits.version),
        ) {
            (Ok(live), Some(api)) => (live, api),
            (Err(Unread::Failed(problem)), _) => return Err(problem),
            _ if self
                .engine
                .is_undefined(&entry.traits.plural, &id.group)
                .await? =>
            {
                return gone();
            }
            _ => {
                let report = ObjectReport::new(id, Outcome::Kept)
                    .because("its kind is not served, so we cannot tell");
                return Ok(Fate::listed(report));
            }
        };
        let mut attempts = 0..ATTEMPTS;
        loop {
            let Some(current) = live else { return gone() };
            match self.settle(guard, &api, (id, entry), current).await {
                // It changed after we judged it, so we judge it again.
                Err(problem) if problem.cause == Cause::Raced && attempts.next().is_some() => {
                    live = api.get(&id.name).await?
                }
                fate => return fate,
            }
        }
    }

    async fn settle(
        &self,
        guard: &Guard<'_>,
        api: &Api,
        (id, entry): (&ObjectId, &Entry),
        live: Live,
    ) -> Result<Fate> {
        let owner = &self.engine.owner;
        let report = |outcome| ObjectReport::new(id, outcome);
        let exposure = if sweep::applies_to(self.engine, id) {
            Exposure::Shielded
        } else {
            Exposure::AsItIs
        };
        match guard.judge(id, entry, &live).await? {
            Verdict::NotOurs(why) => Ok(Fate::settled(report(Outcome::Kept).because(why))),
            verdict if self.manner == Manner::Rehearsal => Ok(Fate::listed(match verdict {
                Verdict::Delete => report(Outcome::Deleted),
                Verdict::Release(why) => report(Outcome::Released).because(why),
                Verdict::Keep(why) | Verdict::NotOurs(why) => report(Outcome::Kept).because(why),
            })),
            Verdict::Keep(why) => {
                exposure.enforce(api, live, &owner.manager).await?;
                Ok(Fate::listed(report(Outcome::Kept).because(why)))
            }
            Verdict::Release(why) => {
                sharing::release(
                    api,
                    &exposure.enforce(api, live, &owner.manager).await?,
                    owner,
                )
                .await?;
                Ok(Fate::settled(report(Outcome::Released).because(why)))
            }
            Verdict::Delete => {
                let lingers = if !live.metadata.is_deleting() {
                    self.engine.announce(Progress::Deleting);
                    api.delete(&live.metadata).await?.is_some()
                } else if self.manner == Manner::Teardown || is_fresh_deletion(&live) {
                    true
                } else {
                    return Err(tracker::still_deleting(&live));
                };
                let lingering = lingers.then(|| Tracked {
                    id: id.clone(),
                    api: api.clone(),
                    live,
                });
                Ok(Fate {
                    lingering,
                    ..Fate::settled(report(Outcome::Deleted))
                })
            }
        }
    }
}

/// Whether a run that was killed, or races with this one, has only just deleted the object.
fn is_fresh_deletion(live: &Live) -> bool {
    let age = live
        .metadata
        .deletion_timestamp
        .map(|since| Timestamp::now().duration_since(since));
    age.is_some_and(|age| age.as_secs_f64() < scaled(FRESH_DELETION).as_secs_f64() + 1.0)
}
