//! Making the cluster equal the render: plan, record, apply step by step, prune.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    ATTEMPTS, Cause, Engine, ObjectReport, Options, Outcome, Problem, RemovalPolicy, Report, Wait,
    apply::Applier,
    id::CRD,
    inventory::Store,
    plan::{Planner, Target},
    problem::Result,
    reads::Freshness,
    removal::{Manner, Removal},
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
    pub options: Options,
    /// When the run's allowance for waiting is spent. It starts with the first wait.
    patience_ends: Option<Instant>,
}

impl Engine {
    /// Renders the charm and brings the cluster in line with it. It is safe to kill at any moment.
    pub async fn reconcile(&self, charm: &Charm, inputs: &Inputs, options: Options) -> Report {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let mut report = Report::default();
            let ending = self.try_reconcile(charm, inputs, options, &mut report).await;
            if !ending.as_ref().is_err_and(|problem| problem.cause == Cause::Raced) || attempts.next().is_none() {
                return report.conclude(ending);
            }
            tracing::debug!("another run wrote the inventory; starting over");
        }
    }

    /// Makes a removal policy take effect without rendering anything, for a driver that cannot reconcile.
    pub async fn record_policy(&self, wanted: Option<RemovalPolicy>) -> Result<()> {
        let store = self.adopt_policy(Store::load(self).await?, wanted).await?;
        if store.inventory.paused { Err(Problem::paused()) } else { Ok(()) }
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

    async fn try_reconcile(&self, charm: &Charm, inputs: &Inputs, options: Options, report: &mut Report) -> Result<()> {
        let loading = self.start_loading();
        let renderer =
            RemovalPolicy::check(&inputs.config).and_then(|()| Renderer::new(charm, inputs)).map_err(Problem::from);
        let rendered = renderer
            .as_ref()
            .map_err(Problem::clone)
            .and_then(|renderer| Ok((renderer, Planner::new(self, renderer)?)));
        // A change of policy takes effect even if the charm is about to block.
        let store = async { self.adopt_policy(loading.await?, RemovalPolicy::from_config(&inputs.config)).await }.await;
        if store.as_ref().is_ok_and(|store| store.inventory.paused) {
            return Err(Problem::paused());
        }
        let ((renderer, planner), store) = (rendered?, store?);
        let policy = store.inventory.policy;
        let mut run = Run::new(Applier::new(self, renderer, policy)?, store, options);
        run.all_steps(renderer, &planner.with_policy(policy), report).await
    }
}

impl<'a> Run<'a> {
    pub(super) fn new(applier: Applier<'a>, store: Store, options: Options) -> Self {
        Self { engine: applier.engine, applier, store, options, patience_ends: None }
    }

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
            || self
                .engine
                .read_targets(targets.iter_mut().filter(is_ailing).collect(), Freshness::Consistent)
                .await
                .is_err()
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
        let deadline = match self.options.wait {
            Wait::No => Instant::now(),
            Wait::AfterChange(limit) => self.patience_ends.unwrap_or_else(|| Instant::now() + scaled(limit)),
        };
        let policy = self.applier.policy.for_pruning();
        Removal { engine: self.engine, policy, deadline, manner: Manner::Prune, may_proceed: &|| true }
            .run(&mut self.store.inventory, retired, report)
            .await
    }

    /// Until when a wait that began at `start` may go on.
    pub(super) fn deadline(&mut self, timeout: Option<Duration>, start: Instant) -> Instant {
        let Wait::AfterChange(limit) = self.options.wait else { return start };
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
