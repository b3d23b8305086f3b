//! What a kubelet reports for one container, at a given moment of its life.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::rules::{Crash, PodBehaviour, Rule};

/// Even a container that exits at once is seen running, and so ready if it has no probe.
const SHORTEST_RUN: Duration = Duration::from_millis(300);
const LONG_AGO: SignedDuration = SignedDuration::from_hours(1);

pub(super) struct Container<'a> {
    pub spec: &'a Value,
    pub rule: Option<&'a Rule>,
    /// When its pod could start its containers.
    pub pod_start: Timestamp,
    pub is_meant_to_end: bool,
    pub is_restarted: bool,
    pub is_of_job: bool,
    /// How many pods its Job had before this one.
    pub earlier_pods: u32,
    pub scale: f64,
}

pub(super) struct Observed {
    pub status: Value,
    /// Since when it has been as ready, or as unready, as it is.
    pub since: Timestamp,
    pub changes_at: Option<Timestamp>,
}

impl Observed {
    /// A container in the state `waiting`, for a reason such as `ContainerCreating`.
    pub fn waiting(spec: &Value, reason: &str, message: Option<String>, since: Timestamp) -> Self {
        let state = json!({"waiting": {"reason": reason, "message": message}});
        Self::new(spec, state, false, since)
    }

    fn new(spec: &Value, state: Value, is_ready: bool, since: Timestamp) -> Self {
        let status = json!({
            "name": spec["name"], "image": spec["image"], "imageID": "",
            "ready": is_ready, "restartCount": 0, "state": state,
        });
        Self {
            status,
            since,
            changes_at: None,
        }
    }

    /// Whether its status says `ready`, which a container that has completed does too.
    pub fn is_ready(&self) -> bool {
        self.status["ready"] == true
    }

    /// The exit code while its state is `terminated`, and otherwise `None`.
    pub fn exit_code(&self) -> Option<i64> {
        self.status["state"]["terminated"]["exitCode"].as_i64()
    }

    /// Whether it has started at least once, even if it now waits to be restarted.
    pub fn has_run(&self) -> bool {
        self.status["state"]["waiting"].is_null() || self.status["lastState"].is_object()
    }
}

impl Container<'_> {
    /// Works out the container's status at `now` from its rule, and when that status next changes.
    pub fn observe(&self, now: Timestamp) -> Observed {
        let Some(Rule { settings, since }) = self.rule else {
            // Unless a scenario says otherwise a pod is well, and so need not prove it.
            return self.working(self.pod_start - LONG_AGO);
        };
        let start = self.pod_start.max(*since);
        if let Some(crash) = &settings.crash {
            return self.crashing(crash, "Error", start, now);
        }
        let image = &self.spec["image"];
        let waiting = |reason, message| Observed::waiting(self.spec, reason, Some(message), start);
        match settings.pods.unwrap_or(PodBehaviour::Ready) {
            // A pod that is told to be well again has nothing left to prove.
            PodBehaviour::Ready if *since > self.pod_start => self.working(start - LONG_AGO),
            PodBehaviour::Ready => self.working(start),
            PodBehaviour::NeverReady => Observed::new(self.spec, running(start), false, start),
            PodBehaviour::Unschedulable | PodBehaviour::ContainerCreating => {
                Observed::waiting(self.spec, "ContainerCreating", None, start)
            }
            PodBehaviour::ErrImagePull => waiting(
                "ErrImagePull",
                format!("failed to pull image {image}: not found"),
            ),
            PodBehaviour::ImagePullBackOff => waiting(
                "ImagePullBackOff",
                format!("Back-off pulling image {image}"),
            ),
            PodBehaviour::InvalidImageName => waiting(
                "InvalidImageName",
                format!("cannot parse image name {image}"),
            ),
            PodBehaviour::CreateContainerConfigError => Observed::waiting(
                self.spec,
                "CreateContainerConfigError",
                Some("a ConfigMap or Secret was not found".into()),
                start - LONG_AGO,
            ),
            PodBehaviour::CrashLoopBackOff => self.in_a_loop(1, "Error", start, now),
            PodBehaviour::OomKilled => self.in_a_loop(137, "OOMKilled", start, now),
        }
    }

    fn working(&self, start: Timestamp) -> Observed {
        let state = if self.is_meant_to_end {
            json!({"terminated": {"reason": "Completed", "exitCode": 0}})
        } else {
            running(start)
        };
        Observed::new(self.spec, state, true, start)
    }

    /// Joins a crash loop in the back-off after its third restart. A Job's has used up its tries.
    fn in_a_loop(&self, code: i32, reason: &str, start: Timestamp, now: Timestamp) -> Observed {
        let restarts = if self.is_of_job { 100 } else { 3 };
        let mut past = SHORTEST_RUN + self.shown_as_ended(restarts);
        for earlier in 0..restarts {
            past += SHORTEST_RUN + self.back_off(earlier);
        }
        let crash = Crash {
            code,
            ..Crash::default()
        };
        self.crashing(&crash, reason, start - past, now)
    }

    /// Each crash shows as `running`, then `terminated`, then `CrashLoopBackOff`.
    fn crashing(&self, crash: &Crash, reason: &str, first: Timestamp, now: Timestamp) -> Observed {
        let run = crash.after.mul_f64(self.scale).max(SHORTEST_RUN);
        let mut start = first;
        let mut restarts = 0;
        let mut last_state = Value::Null;
        loop {
            let has_healed = crash
                .times
                .is_some_and(|times| restarts + self.earlier_pods >= times);
            let end = start + run;
            let ended = json!({"terminated": {
                "reason": reason, "exitCode": crash.code, "message": crash.message,
                "startedAt": whole_seconds(start), "finishedAt": whole_seconds(end),
            }});
            let backs_off_at = end + self.shown_as_ended(restarts);
            let next_start = end + self.back_off(restarts);

            let mut observed;
            if has_healed {
                observed = self.working(start);
            } else if now < end {
                let passes_probe =
                    self.spec["readinessProbe"].is_null() || crash.after.as_secs() > 0;
                let is_ready = passes_probe && !self.is_meant_to_end;
                observed = Observed::new(self.spec, running(start), is_ready, start);
                observed.changes_at = Some(end);
            } else if now < backs_off_at || !self.is_restarted {
                observed = Observed::new(self.spec, ended, false, end);
                observed.changes_at = self.is_restarted.then_some(backs_off_at);
            } else if now < next_start {
                let message = format!("back-off restarting failed container {}", self.spec["name"]);
                observed = Observed::waiting(self.spec, "CrashLoopBackOff", Some(message), end);
                observed.changes_at = Some(next_start);
                last_state = ended;
            } else {
                (start, last_state) = (next_start, ended);
                restarts += 1;
                continue;
            }
            observed.status["restartCount"] = restarts.into();
            if !last_state.is_null() {
                observed.status["lastState"] = last_state;
            }
            return observed;
        }
    }

    /// The first restart follows at once, and later ones after 10 s, 20 s and so on.
    fn back_off(&self, restarts: u32) -> Duration {
        let seconds = match restarts {
            0 => 1,
            1..=5 => 10 << (restarts - 1),
            _ => 300,
        };
        Duration::from_secs(seconds).mul_f64(self.scale)
    }

    fn shown_as_ended(&self, restarts: u32) -> Duration {
        (self.back_off(restarts) / 2).min(Duration::from_secs(20).mul_f64(self.scale))
    }
}

fn running(start: Timestamp) -> Value {
    json!({"running": {"startedAt": whole_seconds(start)}})
}

/// As the API server stores a time, so that a status can be compared with what is already there.
pub(super) fn whole_seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}
