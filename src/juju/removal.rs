//! A unit's end: telling that it is leaving, and tearing the application down if it is the last.

use anyhow::Result;

use super::{
    context::Context,
    hook::{Hook, WAIT},
    log,
    notes::Notes,
    status::Status,
    tools,
};
use crate::engine::{Cause, RemovalPolicy, Report, Teardown};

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

impl Hook {
    /// Tears the application down, if no unit is meant to stay. `remove` also fires when the application
    /// only loses a unit, and on whichever unit goes last.
    pub async fn on_remove(&self) -> Result<()> {
        if !is_last_unit() {
            tracing::debug!("this may not be the last unit; leaving the cluster as it is");
            return Ok(());
        }
        // Under Juju 4 further hooks may follow, and none of them may apply anything again.
        Notes::change(&self.context.charm_dir, |notes| notes.is_leaving = true);
        let engine = self.engine().await?;
        let needs_no_trust = self
            .charm
            .as_ref()
            .is_ok_and(|charm| !charm.spec.needs_the_cluster());
        let has_nothing = needs_no_trust
            && match engine.summary().await {
                Ok(summary) => !summary.exists,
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
}

/// Whether this unit is on its way out, which may cost a `goal-state`. When the application is removed, Juju
/// ends its relations before it marks its units as dying. Only `relation-departed` then says who is going,
/// so that is put in `notes` for the hooks that follow.
pub fn is_leaving(context: &Context, notes: &mut Notes) -> bool {
    let Some(relation) = context.event.relation() else {
        return notes.is_leaving;
    };
    notes.is_leaving |= relation.departing_unit == context.unit;
    if notes.is_leaving || !context.event.ends_a_relation() {
        return notes.is_leaving;
    }
    match tools::goal_state() {
        Ok(goal) => {
            notes.is_leaving = goal.is_dying(&context.unit);
            notes.is_leaving
        }
        // The next hook does what this one leaves undone.
        Err(_) => true,
    }
}
