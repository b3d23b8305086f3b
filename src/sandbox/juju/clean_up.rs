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
        let release = json!({"metadata": {"finalizers": null}});
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(|v| v.as_str())
                .unwrap_or_default()
        };
        if object["kind"] == "CustomResourceDefinition" {
            let root = format!(
                "/apis/{}/{}",
                text("/spec/group"),
                text("/status/storedVersions/0")
            );
            let plural = text("/spec/names/plural");
            for instance in self.cluster.items(&format!("{root}/{plural}")).await? {
                let name = instance["metadata"]["name"].as_str().unwrap_or_default();
                let path = match instance["metadata"]["namespace"].as_str() {
                    Some(namespace) => format!("{root}/namespaces/{namespace}/{plural}/{name}"),
                    None => format!("{root}/{plural}/{name}"),
                };
                self.cluster.merge(&path, &release).await?;
            }
        } else {
            self.cluster.merge(path, &release).await?;
        }
        ensure!(
            self.cluster.read(path).await?.is_none(),
            "{path} will not go away"
        );
        Ok(())
    }
}
