//! Simulates the scheduler, a kubelet, a volume provisioner and a load balancer.
//!
//! Nothing runs: it only writes the status that they would. The `kubelet` follows a scenario's `rules`,
//! and `pod_status` and `container` say what it reports at any moment.
//!
//! It is as awkward as a real node: a crash loop passes through every state, a failed mount shows only
//! as an event, and a deleted pod takes its time.

mod container;
mod kubelet;
mod object;
mod pod_status;
mod references;
mod rules;
mod volumes;

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
use object::{NAME, report};
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub(super) use self::rules::NodeSettings;
pub use self::rules::PodBehaviour;
use self::{kubelet::Kubelet, object::items};
use super::{Cluster, poll::until_ok};

const LONGEST_RUN: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Node {
    cluster: Cluster,
    kubelet: Kubelet,
    _watches: JoinSet<()>,
}

impl Node {
    /// Registers a ready Node, and tends the pods, claims and Services of every namespace until dropped.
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

        let kubelet = Kubelet::new(cluster.clone());
        let mut watches = JoinSet::new();
        watches.spawn(kubelet.clone().keep_time());
        for resource in [
            ApiResource::erase::<Pod>(&()),
            ApiResource::erase::<PersistentVolumeClaim>(&()),
            ApiResource::erase::<Service>(&()),
        ] {
            watches.spawn(watch(cluster.clone(), kubelet.clone(), resource));
        }
        Ok(Self {
            cluster,
            kubelet,
            _watches: watches,
        })
    }

    /// Makes the namespace's pods behave so, existing ones too. `scale` multiplies the kubelet's times.
    pub async fn set(&self, namespace: &str, settings: NodeSettings, scale: f64) -> Result<()> {
        ensure!(
            settings.pods.is_none() || settings.crash.is_none(),
            "give either `pods` or `crash`"
        );
        ensure!(
            settings.pods.is_some()
                || settings.crash.is_some()
                || settings.stop_after.is_some()
                || settings.strict_references.is_some(),
            "give `pods`, `crash`, `stop-after` or `strict-references`"
        );
        let run = settings.crash.as_ref().map(|crash| crash.after);
        ensure!(
            run.unwrap_or_default() <= LONGEST_RUN,
            "a crash's `after` is at most a day"
        );
        self.kubelet
            .add_rule(namespace, settings, scale.clamp(0.001, 100.0));
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        for pod in self.cluster.items(&pods).await? {
            self.kubelet.tend(&pod).await?;
        }
        // The next hook should see the change. Pods without a workload never add up; that is fine.
        let _ = until_ok(Duration::from_secs(3), || {
            self.workloads_agree(namespace, &pods)
        })
        .await;
        Ok(())
    }

    async fn workloads_agree(&self, namespace: &str, pods: &str) -> Result<()> {
        let cluster = self.cluster.in_namespace(namespace);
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
            let mut conditions = items(&pod["status"]["conditions"]).iter();
            pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.any(|each| each["type"] == "Ready" && each["status"] == "True")
        };
        let ready = cluster.items(pods).await?.iter().filter(is_ready).count();
        ensure!(counted == ready as u64, "the controllers lag behind");
        Ok(())
    }
}

async fn watch(cluster: Cluster, kubelet: Kubelet, resource: ApiResource) {
    let api = Api::<DynamicObject>::all_with(cluster.client(), &resource);
    let kind = resource.kind.as_str();
    let events = watcher::watcher(api, watcher::Config::default()).then(|event| async {
        if event.is_err() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        event
    });
    let (cluster, kubelet) = (&cluster, &kubelet);
    let handled = events.for_each_concurrent(16, |event| async move {
        let (object, is_gone) = match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => (json!(object), false),
            Ok(Event::Delete(object)) => (json!(object), true),
            _ => return,
        };
        let outcome = match (kind, is_gone) {
            ("Pod", false) => kubelet.tend(&object).await,
            ("Pod", true) => return kubelet.forget(&object),
            ("Service", false) => give_address(cluster, &object).await,
            ("PersistentVolumeClaim", false) => volumes::provision(cluster, &object).await,
            ("PersistentVolumeClaim", true) => volumes::reclaim(cluster, &object).await,
            _ => Ok(()),
        };
        if let Err(error) = outcome {
            tracing::debug!("the simulated node skipped a {kind}: {error:#}");
        }
    });
    handled.await;
}

async fn give_address(cluster: &Cluster, service: &Value) -> Result<()> {
    if service["spec"]["type"] != "LoadBalancer" {
        return Ok(());
    }
    let status = json!({"loadBalancer": {"ingress": [{"ip": "127.65.0.1"}]}});
    report(cluster, "services", service, status).await
}
