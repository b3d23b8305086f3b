//! The steps in their order, and the prune that follows them.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Options, containers, labels,
    obstacles::Obstacle,
    patience::Patience,
    prepare::Preparation,
    rotation,
    step::{Gate, StepRun},
    withdrawal,
};
use crate::{
    charm::Step,
    cluster::kinds::{CRD, NAMESPACE},
    engine::{
        apply::Applier,
        generated,
        inventory::{Store, strays},
        model::{
            Application, ObjectId, Outcome, Problem, Progress, Release, RemovalPolicy, Result,
            Target, digest,
        },
        observe::{
            health,
            reads::{self, Freshness},
        },
        plan::Sources,
        remove::{Removal, RemovalMode},
        report::{ObjectReport, Report},
    },
    time::Backoff,
};

/// How long a kind that an earlier step's operator registers gets to appear.
const KIND_TIMEOUT: Duration = Duration::from_secs(10);
/// With their pauses, these outlast the server's delay in forgetting a webhook or a policy.
const TRIES_PAST_OBSTACLES: usize = 8;

pub struct Run<'a, 'r> {
    pub(super) app: &'a Application,
    pub(super) applier: Applier<'a>,
    pub(super) sources: &'r mut Sources<'a>,
    pub(super) store: Store,
    options: Options,
    pub(super) patience: Patience,
    /// Of every step that is rendered, in order.
    pub(super) targets: Vec<Target>,
    /// How the steps so far have fared.
    pub(super) gate: Gate,
    pub(super) report: &'r mut Report,
}

impl<'a, 'r> Run<'a, 'r> {
    /// Prepares a run. The store's inventory must have the removal policy that is to hold.
    pub fn new(
        app: &'a Application,
        sources: &'r mut Sources<'a>,
        store: Store,
        options: Options,
        report: &'r mut Report,
    ) -> Result<Self> {
        let mut applier = Applier::new(app, sources.renderer, store.inventory.policy)?;
        applier.takeover.is_asked_for = options.adopt;
        Ok(Self {
            app,
            applier,
            sources,
            store,
            options,
            patience: Patience::new(options.wait),
            targets: Vec::new(),
            gate: Gate::Open,
            report,
        })
    }

    /// Plans, runs the steps, prunes if it may, and saves the inventory. Objects' problems go in the report.
    pub async fn execute(mut self) -> Result<()> {
        let workload_version = self.workload_version()?;
        self.plan_from(0).await?;
        // What is in the way goes first, so that what takes its place can turn healthy in this run.
        let prunes_first = self.options.force_prune && self.sources.is_complete();
        if prunes_first {
            self.prune().await?;
        }
        let ending = self.run_steps().await;
        self.recheck_unawaited().await;
        if ending.is_ok() && self.is_all_applied() {
            self.record_release(workload_version);
        }
        if self.sources.is_complete() && !prunes_first {
            if self.may_prune(&ending) {
                self.prune().await?;
            } else {
                self.report.awaiting_prune = self.awaiting_prune();
                self.report.prune_postponed_for = self.reason_to_postpone();
                // A relation that nothing rested on must not hold up later prunes.
                if self.app.host.is_juju() && ending.is_ok() && self.retired().is_empty() {
                    withdrawal::forget(&mut self.store.inventory, self.sources.renderer);
                }
            }
        }
        self.store.save().await?;
        if let Some(version) = &self.sources.renderer.rotation
            && ending.is_ok()
            && self.sources.is_complete()
            && rotation::has_reached_the_objects(&self.store.inventory, self.report)
        {
            if let Some(problem) = rotation::awaited_pods(&self.store.inventory, &self.targets) {
                return Err(problem);
            }
            if rotation::has_early_readers(&self.store.inventory, &self.targets) {
                return Err(Problem::raced(
                    "pods have to roll again, now that their Secret has changed",
                ));
            }
            generated::finish_rotation(self.app, version).await?;
            self.report.has_finished_rotation = true;
        }
        ending
    }

    /// Whether to prune. Unless it is forced, all that the templates give must be in place and healthy, so that
    /// a failed release leaves the old one whole.
    pub fn may_prune(&self, ending: &Result<()>) -> bool {
        let has_succeeded = ending.is_ok() && self.is_all_applied() && self.gate == Gate::Open;
        self.options.force_prune || (has_succeeded && self.reason_to_postpone().is_none())
    }

    /// What a prune waits for although the steps have succeeded.
    fn reason_to_postpone(&self) -> Option<String> {
        if let Some(awaited) = self.awaited_input() {
            return Some(awaited);
        }
        let steps = &self.sources.renderer.steps;
        let mut awaited = self
            .targets
            .iter()
            .filter(|target| steps[target.declared.position].wait);
        let lagging = awaited.find(|target| health::has_outdated_pods(target))?;
        Some(format!(
            "the outdated pods of {} to be replaced",
            lagging.id
        ))
    }

    /// What has yet to arrive, and may bring back an object that the templates do not give just now.
    fn awaited_input(&self) -> Option<String> {
        if self.options.postpones_pruning {
            return Some("related units to join".into());
        }
        withdrawal::awaited(&self.store.inventory, self.sources.renderer)
    }

    fn is_all_applied(&self) -> bool {
        self.sources.is_complete() && self.report.is_all_applied()
    }

    pub(super) async fn plan_from(&mut self, position: usize) -> Result<()> {
        let mut preparation = Preparation {
            app: self.app,
            applier: &self.applier,
            store: &mut self.store,
            options: self.options,
        };
        self.targets = preparation.plan_from(self.sources, position).await?;
        Ok(())
    }

    async fn run_steps(&mut self) -> Result<()> {
        for (position, step) in self.sources.renderer.steps.iter().enumerate() {
            let gate = self.gate;
            if gate == Gate::Open {
                self.await_turn(step, position).await?;
            }
            match (gate, self.sources.why_unrendered(position)) {
                (Gate::Open, Some(why)) => return Err(why.clone()),
                // Behind an unhealthy step, that step is the news.
                (Gate::RepairOnly, Some(_)) => return Ok(()),
                _ => {}
            }
            let mut objects =
                if gate == Gate::Open && step.chart.is_some() && self.sources.release.is_some() {
                    Box::pin(self.run_chart_step(step, position)).await?
                } else {
                    self.run_step_past_obstacles(step, position).await?
                };
            // A chart's hook may have shut it.
            let gate = self.gate;
            // The step's own objects may be waiting for its containers, so they need not be healthy.
            let is_open = gate == Gate::Open && gate.after(step, &objects) != Gate::Closed;
            let scope = &self.sources.reached;
            if is_open {
                objects.extend(labels::converge(self.app, scope, step).await);
            }
            objects.extend(containers::converge(self.app, scope, step, is_open).await);
            self.gate = gate.after(step, &objects);
            let created = created_among(&objects);
            self.report.add(&step.name, objects);

            let is_first_failure = gate == Gate::Open && self.gate != Gate::Open;
            if is_first_failure && self.options.cleanup_on_failure {
                self.clean_up(&created).await?;
                self.gate = Gate::Closed;
            }
        }
        Ok(())
    }

    /// Prunes early what makes an apply fail, and tries again until the server has noticed.
    pub(super) async fn run_step_past_obstacles(
        &mut self,
        step: &Step,
        position: usize,
    ) -> Result<Vec<ObjectReport>> {
        let has_work = of_step(&mut self.targets, position)
            .iter()
            .any(|target| target.due);
        let mut obstacles = Vec::new();
        if has_work
            && self.gate == Gate::Open
            && self.sources.is_complete()
            && self.awaited_input().is_none()
        {
            obstacles = Obstacle::among(self.app, &self.awaiting_prune()).await?;
        }
        let mut objects = self.run_step(step, position, &obstacles).await;
        let mut backoff = Backoff::from_millis(50, 1000);
        for _ in 0..TRIES_PAST_OBSTACLES {
            let mut culprits = Vec::new();
            for obstacle in &obstacles {
                if objects.iter().any(|object| obstacle.has_stopped(object)) {
                    culprits.push(obstacle.id.clone());
                }
            }
            if culprits.is_empty() {
                break;
            }
            let removal = self.removal(RemovalPolicy::KeepData);
            remove(&removal, &mut self.store, &culprits, self.report).await?;
            backoff.sleep().await;
            let earlier = objects;
            objects = self.run_step(step, position, &obstacles).await;
            for (object, earlier) in objects.iter_mut().zip(&earlier) {
                object.follow(earlier);
            }
        }
        Ok(objects)
    }

    pub(super) async fn run_step(
        &mut self,
        step: &Step,
        position: usize,
        obstacles: &[Obstacle],
    ) -> Vec<ObjectReport> {
        let step_run = StepRun {
            app: self.app,
            applier: &self.applier,
            inventory: &mut self.store.inventory,
            patience: &mut self.patience,
            step,
            gate: self.gate,
            obstacles,
        };
        step_run.run(of_step(&mut self.targets, position)).await
    }

    /// Waits for what a step needs from those before it, and plans again if there is news.
    async fn await_turn(&mut self, step: &Step, position: usize) -> Result<()> {
        if self.await_lookups(step, position).await?
            || self.render_chart_again(step, position).await?
            || self.await_kinds(position).await?
        {
            self.plan_from(position).await?;
        }
        Ok(())
    }

    /// Reads a step's lookups again, until its `wait-for` holds or time is up. Returns whether it did.
    async fn await_lookups(&mut self, step: &Step, position: usize) -> Result<bool> {
        let has_written = self.report.has_changes();
        let is_current = self.sources.why_unrendered(position).is_none() && !has_written;
        if step.lookups.is_empty() || is_current {
            return Ok(false);
        }
        let deadline = self.deadline(step.timeout);
        let mut backoff = Backoff::from_millis(50, 2000);
        // A controller keeps discovery current by itself.
        if has_written && !self.app.host.is_in_a_pass() {
            self.app.cluster.rediscover().await?;
        }
        loop {
            self.sources.render_from(position).await?;
            match self.sources.why_unrendered(position) {
                Some(why) if Instant::now() < deadline => {
                    self.app.announce(Progress::Waiting(&why.message))
                }
                _ => return Ok(true),
            }
            backoff.sleep().await;
            self.app.cluster.rediscover().await?;
        }
    }

    /// Gives a step's unknown kinds a moment to appear. Returns whether any did.
    async fn await_kinds(&mut self, position: usize) -> Result<bool> {
        let mut unknown = Vec::new();
        for target in of_step(&mut self.targets, position) {
            if target.is_unresolved() && target.id.is_custom() {
                unknown.push(target.id.clone());
            }
        }
        if unknown.is_empty() {
            return Ok(false);
        }
        let deadline = self.deadline(Some(KIND_TIMEOUT));
        let mut backoff = Backoff::from_millis(100, 1000);
        loop {
            let discovery = self.app.cluster.rediscover().await?;
            let found = unknown
                .iter()
                .filter(|id| discovery.preferred(&id.group, &id.kind).is_some())
                .count();
            if found == unknown.len() || Instant::now() >= deadline {
                return Ok(found > 0);
            }
            backoff.sleep().await;
        }
    }

    pub(super) fn deadline(&mut self, timeout: Option<Duration>) -> Instant {
        self.patience
            .deadline(timeout, Instant::now(), &self.store.inventory)
    }

    /// Looks again at what a step with `wait: false` left unhealthy, as later steps may have cured it.
    async fn recheck_unawaited(&mut self) {
        if !self.patience.may_wait() || !self.report.has_changes() {
            return;
        }
        let steps = &self.sources.renderer.steps;
        let mut ailing = Vec::new();
        for report in &mut self.report.steps {
            let mut earlier = steps.iter().rev().skip(1);
            if !earlier.any(|step| step.name == report.name && !step.wait) {
                continue;
            }
            for object in &mut report.objects {
                let is_applied = !matches!(object.outcome, Outcome::Failed | Outcome::Left);
                // A container is none.
                let is_target = || self.targets.iter().any(|target| target.id == object.id);
                if object.problem.is_some() && is_applied && !object.id.is(CRD) && is_target() {
                    ailing.push(object);
                }
            }
        }
        let ids: HashSet<_> = ailing.iter().map(|object| &object.id).collect();
        let mut targets: Vec<_> = self
            .targets
            .iter_mut()
            .filter(|target| ids.contains(&target.id))
            .collect();
        // If we cannot look, the first verdict stands.
        let Ok(()) = reads::read_targets(self.app, &mut targets, Freshness::Consistent).await
        else {
            return;
        };
        let Ok(mut ailments) = health::await_health(self.app, targets, Instant::now()).await else {
            return;
        };
        for object in ailing {
            object.problem = ailments
                .remove(&object.id)
                .map(|problem| problem.about(&object.id));
        }
    }

    fn workload_version(&self) -> Result<Option<String>> {
        if !self.app.host.runs_the_charms_steps() {
            return Ok(None);
        }
        self.sources
            .renderer
            .workload_version()
            .map_err(Problem::in_charm)
    }

    fn record_release(&mut self, workload_version: Option<String>) {
        self.report.workload_version.clone_from(&workload_version);
        let spec = &self.sources.renderer.charm.spec;
        let inventory = &mut self.store.inventory;
        let mut release = Release {
            charm: spec.name.clone(),
            version: spec.version.clone(),
            workload_version,
            content: digest(inventory.sources.keys().map(String::as_bytes)),
            applied: inventory.release.as_ref().and_then(|known| known.applied),
        };
        if inventory.release.as_ref() != Some(&release) {
            release.applied = Some(Timestamp::now());
            inventory.release = Some(release);
        }
    }

    /// The objects that the templates no longer give.
    fn retired(&mut self) -> Vec<ObjectId> {
        let mut retired = self.store.inventory.retire_all_but(&self.targets);
        // A parent's templates follow live objects, where one stray edit must not cost a whole namespace.
        if self.app.host.serves_a_tenant() {
            retired.retain(|id| !id.is(NAMESPACE));
        }
        if let Some(release) = &self.sources.release {
            release.record.spare_hooks(&mut retired);
        }
        retired
    }

    /// What a prune would delete. What it may well keep is not worth a word.
    fn awaiting_prune(&mut self) -> Vec<ObjectId> {
        let mut retired = self.retired();
        let inventory = &self.store.inventory;
        let policy = inventory.policy.for_pruning();
        retired.retain(|id| {
            let entry = inventory.objects.get(id);
            entry.is_some_and(|entry| !entry.declared.may_be_kept(policy))
        });
        retired
    }

    async fn prune(&mut self) -> Result<()> {
        strays::recall(self.app, &mut self.store.inventory).await?;
        let retired = self.retired();
        let removal = self.removal(self.store.inventory.policy.for_pruning());
        remove(&removal, &mut self.store, &retired, self.report).await?;
        if self.app.host.is_juju() {
            withdrawal::forget(&mut self.store.inventory, self.sources.renderer);
        }
        Ok(())
    }

    /// Deletes what this run created in a step that failed, under the same guards as any deletion.
    async fn clean_up(&mut self, created: &[ObjectId]) -> Result<()> {
        let mut removed = Report::default();
        let removal = self.removal(RemovalPolicy::KeepData);
        remove(&removal, &mut self.store, created, &mut removed).await?;
        self.report.add("clean-up", removed.objects().cloned());
        Ok(())
    }

    fn removal(&self, policy: RemovalPolicy) -> Removal<'a> {
        Removal {
            deadline: self.patience.deadline_for_deletions(),
            ..Removal::new(self.app, policy, RemovalMode::Prune)
        }
    }
}

async fn remove(
    removal: &Removal<'_>,
    store: &mut Store,
    doomed: &[ObjectId],
    report: &mut Report,
) -> Result<()> {
    if doomed.is_empty() {
        return Ok(());
    }
    store.fence().await?;
    removal.run(&mut store.inventory, doomed, report).await
}

fn created_among(objects: &[ObjectReport]) -> Vec<ObjectId> {
    let created = objects
        .iter()
        .filter(|object| object.outcome == Outcome::Created);
    created.map(|object| object.id.clone()).collect()
}

pub(super) fn of_step(targets: &mut [Target], position: usize) -> &mut [Target] {
    let start = targets.partition_point(|target| target.declared.position < position);
    let end = targets.partition_point(|target| target.declared.position <= position);
    &mut targets[start..end]
}
