//! Following known objects by watch, with one watch for each kind and namespace.

use std::{collections::HashMap, time::Duration};

use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use tokio::time::{Instant, timeout_at};

use crate::{
    cluster::{self, Api, Change, Live, Query},
    engine::model::{ObjectId, Problem, Result},
};

/// An object to follow from the state in `live`.
pub struct Tracked {
    pub id: ObjectId,
    pub api: Api,
    pub live: Live,
}

/// News of a tracked object.
pub struct Update {
    pub id: ObjectId,
    /// `None` if it is gone.
    pub live: Option<Live>,
}

pub struct Tracker {
    /// For each watch, its objects by name.
    groups: Vec<HashMap<String, Member>>,
    /// Each change comes with the position of its watch.
    changes: SelectAll<BoxStream<'static, (usize, cluster::Result<Change>)>>,
}

struct Member {
    id: ObjectId,
    /// The revision that we started from.
    revision: u64,
}

impl Tracker {
    /// Follows `objects` from the states given. The watches open with the first call of [`Self::next`].
    pub fn new(objects: &[Tracked]) -> Self {
        let mut collections: HashMap<_, Vec<_>> = HashMap::new();
        for object in objects {
            let collection = (object.id.group_kind(), &object.id.namespace);
            collections.entry(collection).or_default().push(object);
        }
        let mut tracker = Self {
            groups: Vec::new(),
            changes: SelectAll::new(),
        };
        for members in collections.values() {
            tracker.watch(members);
        }
        tracker
    }

    fn watch(&mut self, objects: &[&Tracked]) {
        let mut members = HashMap::new();
        for object in objects {
            let member = Member {
                id: object.id.clone(),
                revision: object.live.metadata.revision(),
            };
            members.insert(object.id.name.clone(), member);
        }
        let query = match objects {
            [only] => Query::named(&only.id.name),
            _ => Query::default(),
        };
        let since = match members.values().map(|member| member.revision).min() {
            None | Some(0) => None,
            Some(oldest) => Some(oldest.to_string()),
        };
        let position = self.groups.len();
        let changes = objects[0].api.watch(query, since);
        self.changes
            .push(changes.map(move |change| (position, change)).boxed());
        self.groups.push(members);
    }

    /// The objects that changed next. It is cancel safe.
    pub async fn next(&mut self) -> Result<Vec<Update>> {
        let Some((position, change)) = self.changes.next().await else {
            return std::future::pending().await;
        };
        let members = &self.groups[position];
        let change = change?;
        let is_deletion = matches!(change, Change::Deleted(_));
        let live = match change {
            Change::Snapshot(objects) => return Ok(updates_from(objects, members)),
            Change::Updated(live) | Change::Deleted(live) => live,
        };
        let Some(member) = members.get(&live.metadata.name) else {
            return Ok(Vec::new());
        };
        // The watch starts at its oldest member's revision, so it replays the past of the others.
        if live.metadata.revision() <= member.revision {
            return Ok(Vec::new());
        }
        Ok(vec![Update {
            id: member.id.clone(),
            live: if is_deletion { None } else { Some(live) },
        }])
    }
}

fn updates_from(snapshot: Vec<Live>, members: &HashMap<String, Member>) -> Vec<Update> {
    let mut by_name = HashMap::new();
    for live in snapshot {
        by_name.insert(live.metadata.name.clone(), live);
    }
    let mut updates = Vec::new();
    for (name, member) in members {
        updates.push(Update {
            id: member.id.clone(),
            live: by_name.remove(name),
        });
    }
    updates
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
        let updates = match timeout_at(deadline, tracker.next()).await {
            Ok(Ok(updates)) => updates,
            Ok(Err(problem)) => return left.into_keys().map(|id| (id, problem.clone())).collect(),
            Err(_) => break,
        };
        for Update { id, live } in updates {
            let Some(known) = left.get_mut(&id) else {
                continue;
            };
            match live {
                Some(live) if live.metadata.uid == known.metadata.uid => *known = live,
                _ => {
                    left.remove(&id);
                    on_gone(id);
                }
            }
        }
    }
    left.into_iter()
        .map(|(id, live)| (id, still_deleting(&live)))
        .collect()
}

/// The pending problem of an object that is being deleted, naming the finalizers that hold it.
pub fn still_deleting(live: &Live) -> Problem {
    match live.metadata.finalizers.as_slice() {
        [] => Problem::pending("it is still being deleted"),
        [only] if only == "foregroundDeletion" => {
            Problem::pending("it is still being deleted, as its pods have not stopped yet")
        }
        finalizers => Problem::pending(format!(
            "it is still being deleted, held by the finalizers {}",
            finalizers.join(", ")
        )),
    }
}

/// Deletes the object with this `uid`, and waits until it and its pods have gone.
pub async fn delete_and_wait(api: &Api, id: &ObjectId, uid: &str, timeout: Duration) -> Result<()> {
    // Its status may have moved on since we read it, so only its identity is pinned.
    let live = match api.get(&id.name).await? {
        Some(live) if live.metadata.uid == uid => live,
        _ => return Ok(()),
    };
    // Otherwise the old pods would run beside the new ones.
    let lingering = if id.makes_pods() {
        api.delete_after_dependents(&live.metadata).await?
    } else {
        api.delete(&live.metadata).await?
    };
    if lingering.is_none() {
        return Ok(());
    }
    let lingering = vec![Tracked {
        id: id.clone(),
        api: api.clone(),
        live,
    }];
    let deadline = Instant::now() + timeout;
    match until_gone(lingering, deadline, drop).await.pop() {
        Some((_, problem)) => Err(problem),
        None => Ok(()),
    }
}
