//! A parent's children, which are their own inventory.

use std::{collections::HashMap, sync::Arc};

use super::Inventory;
use crate::{
    cluster::{Api, Live, Pick, Resource},
    engine::model::{Application, Cause, Entry, ObjectId, Parent, Problem, Result, fields},
};

pub struct Child {
    pub kind: Resource,
    pub live: Live,
}

/// The parent's children, from the cache.
pub async fn list(app: &Application, parent: &Parent) -> Result<Vec<Child>> {
    let selector = format!("{}={}", app.owner.label, app.owner.mark);
    let namespace = parent.metadata.namespace.as_deref();
    let mut children = Vec::new();
    for kind in &parent.child_kinds {
        for live in app
            .cluster
            .find(kind, namespace, Pick::Labelled(&selector))
            .await?
        {
            // Controllers copy labels to what they spawn, but give it their own owner reference.
            let is_ours = fields::applied_by(&live.metadata, &app.owner.manager).is_some()
                || live.metadata.is_owned_by(&parent.metadata.uid);
            if is_ours {
                children.push(Child {
                    kind: kind.clone(),
                    live,
                });
            }
        }
    }
    Ok(children)
}

pub(super) struct Children {
    pub objects: HashMap<ObjectId, Live>,
    parent: Arc<Parent>,
    parents: Api,
}

impl Children {
    /// Lists the parent's children, and makes an inventory of what they say of themselves.
    pub async fn load(app: &Application, parent: &Arc<Parent>) -> Result<(Self, Inventory)> {
        let mut inventory = Inventory::default();
        let mut objects = HashMap::new();
        for Child { kind, live } in list(app, parent).await? {
            let id = ObjectId::of(&kind, &live);
            let entry = Entry::of_live(&kind, &live.metadata, &id, &app.owner.manager);
            inventory.objects.insert(id.clone(), entry);
            objects.insert(id, live);
        }
        let children = Self {
            objects,
            parent: parent.clone(),
            parents: app
                .cluster
                .api(&parent.resource, parent.metadata.namespace.as_deref()),
        };
        Ok((children, inventory))
    }

    /// Fails if the parent has changed since the cached copy that this run rests on.
    pub async fn check_parent(&self) -> Result<()> {
        let seen = &self.parent.metadata;
        match self.parents.get(&seen.name).await? {
            Some(live) if live.metadata.resource_version == seen.resource_version => Ok(()),
            _ => Err(Problem::new(Cause::Raced, "the parent has changed")),
        }
    }
}
