//! Why a run did not succeed, in one line.

use std::fmt::Display;

use serde::Serialize;

use crate::{
    cluster::{self, Class},
    render::Redactor,
};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub cause: Cause,
    pub message: String,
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
            message: message.to_string(),
        }
    }

    pub fn pending(message: impl Display) -> Self {
        Self::new(Cause::Pending, message)
    }

    pub fn blocked(message: impl Display) -> Self {
        Self::new(Cause::Blocked, message)
    }

    pub fn paused() -> Self {
        Self::new(
            Cause::Paused,
            "the application is paused; run the action `resume`",
        )
    }

    pub fn needs_a_person(&self) -> bool {
        self.cause >= Cause::Blocked
    }

    /// Whether the problem lies with the API server, and so says nothing of any object.
    pub fn is_the_servers(&self) -> bool {
        matches!(self.cause, Cause::Unavailable | Cause::Unauthenticated)
    }

    /// Puts `subject` in front, unless the problem is the server's.
    pub fn about(self, subject: impl Display) -> Self {
        if self.is_the_servers() {
            self
        } else {
            Self::new(self.cause, format_args!("{subject}: {self}"))
        }
    }

    pub fn redacted(&self, redactor: &Redactor) -> Self {
        Self::new(self.cause, redactor.redact(&self.message))
    }

    /// The first of the most pressing problems, with a count of the others.
    pub fn worst<'a>(problems: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let problems: Vec<_> = problems.into_iter().collect();
        let worst = problems.iter().rev().max_by_key(|problem| problem.cause)?;
        Some(
            match problems
                .iter()
                .filter(|problem| problem.message != worst.message)
                .count()
            {
                0 => (*worst).clone(),
                others => Self::new(worst.cause, format_args!("{worst} (and {others} more)")),
            },
        )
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
            Class::NotServed | Class::NoNamespace | Class::Terminating | Class::WebhookDown => {
                Cause::Pending
            }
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

/// Errors of the charm, its config and its templates.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::blocked(format_args!("{error:#}"))
    }
}
