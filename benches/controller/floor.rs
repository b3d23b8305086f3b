//! What the server alone takes: creating the same children, and then writing each notebook's status once.
//! The bodies are ready beforehand.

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

pub async fn converge(stage: &Stage) -> Result<Sample> {
    let (mut creations, mut statuses) = (Vec::new(), Vec::new());
    for notebook in &stage.notebooks {
        for (path, body) in children(notebook) {
            let request = Request::post(path).header("content-type", "application/json");
            creations.push(request.body(body.to_string().into_bytes())?);
        }
        statuses.push(status(notebook)?);
    }
    let observer = &stage.observer;
    quiet().await?;
    let start = Instant::now();
    send(stage, creations).await?;
    observer
        .convergence(start, |seen| &seen.ready_stateful_sets)
        .await?;
    send(stage, statuses).await?;
    observer
        .convergence(start, |seen| &seen.ready_notebooks)
        .await
}

async fn send(stage: &Stage, requests: Vec<Request<Vec<u8>>>) -> Result<()> {
    let client = stage.control_plane.cluster().client();
    let replies = stream::iter(requests)
        .map(|request| client.request_text(request))
        .buffer_unordered(16);
    replies.try_collect::<Vec<_>>().await?;
    Ok(())
}

fn status(notebook: &Notebook) -> Result<Request<Vec<u8>>> {
    let Notebook {
        name, namespace, ..
    } = notebook;
    let path = format!("/apis/kubeflow.org/v1/namespaces/{namespace}/notebooks/{name}/status");
    let patch = json!({"status": {
        "readyReplicas": 1,
        "containerState": {"running": {}},
        "conditions": [{"type": "Running", "status": "True"}],
    }});
    let request = Request::patch(path).header("content-type", "application/merge-patch+json");
    Ok(request.body(patch.to_string().into_bytes())?)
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
    let stateful_set = json!({"metadata": metadata, "spec": {
        "replicas": 1,
        "selector": {"matchLabels": {"statefulset": name}},
        "template": {
            "metadata": {"labels": {"statefulset": name, "notebook-name": name}},
            "spec": {"securityContext": {"fsGroup": 100}, "containers": [container]},
        },
    }});
    let service = json!({"metadata": metadata, "spec": {
        "selector": {"statefulset": name},
        "ports": [{"name": format!("http-{name}"), "port": 80, "targetPort": 8888}],
    }});
    [
        (notebook.stateful_sets(), stateful_set),
        (notebook.services(), service),
    ]
}
