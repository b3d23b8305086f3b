//! Which objects would take a volume, a claim or other data with them, through garbage collection.

use std::collections::HashMap;

use tokio::sync::Mutex;

use crate::{
    cluster::{Metadata, Query, Resource},
    engine::{
        Engine, ObjectId, Problem, concurrently, definitions,
        id::{CRD, NAMESPACE},
        problem::Result,
    },
};

/// For the UID of every direct or indirect owner of a volume, one such volume.
type Owners = HashMap<String, ObjectId>;

/// The owners of volumes, read once for each namespace and once for the whole cluster.
pub struct Volumes<'a> {
    engine: &'a Engine,
    by_scope: Mutex<HashMap<Option<String>, Result<Owners>>>,
}

impl<'a> Volumes<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, by_scope: Mutex::default() }
    }

    /// A volume, a claim, a Namespace or a CRD with instances that deleting the object would delete.
    pub async fn owned_by(&self, id: &ObjectId, object: &Metadata) -> Result<Option<ObjectId>> {
        let mut known = self.by_scope.lock().await;
        if !known.contains_key(&id.namespace) {
            known.insert(id.namespace.clone(), self.owners(id.namespace.as_deref()).await);
        }
        known[&id.namespace].as_ref().map(|owners| owners.get(&object.uid).cloned()).map_err(Problem::clone)
    }

    /// A namespaced object can own only its own namespace's claims, and a cluster-scoped one anything.
    async fn owners(&self, namespace: Option<&str>) -> Result<Owners> {
        let cluster = &self.engine.cluster;
        let mut kinds = vec![Resource::well_known("", "PersistentVolumeClaim", true)];
        if namespace.is_none() {
            let cluster_scoped = [("", "PersistentVolume"), NAMESPACE, CRD];
            kinds.extend(cluster_scoped.map(|(group, kind)| Resource::well_known(group, kind, false)));
        }
        let lists =
            concurrently(kinds.iter().map(async |kind| cluster.api(kind, namespace).list(&Query::default()).await))
                .await;
        let (discovery, mut dependents) = (cluster.discovery().await?, Vec::new());
        for (kind, listed) in kinds.iter().zip(lists) {
            for live in listed?.into_iter().filter(|live| !live.metadata.owner_references.is_empty()) {
                let id = ObjectId::of(kind, &live);
                let is_empty = match definitions::served_by(&discovery, &id.name).next().filter(|_| id.is(CRD)) {
                    Some(defined) => cluster.api(defined, None).first(1).await.is_ok_and(|page| page.is_empty()),
                    None => false,
                };
                dependents.extend((!is_empty).then_some((id, live.metadata)));
            }
        }

        let mut owners = Owners::new();
        while let Some((volume, dependent)) = dependents.pop() {
            for reference in &dependent.owner_references {
                if owners.insert(reference.uid.clone(), volume.clone()).is_some() {
                    continue;
                }
                match discovery.preferred(reference.group(), &reference.kind) {
                    Some(kind) => {
                        let owner = cluster.api(kind, dependent.namespace.as_deref()).get(&reference.name).await?;
                        dependents.extend(owner.map(|owner| (volume.clone(), owner.metadata)));
                    }
                    None if discovery.stale_groups().contains(reference.group()) => {
                        return Err(Problem::pending(format!("the owner of {volume} cannot be read")));
                    }
                    None => {}
                }
            }
        }
        Ok(owners)
    }
}
