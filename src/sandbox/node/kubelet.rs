//! Takes each pod through its life: binds it, reports on it as time passes, and lets it go.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    object::{NAME, containers, metadata, path, path_beside, report},
    pod_status::{self, Pod},
    references::{self, Missing},
    rules::{NodeSettings, PodBehaviour, Rule, Rules},
    volumes,
};
use crate::sandbox::{Cluster, shared::Shared};

/// No real pod is gone the moment that it is deleted.
const USUAL_STOP: Duration = Duration::from_millis(200);
const TICK: Duration = Duration::from_millis(25);
const REFERENCE_RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Kubelet {
    cluster: Cluster,
    /// The scenarios' rules, by namespace.
    rules: Shared<HashMap<String, Rules>>,
    /// What is remembered of each pod, by its UID.
    lives: Shared<HashMap<String, Life>>,
    /// When to look at a pod again, by its path.
    alarms: Shared<HashMap<String, Timestamp>>,
}

#[derive(Clone)]
struct Life {
    owner: Value,
    seen: Timestamp,
    /// When it had all that it needs.
    started: Option<Timestamp>,
    stopping_since: Option<Timestamp>,
}

impl Kubelet {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            rules: Shared::default(),
            lives: Shared::default(),
            alarms: Shared::default(),
        }
    }

    /// Adds a rule for the namespace's pods from now on, and sets the factor for the kubelet's times there.
    pub fn add_rule(&self, namespace: &str, settings: NodeSettings, scale: f64) {
        self.rules.with(|all| {
            let rules = all.entry(namespace.into()).or_default();
            rules.scale = scale;
            rules.rules.push(Rule {
                settings,
                since: Timestamp::now(),
            });
        });
    }

    /// Tends the pods whose alarms ring, for ever.
    pub async fn keep_time(self) {
        loop {
            tokio::time::sleep(TICK).await;
            let now = Timestamp::now();
            let due: Vec<_> = self
                .alarms
                .with(|alarms| alarms.extract_if(|_, at| *at <= now).collect());
            let tendings = due.iter().map(async |(path, _)| {
                let tended = match self.cluster.read(path).await {
                    Ok(Some(pod)) => self.tend(&pod).await,
                    read => read.map(drop),
                };
                if tended.is_err() {
                    self.set_alarm(path, now + Duration::from_secs(1));
                }
            });
            futures::future::join_all(tendings).await;
        }
    }

    /// Takes a pod one step further: binds it, writes its current status, or finishes its deletion.
    pub async fn tend(&self, pod: &Value) -> Result<()> {
        let rules = self
            .rules
            .with(|all| all.get(metadata(pod, "namespace")).cloned())
            .unwrap_or_default();
        if let Some(grace) = pod["metadata"]["deletionGracePeriodSeconds"].as_u64() {
            return self.stop(pod, &rules, Duration::from_secs(grace)).await;
        }
        if matches!(
            pod["status"]["phase"].as_str(),
            Some("Succeeded" | "Failed")
        ) {
            return Ok(());
        }
        let is_unschedulable = images(pod)
            .into_iter()
            .filter_map(|image| rules.conduct(image))
            .any(|rule| rule.settings.pods == Some(PodBehaviour::Unschedulable));
        if is_unschedulable {
            let status = pod_status::unschedulable(pod);
            return report(&self.cluster, "pods", pod, status).await;
        }
        if pod["spec"]["nodeName"].is_null() {
            // The watch shows us the pod again once it is bound.
            return self.bind(pod).await;
        }
        self.run(pod, &rules).await
    }

    /// Drops what was remembered of a pod that is gone.
    pub fn forget(&self, pod: &Value) {
        self.lives.with(|lives| lives.remove(metadata(pod, "uid")));
    }

    async fn bind(&self, pod: &Value) -> Result<()> {
        volumes::announce_consumer(&self.cluster, pod).await?;
        let binding = json!({
            "metadata": {"name": metadata(pod, "name"), "uid": metadata(pod, "uid")},
            "target": {"name": NAME},
        });
        let path = format!("{}/binding", path("pods", pod));
        // It fails if an earlier sighting has bound the pod.
        if let Err(error) = self.cluster.post(&path, &binding).await {
            tracing::debug!("the simulated node did not bind a pod: {error:#}");
        }
        Ok(())
    }

    async fn run(&self, pod: &Value, rules: &Rules) -> Result<()> {
        let is_strict = rules.setting(&images(pod), |settings| settings.strict_references);
        let mut missing = None;
        if is_strict == Some(true) && self.life(pod, |life| life.started.is_none()) {
            missing = references::first_missing(&self.cluster, pod).await?;
        }
        let now = Timestamp::now();
        let start = self.life(pod, |life| match missing {
            Some(_) => life.seen,
            None => *life.started.get_or_insert(now),
        });
        let observed = Pod {
            object: pod,
            rules,
            start,
            missing: missing.as_ref(),
            earlier_pods: self.earlier_pods(pod),
        }
        .report(now);

        let retry = missing.as_ref().map(|_| now + REFERENCE_RETRY);
        if let Some(at) = retry.or(observed.changes_at) {
            self.set_alarm(&path("pods", pod), at);
        }
        if let Some(Missing::Mount(message)) = &missing {
            self.warn_of_mount(pod, message).await?;
        }
        report(&self.cluster, "pods", pod, observed.status).await
    }

    async fn stop(&self, pod: &Value, rules: &Rules, grace: Duration) -> Result<()> {
        if grace.is_zero() {
            return Ok(());
        }
        let now = Timestamp::now();
        let delay = rules.setting(&images(pod), |settings| settings.stop_after);
        let since = self.life(pod, |life| *life.stopping_since.get_or_insert(now));
        let end = since + delay.unwrap_or(USUAL_STOP).min(grace);
        if now < end && pod["status"]["phase"] == "Running" {
            self.set_alarm(&path("pods", pod), end);
            return Ok(());
        }
        self.cluster
            .remove_exactly(&path("pods", pod), metadata(pod, "uid"), Some(0))
            .await
    }

    async fn warn_of_mount(&self, pod: &Value, message: &str) -> Result<()> {
        let name = format!("{}.mount", metadata(pod, "uid"));
        let path = path_beside(pod, "events", &name);
        if self.cluster.read(&path).await?.is_some() {
            return self
                .cluster
                .merge(&path, &json!({"message": message}))
                .await;
        }
        let event = json!({
            "metadata": {"name": name},
            "type": "Warning",
            "reason": "FailedMount",
            "message": message,
            "involvedObject": {
                "kind": "Pod",
                "namespace": metadata(pod, "namespace"),
                "name": metadata(pod, "name"),
                "uid": metadata(pod, "uid"),
            },
        });
        let events = format!("/api/v1/namespaces/{}/events", metadata(pod, "namespace"));
        self.cluster.post(&events, &event).await?;
        Ok(())
    }

    /// Where containers are not restarted, each try of a Job is a new pod.
    fn earlier_pods(&self, pod: &Value) -> u32 {
        let Life { owner, seen, .. } = self.life(pod, |life| life.clone());
        if owner.is_null() || pod["spec"]["restartPolicy"] != "Never" {
            return 0;
        }
        let is_earlier = |life: &&Life| life.owner == owner && life.seen < seen;
        let count = self
            .lives
            .with(|lives| lives.values().filter(is_earlier).count());
        u32::try_from(count).unwrap_or(u32::MAX)
    }

    fn life<T>(&self, pod: &Value, with: impl FnOnce(&mut Life) -> T) -> T {
        self.lives.with(|lives| {
            let life = lives
                .entry(metadata(pod, "uid").into())
                .or_insert_with(|| Life {
                    owner: pod["metadata"]["ownerReferences"][0]["uid"].clone(),
                    seen: Timestamp::now(),
                    started: None,
                    stopping_since: None,
                });
            with(life)
        })
    }

    fn set_alarm(&self, path: &str, at: Timestamp) {
        self.alarms.with(|alarms| {
            let alarm = alarms.entry(path.into()).or_insert(at);
            *alarm = at.min(*alarm);
        });
    }
}

fn images(pod: &Value) -> Vec<&str> {
    containers(pod)
        .filter_map(|container| container["image"].as_str())
        .collect()
}
