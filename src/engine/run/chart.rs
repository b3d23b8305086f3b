//! The step that has the chart, in Helm's order: CRDs, hooks, the other objects, hooks, and only then health.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    Wait,
    patience::Patience,
    run::{Run, of_step},
    step::{Gate, StepRun},
};
use crate::{
    charm::Step,
    cluster::kinds::CRD,
    engine::{
        chart::{self, ChartRelease, HookRun, Phase},
        model::{Outcome, Problem, Result, Tier},
        report::ObjectReport,
    },
};

impl Run<'_, '_> {
    /// Renders a new release again if its `lookup` may find what earlier steps have written. Returns whether it did.
    pub(super) async fn render_chart_again(
        &mut self,
        step: &Step,
        position: usize,
    ) -> Result<bool> {
        let is_new = self
            .sources
            .release
            .as_ref()
            .is_none_or(|release| !release.is_stored());
        if step.chart.is_none() || !is_new || !self.report.has_changes() {
            return Ok(false);
        }
        self.app.cluster.rediscover().await?;
        self.sources.render_from(position).await?;
        Ok(true)
    }

    /// Runs the step. A hook that has not succeeded shuts the gate.
    pub(super) async fn run_chart_step(
        &mut self,
        step: &Step,
        position: usize,
    ) -> Result<Vec<ObjectReport>> {
        let release = self.release()?;
        let is_starting =
            !release.is_stored() || (release.record.failure.is_some() && self.patience.may_wait());
        if is_starting {
            self.store.inventory.changed = Some(Timestamp::now());
        }
        self.release()?.save().await?;
        let mut objects = self.apply_definitions(step, position).await?;
        if self.release()?.record.is_finished {
            return Ok(after(
                objects,
                self.run_step_past_obstacles(step, position).await?,
            ));
        }

        if !self.run_hooks(step, position, Phase::Before).await? {
            let mut held = self.run_step(step, position, &[]).await;
            for object in held
                .iter_mut()
                .filter(|object| object.outcome == Outcome::Held)
            {
                object.note = Some("a hook has yet to succeed".into());
            }
            return Ok(after(objects, held));
        }
        // The pods may need what a later hook makes, so nothing is awaited before those.
        let patience = std::mem::replace(&mut self.patience, Patience::new(Wait::No));
        objects = after(objects, self.run_step(step, position, &[]).await);
        self.patience = patience;
        if !is_applied(&objects) {
            objects = after(objects, self.run_step_past_obstacles(step, position).await?);
        }
        if !is_applied(&objects) {
            return Ok(objects);
        }
        let app = self.app;
        chart::supersede(app, &mut self.release()?.record).await?;
        if self.run_hooks(step, position, Phase::After).await? {
            let release = self.release()?;
            release.record.is_finished = true;
            release.save().await?;
        }
        Ok(after(objects, self.run_step(step, position, &[]).await))
    }

    /// Applies the CRDs and Namespaces first. The chart is then rendered for a cluster that has them.
    async fn apply_definitions(
        &mut self,
        step: &Step,
        position: usize,
    ) -> Result<Vec<ObjectReport>> {
        let targets = of_step(&mut self.targets, position);
        let count = targets.partition_point(|target| target.id.tier() == Tier::Definitions);
        let definitions = &mut targets[..count];
        if !definitions.iter().any(|target| target.due) {
            return Ok(Vec::new());
        }
        let step_run = StepRun {
            app: self.app,
            applier: &self.applier,
            inventory: &mut self.store.inventory,
            patience: &mut self.patience,
            step,
            gate: self.gate,
            obstacles: &[],
        };
        let before = self.app.cluster.discovery().await?;
        let objects = step_run.run(definitions).await;
        if objects
            .iter()
            .any(|object| object.id.is(CRD) && object.outcome.is_change())
            && !self
                .app
                .cluster
                .rediscover()
                .await?
                .has_the_kinds_of(&before)
        {
            self.sources.render_from(position).await?;
            self.plan_from(position).await?;
            self.release()?.save().await?;
        }
        Ok(objects)
    }

    /// Returns whether they have all succeeded.
    async fn run_hooks(&mut self, step: &Step, position: usize, phase: Phase) -> Result<bool> {
        let record = &self.release()?.record;
        let event = record.event(phase);
        if record.pending_hooks(event).is_empty() {
            return Ok(true);
        }
        let (deadline, retries) = (self.deadline(step.timeout), self.patience.may_wait());
        let release = self.sources.release.as_mut().ok_or_else(no_release)?;
        let has_succeeded = HookRun {
            app: self.app,
            release,
            event,
            deadline,
            retries,
        }
        .run(self.report)
        .await?;
        if !has_succeeded {
            self.gate = Gate::RepairOnly;
        }
        // A hook may have changed or deleted the release's objects.
        self.plan_from(position).await?;
        Ok(has_succeeded)
    }

    fn release(&mut self) -> Result<&mut ChartRelease> {
        self.sources.release.as_mut().ok_or_else(no_release)
    }
}

fn no_release() -> Problem {
    Problem::raced("the chart's step was turned off meanwhile")
}

fn is_applied(objects: &[ObjectReport]) -> bool {
    !objects.iter().any(|object| object.outcome.is_unapplied())
}

/// The `later` outcomes, with what an `earlier` pass over the step wrote.
fn after(earlier: Vec<ObjectReport>, mut later: Vec<ObjectReport>) -> Vec<ObjectReport> {
    let earlier: HashMap<_, _> = earlier.iter().map(|object| (&object.id, object)).collect();
    for object in &mut later {
        if let Some(earlier) = earlier.get(&object.id) {
            object.follow(earlier);
        }
    }
    later
}
