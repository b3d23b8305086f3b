//! What a kubelet would report for a pod whose containers behave as the rules say.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    container::{Container, Observed, whole_seconds},
    object::items,
    references::Missing,
    rules::Rules,
};

pub(super) struct Pod<'a> {
    pub object: &'a Value,
    pub rules: &'a Rules,
    /// When it could start its containers, or else when it was first seen.
    pub start: Timestamp,
    pub missing: Option<&'a Missing>,
    /// How many pods its Job had before this one.
    pub earlier_pods: u32,
}

/// A merge patch for a pod's status, and when to make the next.
pub(super) struct Report {
    pub status: Value,
    pub changes_at: Option<Timestamp>,
}

/// The status that the scheduler gives a pod for which no node has enough CPU.
pub(super) fn unschedulable(pod: &Value) -> Value {
    json!({
        "phase": "Pending",
        "conditions": [{
            "type": "PodScheduled",
            "status": "False",
            "reason": "Unschedulable",
            "message": "0/1 nodes are available: 1 Insufficient cpu.",
            "lastTransitionTime": pod["metadata"]["creationTimestamp"],
        }],
        "initContainerStatuses": null,
        "containerStatuses": null,
    })
}

impl Pod<'_> {
    /// Works out the pod's phase, conditions and container statuses at `now`, and when they next change.
    pub fn report(&self, now: Timestamp) -> Report {
        let spec = &self.object["spec"];
        let mut init = Vec::new();
        for container in items(&spec["initContainers"]) {
            init.push(self.observe(container, container["restartPolicy"] != "Always", now));
        }
        let is_initialised = init.iter().all(Observed::is_ready);
        let mut main = Vec::new();
        for container in items(&spec["containers"]) {
            main.push(if is_initialised {
                self.observe(container, self.is_of_job(), now)
            } else {
                Observed::waiting(container, "PodInitializing", None, self.start)
            });
        }

        let all = || init.iter().chain(&main);
        let is_ready = all().all(Observed::is_ready) && !self.is_of_job();
        let unready = all().filter(|container| !container.is_ready());
        let unready_since = unready.map(|container| container.since).min();
        let since = unready_since.or(all().map(|container| container.since).max());
        let condition = |kind: &str, holds: bool| {
            json!({
                "type": kind,
                "status": if holds { "True" } else { "False" },
                "lastTransitionTime": whole_seconds(since.unwrap_or(now)),
            })
        };
        let statuses = |containers: &[Observed]| -> Option<Value> {
            let statuses = containers.iter().map(|container| container.status.clone());
            (!containers.is_empty()).then(|| statuses.collect())
        };
        let is_mounted = !matches!(self.missing, Some(Missing::Mount(_)));
        let status = json!({
            "phase": self.phase(&init, &main),
            "startTime": self.object["metadata"]["creationTimestamp"],
            "conditions": [
                condition("PodScheduled", true),
                condition("PodReadyToStartContainers", is_mounted),
                condition("Initialized", is_initialised),
                condition("ContainersReady", is_ready),
                condition("Ready", is_ready),
            ],
            "initContainerStatuses": statuses(&init),
            "containerStatuses": statuses(&main),
        });
        Report {
            status,
            changes_at: all().filter_map(|container| container.changes_at).min(),
        }
    }

    fn observe(&self, spec: &Value, is_meant_to_end: bool, now: Timestamp) -> Observed {
        match self.missing {
            Some(Missing::Mount(_)) => {
                return Observed::waiting(spec, "ContainerCreating", None, self.start);
            }
            Some(Missing::Variable(message)) => {
                let reason = "CreateContainerConfigError";
                return Observed::waiting(spec, reason, Some(message.clone()), self.start);
            }
            None => {}
        }
        let container = Container {
            spec,
            rule: self
                .rules
                .conduct(spec["image"].as_str().unwrap_or_default()),
            pod_start: self.start,
            is_meant_to_end,
            is_restarted: self.is_restarted(),
            is_of_job: self.is_of_job(),
            earlier_pods: self.earlier_pods,
            scale: self.rules.scale,
        };
        container.observe(now)
    }

    fn phase(&self, init: &[Observed], main: &[Observed]) -> &'static str {
        let has_failed = |container: &Observed| container.exit_code().is_some_and(|code| code != 0);
        let ends = self.is_of_job() || self.object["spec"]["restartPolicy"] != "Always";
        if ends
            && main
                .iter()
                .all(|container| container.exit_code() == Some(0))
        {
            "Succeeded"
        } else if !self.is_restarted() && init.iter().chain(main).any(has_failed) {
            "Failed"
        } else if main.iter().all(Observed::has_run) {
            "Running"
        } else {
            "Pending"
        }
    }

    fn is_of_job(&self) -> bool {
        self.object["metadata"]["ownerReferences"][0]["kind"] == "Job"
    }

    fn is_restarted(&self) -> bool {
        self.object["spec"]["restartPolicy"] != "Never"
    }
}
