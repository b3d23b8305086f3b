//! Whether an object may be deleted. Whatever we cannot tell about stays.

mod namespace;
pub mod sharing;
pub mod sweep;
mod volumes;

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use volumes::Volumes;

use super::{
    Engine, ObjectId, RemovalPolicy, body,
    id::{CRD, NAMESPACE},
    inventory::{Entry, Inventory},
    problem::Result,
    sharing::Neighbours,
};
use crate::cluster::Live;

pub enum Verdict {
    Delete,
    /// It stays, and stays in the inventory.
    Keep(String),
    /// It stays, without our mark.
    Release(String),
    /// It is not the object that we applied.
    NotOurs(String),
}

/// Objects of ours that are not being deleted, by what their survival depends on.
#[derive(Default)]
struct Survivors {
    namespaces: HashSet<String>,
    definitions: HashSet<String>,
}

pub struct Guard<'a> {
    engine: &'a Engine,
    policy: RemovalPolicy,
    neighbours: Neighbours<'a>,
    volumes: Volumes<'a>,
    survivors: Mutex<Survivors>,
    /// The UIDs of what the templates still give, and of what they do not.
    wanted: HashSet<String>,
    doomed: HashSet<String>,
    /// Whether doomed objects are still there when their turn has passed.
    is_rehearsal: bool,
}

impl<'a> Guard<'a> {
    pub fn new(
        engine: &'a Engine,
        policy: RemovalPolicy,
        inventory: &Inventory,
        doomed: &[ObjectId],
        is_rehearsal: bool,
    ) -> Self {
        let mut guard = Self {
            engine,
            policy,
            neighbours: Neighbours::new(engine),
            volumes: Volumes::new(engine),
            survivors: Mutex::default(),
            wanted: HashSet::new(),
            doomed: HashSet::new(),
            is_rehearsal,
        };
        let doomed: HashSet<_> = doomed.iter().collect();
        for (id, entry) in &inventory.objects {
            let uid = entry
                .applied
                .as_ref()
                .map(|applied| applied.seen.uid.clone());
            if doomed.contains(id) {
                guard.doomed.extend(uid);
            } else {
                guard.wanted.extend(uid);
                guard.note_survivor(id, entry);
            }
        }
        guard
    }

    fn survivors(&self) -> MutexGuard<'_, Survivors> {
        self.survivors
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// An object that stays keeps its namespace and its CRD, under any policy.
    pub fn note_survivor(&self, id: &ObjectId, entry: &Entry) {
        let mut survivors = self.survivors();
        survivors.namespaces.extend(id.namespace.clone());
        survivors
            .definitions
            .insert(format!("{}.{}", entry.traits.plural, id.group));
    }

    pub async fn judge(&self, id: &ObjectId, entry: &Entry, live: &Live) -> Result<Verdict> {
        let (owner, metadata) = (&self.engine.owner, &live.metadata);
        let keep = |why: &str| Ok(Verdict::Keep(why.to_owned()));
        let release = |why: &str| Ok(Verdict::Release(why.to_owned()));
        if !entry.describes(metadata, owner) {
            return Ok(Verdict::NotOurs(
                "someone else made the object of this name".into(),
            ));
        }
        if self.wanted.contains(&metadata.uid) {
            return Ok(Verdict::NotOurs(
                "the templates give it under another API group".into(),
            ));
        }
        if self.engine.under_juju && owner.is_jujus(id) {
            return release("it is Juju's");
        }
        if let Some(other) = self.neighbours.of(metadata).await?.first() {
            return release(&format!("application {other} also owns it"));
        }
        if id.is(NAMESPACE) && id.name == owner.namespace {
            return release("it is the application's own namespace");
        }
        if id.is(NAMESPACE) && !entry.created {
            return release("we did not create it");
        }
        if metadata.is_deleting() {
            return Ok(Verdict::Delete);
        }
        if entry.traits.create_only {
            return keep("its step is create-only");
        }
        if entry.traits.keep || body::has_flag(metadata, body::KEEP) {
            return keep("it is marked to be kept");
        }
        if self.policy == RemovalPolicy::KeepAll {
            return keep("the removal policy is keep-all");
        }
        if (id.is(NAMESPACE) && self.survivors().namespaces.contains(&id.name))
            || (id.is(CRD) && self.survivors().definitions.contains(&id.name))
        {
            return keep("objects that stay depend on it");
        }
        if self.policy == RemovalPolicy::DeleteAll {
            return Ok(Verdict::Delete);
        }
        match self.data_held_by(id, live).await {
            Ok(None) => Ok(Verdict::Delete),
            Ok(Some(why)) => keep(&why),
            Err(problem) if problem.cause == super::Cause::Pending => {
                keep(&format!("we cannot tell whether it holds data: {problem}"))
            }
            // The object stays just the same, but this is worth trying again.
            Err(problem) => Err(problem),
        }
    }

    /// What users would lose with the object, if anything.
    async fn data_held_by(&self, id: &ObjectId, live: &Live) -> Result<Option<String>> {
        if id.is_volume() {
            return Ok(Some("it holds data".into()));
        }
        if let Some(volume) = self.volumes.owned_by(id, &live.metadata).await? {
            return Ok(Some(format!("deleting it would delete {volume}")));
        }
        match id.group_kind() {
            CRD => Ok(self
                .has_instances(&id.name)
                .await?
                .then(|| "it has instances".into())),
            NAMESPACE => Ok(namespace::stranger_in(self.engine, &id.name, &self.doomed)
                .await?
                .map(|id| format!("it holds {id}"))),
            _ => Ok(None),
        }
    }

    /// Only an empty and complete list means that a kind has no instances.
    async fn has_instances(&self, crd: &str) -> Result<bool> {
        let is_as_good_as_gone =
            |item: &Live| self.is_rehearsal && self.doomed.contains(&item.metadata.uid);
        let limit = if self.is_rehearsal {
            self.doomed.len() + 1
        } else {
            1
        };
        let page = self.engine.first_instances(crd, limit).await?;
        Ok(!page.is_last() || !page.items().iter().all(is_as_good_as_gone))
    }
}
