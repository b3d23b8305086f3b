//! Why a run did not succeed, in one line.

use std::{cmp::Reverse, fmt::Display, time::Duration};

use serde::Serialize;
use tokio::time::Instant;

use crate::{
    cluster::{self, Class},
    redact, text,
};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub cause: Cause,
    pub message: String,
    /// The name of the lookup that failed, if one did.
    #[serde(skip)]
    pub lookup: Option<String>,
    /// When time alone may change the verdict, which no watch reports.
    #[serde(skip)]
    pub changes_at: Option<Instant>,
}

/// What it takes to get past a problem, from the least pressing to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// Something in the cluster is on its way, such as a rollout or a webhook's pod.
    Pending,
    /// The API server is out of reach for now.
    Unavailable,
    /// The API server does not accept our credentials, which Juju may be renewing or may have revoked.
    Unauthenticated,
    /// Someone else wrote at the same time.
    Raced,
    /// An operator has paused the application.
    Paused,
    /// A person has to act.
    Blocked,
    /// RBAC refused a request.
    Forbidden,
}

impl Problem {
    pub fn new(cause: Cause, message: impl Display) -> Self {
        Self {
            cause,
            // It may quote a webhook, a pod or an event.
            message: text::printable(&message.to_string()),
            lookup: None,
            changes_at: None,
        }
    }

    /// A problem that may pass by itself.
    pub fn pending(message: impl Display) -> Self {
        Self::new(Cause::Pending, message)
    }

    /// A problem that stays until a person acts.
    pub fn blocked(message: impl Display) -> Self {
        Self::new(Cause::Blocked, message)
    }

    /// A problem that reading afresh and trying again may cure, as someone else wrote first.
    pub fn raced(message: impl Display) -> Self {
        Self::new(Cause::Raced, message)
    }

    /// A mistake in the charm, its config or its templates. There is no conversion for `?`, as
    /// other errors, such as a hook tool's, are no reason to block.
    pub fn in_charm(error: anyhow::Error) -> Self {
        Self::blocked(format!("{error:#}"))
    }

    /// The problem of a paused application, which says how to resume it.
    pub fn paused() -> Self {
        Self::new(
            Cause::Paused,
            "the application is paused; run the action `resume`",
        )
    }

    /// Notes that time alone may change the verdict once `delay` has passed.
    pub fn changing_in(self, delay: Duration) -> Self {
        Self {
            changes_at: Some(Instant::now() + delay),
            ..self
        }
    }

    /// Whether waiting cannot help: it is blocked, or forbidden by RBAC.
    pub fn needs_a_person(&self) -> bool {
        self.cause >= Cause::Blocked
    }

    /// Whether the problem lies with the API server, and so says nothing of any object.
    pub fn is_the_servers(&self) -> bool {
        matches!(self.cause, Cause::Unavailable | Cause::Unauthenticated)
    }

    /// Whether someone else wrote first, so that another try may succeed.
    pub fn is_race(&self) -> bool {
        self.cause == Cause::Raced
    }

    /// Puts `subject` in front, unless the problem is the server's.
    pub fn about(mut self, subject: impl Display) -> Self {
        if !self.is_the_servers() {
            self.message = format!("{subject}: {}", self.message);
        }
        self
    }

    /// Hides confidential values, before the problem leaves the process.
    pub fn redact(&mut self) {
        self.message = redact::hide(&self.message);
    }

    /// The first of the most pressing problems.
    pub fn most_pressing<'a>(problems: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        problems
            .into_iter()
            .min_by_key(|problem| Reverse(problem.cause))
    }

    /// The first of the most pressing problems, with a count of the others.
    pub fn worst<'a>(problems: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let problems: Vec<_> = problems.into_iter().collect();
        let mut worst = Self::most_pressing(problems.iter().copied())?.clone();
        let others = problems
            .iter()
            .filter(|problem| problem.message != worst.message)
            .count();
        if others > 0 {
            worst.message += &format!(" (and {others} more)");
        }
        Some(worst)
    }
}

impl From<cluster::Error> for Problem {
    fn from(error: cluster::Error) -> Self {
        let cause = match error.class {
            Class::Unauthenticated => {
                return Self::new(
                    Cause::Unauthenticated,
                    "the Kubernetes API does not accept our credentials",
                );
            }
            Class::Unavailable | Class::Expired => Cause::Unavailable,
            Class::NotServed
            | Class::NoNamespace
            | Class::NoAccount
            | Class::Terminating
            | Class::WebhookDown => Cause::Pending,
            Class::NotFound | Class::Stale | Class::FieldConflict => Cause::Raced,
            Class::Denied | Class::Immutable | Class::Invalid => Cause::Blocked,
            Class::Forbidden => Cause::Forbidden,
        };
        Self::new(
            cause,
            error
                .message
                .trim_start_matches("Internal error occurred: "),
        )
    }
}
