//! Whether one object may be deleted.

use std::collections::{BTreeMap, HashSet};

use tokio::sync::Mutex;

use super::{Volumes, namespace, sharing::Neighbours};
use crate::{
    cluster::{
        Live,
        kinds::{CRD, NAMESPACE, SERVICE},
    },
    engine::{
        inventory::Inventory,
        model::{Application, Cause, Entry, ObjectId, RemovalPolicy, Result, body, ownership},
        observe::{definitions, reads},
    },
};

pub enum Verdict {
    Delete,
    /// It stays, and stays in the inventory.
    Keep(String),
    /// It stays, without our mark.
    Release(String),
    /// It stays, without our mark and our keys.
    Withdraw(String),
    /// It is not the object that we applied.
    NotOurs(String),
}

pub struct Guard<'a> {
    app: &'a Application,
    pub policy: RemovalPolicy,
    neighbours: Neighbours<'a>,
    volumes: Volumes<'a>,
    /// The Namespaces and CRDs, by name, that objects which stay depend on.
    needed_namespaces: HashSet<String>,
    needed_definitions: HashSet<String>,
    /// The UIDs of what the templates still give.
    wanted: HashSet<String>,
    /// The UIDs of what is to go.
    doomed: HashSet<String>,
    /// For each Namespace that stays, an object that keeps it, as in the inventory.
    pub strangers: Mutex<BTreeMap<String, ObjectId>>,
    /// Why nothing more may go, if something that stays needs all of it.
    pub hold: Option<String>,
    /// In a dry run, doomed objects are still there when their turn has passed.
    pub is_dry_run: bool,
}

impl<'a> Guard<'a> {
    /// A guard for deleting `doomed`. The rest of `inventory` stays, and keeps its namespaces and CRDs.
    pub fn new(
        app: &'a Application,
        policy: RemovalPolicy,
        inventory: &Inventory,
        doomed: &[ObjectId],
    ) -> Self {
        let mut guard = Self {
            app,
            policy,
            neighbours: Neighbours::new(app),
            volumes: Volumes::new(app),
            needed_namespaces: HashSet::new(),
            needed_definitions: HashSet::new(),
            wanted: HashSet::new(),
            doomed: HashSet::new(),
            strangers: Mutex::new(inventory.strangers.clone()),
            hold: None,
            is_dry_run: false,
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

    /// Records that an object stays, so that its namespace and its CRD are kept under any policy.
    pub fn note_survivor(&mut self, id: &ObjectId, entry: &Entry) {
        self.needed_namespaces.extend(id.namespace.clone());
        self.needed_definitions
            .insert(entry.declared.definition_name(id));
    }

    /// Decides what becomes of `live`, without writing. For a Namespace it may list every kind.
    pub async fn judge(&self, id: &ObjectId, entry: &Entry, live: &Live) -> Result<Verdict> {
        let owner = &self.app.owner;
        let metadata = &live.metadata;
        let not_ours = |why: &str| Ok(Verdict::NotOurs(why.to_owned()));
        let keep = |why: &str| Ok(Verdict::Keep(why.to_owned()));
        let release = |why: &str| Ok(Verdict::Release(why.to_owned()));

        if !entry.describes(metadata, owner) {
            return not_ours("someone else made the object of this name");
        }
        if self.wanted.contains(&metadata.uid) {
            return not_ours("the templates give it under another API group");
        }
        if self.app.is_jujus(id) {
            return release("it is Juju's");
        }
        if let Some(other) = self.neighbours.of(id, metadata).await?.first() {
            return release(&format!("application {other} also owns it"));
        }
        if id.is(NAMESPACE) && id.name == owner.namespace {
            return release("it is the application's own namespace");
        }
        if id.is(NAMESPACE) && !entry.created {
            return release("we did not create it");
        }
        let author = ownership::loser_by_deletion(id, entry, metadata, &owner.manager);
        if let Some(author) = author.filter(|_| id.is(CRD)) {
            return release(&format!("{author} installed it before us"));
        }
        if metadata.is_deleting() {
            return Ok(Verdict::Delete);
        }
        if entry.declared.create_only {
            return keep("its step is create-only");
        }
        if entry.declared.keep || body::is_kept(metadata) {
            return keep("it is marked to be kept");
        }
        if self.policy == RemovalPolicy::KeepAll {
            return keep("the removal policy is keep-all");
        }
        if self.is_needed(id) {
            return keep("objects that stay depend on it");
        }
        if self.policy == RemovalPolicy::DeleteAll {
            return Ok(Verdict::Delete);
        }
        match author {
            Some(author) if id.is_custom() => {
                return release(&format!("it holds data of {author}"));
            }
            Some(author) => return Ok(Verdict::Withdraw(format!("it holds keys of {author}"))),
            None => {}
        }
        if let Some(why) = &self.hold {
            return keep(why);
        }
        match self.data_held_by(id, live).await {
            Ok(None) => Ok(Verdict::Delete),
            Ok(Some(why)) => keep(&why),
            Err(problem) if problem.cause == Cause::Pending => {
                keep(&format!("we cannot tell whether it holds data: {problem}"))
            }
            // The object stays just the same, but this is worth trying again.
            Err(problem) => Err(problem),
        }
    }

    /// Whether an object that is to go has to leave what it owns behind, as that may include a volume. A workload's
    /// pods and a Service's endpoints must not stay.
    pub async fn must_go_alone(&self, id: &ObjectId) -> bool {
        !id.makes_pods() && !id.is(SERVICE) && self.volumes.is_in_doubt(&id.namespace).await
    }

    fn is_needed(&self, id: &ObjectId) -> bool {
        match id.group_kind() {
            NAMESPACE => self.needed_namespaces.contains(&id.name),
            CRD => self.needed_definitions.contains(&id.name),
            _ => false,
        }
    }

    /// What users would lose with the object, if anything.
    async fn data_held_by(&self, id: &ObjectId, live: &Live) -> Result<Option<String>> {
        if id.is_volume() {
            return Ok(Some("it holds data".into()));
        }
        // What has kept it so far is the quickest to check, and each hook comes here again.
        if let Some(stranger) = self.known_stranger(id).await? {
            return Ok(Some(format!("it holds {stranger}")));
        }
        if id.is(CRD) && self.has_instances(&id.name).await? {
            return Ok(Some("it has instances".into()));
        }
        if let Some(volume) = self.volumes.owned_by(id, &live.metadata).await? {
            return Ok(Some(format!("deleting it would delete {volume}")));
        }
        if id.is(NAMESPACE)
            && let Some(stranger) = namespace::stranger_in(self.app, &id.name, &self.doomed).await?
        {
            let why = format!("it holds {stranger}");
            self.strangers
                .lock()
                .await
                .insert(id.name.clone(), stranger);
            return Ok(Some(why));
        }
        Ok(None)
    }

    /// The object for which a Namespace was kept last time, if that is still there.
    async fn known_stranger(&self, id: &ObjectId) -> Result<Option<ObjectId>> {
        let mut strangers = self.strangers.lock().await;
        let Some(stranger) = strangers.get(&id.name).filter(|_| id.is(NAMESPACE)) else {
            return Ok(None);
        };
        let discovery = self.app.cluster.discovery().await?;
        if let Some(api) = reads::api_for(&self.app.cluster, &discovery, stranger, "")
            && let Ok(Some(live)) = api.get(&stranger.name).await
            && !self.doomed.contains(&live.metadata.uid)
        {
            return Ok(Some(stranger.clone()));
        }
        strangers.remove(&id.name);
        Ok(None)
    }

    /// Whether a CRD has instances, in a dry run beyond the doomed. Only a complete list can say no.
    pub(super) async fn has_instances(&self, crd: &str) -> Result<bool> {
        let cluster = &self.app.cluster;
        if !self.is_dry_run {
            return Ok(!definitions::first_instances(cluster, crd, 1)
                .await?
                .is_empty());
        }
        let page = definitions::first_instances(cluster, crd, self.doomed.len() + 1).await?;
        let are_all_doomed = page
            .items()
            .iter()
            .all(|item| self.doomed.contains(&item.metadata.uid));
        Ok(!page.is_last() || !are_all_doomed)
    }
}
