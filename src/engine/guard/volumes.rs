//! Which objects would take a volume, a claim or other data with them, through garbage collection.

use std::collections::HashMap;

use tokio::sync::Mutex;

use crate::{
    cluster::{Class, Metadata, Query, Resource},
    engine::{
        Engine, ObjectId, Problem, concurrently, definitions,
        id::{CRD, NAMESPACE},
        problem::Result,
    },
};

#[derive(Default)]
struct Owners {
    /// For the UID of every direct or indirect owner of a volume, one such volume.
    by_uid: HashMap<String, ObjectId>,
    /// Why the owners above some owner are unknown.
    doubt: Option<Problem>,
}

/// The owners of volumes, read once for each namespace and once for the whole cluster.
pub struct Volumes<'a> {
    engine: &'a Engine,
    by_scope: Mutex<HashMap<Option<String>, Result<Owners>>>,
}

impl<'a> Volumes<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            by_scope: Mutex::default(),
        }
    }

    /// A volume, a claim, a Namespace or a CRD with instances that deleting the object would delete.
    pub async fn owned_by(&self, id: &ObjectId, object: &Metadata) -> Result<Option<ObjectId>> {
        let mut known = self.by_scope.lock().await;
        if !known.contains_key(&id.namespace) {
            known.insert(
                id.namespace.clone(),
                self.owners(id.namespace.as_deref()).await,
            );
        }
        let Owners { by_uid, doubt } = known[&id.namespace].as_ref().map_err(Problem::clone)?;
        match (by_uid.get(&object.uid), doubt) {
            (None, Some(doubt)) if id.is_custom() || id.is(("batch", "CronJob")) => {
                Err(doubt.clone())
            }
            (volume, _) => Ok(volume.cloned()),
        }
    }

    /// A namespaced object can own only its own namespace's claims, and a cluster-scoped one anything.
    async fn owners(&self, namespace: Option<&str>) -> Result<Owners> {
        let cluster = &self.engine.cluster;
        let mut kinds = vec![Resource::well_known("", "PersistentVolumeClaim", true)];
        if namespace.is_none() {
            let cluster_scoped = [("", "PersistentVolume"), NAMESPACE, CRD];
            kinds.extend(
                cluster_scoped.map(|(group, kind)| Resource::well_known(group, kind, false)),
            );
        }
        let lists = concurrently(
            kinds
                .iter()
                .map(async |kind| cluster.api(kind, namespace).list(&Query::default()).await),
        )
        .await;
        let (discovery, mut dependents) = (cluster.discovery().await?, Vec::new());
        for (kind, listed) in kinds.iter().zip(lists) {
            for live in listed?
                .into_iter()
                .filter(|live| !live.metadata.owner_references.is_empty())
            {
                let id = ObjectId::of(kind, &live);
                let is_empty = match definitions::served_by(&discovery, &id.name)
                    .next()
                    .filter(|_| id.is(CRD))
                {
                    Some(defined) => cluster
                        .api(defined, None)
                        .first(1)
                        .await
                        .is_ok_and(|page| page.is_empty()),
                    None => false,
                };
                dependents.extend((!is_empty).then_some((id, live.metadata)));
            }
        }

        let mut owners = Owners::default();
        while let Some((volume, dependent)) = dependents.pop() {
            for reference in &dependent.owner_references {
                if owners
                    .by_uid
                    .insert(reference.uid.clone(), volume.clone())
                    .is_some()
                {
                    continue;
                }
                match discovery.preferred(reference.group(), &reference.kind) {
                    Some(kind) => {
                        // A controller may list the kinds that it watches, but need not be allowed to get them.
                        match cluster
                            .api(kind, dependent.namespace.as_deref())
                            .list(&Query::named(&reference.name))
                            .await
                        {
                            Ok(found) => dependents.extend(
                                found
                                    .into_iter()
                                    .map(|owner| (volume.clone(), owner.metadata)),
                            ),
                            // Nor need it read a tenant's other kinds, which none of its built-in children spawn.
                            Err(error)
                                if error.class == Class::Forbidden
                                    && self.engine.parent.is_some()
                                    && !matches!(&*kind.kind, "Pod" | "ReplicaSet") =>
                            {
                                owners.doubt = Some(error.into());
                            }
                            Err(error) => return Err(error.into()),
                        }
                    }
                    None if discovery.stale_groups().contains(reference.group()) => {
                        return Err(Problem::pending(format!(
                            "the owner of {volume} cannot be read"
                        )));
                    }
                    None => {}
                }
            }
        }
        Ok(owners)
    }
}
