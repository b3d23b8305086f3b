//! A fresh control plane with notebooks on it, and no controller yet.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::Request;
use kubecharm::sandbox::ControlPlane;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{CHARM, KUBECHARM, observer::Observer};

const PER_NAMESPACE: usize = 50;

pub struct Notebook {
    pub name: String,
    pub namespace: String,
    pub uid: Value,
}

impl Notebook {
    pub fn container() -> Value {
        let requests = json!({"cpu": "500m", "memory": "1Gi"});
        json!({"name": "server", "image": "registry.example/jupyter:1", "resources": {"requests": requests}})
    }

    pub fn stateful_sets(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/statefulsets", self.namespace)
    }

    pub fn services(&self) -> String {
        format!("/api/v1/namespaces/{}/services", self.namespace)
    }
}

pub struct Stage {
    pub observer: Observer,
    pub control_plane: Arc<ControlPlane>,
    pub notebooks: Vec<Notebook>,
}

impl Stage {
    pub async fn new(size: usize) -> Result<Self> {
        let control_plane = ControlPlane::start(Path::new(KUBECHARM), false).await?;
        let cluster = control_plane.cluster();
        cluster.apply(&definition().await?, "bench").await?;
        let namespace_of = |number| format!("team-{}", number / PER_NAMESPACE);
        for name in (0..size).step_by(PER_NAMESPACE).map(namespace_of) {
            cluster
                .apply(
                    &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
                    "bench",
                )
                .await?;
        }
        let create = async |number| {
            let (name, namespace) = (format!("notebook-{number}"), namespace_of(number));
            let notebook = json!({
                "apiVersion": "kubeflow.org/v1",
                "kind": "Notebook",
                "metadata": {"name": name, "namespace": namespace},
                "spec": {"template": {"spec": {"containers": [Notebook::container()]}}},
            });
            let uid = cluster.apply(&notebook, "bench").await?["metadata"]["uid"].take();
            anyhow::Ok(Notebook {
                name,
                namespace,
                uid,
            })
        };
        let notebooks = stream::iter(0..size)
            .map(create)
            .buffered(16)
            .try_collect()
            .await?;
        Ok(Self {
            observer: Observer::start(cluster.client(), size).await?,
            control_plane,
            notebooks,
        })
    }

    /// From asking for the deletion of a notebook's Service until a watch shows the new one.
    pub async fn repair_time(&self, notebook: &Notebook) -> Result<Duration> {
        let request = Request::delete(format!("{}/{}", notebook.services(), notebook.name))
            .body(Vec::new())?;
        let start = Instant::now();
        self.control_plane
            .cluster()
            .client()
            .request_text(request)
            .await?;
        let back = self.observer.until(|seen| {
            seen.services
                .get(&notebook.name)
                .copied()
                .filter(|at| *at > start)
        });
        Ok(back.await? - start)
    }

    /// What must be alike for all contenders in the first notebook's children.
    pub async fn first_children(&self) -> Result<Value> {
        let (notebook, client) = (&self.notebooks[0], self.control_plane.cluster().client());
        let mut children = Vec::new();
        for collection in [notebook.stateful_sets(), notebook.services()] {
            let request =
                Request::get(format!("{collection}/{}", notebook.name)).body(Vec::new())?;
            let mut child: Value = client.request(request).await?;
            ensure!(
                child["metadata"]["ownerReferences"][0]["uid"] == notebook.uid,
                "a child has no owner: {child}"
            );
            child["spec"]
                .as_object_mut()
                .context("a child has no spec")?
                .retain(|key, _| !key.starts_with("clusterIP"));
            children.push(child["spec"].take());
        }
        Ok(children.into())
    }
}

async fn definition() -> Result<Value> {
    let output = Command::new(KUBECHARM)
        .args(["-C", CHARM, "render", "-o", "json"])
        .output()
        .await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let objects: Vec<Value> = serde_json::from_slice(&output.stdout)?;
    objects
        .into_iter()
        .find(|object| object["kind"] == "CustomResourceDefinition")
        .context("the charm has no CRD")
}
