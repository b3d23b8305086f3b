//! One hook, from top to bottom.

use std::{sync::Mutex, time::Duration};

use anyhow::Result;
use tokio::time::Instant;

use super::{
    context::{Context, Event},
    log::{self, Log},
    relations::Publisher,
    snapshot::{Role, Snapshot},
    status::Status,
    tools,
};
use crate::{
    charm::Charm,
    cluster::{Backoff, Cluster, scaled},
    engine::{
        Cause, Engine, Host, JujuRelease, Options, Owner, Problem, Reconciled, RemovalPolicy,
        Report, Teardown, Wait,
    },
    render::{Renderer, Scope},
};

/// How long a hook waits for health, or for objects to go.
const WAIT: Duration = Duration::from_secs(120);
/// No request outlives this, but for the one that records how far the hook got.
const DEADLINE: Duration = Duration::from_secs(300);
/// Juju can run a hook before the RBAC of `juju trust` is in place.
const TRUST_LAG: Duration = Duration::from_secs(8);

pub struct Hook {
    pub context: Context,
    pub log: Log,
}

/// How far the charm can be rendered.
enum Rendering<'a> {
    Ready(Renderer<'a>),
    /// It lacks something that its steps need, but can publish what it has.
    Partial(Renderer<'a>, Problem),
    Impossible(Problem),
}

impl Hook {
    /// Every hook that may have news, which is all but `remove`.
    pub async fn on_change(&self) -> Result<()> {
        self.run_stages(Options::default()).await?;
        Ok(())
    }

    /// Each stage runs whatever became of those before it, and does as much as it still can. A stage
    /// that is only the leader's says so itself. The most pressing problem becomes the status.
    pub async fn run_stages(&self, options: Options) -> Result<Report> {
        // 1. Ask Juju how things stand.
        let charm = Charm::load(&self.context.charm_dir).map_err(Problem::in_charm);
        let Some(snapshot) = Snapshot::take(&self.context, charm.as_ref().ok()) else {
            return Ok(Report::default());
        };

        // 2. Bind the templates to that.
        let rendering = self.render(&charm, &snapshot);

        // 3. Publish before anything can block: the other side may need our data to send its own.
        let published = self.publish_early(&snapshot, &rendering);

        // 4. Bring the cluster in line.
        let Reconciled { mut report, scope } = self.reconcile(&snapshot, &rendering, options).await;

        // 5. Publish what only the steps could tell, such as a looked-up address.
        let published_again = self.publish_again(&snapshot, &rendering, &scope, &report);

        // 6. Tell Juju how it went.
        let failures: Vec<_> = [published, published_again]
            .into_iter()
            .filter_map(Result::err)
            .collect();
        self.conclude(&snapshot, &mut report, &failures)?;
        Ok(report)
    }

    fn render<'a>(&self, charm: &'a Result<Charm, Problem>, snapshot: &Snapshot) -> Rendering<'a> {
        let (config, charm) = match (&snapshot.config, charm) {
            (Ok(config), Ok(charm)) => (config, charm),
            (Err(problem), _) | (_, Err(problem)) => return Rendering::Impossible(problem.clone()),
        };
        let lack = snapshot.lack.clone();
        let inputs = snapshot.inputs(&self.context, config);
        match Renderer::as_far_as_possible(charm, &inputs) {
            Ok((renderer, failure)) => match lack.or(failure.map(Problem::in_charm)) {
                None => Rendering::Ready(renderer),
                Some(problem) => Rendering::Partial(renderer, problem),
            },
            Err(error) => Rendering::Impossible(lack.unwrap_or(Problem::in_charm(error))),
        }
    }

    /// Every unit publishes its own data, and the leader the application's.
    fn publish_early(&self, snapshot: &Snapshot, rendering: &Rendering) -> Result<(), Problem> {
        let (renderer, is_waiting) = match rendering {
            Rendering::Ready(renderer) => (renderer, false),
            Rendering::Partial(renderer, _) => (renderer, true),
            Rendering::Impossible(_) => return Ok(()),
        };
        Publisher::new(&self.context, snapshot, renderer).before_steps(is_waiting)
    }

    async fn reconcile(
        &self,
        snapshot: &Snapshot,
        rendering: &Rendering<'_>,
        options: Options,
    ) -> Reconciled {
        match &snapshot.role {
            Role::Leader => {}
            Role::Follower => {
                return Report::from(Problem::pending("Waiting for leadership")).into();
            }
            Role::Unknown(problem) => return Report::from(problem.clone()).into(),
        }
        let (config, engine) = match (&snapshot.config, self.engine().await) {
            (Ok(config), Ok(engine)) => (config, engine),
            (Err(problem), _) => return Report::from(problem.clone()).into(),
            (_, Err(problem)) => return Report::from(problem).into(),
        };
        // Where `remove` may never run, it cannot be left to that. This hook follows every refresh.
        if self.context.release == JujuRelease::Four
            && self.context.event == Event::ConfigChanged
            && let Err(problem) = engine.shield_inherited(config).await
        {
            tracing::debug!("cannot look for an earlier charm's CRDs: {problem}");
        }
        match rendering {
            Rendering::Ready(renderer) => {
                let options = self.options_for_event(snapshot, options);
                self.reconcile_once_trusted(&engine, renderer, options)
                    .await
            }
            Rendering::Partial(_, problem) | Rendering::Impossible(problem) => {
                engine.stand_still(problem.clone(), config).await.into()
            }
        }
    }

    fn options_for_event(&self, snapshot: &Snapshot, options: Options) -> Options {
        let event = &self.context.event;
        let is_blind = *event == Event::Install && snapshot.is_starting();
        Options {
            wait: if *event == Event::UpdateStatus {
                Wait::No
            } else {
                Wait::AfterChange(WAIT)
            },
            follows_install: *event != Event::Install,
            // `install` is told of no relation, and what remote units will send once they join may
            // bring an object back.
            only_if_new: is_blind,
            postpones_pruning: is_blind || (snapshot.awaits_units() && !event.ends_a_relation()),
            ..options
        }
    }

    async fn reconcile_once_trusted(
        &self,
        engine: &Engine,
        renderer: &Renderer<'_>,
        options: Options,
    ) -> Reconciled {
        let give_up = Instant::now() + scaled(TRUST_LAG);
        let mut backoff = Backoff::from_millis(100, 1000);
        loop {
            let mut reconciled = engine.reconcile(renderer, options).await;
            let refusal = match &mut reconciled.report.problem {
                Some(problem) if problem.cause == Cause::Forbidden => problem,
                _ => return reconciled,
            };
            let is_trusted = engine.cluster().is_all_allowed().await.unwrap_or(false);
            let may_pass = is_trusted || self.context.event.trust_may_lag();
            if !may_pass || Instant::now() >= give_up {
                // Trust is no cure for a refusal that a trusted application gets.
                if is_trusted {
                    refusal.cause = Cause::Blocked;
                }
                return reconciled;
            }
            backoff.sleep().await;
        }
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
                Publisher::new(&self.context, snapshot, renderer)
                    .after_steps(scope, report.problem.is_some())
            }
            _ => Ok(()),
        }
    }

    /// `failures` are those of the stages that publish.
    fn conclude(
        &self,
        snapshot: &Snapshot,
        report: &mut Report,
        failures: &[Problem],
    ) -> Result<()> {
        if !snapshot.is_leader() {
            // The leader has the same config and templates, and its status speaks for them.
            for problem in failures {
                tracing::warn!("cannot publish this unit's data: {problem}");
            }
            return Status::after(report.problem.as_ref(), &self.context.app).set_on_unit();
        }
        let is_paused = report
            .problem
            .as_ref()
            .is_some_and(|problem| problem.cause == Cause::Paused);
        if !is_paused {
            report.problem = Problem::most_pressing(report.problem.iter().chain(failures)).cloned();
        }
        log::report(report, report.has_changes());
        if let Some(version) = &report.workload_version
            && let Err(error) = tools::application_version_set(version)
        {
            tracing::warn!("{error}");
        }
        Status::after_run(report, &self.context.app).set_on_unit_and_application()
    }

    /// `remove` also fires when the application only loses a unit, and on whichever unit goes last.
    pub async fn on_remove(&self) -> Result<()> {
        if !is_last_unit() {
            tracing::debug!("this may not be the last unit; leaving the cluster as it is");
            return Ok(());
        }
        let config = tools::config_get().unwrap_or_default();
        let teardown = Teardown {
            policy: RemovalPolicy::from_config(&config),
            timeout: WAIT,
            may_proceed: &is_last_unit,
        };
        let report = self.engine().await?.teardown(&teardown).await;
        log::report(&report, true);
        let status = match &report.problem {
            Some(problem) => Status::blocked(&format!("Removal is incomplete: {problem}")),
            None => Status::maintenance("Removed"),
        };
        // After scaling to zero, the application's status outlives its last unit.
        status.set_on_unit_and_application()
    }

    /// An engine whose progress shows as the unit's status.
    pub async fn engine(&self) -> Result<Engine, Problem> {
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
        let shown = Mutex::new(None);
        Ok(engine.on_progress(move |progress| {
            if let Some(status) = Status::during(&progress)
                && let Ok(mut shown) = shown.lock()
                && shown.as_ref() != Some(&status)
            {
                log.flush();
                // The closing status matters, and a failure to set that is reported.
                let _ = status.set_on_unit();
                *shown = Some(status);
            }
        }))
    }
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
