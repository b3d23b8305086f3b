//! The labels that a relation puts on Juju's own pod and Service, as a service mesh does.
//!
//! Changing them replaces every pod, perhaps in mid-hook. So a label is recorded before it is set, and
//! forgotten only once it is gone. The record is the one that Python charms keep, so theirs is taken over.

use serde_json::{Map, Value, json};

use crate::{
    cluster::{
        Api, Cluster, GroupKind, View,
        kinds::{CONFIG_MAP, SERVICE, STATEFUL_SET},
    },
    engine::{Cause, Owner, Problem, marks::LABELS_MANAGER},
    render::{InterfaceUse, Renderer},
};

type Labels = Map<String, Value>;

/// Each of Juju's objects that gets them, and where it has them.
const BEARERS: [(GroupKind, &[&str]); 2] = [
    (SERVICE, &["metadata", "labels"]),
    (STATEFUL_SET, &["spec", "template", "metadata", "labels"]),
];

/// The labels that relations ask for. `None` if the charm has no say in them, or the other side has yet
/// to name them.
pub fn wanted(renderer: &Renderer) -> Result<Option<Labels>, Problem> {
    let mut wanted = None;
    for used in InterfaceUse::all(renderer).filter(|_| renderer.charm.spec.has_workloads()) {
        let Some(source) = &used.interface.pod_labels else {
            continue;
        };
        if used.relations().iter().any(|each| each["ready"] != true) {
            return Ok(None);
        }
        let outputs = used.for_each_ready(source, renderer.scope());
        let labels: Labels = outputs
            .map_err(Problem::in_charm)?
            .into_iter()
            .flatten()
            .collect();
        let is_jujus =
            |key: &str| key.starts_with("app.kubernetes.io/") || key.contains("juju.is/");
        if labels
            .iter()
            .any(|(key, value)| is_jujus(key) || !value.is_string())
        {
            return Err(Problem::blocked(format!(
                "relation `{}` asks for a label that is Juju's own, or is no text",
                used.name
            )));
        }
        wanted.get_or_insert_with(Labels::new).extend(labels);
    }
    Ok(wanted)
}

/// Sets `wanted` on Juju's Service and pod template, and removes the other labels that were recorded.
pub async fn converge(cluster: &Cluster, owner: &Owner, wanted: &Labels) -> Result<(), Problem> {
    let api_of = |kind| {
        cluster
            .api_of(kind, Some(&owner.namespace))
            .view(View::Whole)
    };
    let records = api_of(CONFIG_MAP);
    let name = format!("juju-service-mesh-{}-labels", owner.app);
    let mut record = match records.get(&name).await.map_err(Problem::from) {
        // An application that was never trusted has set none.
        Err(problem) if problem.cause == Cause::Forbidden && wanted.is_empty() => return Ok(()),
        record => record?,
    };
    let text = record
        .as_ref()
        .and_then(|record| record["data"]["labels"].as_str());
    let recorded: Labels = serde_json::from_str(text.unwrap_or_default()).unwrap_or_default();
    let data = |labels: &Labels| json!({"metadata": {"name": name}, "data": {"labels": json!(labels).to_string()}});

    let mut both = recorded.clone();
    both.extend(wanted.clone());
    if both != recorded {
        record = Some(match record {
            Some(_) => records.merge(&name, &data(&both), LABELS_MANAGER).await?,
            None => records.create(&data(&both), LABELS_MANAGER).await?,
        });
    }
    let Some(record) = record else {
        return Ok(());
    };
    let mut changes: Labels = both.keys().map(|key| (key.clone(), Value::Null)).collect();
    changes.extend(wanted.clone());
    for (kind, path) in BEARERS {
        let changed = relabel(&api_of(kind), &owner.app, path, &changes).await;
        changed.map_err(|problem| problem.about(format!("{}/{}", kind.1, owner.app)))?;
    }
    if wanted.is_empty() {
        records.delete(&record.metadata).await?;
    } else if both != *wanted {
        records.merge(&name, &data(wanted), LABELS_MANAGER).await?;
    }
    Ok(())
}

async fn relabel(api: &Api, name: &str, path: &[&str], changes: &Labels) -> Result<(), Problem> {
    let Some(live) = api.get(name).await? else {
        return Ok(());
    };
    let live = live.to_json();
    let current = path.iter().fold(&live, |value, key| &value[key]);
    if changes.iter().all(|(key, value)| current[key] == *value) {
        return Ok(());
    }
    let patch = path
        .iter()
        .rfold(json!(changes), |inner, key| json!({*key: inner}));
    api.merge(name, &patch, LABELS_MANAGER).await?;
    tracing::info!(
        "changed the labels of Juju's {}",
        live["kind"].as_str().unwrap_or(name)
    );
    Ok(())
}
