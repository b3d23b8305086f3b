//! The stage that goes through the charm's steps, as far as this unit has a part in them.

use std::{sync::Arc, time::Duration};

use super::{
    context::Event,
    hook::{Hook, Rendering, WAIT},
    leader_wait::LeaderWait,
    notes::Notes,
    pod::Pod,
    snapshot::{Role, Snapshot},
};
use crate::{
    charm::{Charm, Config, RunOn},
    engine::{Cause, Engine, InventorySummary, Options, Problem, Reconciled, Report, Wait},
    render::Renderer,
};

pub struct Steps<'a> {
    pub hook: &'a Hook,
    pub snapshot: &'a Snapshot,
    pub rendering: &'a Rendering<'a>,
}

impl Steps<'_> {
    /// Reconciles on the leader, and runs only the containers on a follower. Any problem is in the report.
    pub async fn run(&self, options: Options) -> Reconciled {
        let outcome = match &self.snapshot.role {
            Role::Leader => self.lead(options).await,
            Role::Follower => self.follow().await,
            Role::Unknown(problem) => Err(problem.clone()),
        };
        outcome.unwrap_or_else(|problem| Report::from(problem).into())
    }

    async fn lead(&self, options: Options) -> Result<Reconciled, Problem> {
        let config = self.snapshot.config.as_ref().map_err(Problem::clone)?;
        let engine = self.engine().await?;
        self.shield_inherited(&engine, config).await;
        if let Ok(charm) = &self.hook.charm
            && !charm.spec.needs_the_cluster()
        {
            let summary = self.summary(&engine, charm).await?;
            if !summary.has_objects {
                return Ok(engine.follow(self.rendering.ready()?, Some(&summary)).await);
            }
        }
        match self.rendering.ready() {
            Ok(renderer) => Ok(self.reconcile(&engine, renderer, options).await),
            Err(problem) => Ok(engine.record_policy(problem, config).await.into()),
        }
    }

    /// Puts an earlier charm's CRDs out of the reach of Juju's clean-up, as `remove` may never run. It does so
    /// once for each pod; a refresh brings a new pod, and new notes.
    async fn shield_inherited(&self, engine: &Engine, config: &Config) {
        let context = &self.hook.context;
        let charm = self.hook.charm.as_ref();
        // Such a charm is seldom trusted, so it does not ask again in every hook.
        let needs_no_trust = charm.is_ok_and(|charm| !charm.spec.needs_the_cluster());
        if self.snapshot.notes.has_shielded
            || (needs_no_trust && context.event != Event::UpgradeCharm)
        {
            return;
        }
        match engine.shield_inherited(config).await {
            Ok(()) => Notes::change(&context.charm_dir, |notes| notes.has_shielded = true),
            Err(problem) => tracing::debug!("cannot look for an earlier charm's CRDs: {problem}"),
        }
    }

    async fn reconcile(
        &self,
        engine: &Engine,
        renderer: &Renderer<'_>,
        options: Options,
    ) -> Reconciled {
        let options = self.options_for_event(options);
        let reconcile = async || engine.reconcile(renderer, options).await;
        let mut reconciled = self
            .hook
            .once_trusted(reconcile, |done| done.report.problem.as_mut())
            .await;
        // A container that restarts during an outage need not stay down until that is over.
        let report = &mut reconciled.report;
        let is_cut_off = report
            .problem
            .as_ref()
            .is_some_and(|problem| problem.is_the_servers() || problem.cause == Cause::Forbidden);
        if is_cut_off && report.steps.is_empty() && renderer.charm.spec.has_workloads() {
            report.absorb(engine.follow(&renderer.for_containers(), None).await.report);
        }
        reconciled
    }

    fn options_for_event(&self, options: Options) -> Options {
        let event = &self.hook.context.event;
        let is_blind = *event == Event::Install && self.snapshot.notes.is_starting;
        let awaits_units = !self.snapshot.notes.unjoined.is_empty() && !event.ends_a_relation();
        Options {
            wait: self.wait_limit().map_or(Wait::No, Wait::AfterChange),
            follows_install: *event != Event::Install,
            // `install` is told of no relation, and what remote units will send once they join may
            // bring an object back.
            only_if_new: is_blind,
            postpones_pruning: is_blind || awaits_units,
            ..options
        }
    }

    async fn follow(&self) -> Result<Reconciled, Problem> {
        let idle = Problem::pending("Waiting for leadership");
        let Ok(charm) = &self.hook.charm else {
            return Err(idle);
        };
        let mut report = self.pod(charm).stand_down(&charm.spec).await;
        if charm
            .spec
            .workloads()
            .all(|(_, each)| each.run_on == RunOn::Leader)
        {
            report.absorb(idle.into());
            return Ok(report.into());
        }
        let followed = self.follow_steps(charm).await;
        report.absorb(followed.unwrap_or_else(Report::from));
        Ok(report.into())
    }

    async fn follow_steps(&self, charm: &Charm) -> Result<Report, Problem> {
        let renderer = self.rendering.ready()?.for_containers();
        let engine = self.engine().await?;
        let mut wait = LeaderWait::new(&self.hook.context.event);
        loop {
            match self.summary(&engine, charm).await {
                Ok(summary) => {
                    if summary.is_ready_for(&renderer, renderer.steps.len())
                        || !wait.goes_on().await
                    {
                        return Ok(engine.follow(&renderer, Some(&summary)).await.report);
                    }
                }
                Err(problem) if problem.cause == Cause::Paused => return Err(problem),
                Err(problem) => {
                    let mut report = Report::from(problem);
                    report.absorb(engine.follow(&renderer, None).await.report);
                    return Ok(report);
                }
            }
        }
    }

    /// Reads the inventory's summary, and fails if the application is paused. A charm that needs no trust
    /// does without the answer.
    async fn summary(&self, engine: &Engine, charm: &Charm) -> Result<InventorySummary, Problem> {
        let summary = match engine.summary().await {
            Err(problem) if !charm.spec.needs_the_cluster() => {
                tracing::debug!("cannot tell whether an earlier revision left objects: {problem}");
                InventorySummary::default()
            }
            summary => summary?,
        };
        if summary.is_paused || self.snapshot.notes.is_paused {
            return Err(Problem::paused());
        }
        Ok(summary)
    }

    async fn engine(&self) -> Result<Engine, Problem> {
        let engine = self.hook.engine().await?;
        Ok(match &self.hook.charm {
            Ok(charm) => engine.with_containers(Arc::new(self.pod(charm))),
            Err(_) => engine,
        })
    }

    fn pod(&self, charm: &Charm) -> Pod {
        Pod::new(
            &self.hook.context,
            &charm.spec,
            self.snapshot.is_leader(),
            self.wait_limit(),
        )
    }

    fn wait_limit(&self) -> Option<Duration> {
        (self.hook.context.event != Event::UpdateStatus).then_some(WAIT)
    }
}
