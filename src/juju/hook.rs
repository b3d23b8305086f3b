//! One hook, from top to bottom.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anyhow::Result;
use tokio::{sync::OnceCell, time::Instant};

use super::{
    context::{Context, Event},
    generate,
    log::{
        Log, {self},
    },
    notes::Notes,
    pod_labels, ports,
    relations::{
        Publisher, {self},
    },
    snapshot::Snapshot,
    status::Status,
    steps::Steps,
    tools,
};
use crate::{
    charm::{Charm, Port, RunOn},
    cluster::{Backoff, Cluster, scaled},
    engine::{
        Cause, Engine, Host, Options, Owner, Problem, Reconciled, RemovalPolicy, Report, Teardown,
    },
    render::{
        Renderer, Scope, {self},
    },
};

/// How long a hook waits for health, or for objects to go.
pub const WAIT: Duration = Duration::from_secs(120);
/// No request outlives this, but for the one that records how far the hook got.
const DEADLINE: Duration = Duration::from_secs(300);
/// Juju can run a hook before the RBAC of `juju trust` is in place.
const TRUST_LAG: Duration = Duration::from_secs(8);

pub struct Hook {
    pub context: Context,
    pub charm: Result<Arc<Charm>, Problem>,
    log: Log,
    engine: OnceCell<Engine>,
    /// Whether this unit leads, once the stages have asked.
    is_leader: Arc<OnceLock<bool>>,
}

/// How far the charm can be rendered.
pub enum Rendering<'a> {
    Ready(Renderer<'a>),
    /// It lacks something that its steps need, but can publish what it has.
    Partial(Renderer<'a>, Problem),
    Impossible(Problem),
}

impl<'a> Rendering<'a> {
    pub fn ready(&self) -> Result<&Renderer<'a>, Problem> {
        match self {
            Self::Ready(renderer) => Ok(renderer),
            Self::Partial(_, problem) | Self::Impossible(problem) => Err(problem.clone()),
        }
    }
}

impl Hook {
    pub fn new(context: Context, log: Log) -> Self {
        Self {
            charm: Charm::load(&context.charm_dir)
                .map(Arc::new)
                .map_err(Problem::in_charm),
            context,
            log,
            engine: OnceCell::new(),
            is_leader: Arc::default(),
        }
    }

    /// Every hook that may have news, which is all but `remove`.
    pub async fn on_change(&self) -> Result<()> {
        self.run_stages(Options::default()).await?;
        Ok(())
    }

    /// Each stage runs whatever became of those before it, and does as much as it still can. A stage
    /// that is only the leader's says so itself. The most pressing problem becomes the status.
    pub async fn run_stages(&self, options: Options) -> Result<Report> {
        // 1. Ask Juju how things stand.
        let Some(snapshot) = Snapshot::take(&self.context, self.charm.as_ref().ok()) else {
            return Ok(Report::default());
        };
        self.is_leader.get_or_init(|| snapshot.is_leader());

        // 2. Bind the templates to that, and to the generated values.
        let rendering = self.render(&snapshot).await;

        // 3. Publish before anything can block: the other side may need our data to send its own.
        let published = self.publish_early(&snapshot, &rendering);

        // 4. Bring the cluster and this unit's containers in line.
        let steps = Steps {
            hook: self,
            snapshot: &snapshot,
            rendering: &rendering,
        };
        let Reconciled { mut report, scope } = steps.run(options).await;

        // 5. Open and close ports.
        let opened = self.open_ports(&snapshot, &rendering, &report).await;

        // 6. Publish what only the steps could tell, such as a looked-up address.
        let published_again = self.publish_again(&snapshot, &rendering, &scope, &report);

        // 7. Label Juju's own pod. That replaces it, so it comes last.
        let labelled = self.label_pod(&snapshot, &rendering, &report).await;

        // 8. Tell Juju how it went.
        let failures: Vec<_> = [published, opened, published_again, labelled]
            .into_iter()
            .filter_map(Result::err)
            .collect();
        self.conclude(&snapshot, &mut report, &failures)?;
        Notes::change(&self.context.charm_dir, |notes| {
            notes.grants = snapshot.grants.made()
        });
        Ok(report)
    }

    async fn render(&self, snapshot: &Snapshot) -> Rendering<'_> {
        let (config, charm) = match (&snapshot.config, &self.charm) {
            (Ok(config), Ok(charm)) => (config, charm),
            (Err(problem), _) | (_, Err(problem)) => return Rendering::Impossible(problem.clone()),
        };
        let mut lack = snapshot.lack.clone();
        let mut inputs = snapshot.inputs(&self.context, config);
        match generate::values(self, snapshot, charm, &inputs).await {
            Ok(values) => inputs.generated = values,
            Err(problem) => lack = lack.or(Some(problem)),
        }
        let (renderer, failure) = match Renderer::as_far_as_possible(charm, &inputs) {
            Ok(rendered) => rendered,
            Err(error) => return Rendering::Impossible(lack.unwrap_or(Problem::in_charm(error))),
        };
        let failure = failure.or_else(|| render::ports::wanted(&renderer).err());
        match lack.or(failure.map(Problem::in_charm)) {
            None => Rendering::Ready(renderer),
            Some(problem) => Rendering::Partial(renderer, problem),
        }
    }

    /// Every unit publishes its own data, and the leader the application's.
    fn publish_early(&self, snapshot: &Snapshot, rendering: &Rendering) -> Result<(), Problem> {
        let mut outcome = Ok(());
        if snapshot.is_leader() {
            if self.context.event == Event::LeaderElected && self.has_leaders_work() {
                outcome = relations::announce_leader(&self.context);
            }
            if let Ok(charm) = &self.charm
                && snapshot.knows_relations
            {
                outcome = outcome.and(relations::unshare(
                    &self.context,
                    charm,
                    &snapshot.relations,
                ));
            }
        }
        let outcome = outcome.map_err(Problem::from);
        let (renderer, is_waiting) = match rendering {
            Rendering::Ready(renderer) => (renderer, false),
            Rendering::Partial(renderer, _) => (renderer, true),
            Rendering::Impossible(_) => return outcome,
        };
        let publisher = Publisher {
            context: &self.context,
            snapshot,
            renderer,
        };
        publisher.before_steps(is_waiting).and(outcome)
    }

    async fn open_ports(
        &self,
        snapshot: &Snapshot,
        rendering: &Rendering<'_>,
        report: &Report,
    ) -> Result<(), Problem> {
        let Ok(renderer) = rendering.ready() else {
            return Ok(());
        };
        let event = &self.context.event;
        let declared = &renderer.charm.spec.ports;
        // Ports outlast a refresh to a charm that has none.
        let are_due = snapshot.notes.are_ports_due;
        if is_paused(report) || (declared.is_empty() && !are_due) {
            return Ok(());
        }
        let set_due = |is_due| {
            Notes::change(&self.context.charm_dir, |notes| {
                notes.are_ports_due = is_due
            });
        };
        let wanted = render::ports::wanted(renderer).map_err(Problem::in_charm)?;
        let has_changed = ports::open(&wanted)?;
        let may_have_leftovers = are_due || (has_changed && *event != Event::Install);
        if !snapshot.is_leader() {
            // It may come to lead before the Service has been seen to.
            set_due(may_have_leftovers && !declared.is_empty());
            return Ok(());
        }
        let has_targets = declared
            .iter()
            .any(|port| matches!(port, Port::Mapped { .. }));
        if !has_targets && !may_have_leftovers {
            return Ok(());
        }
        set_due(may_have_leftovers);
        let mut predecessors = Vec::new();
        if !declared.is_empty() {
            predecessors = renderer.previous_managers().map_err(Problem::in_charm)?;
            // Python's client names no manager, and so goes by its own name.
            predecessors.extend(["python-httpx".into(), self.context.app.clone()]);
        }
        let engine = self.engine().await?;
        ports::tend_service(engine.cluster(), engine.owner(), &wanted, &predecessors).await?;
        set_due(false);
        Ok(())
    }

    fn publish_again(
        &self,
        snapshot: &Snapshot,
        rendering: &Rendering,
        scope: &Scope,
        report: &Report,
    ) -> Result<(), Problem> {
        match rendering {
            Rendering::Ready(renderer) if scope.is_complete => {
                let publisher = Publisher {
                    context: &self.context,
                    snapshot,
                    renderer,
                };
                publisher.after_steps(scope, report.problem.is_some())
            }
            _ => Ok(()),
        }
    }

    async fn label_pod(
        &self,
        snapshot: &Snapshot,
        rendering: &Rendering<'_>,
        report: &Report,
    ) -> Result<(), Problem> {
        let Ok(renderer) = rendering.ready() else {
            return Ok(());
        };
        if !snapshot.is_leader() || !snapshot.is_complete || is_paused(report) {
            return Ok(());
        }
        let Some(wanted) = pod_labels::wanted(renderer)? else {
            return Ok(());
        };
        let engine = self.engine().await?;
        pod_labels::converge(engine.cluster(), engine.owner(), &wanted).await
    }

    /// `failures` are those of the stages around the steps.
    fn conclude(
        &self,
        snapshot: &Snapshot,
        report: &mut Report,
        failures: &[Problem],
    ) -> Result<()> {
        let has_own_work = self
            .charm
            .as_ref()
            .is_ok_and(|charm| charm.spec.has_workloads());
        if !snapshot.is_leader() && !has_own_work {
            // The leader has the same config and templates, and its status speaks for them.
            for problem in failures {
                tracing::warn!("{problem}");
            }
            return Status::after(report.problem.as_ref(), &self.context.app).set_on_unit();
        }
        if !is_paused(report) {
            report.problem = Problem::most_pressing(report.problem.iter().chain(failures)).cloned();
        }
        if let Some(facts) = &snapshot.facts {
            report.problem = report.problem.take().map(|problem| facts.excuse(problem));
        }
        log::report(report, report.has_changes());
        let status = Status::after_run(report, &self.context.app);
        if !snapshot.is_leader() {
            return status.set_on_unit();
        }
        if let Some(version) = &report.workload_version
            && let Err(error) = tools::application_version_set(version)
        {
            tracing::warn!("{error}");
        }
        status.set_on_unit_and_application()
    }

    /// `remove` also fires when the application only loses a unit, and on whichever unit goes last.
    pub async fn on_remove(&self) -> Result<()> {
        if !is_last_unit() {
            tracing::debug!("this may not be the last unit; leaving the cluster as it is");
            return Ok(());
        }
        let engine = self.engine().await?;
        let needs_no_trust = self
            .charm
            .as_ref()
            .is_ok_and(|charm| !charm.spec.needs_the_cluster());
        let has_nothing = needs_no_trust
            && match engine.glance().await {
                Ok(glance) => !glance.exists,
                Err(problem) => problem.cause == Cause::Forbidden,
            };
        let mut report = Report::default();
        if !has_nothing {
            let config = tools::config_get().unwrap_or_default();
            let teardown = Teardown {
                policy: RemovalPolicy::from_config(&config),
                timeout: WAIT,
                may_proceed: &is_last_unit,
            };
            report = engine.teardown(&teardown).await;
        }
        log::report(&report, true);
        let status = match &report.problem {
            Some(problem) => Status::blocked(&format!("Removal is incomplete: {problem}")),
            None => Status::maintenance("Removed"),
        };
        // After scaling to zero, the application's status outlives its last unit.
        status.set_on_unit_and_application()
    }

    /// Whether a container or a volume can be news to the charm.
    pub fn has_use_for_its_pod(&self) -> bool {
        let charm = self.charm.as_ref();
        charm.is_ok_and(|charm| charm.spec.has_workloads() || charm.spec.has_storage())
    }

    /// Whether a unit has anything to stop when it ceases to lead.
    pub fn has_leaders_work(&self) -> bool {
        let mut workloads = self.charm.iter().flat_map(|charm| charm.spec.workloads());
        workloads.any(|(_, each)| each.run_on == RunOn::Leader)
    }

    /// Tries `work` again while its problem is a refusal that trust, which may be on its way, would cure.
    pub async fn once_trusted<T>(
        &self,
        work: impl AsyncFn() -> T,
        problem_of: impl Fn(&mut T) -> Option<&mut Problem>,
    ) -> T {
        let give_up = Instant::now() + scaled(TRUST_LAG);
        let mut backoff = Backoff::from_millis(100, 1000);
        loop {
            let mut outcome = work().await;
            let refusal =
                problem_of(&mut outcome).filter(|problem| problem.cause == Cause::Forbidden);
            let (Some(refusal), Some(engine)) = (refusal, self.engine.get()) else {
                return outcome;
            };
            let is_trusted = engine.cluster().is_all_allowed().await.unwrap_or(false);
            let may_pass = is_trusted || self.context.event.trust_may_lag();
            if !may_pass || Instant::now() >= give_up {
                // Trust is no cure for a refusal that a trusted application gets.
                if is_trusted {
                    refusal.cause = Cause::Blocked;
                }
                return outcome;
            }
            backoff.sleep().await;
        }
    }

    /// An engine whose progress shows as the unit's status.
    pub async fn engine(&self) -> Result<Engine, Problem> {
        Ok(self
            .engine
            .get_or_try_init(|| self.connect())
            .await?
            .clone())
    }

    async fn connect(&self) -> Result<Engine, Problem> {
        let cluster = Cluster::from_pod()
            .await
            .map_err(|error| Problem::pending(format!("{error:#}")))?;
        let cluster = cluster.until(Some(Instant::now() + scaled(DEADLINE)));
        let engine = Engine::new(
            cluster,
            Owner::new(&self.context.namespace, &self.context.app),
            Host::Juju(self.context.release),
        );
        let log = self.log.clone();
        let is_leader = self.is_leader.clone();
        let shown = Mutex::new(None);
        Ok(engine.on_progress(move |progress| {
            if let Some(status) = Status::during(&progress)
                && let Ok(mut shown) = shown.lock()
                && shown.as_ref() != Some(&status)
            {
                log.flush();
                status.show(is_leader.get() == Some(&true));
                *shown = Some(status);
            }
        }))
    }
}

fn is_paused(report: &Report) -> bool {
    let problem = report.problem.as_ref();
    problem.is_some_and(|problem| problem.cause == Cause::Paused)
}

fn is_last_unit() -> bool {
    match tools::goal_state() {
        Ok(goal) => goal.are_all_dying(),
        Err(error) => {
            tracing::warn!(
                "cannot tell whether other units remain, so nothing more is deleted: {error}"
            );
            false
        }
    }
}
