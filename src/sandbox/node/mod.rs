//! Stands in for the scheduler, a kubelet, a volume provisioner and a load balancer.
//!
//! Nothing runs: it only writes the status that they would. Pods are never bound to the node,
//! which is why the API server deletes them at once.

mod pod_status;

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub use self::pod_status::PodBehaviour;
use self::pod_status::pod_status;
use super::{Cluster, difference::differences, poll::until_ok, shared::Shared};

const NAME: &str = "sandbox";

pub(super) struct Node {
    agent: Agent,
    _watches: JoinSet<()>,
}

impl Node {
    pub async fn start(cluster: Cluster) -> Result<Self> {
        let capacity = json!({"cpu": "64", "memory": "256Gi", "pods": "10000"});
        let node = json!({
            "metadata": {"name": NAME, "labels": {
                "kubernetes.io/hostname": NAME,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            }},
            "status": {
                "capacity": capacity,
                "allocatable": capacity,
                "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            },
        });
        cluster.post("/api/v1/nodes", &node).await?;

        let agent = Agent {
            cluster,
            rules: Shared::default(),
        };
        let mut watches = JoinSet::new();
        watches.spawn(agent.clone().watch(ApiResource::erase::<Pod>(&())));
        watches.spawn(
            agent
                .clone()
                .watch(ApiResource::erase::<PersistentVolumeClaim>(&())),
        );
        watches.spawn(agent.clone().watch(ApiResource::erase::<Service>(&())));
        Ok(Self {
            agent,
            _watches: watches,
        })
    }

    /// Makes the namespace's containers whose image contains `image` behave so, existing ones too.
    pub async fn set(&self, namespace: &str, image: &str, behaviour: PodBehaviour) -> Result<()> {
        let rule = (image.to_owned(), behaviour);
        self.agent
            .rules
            .with(|rules| rules.entry(namespace.into()).or_default().push(rule));
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        for pod in self.agent.cluster.items(&pods).await? {
            self.agent.run_pod(&pod).await?;
        }
        // The next hook should see the change. Pods without a workload never add up; that is fine.
        let _ = until_ok(Duration::from_secs(3), || {
            self.workloads_agree(namespace, &pods)
        })
        .await;
        Ok(())
    }

    async fn workloads_agree(&self, namespace: &str, pods: &str) -> Result<()> {
        let cluster = self.agent.cluster.in_namespace(namespace);
        let mut counted = 0;
        for (kind, field) in [
            ("Deployment", "readyReplicas"),
            ("StatefulSet", "readyReplicas"),
            ("DaemonSet", "numberReady"),
        ] {
            let workloads = cluster.list(kind, "").await?;
            counted += workloads
                .iter()
                .filter_map(|w| w["status"][field].as_u64())
                .sum::<u64>();
        }
        let is_ready = |pod: &&Value| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|c| c["type"] == "Ready" && c["status"] == "True")
        };
        let ready = cluster.items(pods).await?.iter().filter(is_ready).count();
        ensure!(counted == ready as u64, "the controllers lag behind");
        Ok(())
    }
}

#[derive(Clone)]
struct Agent {
    cluster: Cluster,
    /// Parts of image names, by namespace. The last that matches holds.
    rules: Shared<HashMap<String, Vec<(String, PodBehaviour)>>>,
}

impl Agent {
    async fn watch(self, resource: ApiResource) {
        let api = Api::<DynamicObject>::all_with(self.cluster.client(), &resource);
        let agent = &self;
        let kind = resource.kind.as_str();
        let events = watcher::watcher(api, watcher::Config::default()).then(|event| async {
            if event.is_err() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            event
        });
        let handled = events.for_each_concurrent(16, |event| async move {
            let (object, gone) = match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => (json!(object), false),
                Ok(Event::Delete(object)) => (json!(object), true),
                _ => return,
            };
            let outcome = match (kind, gone) {
                ("Pod", false) => agent.run_pod(&object).await,
                ("Service", false) => agent.give_address(&object).await,
                ("PersistentVolumeClaim", false) => agent.provision(&object).await,
                ("PersistentVolumeClaim", true) => agent.reclaim(&object).await,
                _ => Ok(()),
            };
            if let Err(error) = outcome {
                tracing::debug!("the stand-in node skipped a {kind}: {error:#}");
            }
        });
        handled.await;
    }

    async fn run_pod(&self, pod: &Value) -> Result<()> {
        let path = path("pods", pod);
        if pod["metadata"]["deletionGracePeriodSeconds"]
            .as_u64()
            .is_some_and(|grace| grace > 0)
        {
            return self.cluster.remove(&path).await.map(drop);
        }
        if matches!(
            pod["status"]["phase"].as_str(),
            Some("Succeeded" | "Failed")
        ) {
            return Ok(());
        }
        let status = self.rules.with(|rules| {
            let rules = rules
                .get(metadata(pod, "namespace"))
                .map_or(&[][..], Vec::as_slice);
            pod_status(pod, |image| {
                let rule = rules.iter().rfind(|(part, _)| image.contains(part));
                rule.map_or(PodBehaviour::Ready, |(_, behaviour)| *behaviour)
            })
        });
        self.report(&path, pod, status).await
    }

    async fn give_address(&self, service: &Value) -> Result<()> {
        if service["spec"]["type"] != "LoadBalancer" {
            return Ok(());
        }
        let status = json!({"loadBalancer": {"ingress": [{"ip": "127.65.0.1"}]}});
        self.report(&path("services", service), service, status)
            .await
    }

    /// Makes a volume for the claim. The real controller manager then binds the two.
    async fn provision(&self, claim: &Value) -> Result<()> {
        let spec = &claim["spec"];
        let uid = metadata(claim, "uid");
        if spec["volumeName"].is_string() {
            return Ok(());
        }
        let volume = json!({
            "metadata": {"name": format!("pvc-{uid}")},
            "spec": {
                "capacity": spec["resources"]["requests"],
                "accessModes": spec["accessModes"],
                "volumeMode": spec["volumeMode"],
                "storageClassName": spec["storageClassName"],
                "csi": {"driver": NAME, "volumeHandle": uid},
                "claimRef": {
                    "namespace": metadata(claim, "namespace"),
                    "name": metadata(claim, "name"),
                    "uid": uid,
                },
            },
        });
        self.cluster
            .post("/api/v1/persistentvolumes", &volume)
            .await
            .map(drop)
    }

    async fn reclaim(&self, claim: &Value) -> Result<()> {
        let volume = format!("/api/v1/persistentvolumes/pvc-{}", metadata(claim, "uid"));
        self.cluster.remove(&volume).await.map(drop)
    }

    async fn report(&self, path: &str, object: &Value, status: Value) -> Result<()> {
        if differences(&status, &object["status"]).is_empty() {
            return Ok(());
        }
        self.cluster
            .merge(&format!("{path}/status"), &json!({"status": status}))
            .await
    }
}

fn metadata<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

fn path(plural: &str, object: &Value) -> String {
    let namespace = metadata(object, "namespace");
    let name = metadata(object, "name");
    format!("/api/v1/namespaces/{namespace}/{plural}/{name}")
}
