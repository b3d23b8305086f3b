//! Pausing an application, and restarting its workloads.

use jiff::Timestamp;
use serde_json::json;

use super::{
    inventory::Store,
    model::{Application, Entry, ObjectId, Problem, Result, marks},
    observe::reads,
};
use crate::cluster::{
    concurrently,
    kinds::{DAEMON_SET, DEPLOYMENT, STATEFUL_SET},
};

/// Records in the inventory whether the application is paused.
pub async fn set_paused(app: &Application, paused: bool) -> Result<()> {
    let mut store = Store::load_or_rebuild(app).await?;
    store.inventory.paused = paused;
    store.save().await
}

/// Rolls the recorded Deployments, StatefulSets and DaemonSets, and returns them. Fails while paused.
pub async fn restart(app: &Application) -> Result<Vec<ObjectId>> {
    let mut store = Store::load(app).await?;
    if store.inventory.paused {
        return Err(Problem::paused());
    }
    let now = Timestamp::now();
    let workloads = store.inventory.objects.iter().filter(|(id, _)| {
        matches!(id.group_kind(), DEPLOYMENT | STATEFUL_SET | DAEMON_SET) && !app.is_jujus(id)
    });
    let mut restarted = Vec::new();
    for rolled in concurrently(workloads.map(|(id, entry)| roll(app, id, entry, now))).await {
        restarted.extend(rolled?);
    }
    if !restarted.is_empty() {
        store.inventory.changed = Some(now);
        store.save().await?;
    }
    Ok(restarted)
}

/// Restarts a workload and returns its identity, unless it is gone or is someone's namesake.
async fn roll(
    app: &Application,
    id: &ObjectId,
    entry: &Entry,
    now: Timestamp,
) -> Result<Option<ObjectId>> {
    let discovery = app.cluster.discovery().await?;
    let Some(api) = reads::api_for(&app.cluster, &discovery, id, &entry.declared.version) else {
        return Ok(None);
    };
    let live = match api.get(&id.name).await? {
        Some(live) if entry.describes(&live.metadata, &app.owner) => live,
        _ => return Ok(None),
    };
    let annotations = json!({"kubectl.kubernetes.io/restartedAt": now});
    let patch = json!({
        "metadata": {"uid": live.metadata.uid},
        "spec": {"template": {"metadata": {"annotations": annotations}}},
    });
    match api.merge(&id.name, &patch, marks::RESTART_MANAGER).await {
        Ok(_) => Ok(Some(id.clone())),
        Err(error) => Err(Problem::from(error).about(id)),
    }
}
