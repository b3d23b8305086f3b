//! Reading many objects with a number of requests that grows with kinds and namespaces, not objects.

use std::collections::HashMap;

use serde_json::json;

use crate::engine::{
    Cause, Engine, ObjectId, Problem, concurrently_up_to,
    id::{CRD, SECRET},
    inventory::Inventory,
    planner::Target,
    problem::Result,
};
use crate::{
    cluster::{Api, Class, Discovery, Live, Query, View},
    render::Redactor,
};

/// Up to this many objects of one kind and namespace are read by name. More are listed.
const MOST_BY_NAME: usize = 8;

/// Each request in flight needs its own connection, and a read is quicker than a TLS handshake.
const CONNECTIONS: usize = 6;

/// One object to read.
pub struct Read<'a> {
    pub id: &'a ObjectId,
    /// The version to read it at, if that is served.
    pub version: &'a str,
    pub view: View,
}

/// What a read found. `Ok(None)` is only ever the server's word that the object does not exist.
pub type Found = Result<Option<Live>, Unread>;

#[derive(Clone)]
pub enum Unread {
    /// No version of the kind is served.
    NotServed,
    Failed(Problem),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Consistent,
    /// CRDs may come from the server's cache, as decoding a large one afresh takes it many milliseconds.
    CachedDefinitions,
}

impl Engine {
    /// The API for an object, at `version` or else at any served one.
    pub(in crate::engine) fn api(
        &self,
        discovery: &Discovery,
        id: &ObjectId,
        version: &str,
    ) -> Option<Api> {
        Some(self.cluster.api(
            discovery.nearest(&id.group, version, &id.kind)?,
            id.namespace.as_deref(),
        ))
    }

    /// Sets each target's `live`.
    pub(in crate::engine) async fn read_targets(
        &self,
        targets: Vec<&mut Target>,
        freshness: Freshness,
    ) -> Result<()> {
        let reads = targets.iter().map(|target| Read {
            id: &target.id,
            version: &target.traits.version,
            view: target.view(),
        });
        let found = self.read_all(&reads.collect::<Vec<_>>(), freshness).await?;
        for (target, found) in targets.into_iter().zip(found) {
            target.live = match found {
                Ok(live) => live,
                Err(Unread::NotServed) => None,
                // A conversion webhook that is down must not keep us from repairing its backend.
                Err(Unread::Failed(problem)) if problem.cause == Cause::Pending => None,
                Err(Unread::Failed(problem)) => return Err(problem.about(&target.id)),
            };
        }
        Ok(())
    }

    /// Teaches `redactor` the values that the inventory's Secrets hold now, which no template need give.
    pub(in crate::engine) async fn learn_secrets(
        &self,
        inventory: &Inventory,
        redactor: &Redactor,
    ) -> Result<()> {
        let secrets = inventory.objects.keys().filter(|id| id.is(SECRET));
        let reads: Vec<_> = secrets
            .map(|id| Read {
                id,
                version: "v1",
                view: View::Whole,
            })
            .collect();
        for found in self.read_all(&reads, Freshness::Consistent).await? {
            match found {
                Ok(Some(secret)) => {
                    redactor.learn_secret(&json!({"kind": "Secret", "data": secret["data"]}))
                }
                Err(Unread::Failed(problem)) => return Err(problem),
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads each object, and returns what was found in the same order.
    pub(in crate::engine) async fn read_all(
        &self,
        reads: &[Read<'_>],
        freshness: Freshness,
    ) -> Result<Vec<Found>> {
        let discovery = self.cluster.discovery().await?;
        let mut groups: HashMap<_, Vec<usize>> = HashMap::new();
        for (at, read) in reads.iter().enumerate() {
            groups
                .entry((
                    read.id.group_kind(),
                    &read.id.namespace,
                    read.version,
                    read.view,
                ))
                .or_default()
                .push(at);
        }
        let batches: Vec<_> = groups
            .values()
            .flat_map(|group| {
                group.chunks(if group.len() > MOST_BY_NAME {
                    group.len()
                } else {
                    1
                })
            })
            .collect();
        let answers = concurrently_up_to(
            CONNECTIONS,
            batches.iter().map(|batch| async {
                let Read { id, version, view } = reads[batch[0]];
                let api = self
                    .api(&discovery, id, version)
                    .ok_or(Unread::NotServed)?
                    .view(view);
                let objects = match batch.len() {
                    1 if id.is(CRD) && freshness == Freshness::CachedDefinitions => {
                        api.get_cached(&id.name).await.map(Vec::from_iter)
                    }
                    1 => api.get(&id.name).await.map(Vec::from_iter),
                    _ => api.list(&Query::default()).await,
                };
                objects.map_err(|error| match error.class {
                    Class::NotServed => Unread::NotServed,
                    _ => Unread::Failed(error.into()),
                })
            }),
        );
        let mut found: Vec<Found> = vec![Ok(None); reads.len()];
        for (batch, answer) in batches.iter().zip(answers.await) {
            let mut by_name = answer.map(|objects| {
                objects
                    .into_iter()
                    .map(|live| (live.metadata.name.clone(), live))
                    .collect::<HashMap<_, _>>()
            });
            for &at in *batch {
                found[at] = by_name
                    .as_mut()
                    .map(|objects| objects.remove(&reads[at].id.name))
                    .map_err(|why| why.clone());
            }
        }
        Ok(found)
    }
}
