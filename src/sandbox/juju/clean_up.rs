//! Frees a shared control plane of what one model left outside its namespace.

use anyhow::{Result, ensure};
use serde_json::json;

use super::Model;
use crate::sandbox::poll::{PATIENCE, until_ok};

impl Model {
    /// Deletes the cluster-scoped objects created through the proxy or [`Model::apply`], and waits
    /// until their names are free. Namespaces and volumes are deleted without waiting.
    pub async fn clean_up(&self) -> Result<()> {
        let mut paths = self.proxy.take_created();
        paths.append(&mut self.created.with(std::mem::take));
        for path in &paths {
            self.cluster.remove(path).await?;
        }
        for path in paths.iter().filter(|path| !path.starts_with("/api/")) {
            until_ok(PATIENCE, || self.hasten(path)).await?;
        }
        Ok(())
    }

    /// Succeeds once the object is gone. No controller runs here to honour a finalizer.
    async fn hasten(&self, path: &str) -> Result<()> {
        let Some(object) = self.cluster.read(path).await? else {
            return Ok(());
        };
        if object["kind"] == "CustomResourceDefinition" {
            self.cluster.release_instances(path).await?;
        } else {
            let release = json!({"metadata": {"finalizers": null}});
            self.cluster.merge(path, &release).await?;
        }
        ensure!(
            self.cluster.read(path).await?.is_none(),
            "{path} will not go away"
        );
        Ok(())
    }
}
