//! Leaving `replicas` to a HorizontalPodAutoscaler.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::cluster::{Api, ApplyOptions, Live, Pick, Resource};
use crate::engine::{Engine, ObjectId, fields, id::AUTOSCALER, problem::Result};

/// Holds `replicas` from when we drop it until the autoscaler first scales. Unheld, it would reset to 1.
const CARETAKER: &str = "kubecharm-autoscaled";

/// The autoscalers of each namespace, read once in a run unless it applies one.
pub struct Autoscalers<'a> {
    engine: &'a Engine,
    by_namespace: Mutex<HashMap<String, Vec<Live>>>,
}

impl<'a> Autoscalers<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            by_namespace: Mutex::default(),
        }
    }

    pub async fn forget(&self) {
        self.by_namespace.lock().await.clear();
    }

    /// Whether an autoscaler targets the object. We have to look: one that has not scaled yet, or
    /// has scaled to the number that we send, causes no conflict.
    pub async fn target(&self, id: &ObjectId) -> Result<bool> {
        let Some(namespace) = &id.namespace else {
            return Ok(false);
        };
        let mut known = self.by_namespace.lock().await;
        if !known.contains_key(namespace) {
            let resource = Resource::well_known(AUTOSCALER.0, AUTOSCALER.1, true);
            known.insert(
                namespace.clone(),
                self.engine
                    .cluster
                    .find(&resource, Some(namespace), Pick::Labelled(""))
                    .await?,
            );
        }
        let mut targets = known
            .get(namespace)
            .into_iter()
            .flatten()
            .map(|scaler| &scaler["spec"]["scaleTargetRef"]);
        Ok(targets.any(|target| {
            let group = target["apiVersion"]
                .as_str()
                .and_then(|version| version.split_once('/'));
            target["kind"] == id.kind
                && target["name"] == id.name
                && group.is_none_or(|(group, _)| group == id.group)
        }))
    }
}

/// Gives `replicas` a second holder, if we hold it, so that our dropping it changes nothing.
pub async fn hand_over(api: &Api, body: &Value, live: &Live, our_manager: &str) -> Result<()> {
    if !fields::holds(&live.metadata, our_manager, &["spec", "replicas"]) {
        return Ok(());
    }
    let holding = json!({
        "apiVersion": body["apiVersion"],
        "kind": body["kind"],
        "metadata": {"name": live.metadata.name, "uid": live.metadata.uid},
        "spec": {"replicas": live["spec"]["replicas"]},
    });
    api.apply(
        &live.metadata.name,
        &holding,
        ApplyOptions {
            manager: CARETAKER,
            force: false,
            dry_run: false,
        },
    )
    .await?;
    Ok(())
}
