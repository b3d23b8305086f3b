//! The state of one service's process, of one check, and of one program that is run once.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::rules::Exit;

pub(super) struct Check {
    pub(super) definition: Value,
    /// `None` while it is stopped.
    pub(super) next_at: Option<Timestamp>,
    pub(super) successes: u64,
    pub(super) failures: u64,
    /// The change that holds its log.
    pub(super) change: String,
}

impl Check {
    /// Whether it has failed at least `threshold` times in a row.
    pub(super) fn is_down(&self) -> bool {
        Some(self.failures) >= self.definition["threshold"].as_u64()
    }
}

pub(super) struct Process {
    /// What it was last started with, which its own restarts use too.
    pub(super) definition: Value,
    pub(super) state: State,
    pub(super) since: Timestamp,
    pub(super) backoffs: u32,
    pub(super) output: Vec<(Timestamp, String)>,
}

impl Process {
    /// Whether it is running, rather than backing off, stopped or in error.
    pub(super) fn is_active(&self) -> bool {
        matches!(self.state, State::Active(_))
    }

    /// Sets the state. `since` moves to `at` only if it is another kind of state.
    pub(super) fn enter(&mut self, state: State, at: Timestamp) {
        if std::mem::discriminant(&state) != std::mem::discriminant(&self.state) {
            self.since = at;
        }
        self.state = state;
    }

    /// What the service's `on-success` or `on-failure` asks for after this exit code; by default `restart`.
    pub(super) fn action_after(&self, code: u8) -> &str {
        let key = if code == 0 {
            "on-success"
        } else {
            "on-failure"
        };
        self.definition[key].as_str().unwrap_or("restart")
    }
}

pub(super) enum State {
    /// Running, with the time and manner of its exit if it is to have one.
    Active(Option<(Timestamp, Exit)>),
    /// Waiting until this time to be restarted.
    Backoff(Timestamp),
    /// Pebble has sent it SIGTERM, to restart it once it has gone at this time. It shows as inactive.
    Terminating(Timestamp),
    Inactive,
    Error,
}

/// A program that was asked for by `POST /v1/exec`.
#[derive(Clone)]
pub(super) struct Execution {
    pub(super) line: String,
    pub(super) exit: Exit,
    pub(super) limit: Duration,
    pub(super) has_stderr: bool,
    /// How many of its streams have yet to be connected.
    pub(super) unconnected: usize,
}
