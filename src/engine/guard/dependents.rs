//! What is to stay, but would be garbage-collected along with something that we delete.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;
use tokio::sync::OnceCell;

use super::{Guard, Verdict};
use crate::{
    cluster::{
        self, Api, Discovery, Live, OwnerReference, Query, View, concurrently, group_of, kinds::CRD,
    },
    engine::{
        inventory::Inventory,
        model::{Application, Entry, ObjectId, RemovalPolicy, Result, marks},
        observe::{
            definitions,
            reads::{self, Freshness, Read, Unread},
        },
    },
};

pub struct Dependents<'a> {
    app: &'a Application,
    policy: RemovalPolicy,
    /// The inventory before anything was deleted.
    entries: BTreeMap<ObjectId, Entry>,
    doomed: HashSet<ObjectId>,
    /// It is found out before the first deletion, and only then.
    found: OnceCell<Found>,
}

struct Found {
    /// By the UID of a doomed object.
    by_owner: HashMap<String, Vec<Dependent>>,
    /// A CRD whose instances cannot be listed, so that any object may own one.
    unreadable: Option<String>,
}

#[derive(Clone)]
struct Dependent {
    id: ObjectId,
    api: Api,
    /// Its own reference, which leads to the doomed object, perhaps through others.
    reference: OwnerReference,
    /// An instance that our object controls is that object's work, and goes with it.
    goes: bool,
}

/// An object that is to stay.
struct Survivor {
    id: ObjectId,
    api: Api,
    live: Live,
    is_instance: bool,
}

impl<'a> Dependents<'a> {
    /// Notes the inventory before any of `doomed` is deleted. The cluster is searched on first use.
    pub fn new(
        app: &'a Application,
        policy: RemovalPolicy,
        inventory: &Inventory,
        doomed: &[ObjectId],
    ) -> Self {
        Self {
            app,
            policy,
            entries: inventory.objects.clone(),
            doomed: doomed.iter().cloned().collect(),
            found: OnceCell::new(),
        }
    }

    /// Why we cannot tell what a deletion would take along, if we cannot.
    pub async fn doubt(&self, guard: &Guard<'_>) -> Result<Option<String>> {
        let found = self.found.get_or_try_init(|| self.find(guard)).await?;
        let unreadable = found
            .unreadable
            .as_ref()
            .filter(|_| self.policy != RemovalPolicy::DeleteAll);
        Ok(unreadable
            .map(|crd| format!("it may own an instance of {crd}, and those cannot be listed")))
    }

    /// A note that names the custom resources which `owner` controls and takes with it, if there are any.
    pub async fn going_with(&self, guard: &Guard<'_>, owner: &Live) -> Result<Option<String>> {
        let mut going = self.of(guard, owner).await?.iter().filter(|each| each.goes);
        Ok(going.next().map(|first| match going.count() {
            0 => format!("{} goes with it, as it controls that", first.id),
            more => format!(
                "{} and {more} more go with it, as it controls them",
                first.id
            ),
        }))
    }

    /// Removes the owner references by which deleting `owner` would take objects that have to stay.
    pub async fn detach_from(&self, guard: &Guard<'_>, owner: &Live) -> Result<()> {
        for Dependent {
            id, api, reference, ..
        } in self
            .of(guard, owner)
            .await?
            .iter()
            .filter(|each| !each.goes)
        {
            let live = api.get(&id.name).await?;
            let Some(Live { metadata, .. }) =
                live.filter(|live| live.metadata.is_owned_by(&reference.uid))
            else {
                continue;
            };
            let mut references = metadata.owner_references;
            references.retain(|each| each.uid != reference.uid);
            let patch = json!({"metadata": {
                "resourceVersion": metadata.resource_version,
                "ownerReferences": references,
            }});
            api.merge(&id.name, &patch, marks::LABELS_MANAGER).await?;
            tracing::info!(
                "{id}: detached from {}/{}, so that it stays",
                reference.kind,
                reference.name
            );
        }
        Ok(())
    }

    async fn of(&self, guard: &Guard<'_>, owner: &Live) -> Result<&[Dependent]> {
        let found = self.found.get_or_try_init(|| self.find(guard)).await?;
        Ok(found
            .by_owner
            .get(&owner.metadata.uid)
            .map_or(&[], Vec::as_slice))
    }

    async fn find(&self, guard: &Guard<'_>) -> Result<Found> {
        let discovery = self.app.cluster.discovery().await?;
        let (doomed, mut survivors) = self.sort_own_objects(guard, &discovery).await?;
        let mut unreadable = None;
        let crds = self.definitions_that_stay();
        let lists = crds.iter().map(|crd| self.owned_instances(&discovery, crd));
        for (crd, listed) in crds.iter().zip(concurrently(lists).await) {
            match listed? {
                Some(instances) => survivors.extend(instances),
                None => unreadable = Some(crd.clone()),
            }
        }
        let mut lineage = Lineage {
            app: self.app,
            discovery: &discovery,
            doomed,
            owners: HashMap::new(),
        };
        // Nothing above a survivor matters to what lies below it.
        for survivor in survivors.iter().filter(|survivor| !survivor.is_instance) {
            lineage
                .owners
                .insert(survivor.live.metadata.uid.clone(), Vec::new());
        }
        let mut by_owner: HashMap<_, Vec<_>> = HashMap::new();
        for Survivor {
            id,
            api,
            live,
            is_instance,
        } in survivors
        {
            for reference in &live.metadata.owner_references {
                let goes = is_instance && reference.controller == Some(true);
                let ancestors = if goes {
                    vec![reference.uid.clone()]
                } else {
                    lineage
                        .doomed_above(reference, id.namespace.as_deref())
                        .await?
                };
                for uid in ancestors {
                    by_owner.entry(uid).or_default().push(Dependent {
                        id: id.clone(),
                        api: api.clone(),
                        reference: reference.clone(),
                        goes,
                    });
                }
            }
        }
        Ok(Found {
            by_owner,
            unreadable,
        })
    }

    /// Splits our objects into the UIDs of those that may go, and those that stay and have an owner.
    async fn sort_own_objects(
        &self,
        guard: &Guard<'_>,
        discovery: &Discovery,
    ) -> Result<(HashSet<String>, Vec<Survivor>)> {
        let mut wanted = Vec::new();
        for (id, entry) in &self.entries {
            // A parent's other children are owned by the parent alone.
            if self.doomed.contains(id) || !self.app.host.serves_a_tenant() {
                let version = &entry.declared.version;
                wanted.push(Read {
                    id,
                    version,
                    view: View::Metadata,
                });
            }
        }
        let found = reads::read_all(self.app, &wanted, Freshness::Consistent).await?;
        let mut doomed = HashSet::new();
        let mut survivors = Vec::new();
        for (Read { id, version, .. }, found) in wanted.into_iter().zip(found) {
            let live = match found {
                Ok(Some(live)) => live,
                Err(Unread::Failed(problem)) if problem.is_the_servers() => return Err(problem),
                _ => continue,
            };
            let mut stays = !self.doomed.contains(id);
            let is_owned = !live.metadata.owner_references.is_empty();
            if !stays && is_owned {
                let verdict = guard.judge(id, &self.entries[id], &live).await;
                stays = !matches!(verdict, Ok(Verdict::Delete));
            }
            if !stays {
                doomed.insert(live.metadata.uid);
            } else if is_owned
                && let Some(api) = reads::api_for(&self.app.cluster, discovery, id, version)
            {
                survivors.push(Survivor {
                    id: id.clone(),
                    api,
                    live,
                    is_instance: false,
                });
            }
        }
        Ok((doomed, survivors))
    }

    /// The names of those of our CRDs that would stay for the sake of their instances.
    fn definitions_that_stay(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (id, entry) in self.entries.iter().filter(|(id, _)| id.is(CRD)) {
            let goes = self.policy == RemovalPolicy::DeleteAll
                && self.doomed.contains(id)
                && !entry.declared.keep;
            if !goes {
                names.push(id.name.clone());
            }
        }
        names
    }

    /// Others' instances of a CRD that have an owner. `None` if no version of the kind can be listed.
    async fn owned_instances(
        &self,
        discovery: &Discovery,
        crd: &str,
    ) -> Result<Option<Vec<Survivor>>> {
        let cluster = &self.app.cluster;
        // While the conversion webhook is down, the version that they are stored in may still answer.
        for kind in definitions::served_by(discovery, crd) {
            let instances = match cluster.api(kind, None).list(&Query::default()).await {
                Err(error) if error.is_about_its_kind() => continue,
                listed => listed?,
            };
            let mut survivors = Vec::new();
            for live in instances {
                let id = ObjectId::of(kind, &live);
                if !live.metadata.owner_references.is_empty() && !self.entries.contains_key(&id) {
                    let api = cluster.api(kind, id.namespace.as_deref());
                    survivors.push(Survivor {
                        id,
                        api,
                        live,
                        is_instance: true,
                    });
                }
            }
            return Ok(Some(survivors));
        }
        let is_new_or_absent = definitions::cannot_have_instances(cluster, crd).await?;
        Ok(is_new_or_absent.then(Vec::new))
    }
}

/// Follows owner references upwards, reading each owner once.
struct Lineage<'a> {
    app: &'a Application,
    discovery: &'a Discovery,
    doomed: HashSet<String>,
    /// The references of each object that was read, by its UID.
    owners: HashMap<String, Vec<OwnerReference>>,
}

impl Lineage<'_> {
    /// The UIDs of the doomed objects that `first` leads to.
    async fn doomed_above(
        &mut self,
        first: &OwnerReference,
        namespace: Option<&str>,
    ) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut references = vec![first.clone()];
        while let Some(reference) = references.pop() {
            if !seen.insert(reference.uid.clone()) {
                continue;
            }
            if self.doomed.contains(&reference.uid) {
                found.push(reference.uid.clone());
            }
            if !self.owners.contains_key(&reference.uid) {
                let above = self.read_owners(&reference, namespace).await?;
                self.owners.insert(reference.uid.clone(), above);
            }
            references.extend(self.owners[&reference.uid].iter().cloned());
        }
        Ok(found)
    }

    async fn read_owners(
        &self,
        of: &OwnerReference,
        namespace: Option<&str>,
    ) -> Result<Vec<OwnerReference>> {
        let Some(kind) = self
            .discovery
            .preferred(group_of(&of.api_version), &of.kind)
        else {
            return Ok(Vec::new());
        };
        let listed = self
            .app
            .cluster
            .api(kind, namespace)
            .list(&Query::named(&of.name))
            .await;
        let owner = unless_unreadable(listed)?
            .into_iter()
            .find(|live| live.metadata.uid == of.uid);
        Ok(owner
            .map(|live| live.metadata.owner_references)
            .unwrap_or_default())
    }
}

/// Takes someone else's broken or forbidden kind for empty, as it must not stop every deletion for good.
fn unless_unreadable(listed: cluster::Result<Vec<Live>>) -> Result<Vec<Live>> {
    match listed {
        Err(error) if error.is_about_its_kind() => {
            tracing::debug!("cannot look for what our objects own: {error}");
            Ok(Vec::new())
        }
        listed => Ok(listed?),
    }
}
