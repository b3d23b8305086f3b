//! What a kubelet would report for a pod that behaves in a given way.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub enum PodBehaviour {
    /// Runs and is ready; a Job's pod succeeds.
    Ready,
    /// Runs, but never turns ready or finishes.
    NeverReady,
    Unschedulable,
    ContainerCreating,
    ErrImagePull,
    ImagePullBackOff,
    InvalidImageName,
    CreateContainerConfigError,
    CrashLoopBackOff,
    #[serde(rename = "OOMKilled")]
    OomKilled,
}

use PodBehaviour::*;

/// A merge patch for the pod's status. It holds no clock reading, so it can be compared with
/// what is already there.
pub(super) fn pod_status(pod: &Value, behaviour_of: impl Fn(&str) -> PodBehaviour) -> Value {
    let time = &pod["metadata"]["creationTimestamp"];
    let condition = |kind: &str, holds: bool| {
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "lastTransitionTime": time})
    };
    let containers = |key: &str| -> Vec<_> {
        let specs = pod["spec"][key].as_array().into_iter().flatten();
        specs
            .map(|spec| {
                (
                    spec,
                    behaviour_of(spec["image"].as_str().unwrap_or_default()),
                )
            })
            .collect()
    };
    let init = containers("initContainers");
    let main = containers("containers");
    let behaviours = || init.iter().chain(&main).map(|(_, behaviour)| *behaviour);

    if behaviours().any(|behaviour| behaviour == Unschedulable) {
        let mut scheduled = condition("PodScheduled", false);
        scheduled["reason"] = "Unschedulable".into();
        scheduled["message"] = "0/1 nodes are available: 1 Insufficient cpu.".into();
        return json!({
            "phase": "Pending",
            "conditions": [scheduled],
            "initContainerStatuses": null,
            "containerStatuses": null,
        });
    }

    let is_job = pod["metadata"]["ownerReferences"][0]["kind"] == "Job";
    let restarts = pod["spec"]["restartPolicy"] != "Never";
    let initialised = init.iter().all(|(_, behaviour)| *behaviour == Ready);
    let healthy = behaviours().all(|behaviour| behaviour == Ready);
    let crashes = |behaviour| matches!(behaviour, CrashLoopBackOff | OomKilled);
    let started = |behaviour| crashes(behaviour) || matches!(behaviour, Ready | NeverReady);
    let phase = match () {
        () if healthy && is_job => "Succeeded",
        () if !restarts && behaviours().any(crashes) => "Failed",
        () if initialised && behaviours().all(started) => "Running",
        () => "Pending",
    };

    let init_statuses = init.iter().map(|(spec, behaviour)| {
        let is_sidecar = spec["restartPolicy"] == "Always";
        container_status(spec, *behaviour, !is_sidecar, restarts, time)
    });
    let statuses = main.iter().map(|(spec, behaviour)| {
        let behaviour = if initialised {
            *behaviour
        } else {
            ContainerCreating
        };
        let mut status = container_status(spec, behaviour, phase == "Succeeded", restarts, time);
        if !initialised {
            status["state"]["waiting"]["reason"] = "PodInitializing".into();
        }
        status
    });
    let ready = healthy && !is_job;
    json!({
        "phase": phase,
        "startTime": time,
        "conditions": [
            condition("PodScheduled", true),
            condition("Initialized", initialised),
            condition("ContainersReady", ready),
            condition("Ready", ready),
        ],
        "initContainerStatuses": (!init.is_empty()).then(|| init_statuses.collect::<Value>()),
        "containerStatuses": statuses.collect::<Value>(),
    })
}

fn container_status(
    spec: &Value,
    behaviour: PodBehaviour,
    completes: bool,
    restarts: bool,
    time: &Value,
) -> Value {
    let name = &spec["name"];
    let image = &spec["image"];
    let waiting = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
    let ended = |reason, code| json!({"terminated": {"reason": reason, "exitCode": code}});
    let crash = if behaviour == OomKilled {
        ended("OOMKilled", 137)
    } else {
        ended("Error", 1)
    };
    let mut status = json!({
        "name": name, "image": image, "imageID": "", "ready": behaviour == Ready, "restartCount": 0,
    });
    status["state"] = match behaviour {
        Ready if completes => ended("Completed", 0),
        Ready | NeverReady => json!({"running": {"startedAt": time}}),
        Unschedulable | ContainerCreating => json!({"waiting": {"reason": "ContainerCreating"}}),
        ErrImagePull => waiting(
            "ErrImagePull",
            format!("failed to pull image {image}: not found"),
        ),
        ImagePullBackOff => waiting(
            "ImagePullBackOff",
            format!("Back-off pulling image {image}"),
        ),
        InvalidImageName => waiting(
            "InvalidImageName",
            format!("cannot parse image name {image}"),
        ),
        CreateContainerConfigError => waiting(
            "CreateContainerConfigError",
            "a ConfigMap or Secret was not found".into(),
        ),
        CrashLoopBackOff | OomKilled if !restarts => crash,
        CrashLoopBackOff | OomKilled => {
            status["restartCount"] = 3.into();
            status["lastState"] = crash;
            waiting(
                "CrashLoopBackOff",
                format!("back-off 40s restarting failed container {name}"),
            )
        }
    };
    status
}
