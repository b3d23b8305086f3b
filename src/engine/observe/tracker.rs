//! Following known objects by watch, with one watch for each kind and namespace.

use std::collections::HashMap;

use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use tokio::time::{Instant, timeout_at};

use crate::cluster::{self, Api, Change, Live, Query};
use crate::engine::{ObjectId, Problem, problem::Result};

/// An object to follow from the state in `live`.
pub struct Tracked {
    pub id: ObjectId,
    pub api: Api,
    pub live: Live,
}

pub struct Tracker {
    /// For each watch, its objects by name, with the newest revision seen.
    groups: Vec<HashMap<String, (ObjectId, u64)>>,
    changes: SelectAll<BoxStream<'static, (usize, cluster::Result<Change>)>>,
}

impl Tracker {
    pub fn new(objects: &[Tracked]) -> Self {
        let mut by_collection: HashMap<_, Vec<_>> = HashMap::new();
        for object in objects {
            by_collection
                .entry((object.id.group_kind(), &object.id.namespace))
                .or_default()
                .push(object);
        }
        let (mut groups, mut changes) = (Vec::new(), SelectAll::new());
        for (at, members) in by_collection.into_values().enumerate() {
            let revision = |member: &Tracked| member.live.metadata.revision();
            let query = if let [only] = members[..] {
                Query::named(&only.id.name)
            } else {
                Query::default()
            };
            let since = members
                .iter()
                .map(|member| revision(member))
                .min()
                .filter(|since| *since > 0);
            let watch = members[0]
                .api
                .watch(query, since.map(|since| since.to_string()));
            changes.push(watch.map(move |change| (at, change)).boxed());
            groups.push(
                members
                    .iter()
                    .map(|member| {
                        (
                            member.id.name.clone(),
                            (member.id.clone(), revision(member)),
                        )
                    })
                    .collect(),
            );
        }
        Self { groups, changes }
    }

    /// The objects that changed next, each as it is now or `None` if it is gone. It is cancel safe.
    pub async fn next(&mut self) -> Result<Vec<(ObjectId, Option<Live>)>> {
        let Some((at, change)) = self.changes.next().await else {
            return std::future::pending().await;
        };
        let group = &mut self.groups[at];
        let (live, exists) = match change? {
            Change::Snapshot(objects) => {
                let mut by_name: HashMap<_, _> = objects
                    .into_iter()
                    .map(|live| (live.metadata.name.clone(), live))
                    .collect();
                return Ok(group
                    .iter()
                    .map(|(name, (id, _))| (id.clone(), by_name.remove(name)))
                    .collect());
            }
            Change::Updated(live) => (live, true),
            Change::Deleted(live) => (live, false),
        };
        // The watch starts at its oldest member's revision, so it replays the past of the others.
        let news = group
            .get(&live.metadata.name)
            .filter(|(_, known)| live.metadata.revision() > *known);
        Ok(news
            .map(|(id, _)| (id.clone(), exists.then_some(live)))
            .into_iter()
            .collect())
    }
}

/// Waits until the objects are gone. Returns those that are not by `deadline`, each with the reason.
pub async fn until_gone(
    objects: Vec<Tracked>,
    deadline: Instant,
    mut on_gone: impl FnMut(ObjectId),
) -> Vec<(ObjectId, Problem)> {
    let mut tracker = Tracker::new(&objects);
    let mut left: HashMap<_, _> = objects
        .into_iter()
        .map(|object| (object.id, object.live))
        .collect();
    while !left.is_empty() {
        let changes = match timeout_at(deadline, tracker.next()).await {
            Ok(Ok(changes)) => changes,
            Ok(Err(problem)) => return left.into_keys().map(|id| (id, problem.clone())).collect(),
            Err(_) => break,
        };
        for (id, now) in changes {
            match (left.get_mut(&id), now) {
                (Some(known), Some(now)) if known.metadata.uid == now.metadata.uid => *known = now,
                (Some(_), _) => {
                    left.remove(&id);
                    on_gone(id);
                }
                (None, _) => {}
            }
        }
    }
    left.into_iter()
        .map(|(id, live)| (id, still_deleting(&live)))
        .collect()
}

pub fn still_deleting(live: &Live) -> Problem {
    match live.metadata.finalizers.as_slice() {
        [] => Problem::pending("it is still being deleted"),
        finalizers => Problem::pending(format!(
            "it is still being deleted, held by the finalizers {}",
            finalizers.join(", ")
        )),
    }
}
