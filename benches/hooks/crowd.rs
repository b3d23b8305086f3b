//! An idle hook on an empty cluster, and on one that is full of others' objects.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kubecharm::sandbox::Model;
use serde_json::{Map, Value, json};

use crate::{
    NAMESPACE,
    charms::hooks_of,
    model_of_its_own,
    table::{Sample, Table, Task},
    work::Work,
};

const OTHERS: usize = 10_000;

pub async fn contest(work: &Work, runs: usize) -> Result<Table> {
    let models = [
        ("kubecharm", model_of_its_own().await?),
        ("Beside 10,000 objects", model_of_its_own().await?),
        ("The same, pods elsewhere", model_of_its_own().await?),
    ];
    for (_, model) in &models {
        model
            .deploy(&work.kubecharm, None, &Map::new(), true, 1)
            .await?;
    }
    fill(&models[1].1, NAMESPACE).await?;
    fill(&models[2].1, "kube-public").await?;
    let mut table = Table::default();
    let hooks = [(work.name.as_str(), 0, "config-changed")];
    for _ in 0..runs {
        for (contender, model) in &models {
            let ran = hooks_of(model, &work.name, model.run_hooks(&hooks)).await?;
            table.add(Task::Idle, contender, Sample::of_hooks(&ran, false)?);
        }
    }
    Ok(table)
}

/// With kinds that charms have too, and in the model's own namespace. The pods may be in another.
async fn fill(model: &Model, pods_namespace: &str) -> Result<()> {
    let applies = stream::iter(0..OTHERS).map(async |number| {
        model
            .cluster()
            .apply(&other(number, pods_namespace), "others")
            .await
            .map(drop)
    });
    applies.buffer_unordered(16).try_collect().await
}

fn other(number: usize, pods_namespace: &str) -> Value {
    let mut object = match number % 10 {
        0 => json!({"kind": "Pod", "spec": {"containers": [{"name": "main", "image": "other"}]}}),
        1 | 2 => json!({"kind": "ClusterRole", "apiVersion": "rbac.authorization.k8s.io/v1"}),
        3 | 4 => json!({"kind": "ServiceAccount"}),
        5 | 6 => json!({"kind": "Secret", "stringData": {"key": "value"}}),
        _ => json!({"kind": "ConfigMap", "data": {"key": "value"}}),
    };
    if object["apiVersion"].is_null() {
        object["apiVersion"] = "v1".into();
    }
    object["metadata"] = json!({"name": format!("other-{number}"), "labels": {"app": "other"}});
    if object["kind"] == "Pod" {
        object["metadata"]["namespace"] = pods_namespace.into();
    }
    object
}
