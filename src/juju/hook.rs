//! Handling one hook.

use std::{env, sync::Mutex, time::Duration};

use anyhow::Result;
use tokio::time::Instant;

use super::{
    context::Unit,
    event::Event,
    log::Log,
    snapshot::{self, Situation},
    status::Status,
    tools::{self, GoalState},
};
use crate::{
    charm::{Charm, Config},
    cluster::{Backoff, Cluster, scaled},
    engine::{
        Cause, Engine, Options, Outcome, Owner, Problem, RemovalPolicy, Report, Teardown, Wait,
    },
    render::Inputs,
};

/// How long a hook waits for health, or for objects to go.
const WAIT: Duration = Duration::from_secs(120);
pub(super) const WAIT_FOR_HEALTH: Wait = Wait::AfterChange(WAIT);
/// No request outlives this, but for the one that records how far the hook got.
const DEADLINE: Duration = Duration::from_secs(300);
/// Juju can run a hook before the RBAC of `juju trust` is in place.
const TRUST_LAG: Duration = Duration::from_secs(8);

pub struct Hook {
    pub(super) unit: Unit,
    log: Log,
}

impl Hook {
    pub fn new(unit: Unit, log: Log) -> Self {
        Self { unit, log }
    }

    pub async fn handle(&self, event: &Event) -> Result<()> {
        let (wait, trust_may_lag) = match event {
            Event::Other => return Ok(()),
            Event::Remove => return self.remove().await,
            Event::Action(name) => return self.act(name).await,
            Event::RelationEnding => (WAIT_FOR_HEALTH, false),
            Event::Changed { trust_may_lag } => (WAIT_FOR_HEALTH, *trust_may_lag),
            Event::UpdateStatus => (Wait::No, false),
        };
        let charm = Charm::load(&self.unit.charm_dir);
        let has_relations = charm
            .as_ref()
            .is_ok_and(|charm| !charm.spec.relations.is_empty());
        let needs_goal = has_relations || *event == Event::RelationEnding;
        let goal = || needs_goal.then(tools::goal_state).and_then(Result::ok);
        let (goal, (is_leader, config)) =
            tools::both(goal, || tools::both(tools::is_leader, tools::config_get));
        // A dying unit sees its relations end although they live on, so it must not act on that.
        if goal
            .as_ref()
            .map_or(*event == Event::RelationEnding, |goal| {
                goal.is_dying(&self.unit.name)
            })
        {
            return Ok(());
        }
        match is_leader {
            Ok(true) => self
                .lead(
                    charm,
                    config,
                    goal,
                    Options {
                        wait,
                        ..Options::default()
                    },
                    trust_may_lag,
                )
                .await
                .map(drop),
            Ok(false) => {
                if let Err(problem) = charm.map_or(Ok(()), |charm| {
                    snapshot::publish_as_follower(&charm, &self.unit, config, goal)
                }) {
                    tracing::warn!("cannot publish this unit's data: {problem}");
                }
                Status::waiting("Waiting for leadership").set_on_unit()
            }
            Err(error) => Status::waiting(&format!("{error:#}")).set_on_unit(),
        }
    }

    /// Reconciles, publishes, and tells Juju how it went.
    pub(super) async fn lead(
        &self,
        charm: Result<Charm>,
        config: Result<Config>,
        goal: Option<GoalState>,
        options: Options,
        trust_may_lag: bool,
    ) -> Result<Report> {
        let report = self
            .reconcile(charm, config, goal, options, trust_may_lag)
            .await
            .unwrap_or_else(Report::from);
        log_report(&report, false);
        if let Some(version) = &report.workload_version
            && let Err(error) = tools::application_version_set(version)
        {
            tracing::warn!("{error:#}");
        }
        Status::after(report.problem.as_ref(), &self.unit.app).set_on_unit_and_application()?;
        Ok(report)
    }

    pub(super) async fn engine(&self) -> Result<Engine, Problem> {
        let cluster = Cluster::from_pod()
            .await
            .map_err(|error| Problem::pending(format_args!("{error:#}")))?;
        let (log, shown) = (self.log.clone(), Mutex::new(None));
        let engine = Engine::new(cluster, Owner::new(&self.unit.model, &self.unit.app));
        Ok(engine
            .under_juju()
            .until(Instant::now() + scaled(DEADLINE))
            .on_progress(move |progress| {
                let Some(status) = Status::during(&progress) else {
                    return;
                };
                if shown
                    .lock()
                    .is_ok_and(|mut shown| shown.replace(status.clone()).as_ref() != Some(&status))
                {
                    log.flush();
                    // The closing status matters, and a failure to set that is reported.
                    let _ = status.set_on_unit();
                }
            }))
    }

    async fn reconcile(
        &self,
        charm: Result<Charm>,
        config: Result<Config>,
        goal: Option<GoalState>,
        mut options: Options,
        trust_may_lag: bool,
    ) -> Result<Report, Problem> {
        options.follows_install = env::var("JUJU_HOOK_NAME").is_ok_and(|hook| hook != "install");
        let config = config.map_err(snapshot::juju_failed)?;
        let (engine, policy) = (self.engine().await?, RemovalPolicy::from_config(&config));
        let ready = charm.map_err(Problem::from).and_then(|charm| {
            let situation = Situation::read(&charm, &self.unit, config, goal)?;
            // update-status prunes regardless, so that a unit which never joins does not stop it for good.
            options.postpones_pruning = situation.awaits_units
                && options.wait != Wait::No
                && Event::from_env() != Event::RelationEnding;
            // Before anything can block: the other side may be waiting for our data to send its own.
            let published = situation.publish(&charm, &self.unit, true);
            Ok((charm, situation.into_inputs()?, published))
        });
        let (charm, inputs, published) = match ready {
            Ok(ready) => ready,
            Err(problem) => {
                let refusal = engine.record_policy(policy).await.err();
                refusal
                    .iter()
                    .for_each(|refusal| tracing::debug!("recording the removal policy: {refusal}"));
                return Err(refusal
                    .filter(|refusal| refusal.cause == Cause::Paused)
                    .unwrap_or(problem));
            }
        };
        let mut report =
            Self::reconcile_once_trusted(&engine, (&charm, &inputs), options, trust_may_lag).await;
        report.problem = report.problem.or(published.err());
        Ok(report)
    }

    async fn reconcile_once_trusted(
        engine: &Engine,
        (charm, inputs): (&Charm, &Inputs),
        options: Options,
        trust_may_lag: bool,
    ) -> Report {
        let give_up = Instant::now() + scaled(TRUST_LAG);
        let mut backoff = Backoff::from_millis(100, 1000);
        loop {
            let mut report = engine.reconcile(charm, inputs, options).await;
            let Some(refusal) = report
                .problem
                .as_mut()
                .filter(|problem| problem.cause == Cause::Forbidden)
            else {
                return report;
            };
            let is_trusted = engine.cluster().is_all_allowed().await.unwrap_or(false);
            if Instant::now() >= give_up || !(is_trusted || trust_may_lag) {
                // Trust is no cure for a refusal that a trusted application gets.
                refusal.cause = if is_trusted {
                    Cause::Blocked
                } else {
                    Cause::Forbidden
                };
                return report;
            }
            backoff.sleep().await;
        }
    }

    /// `remove` also fires when the application only loses a unit, and on whichever unit goes last.
    async fn remove(&self) -> Result<()> {
        let is_last = || match tools::goal_state() {
            Ok(goal) => goal.are_all_dying(),
            Err(error) => {
                tracing::warn!(
                    "cannot tell whether other units remain, so nothing more is deleted: {error:#}"
                );
                false
            }
        };
        if !is_last() {
            tracing::debug!("this may not be the last unit; leaving the cluster as it is");
            return Ok(());
        }
        let policy = tools::config_get()
            .ok()
            .and_then(|config| RemovalPolicy::from_config(&config));
        let report = self
            .engine()
            .await?
            .teardown(&Teardown {
                policy,
                timeout: WAIT,
                may_proceed: &is_last,
            })
            .await;
        log_report(&report, true);
        let status = match &report.problem {
            Some(problem) => Status::blocked(&format!("Removal is incomplete: {problem}")),
            None => Status::maintenance("Removed"),
        };
        // After scaling to zero, the application's status outlives its last unit.
        status.set_on_unit_and_application()
    }
}

/// Logs what happened. Outside a removal, what is kept is no news after the first time.
fn log_report(report: &Report, is_removal: bool) {
    let has_news = is_removal || report.objects().any(|object| object.outcome.is_change());
    for object in report
        .objects()
        .filter(|object| object.outcome != Outcome::Unchanged || object.problem.is_some())
    {
        let note = object
            .note
            .as_ref()
            .map(|note| format!(": {note}"))
            .unwrap_or_default();
        match (&object.problem, object.outcome) {
            (Some(problem), Outcome::Left) if problem.is_the_servers() => {
                tracing::warn!("left {:#}: {problem}", object.id)
            }
            (Some(problem), Outcome::Left) => tracing::warn!("left {problem}"),
            (None, Outcome::Left) => tracing::warn!("left {:#}{note}", object.id),
            (Some(problem), Outcome::Unchanged | Outcome::Failed) => tracing::warn!("{problem}"),
            (_, outcome) if has_news => tracing::info!("{outcome} {:#}{note}", object.id),
            (_, outcome) => tracing::debug!("{outcome} {:#}{note}", object.id),
        }
    }
    match &report.problem {
        Some(problem) if problem.needs_a_person() => tracing::error!("{problem}"),
        Some(problem) => tracing::warn!("{problem}"),
        None => {}
    }
}
