//! What `juju status` shows.

use anyhow::Result;

use super::tools;
use crate::{
    engine::{Cause, Problem, Progress, Report},
    redact, text,
};

/// Where a message is cut, as a longer one wrecks the table. The log has it whole.
const LONGEST_MESSAGE: usize = 400;

#[derive(Clone, PartialEq)]
pub struct Status {
    level: &'static str,
    pub message: String,
}

impl Status {
    fn new(level: &'static str, message: &str) -> Self {
        Self {
            level,
            message: text::one_line(&redact::hide(message), LONGEST_MESSAGE),
        }
    }

    /// A status that asks a person to act. Like every status, it is redacted and cut to one line.
    pub fn blocked(message: &str) -> Self {
        Self::new("blocked", message)
    }

    /// A status for trouble that may pass by itself.
    pub fn waiting(message: &str) -> Self {
        Self::new("waiting", message)
    }

    /// A status for work that the charm is doing, or for a pause.
    pub fn maintenance(message: &str) -> Self {
        Self::new("maintenance", message)
    }

    /// The status after a run that ended with `problem`.
    pub fn after(problem: Option<&Problem>, app: &str) -> Self {
        match problem {
            None => Self::new("active", ""),
            Some(problem) if problem.cause == Cause::Forbidden => Self::blocked(&format!(
                "Not trusted: run `juju trust {app} --scope=cluster`"
            )),
            Some(problem) if problem.cause == Cause::Paused => {
                Self::maintenance("Paused: run the action `resume`")
            }
            Some(problem) if problem.needs_a_person() => Self::blocked(&problem.message),
            Some(problem) => Self::waiting(&problem.message),
        }
    }

    /// The status after a run, which also mentions a postponed prune if nothing is wrong.
    pub fn after_run(report: &Report, app: &str) -> Self {
        match (&report.problem, report.describe_postponed_prune()) {
            (None, Some(message)) => Self::new("active", &message),
            (problem, _) => Self::after(problem.as_ref(), app),
        }
    }

    /// The status to show while the engine works, or `None` for the outcome of a single object.
    pub fn during(progress: &Progress) -> Option<Self> {
        Some(match progress {
            Progress::Applying { step, objects } => Self::maintenance(&format!(
                "Applying {step}: {}",
                text::counted(*objects, "object")
            )),
            Progress::Waiting(what) => Self::maintenance(&format!("Waiting for {what}")),
            Progress::Deleting => Self::maintenance("Deleting objects"),
            Progress::Done { .. } => return None,
        })
    }

    /// Sets a passing status. The leader's is the application's too, or a script that waits for the
    /// application would go on during a rollout.
    pub fn show(&self, is_leader: bool) {
        // The closing status matters, and a failure to set that is reported.
        let _ = if is_leader {
            self.set_on_unit_and_application()
        } else {
            self.set_on_unit()
        };
    }

    /// Sets the unit's status, with one `status-set`.
    pub fn set_on_unit(&self) -> Result<()> {
        Ok(tools::status_set(self.level, &self.message)?)
    }

    /// Sets both statuses at once. A failure to set the application's is only logged.
    pub fn set_on_unit_and_application(&self) -> Result<()> {
        let (unit, application) = tools::both(
            || self.set_on_unit(),
            || tools::application_status_set(self.level, &self.message),
        );
        // Leadership can pass during a hook, and the new leader then speaks for the application.
        if let Err(error) = application {
            tracing::warn!("{error:#}");
        }
        unit
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.message.is_empty() {
            return f.write_str(self.level);
        }
        write!(f, "{}: {}", self.level, self.message)
    }
}
