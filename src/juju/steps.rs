//! The stage that goes through the charm's steps, as far as this unit has a part in them.

use std::{sync::Arc, time::Duration};

use super::{
    context::Event,
    hook::{Hook, Rendering, WAIT},
    leader_wait::LeaderWait,
    notes::Notes,
    pod::{Fallback, Pod},
    rollout,
    snapshot::{Role, Snapshot},
};
use crate::{
    charm::{Charm, Config, RunOn},
    engine::{Engine, InventorySummary, Options, Problem, Reconciled, Report, Wait},
    render::Renderer,
};

pub struct Steps<'a> {
    hook: &'a Hook,
    snapshot: &'a Snapshot,
    rendering: &'a Rendering<'a>,
    /// Absent if the charm does not load.
    pod: Option<Arc<Pod>>,
}

impl<'a> Steps<'a> {
    /// On a follower, this asks how far the leader has got.
    pub fn new(hook: &'a Hook, snapshot: &'a Snapshot, rendering: &'a Rendering<'a>) -> Self {
        let context = &hook.context;
        let pod = hook.charm.as_ref().ok().map(|charm| {
            let mut pod = Pod::new(
                context,
                charm,
                snapshot.is_leader(),
                wait_limit(&context.event),
            );
            pod.has_gap = matches!(rendering, Rendering::WithGap(..));
            if !snapshot.is_leader() {
                let held_back = rollout::held_back(context, &charm.spec, &snapshot.options_version);
                pod.held_back = held_back.unwrap_or_else(|_| {
                    rollout::led_containers(&charm.spec)
                        .into_iter()
                        .cloned()
                        .collect()
                });
            }
            Arc::new(pod)
        });
        Self {
            hook,
            snapshot,
            rendering,
            pod,
        }
    }

    /// Reconciles on the leader, and runs only the containers on a follower. Any problem is in the report.
    pub async fn run(&self, options: Options) -> Reconciled {
        let outcome = match &self.snapshot.role {
            Role::Leader => self.lead(options).await,
            Role::Follower => self.follow().await,
            Role::Unknown(problem) => Err(problem.clone()),
        };
        let mut reconciled = outcome.unwrap_or_else(|problem| Report::from(problem).into());
        if let Some(pod) = &self.pod {
            self.finish_pod(pod, &mut reconciled.report).await;
        }
        reconciled
    }

    /// Keeps running the containers that the steps did not reach, and passes on what became of the others.
    async fn finish_pod(&self, pod: &Pod, report: &mut Report) {
        let is_paused = report.is_paused() || self.snapshot.notes.is_paused;
        let rest = match (is_paused, self.snapshot.misses_a_relation) {
            (false, false) => pod.see_to_the_rest(Fallback::Keep).await,
            (false, true) => pod.see_to_the_rest(Fallback::Stop).await,
            (true, false) => pod.see_to_the_rest(Fallback::OnlyRestart).await,
            (true, true) => Vec::new(),
        };
        if !rest.is_empty() {
            report.add("containers", rest);
        }
        let (Ok(renderer), true) = (self.rendering.for_the_pod(), self.snapshot.is_leader()) else {
            return;
        };
        let spec = &renderer.charm.spec;
        let given = pod.given();
        if let Err(error) = rollout::announce(
            &self.hook.context,
            spec,
            &self.snapshot.options_version,
            &given,
        ) {
            tracing::warn!("cannot tell the other units of the containers: {error}");
        }
        if renderer.has_version_from_commands() && given.len() == spec.workloads().count() {
            match renderer.workload_version_after(pod.outputs().into()) {
                Ok(version) => report.workload_version = version,
                // A step that is off has run no command, and a killed hook loses what one printed.
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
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
                return Ok(engine
                    .follow(self.rendering.for_the_pod()?, Some(&summary))
                    .await);
            }
        }
        match self.rendering.ready() {
            Ok(renderer) => Ok(self.reconcile(&engine, renderer, options).await),
            Err(problem) => {
                let mut report = engine.record_policy(problem, config).await;
                if let Ok(renderer) = self.rendering.for_the_pod()
                    && !report.is_paused()
                    && renderer.charm.spec.has_workloads()
                {
                    // Objects wait for the bad data to be put right, and so do the containers that follow them.
                    let renderer = renderer.for_containers();
                    let follows_objects = renderer.steps.iter().any(|step| step.gives_objects());
                    let summary = engine.summary().await.ok().filter(|_| !follows_objects);
                    report.absorb(engine.follow(&renderer, summary.as_ref()).await.report);
                }
                Ok(report.into())
            }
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
        self.hook
            .once_trusted(reconcile, |done| done.report.problem.as_mut())
            .await
    }

    fn options_for_event(&self, options: Options) -> Options {
        let event = &self.hook.context.event;
        let is_blind = *event == Event::Install && self.snapshot.notes.is_starting;
        let awaits_units = !self.snapshot.notes.unjoined.is_empty();
        Options {
            wait: wait_limit(event).map_or(Wait::No, Wait::AfterChange),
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
        let (Ok(charm), Some(pod)) = (&self.hook.charm, &self.pod) else {
            return Err(idle);
        };
        let mut report = pod.stand_down().await;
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
        let renderer = self.rendering.for_the_pod()?.for_containers();
        let engine = self.engine().await?;
        let mut wait = LeaderWait::new(&self.hook.context.event);
        loop {
            let summary = self.summary(&engine, charm).await?;
            if summary.is_ready_for(&renderer, renderer.steps.len()) || !wait.goes_on().await {
                return Ok(engine.follow(&renderer, Some(&summary)).await.report);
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
        Ok(match &self.pod {
            Some(pod) => engine.with_containers(pod.clone()),
            None => engine,
        })
    }
}

fn wait_limit(event: &Event) -> Option<Duration> {
    (*event != Event::UpdateStatus).then_some(WAIT)
}
