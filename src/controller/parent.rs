//! Writing to the parent itself. Each write fails unless the parent is still as we saw it.

use serde_json::{Map, Value, json};

use crate::{
    cluster::{Api, Class, Cluster, Live, Resource, View},
    engine::{Engine, Problem},
};

pub struct ParentObject<'a> {
    /// As we last read or wrote it.
    pub live: Live,
    pub resource: &'a Resource,
    pub was_written: bool,
    cluster: Cluster,
    api: Api,
    manager: String,
}

impl<'a> ParentObject<'a> {
    /// Wraps the parent for writing as the engine's field manager.
    pub fn new(live: Live, resource: &'a Resource, engine: &Engine) -> Self {
        let cluster = engine.cluster().clone();
        Self {
            api: cluster
                .api(resource, live.metadata.namespace.as_deref())
                .view(View::Whole),
            manager: engine.owner().manager.clone(),
            was_written: false,
            live,
            resource,
            cluster,
        }
    }

    /// Whether the parent had this finalizer when we last read or wrote it.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.live
            .metadata
            .finalizers
            .iter()
            .any(|held| held == name)
    }

    /// Appends the finalizer with one patch, without checking whether it is there already.
    pub async fn add_finalizer(&mut self, name: &str) -> Result<(), Problem> {
        let mut finalizers = self.live.metadata.finalizers.clone();
        finalizers.push(name.to_owned());
        self.patch_metadata("finalizers", finalizers.into()).await
    }

    /// Takes the finalizer off with one patch, which may let a deleted parent go.
    pub async fn remove_finalizer(&mut self, name: &str) -> Result<(), Problem> {
        let mut finalizers = self.live.metadata.finalizers.clone();
        finalizers.retain(|held| held != name);
        self.patch_metadata("finalizers", finalizers.into()).await
    }

    /// Sets the parent's annotations with one patch. Null removes one.
    pub async fn annotate(&mut self, changes: Map<String, Value>) -> Result<(), Problem> {
        self.patch_metadata("annotations", changes.into()).await
    }

    /// Replaces the whole status through its subresource.
    pub async fn replace_status(&mut self, status: &Value) -> Result<(), Problem> {
        match self
            .api
            .replace_status(&self.live.metadata, status, &self.manager)
            .await
        {
            Ok(written) => self.note_write(written),
            Err(error) if error.class == Class::Invalid => {
                return Err(Problem::from(error).about("the status"));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn patch_metadata(&mut self, field: &str, value: Value) -> Result<(), Problem> {
        let seen = &self.live.metadata;
        let patch = json!({"metadata": {"resourceVersion": seen.resource_version, field: value}});
        let written = self.api.merge(&seen.name, &patch, &self.manager).await?;
        self.note_write(written);
        Ok(())
    }

    fn note_write(&mut self, written: Live) {
        self.cluster.remember(self.resource.group_kind(), &written);
        self.live = written;
        self.was_written = true;
    }
}
