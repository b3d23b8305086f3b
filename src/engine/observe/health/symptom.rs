//! A problem of an object's health, and what it means for a wait.

use std::{fmt::Display, time::Duration};

use jiff::Timestamp;
use serde_json::Value;

use crate::{engine::model::Problem, time::scaled};

/// How long a missing Secret or a failed mount has to last before it needs a person. The kubelet
/// tries a mount again after 16 s and after 32 s.
const LASTING: Duration = Duration::from_secs(35);

#[derive(Clone)]
pub struct Symptom {
    pub problem: Problem,
    pub outlook: Outlook,
}

/// What waiting on may bring, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    /// Nothing has gone wrong, but a container has only just started.
    Settling,
    MayPass,
    /// There is no point in waiting on.
    Hopeless,
}

impl Symptom {
    /// A symptom that began at `since`: pending at first, and needing a person once it has lasted.
    pub fn once_lasting(message: impl Display, since: Timestamp, now: Timestamp) -> Self {
        match time_left(since, scaled(LASTING), now) {
            Some(left) => Problem::pending(message).changing_in(left).into(),
            None => Problem::blocked(message).into(),
        }
    }

    /// Makes the symptom merely pending, for something that Kubernetes will deal with by itself.
    pub fn passing(self) -> Self {
        Self {
            problem: Problem::pending(self.problem),
            outlook: self.outlook.min(Outlook::MayPass),
        }
    }

    /// A key for comparing symptoms, in which higher is worse.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.problem.cause, self.outlook)
    }
}

impl From<Problem> for Symptom {
    fn from(problem: Problem) -> Self {
        let outlook = if problem.needs_a_person() {
            Outlook::Hopeless
        } else {
            Outlook::MayPass
        };
        Self { problem, outlook }
    }
}

/// Parses an RFC 3339 time. `None` if the field is absent or malformed.
pub fn time_of(field: &Value) -> Option<Timestamp> {
    field.as_str()?.parse().ok()
}

/// What is left at `now` of a `span` that began at `start`, if anything is.
pub fn time_left(start: Timestamp, span: Duration, now: Timestamp) -> Option<Duration> {
    // Kubernetes rounds its times down to whole seconds.
    let end = start.checked_add(span + Duration::from_secs(1)).ok()?;
    Duration::try_from(end.duration_since(now)).ok()
}
