//! Reading many objects with a number of requests that grows with kinds and namespaces, not objects.

use std::collections::{HashMap, HashSet};

use crate::{
    cluster::{
        self, Api, Class, Cluster, Discovery, Live, Query, View, concurrently_up_to, kinds::CRD,
    },
    engine::model::{Application, Cause, ObjectId, Problem, Result, Target},
};

/// Up to this many objects of one kind and namespace are read by name. More are listed, for which the server
/// goes through everyone's.
const MOST_BY_NAME: usize = 16;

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

/// Reads each target into its `live`, which is `None` also if its kind cannot be read yet.
pub async fn read_targets(
    app: &Application,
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
    let found = read_all(app, &reads, freshness).await?;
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
    app: &Application,
    reads: &[Read<'_>],
    freshness: Freshness,
) -> Result<Vec<Found>> {
    let discovery = app.cluster.discovery().await?;
    let batches = batches(reads);
    // With a closure here, the compiler cannot prove that this future is `Send`.
    let mut requests = Vec::new();
    for batch in &batches {
        let batch: Vec<_> = batch.iter().map(|at| &reads[*at]).collect();
        requests.push(fetch(app, &discovery, batch, freshness));
    }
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

/// What the requests for one batch find, by name.
async fn fetch(
    app: &Application,
    discovery: &Discovery,
    batch: Vec<&Read<'_>>,
    freshness: Freshness,
) -> Result<HashMap<String, Live>, Unread> {
    let first = batch[0];
    let Some(api) = api_for(&app.cluster, discovery, first.id, first.version) else {
        return Err(Unread::NotServed);
    };
    let api = api.view(first.view);
    let objects = if batch.len() > 1 {
        list(&api, &app.owner.label, &batch).await
    } else if freshness == Freshness::CachedDefinitions && first.id.is(CRD) {
        api.get_cached(&first.id.name).await.map(Vec::from_iter)
    } else {
        api.get(&first.id.name).await.map(Vec::from_iter)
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

/// Lists by our label, so that others' objects cost nothing unless many of ours lack it or are missing.
async fn list(api: &Api, label: &str, batch: &[&Read<'_>]) -> cluster::Result<Vec<Live>> {
    let mut objects = api.list(&Query::labels(label)).await?;
    let marked: HashSet<_> = objects.iter().map(|live| &live.metadata.name).collect();
    let mut others: Vec<_> = batch.iter().map(|read| &read.id.name).collect();
    others.retain(|name| !marked.contains(name));
    if others.len() > MOST_BY_NAME {
        return api.list(&Query::default()).await;
    }
    for name in others {
        objects.extend(api.get(name).await?);
    }
    Ok(objects)
}
