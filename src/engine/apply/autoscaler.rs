//! Leaving `replicas` to a HorizontalPodAutoscaler.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    cluster::{
        Api, ApplyOptions, Cluster, Live, Pick,
        kinds::{self, AUTOSCALER},
    },
    engine::model::{ObjectId, Result, fields, marks},
};

/// The autoscalers of each namespace, read once in a run unless it applies one.
pub struct Autoscalers<'a> {
    cluster: &'a Cluster,
    by_namespace: Mutex<HashMap<String, Vec<Live>>>,
}

impl<'a> Autoscalers<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            by_namespace: Mutex::default(),
        }
    }

    /// Drops what was read, so that the next question lists the autoscalers again.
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
            let resource = kinds::resource(AUTOSCALER);
            let found = self
                .cluster
                .find(&resource, Some(namespace), Pick::Labelled(""))
                .await?;
            known.insert(namespace.clone(), found);
        }
        Ok(known[namespace]
            .iter()
            .any(|autoscaler| scales(autoscaler, id)))
    }
}

fn scales(autoscaler: &Live, id: &ObjectId) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let api_version = target["apiVersion"].as_str().unwrap_or_default();
    let is_of_group = api_version
        .split_once('/')
        .is_none_or(|(group, _)| group == id.group);
    is_of_group && target["kind"] == id.kind && target["name"] == id.name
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
    let options = ApplyOptions::by(marks::AUTOSCALED_MANAGER);
    api.apply(&live.metadata.name, &holding, options).await?;
    Ok(())
}
