//! Reading many objects with a number of requests that grows with kinds and namespaces, not objects.

use std::collections::HashMap;

use crate::{
    cluster::{Api, Class, Cluster, Discovery, Live, Query, View, concurrently_up_to, kinds::CRD},
    engine::model::{Cause, ObjectId, Problem, Result, Target},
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

/// The API for an object, at `version` or else at any served one.
pub fn api_for(
    cluster: &Cluster,
    discovery: &Discovery,
    id: &ObjectId,
    version: &str,
) -> Option<Api> {
    let resource = discovery.nearest(&id.group, version, &id.kind)?;
    Some(cluster.api(resource, id.namespace.as_deref()))
}

/// Sets each target's `live`.
pub async fn read_targets(
    cluster: &Cluster,
    targets: &mut [&mut Target],
    freshness: Freshness,
) -> Result<()> {
    let mut reads = Vec::new();
    for target in targets.iter() {
        reads.push(Read {
            id: &target.id,
            version: &target.declared.version,
            view: target.view(),
        });
    }
    let found = read_all(cluster, &reads, freshness).await?;
    for (target, found) in targets.iter_mut().zip(found) {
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

/// Reads each object, and returns what was found in the same order.
pub async fn read_all(
    cluster: &Cluster,
    reads: &[Read<'_>],
    freshness: Freshness,
) -> Result<Vec<Found>> {
    let discovery = cluster.discovery().await?;
    let batches = batches(reads);
    let requests = batches.iter().map(|batch| {
        let extent = if batch.len() == 1 {
            Extent::One(freshness)
        } else {
            Extent::Collection
        };
        fetch(cluster, &discovery, &reads[batch[0]], extent)
    });
    let answers = concurrently_up_to(CONNECTIONS, requests).await;

    let mut found: Vec<Found> = vec![Ok(None); reads.len()];
    for (batch, mut answer) in batches.into_iter().zip(answers) {
        for at in batch {
            found[at] = match &mut answer {
                Ok(by_name) => Ok(by_name.remove(&reads[at].id.name)),
                Err(why) => Err(why.clone()),
            };
        }
    }
    Ok(found)
}

/// The positions of the reads that each request serves.
fn batches(reads: &[Read]) -> Vec<Vec<usize>> {
    let mut collections: HashMap<_, Vec<usize>> = HashMap::new();
    for (at, read) in reads.iter().enumerate() {
        let collection = (
            read.id.group_kind(),
            &read.id.namespace,
            read.version,
            read.view,
        );
        collections.entry(collection).or_default().push(at);
    }
    let mut batches = Vec::new();
    for members in collections.into_values() {
        if members.len() > MOST_BY_NAME {
            batches.push(members);
        } else {
            batches.extend(members.into_iter().map(|at| vec![at]));
        }
    }
    batches
}

enum Extent {
    One(Freshness),
    /// Everything of the object's kind in its namespace.
    Collection,
}

/// What one request finds, by name.
async fn fetch(
    cluster: &Cluster,
    discovery: &Discovery,
    read: &Read<'_>,
    extent: Extent,
) -> Result<HashMap<String, Live>, Unread> {
    let Some(api) = api_for(cluster, discovery, read.id, read.version) else {
        return Err(Unread::NotServed);
    };
    let api = api.view(read.view);
    let name = &read.id.name;
    let objects = match extent {
        Extent::One(Freshness::CachedDefinitions) if read.id.is(CRD) => {
            api.get_cached(name).await.map(Vec::from_iter)
        }
        Extent::One(_) => api.get(name).await.map(Vec::from_iter),
        Extent::Collection => api.list(&Query::default()).await,
    };
    match objects {
        Ok(objects) => Ok(objects
            .into_iter()
            .map(|live| (live.metadata.name.clone(), live))
            .collect()),
        Err(error) if error.class == Class::NotServed => Err(Unread::NotServed),
        Err(error) => Err(Unread::Failed(error.into())),
    }
}
