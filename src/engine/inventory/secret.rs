//! The Secret that holds the inventory, because a charm's disk dies with its pod.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::{
    Inventory,
    format::{self, Unreadable},
};
use crate::{
    cluster::{self, Api, Class, Cluster, Live, Metadata, Pick, Query, Resource, View},
    engine::{Cause, Engine, ObjectId, Owner, Problem, problem::Result, sweep},
};

const NAME_PREFIX: &str = "kubecharm.";
const TYPE: &str = "kubecharm/inventory";
/// Tells other applications whether this one is `live` or `torn-down`, without their reading its data.
pub const STATE_LABEL: &str = "kubecharm/inventory";
const MAX_BYTES: usize = 1_000_000;
/// The most that an entry's digests add once its object is applied.
const BYTES_PER_APPLIED: usize = 100;

/// An application's inventory, and what is needed to write it back safely.
pub struct Store {
    pub inventory: Inventory,
    /// For a controller's parent, the objects that the inventory was made from. Nothing is then stored.
    pub children: Option<HashMap<ObjectId, Live>>,
    engine: Engine,
    api: Api,
    namespaces: Api,
    secret: Option<Metadata>,
    saved: Option<Inventory>,
}

fn secrets(cluster: &Cluster, namespace: &str) -> Api {
    cluster.api(&Resource::well_known("", "Secret", true), Some(namespace))
}

impl Store {
    /// Reads the inventory. One that is missing or damaged reads as empty, and [`Store::is_lost`].
    pub async fn load(engine: &Engine) -> Result<Self> {
        // Progress is worth recording even when the run's time is up.
        let api = secrets(&engine.cluster.until(None), &engine.owner.namespace);
        let mut store = Self {
            inventory: Inventory::default(),
            engine: engine.clone(),
            children: None,
            api,
            namespaces: engine
                .cluster
                .api(&Resource::well_known("", "Namespace", false), None),
            secret: None,
            saved: None,
        };
        if engine.parent.is_some() {
            let (inventory, children) = engine.inventory_of_children().await?;
            (store.inventory, store.children, store.saved) =
                (inventory, Some(children), Some(Inventory::default()));
        } else if let Some(secret) = store
            .api
            .clone()
            .view(View::Whole)
            .get(&store.name())
            .await?
        {
            store.saved = decode(&secret)?;
            store.inventory = store.saved.clone().unwrap_or_default();
            store.secret = Some(secret.metadata);
        }
        Ok(store)
    }

    /// For when no render can tell a lost inventory from an application that was never installed.
    pub async fn load_or_rebuild(engine: &Engine) -> Result<Self> {
        let mut store = Self::load(engine).await?;
        if store.is_lost() {
            store.inventory.rebuild(engine).await?;
        }
        Ok(store)
    }

    fn name(&self) -> String {
        format!("{NAME_PREFIX}{}", self.engine.owner.app)
    }

    pub fn is_lost(&self) -> bool {
        self.saved.is_none()
    }

    /// Whether the Secret exists, but could not be read.
    pub fn is_damaged(&self) -> bool {
        self.is_lost() && self.secret.is_some()
    }

    /// Writes the inventory if it changed. It fails if someone else has written it since it was read.
    pub async fn save(&mut self) -> Result<()> {
        if self.children.is_some() || self.saved.as_ref() == Some(&self.inventory) {
            return Ok(());
        }
        let content = format::encode(&self.inventory);
        let unapplied = self
            .inventory
            .objects
            .values()
            .filter(|entry| entry.applied.is_none())
            .count();
        if content.len() + unapplied * BYTES_PER_APPLIED > MAX_BYTES {
            return Err(Problem::blocked(
                "the inventory would pass the 1 MiB limit of a Secret; split the charm",
            ));
        }
        let state = if self.inventory.torn_down {
            "torn-down"
        } else {
            "live"
        };
        let mut secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": TYPE,
            "metadata": {
                "name": self.name(),
                "resourceVersion": self.secret.as_ref().map(|secret| &secret.resource_version),
                "labels": {STATE_LABEL: state, &self.engine.owner.label: self.engine.owner.namespace, sweep::OPT_OUT: "true"},
            },
            "data": {
                "format": BASE64_STANDARD.encode(format::CURRENT.to_string()),
                "inventory.json.gz": BASE64_STANDARD.encode(content),
            },
        });
        if let Some((key, value)) = &self.engine.inventory_label {
            secret["metadata"]["labels"][key] = value.as_str().into();
        }
        let written = match self.secret {
            Some(_) => {
                self.api
                    .replace(&self.name(), &secret, &self.engine.owner.manager)
                    .await
            }
            None => self.create(&secret).await,
        };
        let written = written.map_err(|error| match error.class {
            // No change can be made without this write, not even one that would repair the webhook.
            Class::WebhookDown => Problem::pending(format!(
                "a webhook guards it (if that is this charm's, delete its configuration): {}",
                Problem::from(error)
            )),
            _ => error.into(),
        });
        self.secret = Some(
            written
                .map_err(|problem| problem.about("the inventory"))?
                .metadata,
        );
        self.saved = Some(self.inventory.clone());
        Ok(())
    }

    /// Outside Juju, the application's namespace may not exist yet. It is never deleted.
    async fn create(&self, secret: &Value) -> cluster::Result<Live> {
        match self
            .api
            .create(secret, &self.engine.owner.manager, false)
            .await
        {
            Err(error) if error.class == Class::NoNamespace => {
                let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.engine.owner.namespace}});
                self.namespaces
                    .create(&namespace, "kubecharm", false)
                    .await?;
                self.api
                    .create(secret, &self.engine.owner.manager, false)
                    .await
            }
            created => created,
        }
    }

    /// Saves, and makes sure that no other run has written the inventory. Deletions rest on this.
    pub async fn fence(&mut self) -> Result<()> {
        if let Some(parent) = &self.engine.parent {
            return parent.check_current(&self.engine.cluster).await;
        }
        if self.saved.as_ref() != Some(&self.inventory) {
            return self.save().await;
        }
        let current = self
            .api
            .get(&self.name())
            .await?
            .map(|secret| secret.metadata.resource_version);
        if current.as_ref() == self.secret.as_ref().map(|secret| &secret.resource_version) {
            Ok(())
        } else {
            Err(Problem::new(
                Cause::Raced,
                "another run is changing this application",
            ))
        }
    }

    pub async fn delete(self) -> Result<()> {
        if let Some(secret) = &self.secret {
            self.api
                .delete(secret)
                .await
                .map_err(|error| Problem::from(error).about("the inventory"))?;
        }
        Ok(())
    }
}

fn decode(secret: &Live) -> Result<Option<Inventory>> {
    let name = &secret.metadata.name;
    if secret["type"] != TYPE {
        return Err(Problem::blocked(format!(
            "Secret/{name} is not an inventory, but has its name; rename it"
        )));
    }
    let field = |key: &str| {
        BASE64_STANDARD
            .decode(secret["data"][key].as_str().unwrap_or_default())
            .unwrap_or_default()
    };
    match format::decode(&field("format"), &field("inventory.json.gz")) {
        Ok(inventory) => Ok(Some(inventory)),
        Err(Unreadable::Newer(format)) => Err(Problem::blocked(format!(
            "the inventory has format {format}, from a newer kubecharm; go back to the newer charm"
        ))),
        Err(Unreadable::Damaged) => {
            tracing::warn!("the inventory in Secret/{name} is damaged; rebuilding it");
            Ok(None)
        }
    }
}

/// The application that marks its objects with `label`, if it exists and is not torn down.
pub async fn live_owner(cluster: &Cluster, label: &str, namespace: &str) -> Result<Option<Owner>> {
    let found = secrets(cluster, namespace)
        .list(&Query::labels(format!("{label},{STATE_LABEL}=live")))
        .await?;
    Ok(found.iter().find_map(|secret| {
        Some(Owner::new(
            namespace,
            secret.metadata.name.strip_prefix(NAME_PREFIX)?,
        ))
    }))
}

impl Engine {
    /// Whether a component's name is that of a live application which no parent installed.
    pub async fn has_independent_namesake(&self) -> Result<bool> {
        let Some((key, _)) = &self.inventory_label else {
            return Ok(false);
        };
        let Owner { namespace, app, .. } = &self.owner;
        let labels = secrets(&self.cluster, namespace)
            .get(&format!("{NAME_PREFIX}{app}"))
            .await?
            .map(|secret| secret.metadata.labels);
        Ok(labels.is_some_and(|labels| {
            labels.get(STATE_LABEL).is_some_and(|state| state == "live")
                && !labels.contains_key(key)
        }))
    }

    /// The live applications whose inventory has a label.
    pub async fn applications_labelled(
        &self,
        (key, value): &(String, String),
    ) -> Result<Vec<Owner>> {
        let selector = format!("{key}={value},{STATE_LABEL}=live");
        let found = self
            .cluster
            .find(
                &Resource::well_known("", "Secret", true),
                None,
                Pick::Labelled(&selector),
            )
            .await?;
        let owner = |secret: &Live| {
            Some(Owner::new(
                secret.metadata.namespace.as_ref()?,
                secret.metadata.name.strip_prefix(NAME_PREFIX)?,
            ))
        };
        Ok(found.iter().filter_map(owner).collect())
    }
}
