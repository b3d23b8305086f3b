//! Judging one container, as a kubelet reports it.
//!
//! A container that keeps crashing passes through `running`, `terminated` and `waiting`, and without a
//! probe it is ready whenever it runs. So the verdict rests on its last run, and not on its state.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    conditions::explain,
    symptom::{Outlook, Symptom, time_left, time_of},
};
use crate::{engine::model::Problem, redact, time::scaled};

/// How long a container must stay up if no probe vouches for it, or if it has just crashed.
pub const SETTLING: Duration = Duration::from_secs(8);
/// A run that lasted longer is no part of a crash loop.
const SHORT_RUN: Duration = Duration::from_secs(60);
/// The kubelet's back-off makes this about half a minute of crashing.
const RESTARTS_OF_A_LOOP: i64 = 3;

/// Why a container waits whose image cannot be had.
pub const NO_IMAGE: [&str; 4] = [
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
];
/// Most often a Secret or a ConfigMap is missing, and on its way.
const CANNOT_START: [&str; 3] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

pub struct Container<'a> {
    pub spec: &'a Value,
    pub status: &'a Value,
    pub purpose: Purpose,
    /// Since when its pod has not been ready.
    pub unready_since: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It is meant to run for good.
    Serve,
    /// It is meant to end, as an init container is.
    Finish,
    /// It belongs to a Job, which counts its own failures.
    Job,
}

impl Container<'_> {
    /// What is wrong with the container at `now`, or that it has only just started. `None` if neither.
    pub fn symptom(&self, now: Timestamp) -> Option<Symptom> {
        let waiting = &self.status["state"]["waiting"];
        let reason = waiting["reason"].as_str().unwrap_or_default();
        if NO_IMAGE.contains(&reason) {
            return Some(Problem::blocked(explain(waiting)).into());
        }
        let crash = self.last_crash();
        // A command that cannot be run is a crash too, from its second try on.
        let is_retried = reason == "RunContainerError" && crash.is_some();
        if CANNOT_START.contains(&reason) && !is_retried {
            let message = explain(waiting);
            return Some(Symptom::once_lasting(message, self.unready_since, now));
        }
        match crash {
            Some(crash) => self.after_crash(crash, now),
            None if self.restarts() > 0 && self.purpose == Purpose::Serve => {
                self.after_forgotten_crash(now)
            }
            None => self.after_start(now),
        }
    }

    /// How its last run ended, unless that was as it should.
    fn last_crash(&self) -> Option<&Value> {
        let current = self.status["state"].get("terminated");
        let end = current.or(self.status["lastState"].get("terminated"))?;
        let has_finished = end["exitCode"] == 0 && self.purpose != Purpose::Serve;
        (!has_finished).then_some(end)
    }

    fn after_start(&self, now: Timestamp) -> Option<Symptom> {
        let has_probe = ["readinessProbe", "startupProbe"]
            .iter()
            .any(|probe| self.spec.get(probe).is_some());
        if has_probe || self.purpose != Purpose::Serve {
            return None;
        }
        let left = time_left(self.running_since()?, scaled(SETTLING), now)?;
        let message = format!(
            "container {} has only just started, and has no readiness probe",
            self.name()
        );
        Some(Symptom {
            problem: Problem::pending(message).changing_in(left),
            outlook: Outlook::Settling,
        })
    }

    fn after_crash(&self, crash: &Value, now: Timestamp) -> Option<Symptom> {
        let short_run = Some(length_of(crash)).filter(|length| *length <= SHORT_RUN);
        let restarts = self.restarts();
        let is_loop =
            short_run.is_some() && restarts >= RESTARTS_OF_A_LOOP && self.purpose != Purpose::Job;
        let problem = match (is_loop, self.describe(crash)) {
            (true, words) if crash["reason"] == "OOMKilled" => Problem::blocked(words),
            (true, words) => Problem::blocked(format!("CrashLoopBackOff: {words}")),
            (false, words) => Problem::pending(words),
        };
        let Some(start) = self.running_since() else {
            return Some(problem.into());
        };
        // This run may be the good one, which it shows by outliving the last.
        let proof = short_run.unwrap_or_default() + scaled(SETTLING);
        Some(Symptom {
            problem: problem.changing_in(time_left(start, proof, now)?),
            outlook: Outlook::MayPass,
        })
    }

    /// Judges a restart after the kubelet has cleared the dead container away, and with it how it ended.
    fn after_forgotten_crash(&self, now: Timestamp) -> Option<Symptom> {
        let left = time_left(self.running_since()?, SHORT_RUN, now)?;
        let words = format!(
            "container {} exited, and has just been restarted",
            self.name()
        );
        let problem = if self.restarts() >= RESTARTS_OF_A_LOOP {
            Problem::blocked(format!("CrashLoopBackOff: {words}"))
        } else {
            Problem::pending(words)
        };
        Some(Symptom {
            problem: problem.changing_in(left),
            outlook: Outlook::MayPass,
        })
    }

    fn restarts(&self) -> i64 {
        self.status["restartCount"].as_i64().unwrap_or(0)
    }

    fn describe(&self, crash: &Value) -> String {
        let name = self.name();
        if crash["reason"] == "OOMKilled" {
            return format!("OOMKilled: container {name} needs a higher memory limit");
        }
        let words = redact::last_words(crash["message"].as_str().unwrap_or_default());
        format!(
            "container {name} exited with code {}{words}",
            crash["exitCode"]
        )
    }

    fn running_since(&self) -> Option<Timestamp> {
        time_of(&self.status["state"]["running"]["startedAt"])
    }

    fn name(&self) -> &str {
        self.status["name"].as_str().unwrap_or_default()
    }
}

fn length_of(run: &Value) -> Duration {
    match (time_of(&run["startedAt"]), time_of(&run["finishedAt"])) {
        // One that could not be started has the epoch for its start.
        (Some(start), Some(end)) if start != Timestamp::UNIX_EPOCH => {
            Duration::try_from(end.duration_since(start)).unwrap_or_default()
        }
        _ => Duration::ZERO,
    }
}
