//! One reconcile's way through the steps.

mod prepare;
pub mod step;

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Engine, ObjectId, ObjectReport, Options, Outcome, Progress, RemovalPolicy, Report, Wait,
    applier::Applier,
    digest::digest,
    id::{CRD, NAMESPACE},
    inventory::{Release, Store},
    planner::Target,
    problem::Result,
    reads::Freshness,
    removal::{Manner, Removal},
    sources::Sources,
    step::Gate,
};
use crate::{
    charm::Step,
    cluster::{Backoff, scaled},
};

/// How long a kind that an earlier step's operator registers gets to appear.
const KIND_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Run<'a> {
    pub engine: &'a Engine,
    pub applier: Applier<'a>,
    pub sources: Sources<'a>,
    pub store: Store,
    pub options: Options,
    /// When the run's allowance for waiting is spent. It starts with the first wait.
    patience_ends: Option<Instant>,
}

impl<'a> Run<'a> {
    pub fn new(
        engine: &'a Engine,
        sources: Sources<'a>,
        store: Store,
        policy: RemovalPolicy,
        options: Options,
    ) -> Result<Self> {
        let applier = Applier::new(engine, sources.renderer, policy)?;
        Ok(Self {
            engine,
            applier,
            sources,
            store,
            options,
            patience_ends: None,
        })
    }

    pub async fn all_steps(&mut self, report: &mut Report) -> Result<()> {
        let version = if self.engine.parent.is_some() {
            None
        } else {
            self.sources.renderer.workload_version()?
        };
        let mut targets = self.prepare(0).await?;
        let ending = self.each_step(&mut targets, report).await;
        self.recheck_unawaited(&mut targets, report).await;
        let is_all_applied = ending.is_ok()
            && self.sources.gap.is_none()
            && report
                .objects()
                .all(|object| !matches!(object.outcome, Outcome::Failed | Outcome::Held));
        if is_all_applied {
            self.record_release(version.clone());
            report.workload_version = version;
            if !self.options.postpones_pruning {
                self.prune(&targets, report).await?;
            }
        }
        self.store.save().await.and(ending)
    }

    async fn each_step(&mut self, targets: &mut Vec<Target>, report: &mut Report) -> Result<()> {
        let (mut gate, mut is_stopped) = (Gate::Open, false);
        for (position, step) in self.sources.renderer.steps.iter().enumerate() {
            if is_stopped {
                let held = |target: &Target| {
                    ObjectReport::new(&target.id, Outcome::Held).because("an earlier step failed")
                };
                report.add(&step.name, of_step(targets, position).iter().map(held));
                continue;
            }
            if gate == Gate::Open {
                let has_written = report.objects().any(|object| object.outcome.is_change());
                let looked_again = self.await_lookups(step, position, has_written).await?;
                if looked_again || self.await_kinds(of_step(targets, position)).await? {
                    *targets = self.prepare(position).await?;
                }
            }
            if let Some(why) = self.sources.gap_at(position) {
                // Behind an unhealthy step, that step is the news.
                return if gate == Gate::Open {
                    Err(why.clone())
                } else {
                    Ok(())
                };
            }
            let objects = self.run_step(step, of_step(targets, position), gate).await;
            is_stopped = objects
                .iter()
                .any(|object| object.outcome == Outcome::Failed);
            let has_failed =
                is_stopped || (step.wait && objects.iter().any(|object| object.problem.is_some()));
            let created = objects
                .iter()
                .filter(|object| object.outcome == Outcome::Created)
                .map(|object| object.id.clone())
                .collect();
            report.add(&step.name, objects);
            if has_failed && gate == Gate::Open && self.options.cleanup_on_failure {
                self.clean_up(created, report).await?;
                is_stopped = true;
            }
            if has_failed {
                gate = Gate::RepairOnly;
            }
        }
        Ok(())
    }

    /// Reads a step's lookups again, now that its turn has come, until its `wait-for` holds or time is
    /// up. Returns whether it did, which calls for a new plan.
    async fn await_lookups(
        &mut self,
        step: &Step,
        position: usize,
        has_written: bool,
    ) -> Result<bool> {
        let is_current = self.sources.gap_at(position).is_none() && !has_written;
        if step.lookups.is_empty() || is_current {
            return Ok(false);
        }
        let (deadline, mut backoff) = (
            self.deadline(step.timeout, Instant::now()),
            Backoff::from_millis(50, 2000),
        );
        // A controller keeps discovery current by itself.
        if has_written && self.engine.parent.is_none() {
            self.engine.cluster.rediscover().await?;
        }
        loop {
            self.sources.render_from(position).await?;
            match self.sources.gap_at(position) {
                Some(why) if Instant::now() < deadline => {
                    self.engine.announce(Progress::Waiting(&why.message))
                }
                _ => return Ok(true),
            }
            backoff.sleep().await;
            self.engine.cluster.rediscover().await?;
        }
    }

    /// Gives unknown kinds a moment to appear. Returns whether any did, which calls for a new plan.
    async fn await_kinds(&mut self, targets: &[Target]) -> Result<bool> {
        let unknown: Vec<_> = targets
            .iter()
            .filter(|target| target.is_unresolved() && target.id.is_custom())
            .collect();
        if unknown.is_empty() {
            return Ok(false);
        }
        let deadline = self.deadline(Some(KIND_TIMEOUT), Instant::now());
        let mut backoff = Backoff::from_millis(100, 1000);
        loop {
            let discovery = self.engine.cluster.rediscover().await?;
            let found = unknown
                .iter()
                .filter(|target| {
                    discovery
                        .preferred(&target.id.group, &target.id.kind)
                        .is_some()
                })
                .count();
            if found == unknown.len() || Instant::now() >= deadline {
                return Ok(found > 0);
            }
            backoff.sleep().await;
        }
    }

    /// Looks again at what a step with `wait: false` left unhealthy, as later steps may have cured it.
    async fn recheck_unawaited(&self, targets: &mut [Target], report: &mut Report) {
        if self.options.wait == Wait::No
            || !report.objects().any(|object| object.outcome.is_change())
        {
            return;
        }
        let steps = self
            .sources
            .renderer
            .steps
            .iter()
            .zip(&mut report.steps)
            .rev()
            .skip(1);
        let objects = steps
            .filter(|(step, _)| !step.wait)
            .flat_map(|(_, step)| &mut step.objects);
        let is_ailing = |object: &&mut ObjectReport| {
            object.problem.is_some() && object.outcome != Outcome::Failed && !object.id.is(CRD)
        };
        let ailing: Vec<_> = objects.filter(is_ailing).collect();
        let ids: HashSet<_> = ailing.iter().map(|object| object.id.clone()).collect();
        let mut chosen: Vec<_> = targets
            .iter_mut()
            .filter(|target| ids.contains(&target.id))
            .collect();
        let look = async {
            self.engine
                .read_targets(
                    chosen.iter_mut().map(|target| &mut **target).collect(),
                    Freshness::Consistent,
                )
                .await?;
            self.engine.await_health(chosen, Instant::now()).await
        };
        let Ok(ailments) = look.await else { return };
        for object in ailing {
            object.problem = ailments
                .get(&object.id)
                .map(|problem| problem.redacted(&self.applier.redactor).about(&object.id));
        }
    }

    fn record_release(&mut self, workload_version: Option<String>) {
        let (spec, inventory) = (&self.sources.renderer.charm.spec, &mut self.store.inventory);
        let content = digest(inventory.sources.keys().map(String::as_bytes));
        let release = Release {
            charm: spec.name.clone(),
            version: spec.version.clone(),
            workload_version,
            content,
            applied: None,
        };
        if inventory.release.as_ref().is_none_or(|known| {
            Release {
                applied: None,
                ..known.clone()
            } != release
        }) {
            inventory.release = Some(Release {
                applied: Some(Timestamp::now()),
                ..release
            });
        }
    }

    async fn prune(&mut self, targets: &[Target], report: &mut Report) -> Result<()> {
        let mut retired = self.store.inventory.retire_all_but(targets);
        // A parent's templates follow live objects, where one stray edit must not cost a whole namespace.
        retired.retain(|id| self.engine.parent.is_none() || !id.is(NAMESPACE));
        self.remove(retired, self.applier.policy.for_pruning(), report)
            .await
    }

    /// Deletes what this run created in a step that failed, under the same guards as any deletion.
    async fn clean_up(&mut self, created: Vec<ObjectId>, report: &mut Report) -> Result<()> {
        let mut removed = Report::default();
        self.remove(created, RemovalPolicy::KeepData, &mut removed)
            .await?;
        report.add(
            "clean-up",
            removed.steps.into_iter().flat_map(|step| step.objects),
        );
        Ok(())
    }

    async fn remove(
        &mut self,
        doomed: Vec<ObjectId>,
        policy: RemovalPolicy,
        report: &mut Report,
    ) -> Result<()> {
        if doomed.is_empty() {
            return Ok(());
        }
        self.store.fence().await?;
        let deadline = match self.options.wait {
            Wait::No => Instant::now(),
            Wait::AfterChange(limit) | Wait::EachStep(limit) => self
                .patience_ends
                .unwrap_or_else(|| Instant::now() + scaled(limit)),
        };
        Removal {
            deadline,
            ..Removal::new(self.engine, policy, Manner::Prune)
        }
        .run(&mut self.store.inventory, doomed, report)
        .await
    }

    /// Until when a wait that began at `start` may go on.
    pub fn deadline(&mut self, timeout: Option<Duration>, start: Instant) -> Instant {
        let limit = match self.options.wait {
            Wait::No => return start,
            Wait::EachStep(default) => return start + scaled(timeout.unwrap_or(default)),
            Wait::AfterChange(limit) => limit,
        };
        let now = Instant::now();
        let age = self
            .store
            .inventory
            .changed
            .map(|changed| Timestamp::now().duration_since(changed));
        let age = age
            .and_then(|age| Duration::try_from(age).ok())
            .unwrap_or_default();
        let remaining = scaled(timeout.unwrap_or(limit).min(limit)).saturating_sub(age);
        (now + remaining).min(*self.patience_ends.get_or_insert(now + scaled(limit)))
    }
}

fn of_step(targets: &mut [Target], position: usize) -> &mut [Target] {
    let start = targets.partition_point(|target| target.traits.position < position);
    let end = targets.partition_point(|target| target.traits.position <= position);
    &mut targets[start..end]
}
