//! Installing or removing one component.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::tracking::{Job, State, Tracked};
use crate::{
    cluster::Pick,
    controller::{
        operator::Operator,
        queue::{ComponentKey, ParentKey, Work},
    },
    engine::{Engine, Host, Options, Outcome, Owner, Problem, Report, Teardown},
    time::scaled,
};

const DEADLINE: Duration = Duration::from_secs(300);
const REMOVAL_WAIT: Duration = Duration::from_secs(10);

/// Installs or removes the component, and records the result unless its spec changed meanwhile.
pub async fn run(operator: &Operator<'_>, parent: &ParentKey, key: &ComponentKey) {
    let work = ComponentWork {
        operator,
        parent,
        key,
    };
    let Some(job) = work.job() else {
        return;
    };
    let mut report = work.converge(&job).await;
    // Its message goes to the parent's pass, which does not know the component's Secrets.
    report.redact();
    work.with_tracked(|tracked| {
        if tracked.job.spec == job.spec {
            work.record(tracked, &report);
        }
    });
}

struct ComponentWork<'a> {
    operator: &'a Operator<'a>,
    parent: &'a ParentKey,
    key: &'a ComponentKey,
}

impl ComponentWork<'_> {
    /// `None` if there is nothing to do, or not yet.
    fn job(&self) -> Option<Job> {
        self.with_tracked(|tracked| {
            if tracked.state == State::Removed {
                return None;
            }
            if let Some(pause) = tracked.throttle.pause() {
                self.again_after(pause);
                return None;
            }
            Some(tracked.job.clone())
        })?
    }

    async fn converge(&self, job: &Job) -> Report {
        let cluster = self
            .operator
            .cluster
            .until(Some(Instant::now() + scaled(DEADLINE)));
        let owner = Owner::new(&self.key.namespace, &self.key.name);
        let engine = Engine::new(cluster, owner, Host::Component(job.label.clone()));
        match engine.has_independent_namesake().await {
            Ok(false) => {}
            Ok(true) if job.spec.enabled => {
                let message = format!(
                    "an application {} is installed already; remove it",
                    engine.owner()
                );
                return Problem::blocked(message).into();
            }
            Ok(true) => return Report::default(),
            Err(problem) => return problem.into(),
        }
        if !job.spec.enabled {
            let teardown = Teardown {
                policy: Some(self.operator.policy),
                timeout: REMOVAL_WAIT,
                may_proceed: &|| true,
            };
            return engine.teardown(&teardown).await;
        }
        // First, so that no change during the run goes unheard.
        self.watch_objects(job).await;
        match self.install(&engine, job).await {
            Ok(report) => report,
            Err(error) => Problem::in_charm(error).into(),
        }
    }

    async fn install(&self, engine: &Engine, job: &Job) -> Result<Report> {
        let charm = job.spec.load_charm(self.operator.renderer.charm)?;
        let inputs = job.spec.inputs(&charm, self.operator.policy, &job.label)?;
        Ok(engine.install(&charm, &inputs, Options::default()).await)
    }

    /// Reading a component's objects through the cache is what makes their changes queue it again.
    async fn watch_objects(&self, job: &Job) {
        let cluster = self
            .operator
            .cluster
            .through(&self.operator.cache, &job.subscriber);
        let Ok(discovery) = cluster.discovery().await else {
            return;
        };
        let selector = job.label.selector();
        for (group, kind) in &job.kinds {
            if let Some(kind) = discovery.preferred(group, kind)
                && let Err(error) = cluster.find(kind, None, Pick::Labelled(&selector)).await
            {
                tracing::warn!("cannot watch {}: {error}", kind.plural);
            }
        }
    }

    fn record(&self, tracked: &mut Tracked, report: &Report) {
        let state = state_after(report, tracked.job.spec.enabled);
        if report.has_changes() {
            tracked.throttle.charge();
        }

        let retry = self.operator.controllers[self.parent.controller].spec.retry;
        let fixed_pause = if state == State::Failed { retry } else { None };
        if let Some(pause) = tracked.retries.next(report.problem.is_some(), fixed_pause) {
            // No watch tells of a pod that starts to fail, so the growing pause has `retry` as its cap.
            self.again_after(scaled(pause.min(retry.unwrap_or(pause))));
        }

        if tracked.job.spec.enabled {
            let known = tracked.job.kinds.len();
            tracked.job.kinds.extend(
                report
                    .objects()
                    .map(|object| (object.id.group.clone(), object.id.kind.clone())),
            );
            // Kinds that are new to us are watched from the next run on.
            if tracked.job.kinds.len() > known {
                self.again_after(Duration::ZERO);
            }
        }

        let is_outage = report.problem.as_ref().is_some_and(Problem::is_the_servers);
        if is_outage && tracked.state != State::Unknown {
            return;
        }
        let message = report
            .problem
            .as_ref()
            .map(Problem::to_string)
            .unwrap_or_default();
        if tracked.state != state || tracked.message != message {
            tracked.state = state;
            tracked.message = message;
            tracked.unheard_since = None;
            self.operator.queue.add(Work::Pass(self.parent.clone()));
        }
    }

    fn again_after(&self, pause: Duration) {
        let work = Work::Component(self.parent.clone(), self.key.clone());
        self.operator.queue.add_after(work, pause);
    }

    /// `None` if the parent or the component is no longer tracked.
    fn with_tracked<T>(&self, with: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        self.operator.memories.recall(self.parent, |memory| {
            memory.components.get_mut(self.key).map(with)
        })?
    }
}

fn state_after(report: &Report, is_enabled: bool) -> State {
    let Some(problem) = &report.problem else {
        return if is_enabled {
            State::Ready
        } else {
            State::Removed
        };
    };
    let has_failed = report.has(Outcome::Failed) && !problem.is_the_servers();
    if problem.needs_a_person() || has_failed {
        State::Failed
    } else {
        State::Progressing
    }
}
