//! Making the cluster equal the render: plan, record, apply step by step, prune.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    ATTEMPTS, Cause, Engine, ObjectReport, Outcome, Problem, RemovalPolicy, Report, Wait,
    apply::Applier,
    autoscaler::Autoscalers,
    concurrently,
    id::CRD,
    inventory::{Entry, Store},
    plan::{Planner, Target},
    problem::Result,
    reads::{Freshness, Read, Unread},
    removal::Removal,
    sharing::Neighbours,
    step::Gate,
};
use crate::{
    charm::Charm,
    cluster::{Backoff, scaled},
    render::{Inputs, Renderer},
};

/// How long a kind that an earlier step's operator registers gets to appear.
const KIND_TIMEOUT: Duration = Duration::from_secs(10);

/// The state of one reconcile.
pub(super) struct Run<'a> {
    pub engine: &'a Engine,
    pub applier: Applier<'a>,
    pub store: Store,
    pub wait: Wait,
    /// When the run's allowance for waiting is spent. It starts with the first wait.
    patience_ends: Option<Instant>,
}

impl Engine {
    /// Renders the charm and brings the cluster in line with it. It is safe to kill at any moment.
    pub async fn reconcile(&self, charm: &Charm, inputs: &Inputs, wait: Wait) -> Report {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let mut report = Report::default();
            let ending = self.try_reconcile(charm, inputs, wait, &mut report).await;
            if !ending.as_ref().is_err_and(|problem| problem.cause == Cause::Raced) || attempts.next().is_none() {
                return report.conclude(ending);
            }
            tracing::debug!("another run wrote the inventory; starting over");
        }
    }

    /// Makes a removal policy take effect without rendering anything, as for a charm that cannot load.
    pub async fn record_policy(&self, wanted: Option<RemovalPolicy>) -> Result<()> {
        self.adopt_policy(Store::load(self).await?, wanted).await.map(drop)
    }

    async fn adopt_policy(&self, mut store: Store, wanted: Option<RemovalPolicy>) -> Result<Store> {
        let policy = RemovalPolicy::resolve(wanted, store.inventory.policy);
        self.change_policy(&mut store.inventory, policy).await?;
        if !store.is_lost() {
            store.save().await?;
        }
        Ok(store)
    }

    /// Starts reading the inventory and discovery, which goes on while the caller computes.
    fn start_loading(&self) -> impl Future<Output = Result<Store>> + use<> {
        let engine = self.clone();
        let task = tokio::spawn(async move {
            let discovery = async { Ok(engine.cluster.discovery().await?) };
            tokio::try_join!(Store::load(&engine), discovery).map(|(store, _)| store)
        });
        async { task.await.map_err(Problem::pending)? }
    }

    async fn try_reconcile(&self, charm: &Charm, inputs: &Inputs, wait: Wait, report: &mut Report) -> Result<()> {
        let loading = self.start_loading();
        let renderer =
            RemovalPolicy::check(&inputs.config).and_then(|()| Renderer::new(charm, inputs)).map_err(Problem::from);
        let rendered = renderer
            .as_ref()
            .map_err(Problem::clone)
            .and_then(|renderer| Ok((renderer, Planner::new(self, renderer)?)));
        // A change of policy takes effect even if the charm is about to block.
        let store = async { self.adopt_policy(loading.await?, RemovalPolicy::from_config(&inputs.config)).await }.await;
        let ((renderer, planner), store) = (rendered?, store?);
        let planner = planner.with_policy(store.inventory.policy);
        let applier = Applier {
            engine: self,
            policy: store.inventory.policy,
            previous_managers: renderer.previous_managers()?,
            redactor: renderer.redactor.clone(),
            neighbours: Neighbours::new(self),
            autoscalers: Autoscalers::new(self),
        };
        Run { engine: self, applier, store, wait, patience_ends: None }.all_steps(renderer, &planner, report).await
    }
}

impl Run<'_> {
    async fn all_steps(&mut self, renderer: &Renderer<'_>, planner: &Planner<'_>, report: &mut Report) -> Result<()> {
        let version = renderer.workload_version()?;
        let mut targets = self.prepare(planner, 0).await?;
        let (mut gate, mut is_stopped) = (Gate::Open, false);
        for (position, step) in renderer.charm.spec.steps.iter().enumerate() {
            if is_stopped {
                let held =
                    |target: &Target| ObjectReport::new(&target.id, Outcome::Held).because("an earlier step failed");
                report.add(&step.name, of_step(&mut targets, position).iter().map(held));
                continue;
            }
            if gate == Gate::Open && self.await_kinds(of_step(&mut targets, position)).await? {
                targets = self.prepare(planner, position).await?;
            }
            let objects = self.run_step(step, of_step(&mut targets, position), gate).await;
            is_stopped = objects.iter().any(|object| object.outcome == Outcome::Failed);
            if step.wait && objects.iter().any(|object| object.problem.is_some()) {
                gate = Gate::RepairOnly;
            }
            report.add(&step.name, objects);
        }
        self.recheck_unawaited(renderer, &mut targets, report).await;
        if report.objects().all(|object| !matches!(object.outcome, Outcome::Failed | Outcome::Held)) {
            report.workload_version = version;
            self.prune(&targets, report).await?;
        }
        self.store.save().await
    }

    /// Plans, reads and checks the steps from `position` on, and records their objects before any exists.
    async fn prepare(&mut self, planner: &Planner<'_>, position: usize) -> Result<Vec<Target>> {
        let mut targets = planner.targets(&self.store.inventory, &*self.engine.cluster.discovery().await?)?;
        let first = targets.partition_point(|target| target.traits.position < position);
        let ahead = &mut targets[first..];
        self.find_due(ahead).await?;
        planner.load_bodies(ahead)?;

        let checks = ahead.iter().filter(|target| target.due).map(async |target| {
            self.applier.check_agreement(target).await.map_err(|problem| problem.about(&target.id)).err()
        });
        if let Some(problem) = Problem::worst(concurrently(checks).await.iter().flatten()) {
            return Err(problem);
        }

        let is_marked =
            |target: &Target| target.live.as_ref().is_some_and(|live| self.engine.owner.has_marked(&live.metadata));
        if self.store.is_damaged() || (self.store.is_lost() && ahead.iter().any(is_marked)) {
            self.store.inventory.rebuild(self.engine).await?;
        }
        let mut must_save = self.store.inventory.torn_down;
        for target in ahead.iter().filter(|target| !target.is_unresolved()) {
            must_save |= self.enrol(target);
            must_save |= self.store.inventory.expect_content(&target.id, &target.digest);
        }
        let inventory = &mut self.store.inventory;
        (inventory.torn_down, inventory.under_juju) = (false, self.engine.under_juju);
        inventory.sources = Planner::source_counts(&targets);
        if must_save {
            self.store.save().await?;
        }
        Ok(targets)
    }

    /// Reads the targets and decides which have to be applied.
    async fn find_due(&self, targets: &mut [Target]) -> Result<()> {
        let inventory = &self.store.inventory;
        let freshness = if self.store.is_lost() { Freshness::Consistent } else { Freshness::CachedDefinitions };
        self.read(targets.iter_mut().collect(), freshness).await?;
        for target in targets.iter_mut() {
            target.due = self.applier.is_due(target, inventory.applied(&target.id)).await?;
        }
        if freshness == Freshness::Consistent {
            return Ok(());
        }
        // The cache may tell that a CRD needs nothing, but not what to do about one that does.
        let mut doubtful: Vec<_> = targets.iter_mut().filter(|target| target.due && target.id.is(CRD)).collect();
        self.read(doubtful.iter_mut().map(|target| &mut **target).collect(), Freshness::Consistent).await?;
        for target in doubtful {
            target.due = self.applier.is_due(target, inventory.applied(&target.id)).await?;
        }
        Ok(())
    }

    pub(super) async fn read(&self, targets: Vec<&mut Target>, freshness: Freshness) -> Result<()> {
        let reads = targets.iter().map(|target| Read {
            id: &target.id,
            version: &target.traits.version,
            view: target.id.view(),
        });
        let found = self.engine.read_all(&reads.collect::<Vec<_>>(), freshness).await?;
        for (target, found) in targets.into_iter().zip(found) {
            target.live = match found {
                Ok(live) => live,
                Err(Unread::NotServed) => None,
                // A conversion webhook that is down must not keep us from repairing its backend.
                Err(Unread::Failed(problem)) if problem.cause == Cause::Pending => None,
                Err(Unread::Failed(problem)) => return Err(problem.about(&target.id)),
            };
        }
        Ok(())
    }

    /// Puts the target in the inventory. Returns whether that has to be saved before it is applied.
    fn enrol(&mut self, target: &Target) -> bool {
        let objects = &mut self.store.inventory.objects;
        let known = objects.get(&target.id);
        let created = match &target.live {
            Some(live) => {
                known.is_some_and(|entry| entry.created && entry.describes(&live.metadata, &self.engine.owner))
            }
            None => true,
        };
        if known.is_some_and(|entry| entry.created == created && entry.traits == target.traits) {
            return false;
        }
        let mut entry =
            Entry { traits: target.traits.clone(), created, applied: known.and_then(|entry| entry.applied.clone()) };
        entry.forget_source();
        objects.insert(target.id.clone(), entry);
        true
    }

    /// Gives unknown kinds a moment to appear. Returns whether any did, which calls for a new plan.
    async fn await_kinds(&mut self, targets: &[Target]) -> Result<bool> {
        let unknown: Vec<_> = targets.iter().filter(|target| target.is_unresolved() && target.id.is_custom()).collect();
        if unknown.is_empty() {
            return Ok(false);
        }
        let deadline = self.deadline(Some(KIND_TIMEOUT), Instant::now());
        let mut backoff = Backoff::from_millis(100, 1000);
        loop {
            let discovery = self.engine.cluster.rediscover().await?;
            let found = unknown
                .iter()
                .filter(|target| discovery.preferred(&target.id.group, &target.id.kind).is_some())
                .count();
            if found == unknown.len() || Instant::now() >= deadline {
                return Ok(found > 0);
            }
            backoff.sleep().await;
        }
    }

    /// Looks again at what a step with `wait: false` left unhealthy, as later steps may have cured it.
    async fn recheck_unawaited(&self, renderer: &Renderer<'_>, targets: &mut [Target], report: &mut Report) {
        let steps = renderer.charm.spec.steps.iter().zip(&mut report.steps);
        let objects = steps.filter(|(step, _)| !step.wait).flat_map(|(_, step)| &mut step.objects);
        let mut ailing: Vec<_> =
            objects.filter(|object| object.problem.is_some() && object.outcome != Outcome::Failed).collect();
        let ids: HashSet<_> = ailing.iter().map(|object| object.id.clone()).filter(|id| !id.is(CRD)).collect();
        let is_ailing = |target: &&mut Target| ids.contains(&target.id);
        if ids.is_empty()
            || self.read(targets.iter_mut().filter(is_ailing).collect(), Freshness::Consistent).await.is_err()
        {
            return;
        }
        let Ok(ailments) =
            self.engine.await_health(targets.iter_mut().filter(is_ailing).collect(), Instant::now()).await
        else {
            return;
        };
        for object in ailing.iter_mut().filter(|object| ids.contains(&object.id)) {
            object.problem = ailments.get(&object.id).map(|problem| problem.clone().about(&object.id));
        }
    }

    async fn prune(&mut self, targets: &[Target], report: &mut Report) -> Result<()> {
        let wanted: HashSet<_> = targets.iter().map(|target| &target.id).collect();
        let entries = self.store.inventory.objects.iter_mut().filter(|(id, _)| !wanted.contains(id));
        let retired: Vec<_> = entries
            .map(|(id, entry)| {
                entry.forget_source();
                id.clone()
            })
            .collect();
        if retired.is_empty() {
            return Ok(());
        }
        self.store.fence().await?;
        let deadline = match self.wait {
            Wait::No => Instant::now(),
            Wait::AfterChange(limit) => self.patience_ends.unwrap_or_else(|| Instant::now() + scaled(limit)),
        };
        // `keep-all` is about removal. A template that is dropped still goes, unless it holds data.
        let policy = self.applier.policy.min(RemovalPolicy::KeepData);
        Removal { engine: self.engine, policy, deadline, waits_for_earlier_deletions: false, may_proceed: &|| true }
            .run(&mut self.store.inventory, retired, report)
            .await
    }

    /// Until when a wait that began at `start` may go on.
    pub(super) fn deadline(&mut self, timeout: Option<Duration>, start: Instant) -> Instant {
        let Wait::AfterChange(limit) = self.wait else { return start };
        let now = Instant::now();
        let age = self.store.inventory.changed.map(|changed| Timestamp::now().duration_since(changed));
        let age = age.and_then(|age| Duration::try_from(age).ok()).unwrap_or_default();
        let remaining = scaled(timeout.unwrap_or(limit).min(limit)).saturating_sub(age);
        (now + remaining).min(*self.patience_ends.get_or_insert(now + scaled(limit)))
    }
}

fn of_step(targets: &mut [Target], position: usize) -> &mut [Target] {
    let start = targets.partition_point(|target| target.traits.position < position);
    let end = targets.partition_point(|target| target.traits.position <= position);
    &mut targets[start..end]
}
