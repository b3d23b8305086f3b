//! What the server alone takes: creating the same children, with bodies ready beforehand.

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
    let requests = stage
        .notebooks
        .iter()
        .flat_map(children)
        .map(|(path, body)| {
            Request::post(path)
                .header("content-type", "application/json")
                .body(body.to_string().into_bytes())
        });
    let (requests, client) = (
        requests.collect::<Result<Vec<_>, _>>()?,
        stage.control_plane.cluster().client(),
    );
    quiet().await?;
    let start = Instant::now();
    let replies = stream::iter(requests)
        .map(|request| client.request_text(request))
        .buffer_unordered(16);
    replies.try_collect::<Vec<_>>().await?;
    stage
        .observer
        .convergence(start, |seen| &seen.ready_stateful_sets)
        .await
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
