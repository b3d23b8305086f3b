//! An inventory together with the place that it came from.

use std::collections::HashMap;

use super::{Inventory, children::Children, rebuild, secret::InventorySecret};
use crate::{
    cluster::Live,
    engine::model::{Application, Host, ObjectId, Result},
};

pub struct Store {
    pub inventory: Inventory,
    place: Place,
}

enum Place {
    Secret(Box<InventorySecret>),
    /// A parent's children are their own inventory, so nothing is stored.
    Children(Box<Children>),
}

impl Store {
    /// Reads the inventory. One that is missing or damaged reads as empty. It [`Store::is_lost`] then,
    /// and also if it was restored or copied, as it may lack objects.
    pub async fn load(app: &Application) -> Result<Self> {
        let store = Self::read(app).await?;
        store.allow_names();
        Ok(store)
    }

    /// As [`Store::load`], for another task: names must be allowed in the task whose messages hold them.
    pub async fn read(app: &Application) -> Result<Self> {
        let store = if let Host::Parent(parent) = &app.host {
            let (children, inventory) = Children::load(app, parent).await?;
            Self {
                inventory,
                place: Place::Children(Box::new(children)),
            }
        } else {
            let (secret, inventory) = InventorySecret::load(app).await?;
            Self {
                inventory,
                place: Place::Secret(Box::new(secret)),
            }
        };
        Ok(store)
    }

    /// Keeps the names of the recorded objects readable in this task's messages.
    pub fn allow_names(&self) {
        for id in self.inventory.objects.keys() {
            id.allow_in_messages();
        }
    }

    /// Loads the inventory and rebuilds a lost one, for when no render can tell it from one that never existed.
    pub async fn load_or_rebuild(app: &Application) -> Result<Self> {
        let mut store = Self::load(app).await?;
        if store.is_lost() {
            store.rebuild(app).await?;
        }
        Ok(store)
    }

    /// Adds every object that bears the application's mark.
    pub async fn rebuild(&mut self, app: &Application) -> Result<()> {
        let marked = rebuild::marked_objects(app, &self.inventory).await?;
        if !marked.is_empty() {
            let count = marked.len();
            tracing::warn!("the inventory was lost; rebuilt it from {count} marked objects");
            self.inventory.generated_unknown = true;
        }
        self.inventory.objects.extend(marked);
        self.allow_names();
        Ok(())
    }

    /// Whether the Secret is missing, or cannot be relied on.
    pub fn is_lost(&self) -> bool {
        match &self.place {
            Place::Secret(secret) => secret.saved().is_none(),
            Place::Children(_) => false,
        }
    }

    /// Whether the Secret exists, but cannot be relied on.
    pub fn is_damaged(&self) -> bool {
        match &self.place {
            Place::Secret(secret) => secret.exists() && secret.saved().is_none(),
            Place::Children(_) => false,
        }
    }

    /// The live objects that the inventory was made from, if it was.
    pub fn children(&self) -> Option<&HashMap<ObjectId, Live>> {
        match &self.place {
            Place::Secret(_) => None,
            Place::Children(children) => Some(&children.objects),
        }
    }

    /// Writes the inventory if it changed. It fails if someone else has written it since it was read.
    pub async fn save(&mut self) -> Result<()> {
        match &mut self.place {
            Place::Secret(secret) => secret.save(&self.inventory).await,
            Place::Children(_) => Ok(()),
        }
    }

    /// Saves, and makes sure that what this run rests on is still current. Deletions rest on this.
    pub async fn fence(&mut self) -> Result<()> {
        match &mut self.place {
            Place::Secret(secret) => secret.fence(&self.inventory).await,
            Place::Children(children) => children.check_parent().await,
        }
    }

    /// Deletes the inventory's Secret, and fails if that has changed. For a parent it does nothing.
    pub async fn delete(self) -> Result<()> {
        match self.place {
            Place::Secret(secret) => secret.delete().await,
            Place::Children(_) => Ok(()),
        }
    }
}
