//! Playing a scenario for one side of a comparison.

use anyhow::{Context, Result, bail};

use super::{
    Player,
    step::{Operation, Step},
};
use crate::{redact, sandbox::juju::Outcome};

/// How much of a failed hook's log is quoted.
const LAST_LINES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sandbox) enum Side {
    /// The scenario's expectations are not about this charm.
    Old,
    Ours,
}

impl Player {
    /// Plays the steps up to the application's removal. Returns its outcome wherever the scenario expects
    /// something, and at the end, each with the number of the step before.
    pub(in crate::sandbox) async fn play_for_comparison(
        &mut self,
        text: &str,
        side: Side,
    ) -> Result<Vec<(usize, Outcome)>> {
        let app = self.app.clone().unwrap_or_default();
        let mut steps = self.steps_in(text)?;
        let end = steps.iter().position(|(_, step)| ends(step, &app));
        steps.truncate(end.unwrap_or(steps.len()));
        let mut outcomes = Vec::new();
        for (index, (number, step)) in steps.iter().enumerate() {
            let next = steps.get(index + 1).map(|(_, next)| next.expectation());
            let is_a_point = step.expectation().is_none() && next.is_none_or(|next| next.is_some());
            if side == Side::Ours {
                self.play_step(&steps, index).await?;
            } else if step.expectation().is_none() {
                let may_be_refused = next.flatten().is_some_and(|next| next.refused.is_some());
                let played = self
                    .play_with_old_charm(step, may_be_refused, is_a_point, &app)
                    .await;
                played.with_context(|| format!("step {number} ({})", step.name()))?;
            }
            if is_a_point && self.model().main_unit(&app).is_ok() {
                outcomes.push((*number, self.outcome().await?));
            }
        }
        Ok(outcomes)
    }

    /// The application's present state, with the objects that steps have applied.
    pub(in crate::sandbox) async fn outcome(&self) -> Result<Outcome> {
        let app = self.app.as_deref().unwrap_or_default();
        self.model().outcome(app, self.uids.keys()).await
    }

    async fn play_with_old_charm(
        &mut self,
        step: &Step,
        may_be_refused: bool,
        is_a_point: bool,
        app: &str,
    ) -> Result<()> {
        let performed = self.perform(step).await;
        if !may_be_refused {
            performed?;
        }
        let model = self.model();
        let Ok(unit) = model.main_unit(app) else {
            return Ok(());
        };
        let has_failed = || {
            model
                .unit_status(app, unit)
                .is_ok_and(|status| status.name == "error")
        };
        // A Python charm may count on Juju's retry, and put work off until its next hook.
        if has_failed() {
            model.resolve(app, true).await?;
        }
        if is_a_point && !has_failed() {
            model.update_status(app).await?;
        }
        if has_failed()
            && let Some(run) = model.hooks_since(0).into_iter().rfind(|run| run.failed())
        {
            let log = redact::hide_in_output(&run.debug_log());
            let lines: Vec<_> = log.lines().collect();
            bail!(
                "{} failed:\n  {}",
                run.hook,
                lines[lines.len().saturating_sub(LAST_LINES)..].join("\n  ")
            );
        }
        Ok(())
    }
}

fn ends(step: &Step, app: &str) -> bool {
    match step.operation {
        Operation::Remove { .. } | Operation::Scale(0) => {
            step.app.as_deref().is_none_or(|named| named == app)
        }
        Operation::DestroyModel {} => true,
        _ => false,
    }
}
