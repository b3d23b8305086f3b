//! What the server alone takes, with the bodies ready beforehand.

use std::time::Instant;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use http::Request;
use serde_json::{Value, json};

use crate::{
    stage::{Notebook, Stage},
    table::Sample,
    timing::quiet,
};

#[derive(Clone, Copy)]
pub enum Floor {
    /// Creates every child, and writes each notebook's status once they are all ready.
    Bare,
    /// Makes a controller's writes: it applies a notebook's children, and gives it a first status too.
    WritesOnly,
}

/// Requests that are sent one after another.
type Series = Vec<Request<Vec<u8>>>;

impl Floor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bare => "Floor",
            Self::WritesOnly => "Writes only",
        }
    }

    pub async fn converge(self, stage: &Stage) -> Result<Sample> {
        let running = json!({
            "readyReplicas": 1,
            "containerState": {"running": {}},
            "conditions": [{"type": "Running", "status": "True"}],
        });
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for notebook in &stage.notebooks {
            match self {
                Self::Bare => first.extend(creations(notebook)?),
                Self::WritesOnly => first.push(first_pass(notebook)?),
            }
            last.push(vec![status(notebook, &running)?]);
        }
        let observer = &stage.observer;
        quiet().await?;
        let start = Instant::now();
        send(stage, first).await?;
        observer
            .convergence(start, |seen| &seen.ready_stateful_sets)
            .await?;
        send(stage, last).await?;
        observer
            .convergence(start, |seen| &seen.ready_notebooks)
            .await
    }
}

async fn send(stage: &Stage, all: Vec<Series>) -> Result<()> {
    let client = &stage.control_plane.cluster().client();
    let send_series = async |series: Series| {
        for request in series {
            client.request_text(request).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(all)
        .map(send_series)
        .buffer_unordered(16)
        .try_collect()
        .await
}

fn creations(notebook: &Notebook) -> Result<Vec<Series>> {
    let mut all = Vec::new();
    for (collection, body) in children(notebook) {
        let request = Request::post(collection).header("content-type", "application/json");
        all.push(vec![request.body(body.to_string().into_bytes())?]);
    }
    Ok(all)
}

fn first_pass(notebook: &Notebook) -> Result<Series> {
    let mut series = Vec::new();
    for (collection, body) in children(notebook) {
        let query = "fieldManager=bench&force=true&fieldValidation=Ignore";
        let request = Request::patch(format!("{collection}/{}?{query}", notebook.name))
            .header("content-type", "application/apply-patch+yaml");
        series.push(request.body(body.to_string().into_bytes())?);
    }
    let unready = json!({"readyReplicas": 0, "containerState": {}, "conditions": []});
    series.push(status(notebook, &unready)?);
    Ok(series)
}

fn status(notebook: &Notebook, status: &Value) -> Result<Request<Vec<u8>>> {
    let Notebook {
        name, namespace, ..
    } = notebook;
    let path = format!("/apis/kubeflow.org/v1/namespaces/{namespace}/notebooks/{name}/status");
    let request = Request::patch(path).header("content-type", "application/merge-patch+json");
    Ok(request.body(json!({"status": status}).to_string().into_bytes())?)
}

fn children(notebook: &Notebook) -> [(String, Value); 2] {
    let Notebook {
        name,
        namespace,
        uid,
    } = notebook;
    let metadata = json!({"name": name, "ownerReferences": [{
        "apiVersion": "kubeflow.org/v1", "kind": "Notebook", "name": name, "uid": uid, "controller": true,
    }]});
    let mut container = Notebook::container();
    container["workingDir"] = "/home/jovyan".into();
    container["ports"] = json!([{"name": "notebook-port", "containerPort": 8888}]);
    container["env"] =
        json!([{"name": "NB_PREFIX", "value": format!("/notebook/{namespace}/{name}")}]);
    let stateful_set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {
        "replicas": 1,
        "selector": {"matchLabels": {"statefulset": name}},
        "template": {
            "metadata": {"labels": {"statefulset": name, "notebook-name": name}},
            "spec": {"securityContext": {"fsGroup": 100}, "containers": [container]},
        },
    }});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {
        "selector": {"statefulset": name},
        "ports": [{"name": format!("http-{name}"), "port": 80, "targetPort": 8888}],
    }});
    [
        (notebook.stateful_sets(), stateful_set),
        (notebook.services(), service),
    ]
}
