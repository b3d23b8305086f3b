//! Pausing an application, and restarting its workloads.

use jiff::Timestamp;
use serde_json::json;

use super::{Engine, ObjectId, Problem, concurrently, inventory::Store, problem::Result};

/// Not our own manager, whose next apply would drop the annotation and so roll the pods again.
const RESTART_MANAGER: &str = "kubecharm-restart";

impl Engine {
    /// While an application is paused, a reconcile applies, repairs and prunes nothing.
    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        let mut store = Store::load(self).await?;
        if store.is_lost() {
            store.inventory.rebuild(self).await?;
        }
        store.inventory.paused = paused;
        store.save().await
    }

    /// Rolls every workload as `kubectl rollout restart` does, and returns them.
    pub async fn restart(&self) -> Result<Vec<ObjectId>> {
        let (mut store, discovery) = (Store::load(self).await?, self.cluster.discovery().await?);
        if store.inventory.paused {
            return Err(Problem::paused());
        }
        let now = Timestamp::now();
        let template =
            json!({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": now}}});
        let workloads = store.inventory.objects.iter().filter(|(id, _)| {
            let is_jujus = self.under_juju && self.owner.is_jujus(id);
            matches!(
                id.group_kind(),
                ("apps", "Deployment" | "StatefulSet" | "DaemonSet")
            ) && !is_jujus
        });
        let restarts = workloads.map(async |(id, entry)| {
            let Some(api) = self.api(&discovery, id, &entry.traits.version) else {
                return Ok(None);
            };
            let live = api
                .get(&id.name)
                .await?
                .filter(|live| entry.describes(&live.metadata, &self.owner));
            let Some(live) = live else { return Ok(None) };
            let patch =
                json!({"metadata": {"uid": live.metadata.uid}, "spec": {"template": template}});
            api.merge(&id.name, &patch, RESTART_MANAGER)
                .await
                .map_err(|error| Problem::from(error).about(id))?;
            Ok(Some(id.clone()))
        });
        let restarted = concurrently(restarts)
            .await
            .into_iter()
            .filter_map(Result::transpose)
            .collect::<Result<Vec<_>>>()?;
        if !restarted.is_empty() {
            store.inventory.changed = Some(now);
            store.save().await?;
        }
        Ok(restarted)
    }
}
