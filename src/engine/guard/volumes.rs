//! Which objects would take a volume, a claim or other data with them, through garbage collection.

use std::collections::HashMap;

use tokio::sync::Mutex;

use crate::{
    cluster::{
        Class, Discovery, Metadata, Query, Resource, concurrently, group_of,
        kinds::{self, CLAIM, CRD, CRON_JOB, NAMESPACE, POD, REPLICA_SET, VOLUME},
    },
    engine::{
        model::{Application, ObjectId, Problem, Result},
        observe::definitions,
    },
};

/// The owners of volumes, read once for each namespace and once for the whole cluster.
pub struct Volumes<'a> {
    app: &'a Application,
    by_scope: Mutex<HashMap<Option<String>, Result<Owners>>>,
}

#[derive(Default)]
struct Owners {
    /// For the UID of every direct or indirect owner of a volume, one such volume.
    by_uid: HashMap<String, ObjectId>,
    /// Why the owners above some owner are unknown.
    doubt: Option<Problem>,
}

/// A volume, or one of its owners.
struct Dependent {
    volume: ObjectId,
    metadata: Metadata,
}

impl<'a> Volumes<'a> {
    pub fn new(app: &'a Application) -> Self {
        Self {
            app,
            by_scope: Mutex::default(),
        }
    }

    /// A volume, a claim, a Namespace or a CRD with instances that deleting the object would delete.
    pub async fn owned_by(&self, id: &ObjectId, object: &Metadata) -> Result<Option<ObjectId>> {
        let mut known = self.by_scope.lock().await;
        if !known.contains_key(&id.namespace) {
            let owners = self.owners(id.namespace.as_deref()).await;
            known.insert(id.namespace.clone(), owners);
        }
        let owners = known[&id.namespace].as_ref().map_err(Problem::clone)?;
        if let Some(volume) = owners.by_uid.get(&object.uid) {
            return Ok(Some(volume.clone()));
        }
        match &owners.doubt {
            Some(doubt) if id.is_custom() || id.is(CRON_JOB) => Err(doubt.clone()),
            _ => Ok(None),
        }
    }

    /// Whether an object of this namespace may own a volume through an owner that cannot be read.
    pub async fn is_in_doubt(&self, namespace: &Option<String>) -> bool {
        let known = self.by_scope.lock().await;
        matches!(
            known.get(namespace),
            Some(Ok(Owners { doubt: Some(_), .. }))
        )
    }

    /// Follows the owner references upwards from every volume.
    async fn owners(&self, namespace: Option<&str>) -> Result<Owners> {
        let discovery = self.app.cluster.discovery().await?;
        let mut dependents = self.owned_volumes(&discovery, namespace).await?;
        let mut owners = Owners::default();
        while let Some(Dependent { volume, metadata }) = dependents.pop() {
            for reference in &metadata.owner_references {
                if owners
                    .by_uid
                    .insert(reference.uid.clone(), volume.clone())
                    .is_some()
                {
                    continue;
                }
                let group = group_of(&reference.api_version);
                let Some(kind) = discovery.preferred(group, &reference.kind) else {
                    if discovery.stale_groups().contains(group) {
                        return Err(Problem::pending(format!(
                            "the owner of {volume} cannot be read"
                        )));
                    }
                    // A controller's list of kinds may be older than the owner's CRD.
                    if self.app.host.is_in_a_pass() {
                        let why = format!("the kind of the owner of {volume} is not known");
                        owners.doubt = Some(Problem::pending(why));
                    }
                    continue;
                };
                // A controller may list the kinds that it watches, but need not be allowed to get them.
                let api = self.app.cluster.api(kind, metadata.namespace.as_deref());
                match api.list(&Query::named(&reference.name)).await {
                    Ok(found) => {
                        for owner in found {
                            dependents.push(Dependent {
                                volume: volume.clone(),
                                metadata: owner.metadata,
                            });
                        }
                    }
                    Err(error)
                        if error.class == Class::Forbidden && self.may_lack_access_to(kind) =>
                    {
                        owners.doubt = Some(error.into());
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(owners)
    }

    /// A controller need not read a tenant's other kinds, which none of its built-in children spawn.
    fn may_lack_access_to(&self, kind: &Resource) -> bool {
        self.app.host.serves_a_tenant() && !matches!(kind.group_kind(), POD | REPLICA_SET)
    }

    /// A namespaced object can own only its own namespace's claims, and a cluster-scoped one anything.
    async fn owned_volumes(
        &self,
        discovery: &Discovery,
        namespace: Option<&str>,
    ) -> Result<Vec<Dependent>> {
        let mut kinds = vec![kinds::resource(CLAIM)];
        if namespace.is_none() {
            kinds.extend([VOLUME, NAMESPACE, CRD].map(kinds::resource));
        }
        let cluster = &self.app.cluster;
        let lists = kinds
            .iter()
            .map(async |kind| cluster.api(kind, namespace).list(&Query::default()).await);
        let mut volumes = Vec::new();
        for (kind, listed) in kinds.iter().zip(concurrently(lists).await) {
            for live in listed? {
                let volume = ObjectId::of(kind, &live);
                if !live.metadata.owner_references.is_empty()
                    && !self.is_empty_definition(discovery, &volume).await
                {
                    volumes.push(Dependent {
                        volume,
                        metadata: live.metadata,
                    });
                }
            }
        }
        Ok(volumes)
    }

    async fn is_empty_definition(&self, discovery: &Discovery, id: &ObjectId) -> bool {
        if !id.is(CRD) {
            return false;
        }
        let Some(kind) = definitions::served_by(discovery, &id.name).next() else {
            return false;
        };
        let page = self.app.cluster.api(kind, None).first(1).await;
        page.is_ok_and(|page| page.is_empty())
    }
}
