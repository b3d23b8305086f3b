//! The Secret that holds the inventory, because a charm's disk dies with its pod.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Inventory, copy,
    format::{self, Unreadable},
};
use crate::{
    cluster::{
        self, Api, Class, Live, Metadata, View,
        kinds::{NAMESPACE, SECRET},
    },
    engine::model::{Application, Cause, Host, Problem, Result, fields, marks},
};

const CONTENT: &str = "inventory.json.gz";
const MAX_BYTES: usize = 1_000_000;
/// The most that an entry's digests add once its object is applied.
const BYTES_PER_APPLIED: usize = 100;

pub struct InventorySecret {
    app: Application,
    api: Api,
    name: String,
    /// As last read or written, if it exists.
    metadata: Option<Metadata>,
    saved: Option<Inventory>,
}

impl InventorySecret {
    /// Reads the Secret and its inventory. One that was restored or copied does not count as [`Self::saved`].
    pub async fn load(app: &Application) -> Result<(Self, Inventory)> {
        // Progress is worth recording even when the run's time is up.
        let api = app
            .cluster
            .until(None)
            .api_of(SECRET, Some(&app.owner.namespace));
        let name = format!("{}{}", marks::INVENTORY_PREFIX, app.owner.app);
        let live = api.clone().view(View::Whole).get(&name).await?;
        let mut inventory = Inventory::default();
        let mut saved = None;
        if let Some(secret) = &live
            && let Some(stored) = decode(secret)?
        {
            inventory = stored;
            if let Some(original) = copy::original_of(&app.owner, &secret.metadata) {
                inventory = copy::take_in(app, inventory, &original).await?;
            } else if is_restored(secret, &app.owner.manager) {
                tracing::warn!("the inventory was restored from a backup, so it may lack objects");
                // This also makes the next save a change, and so ours.
                inventory.changed = Some(Timestamp::now());
            } else {
                saved = Some(inventory.clone());
            }
        }
        let secret = Self {
            app: app.clone(),
            api,
            name,
            metadata: live.map(|secret| secret.metadata),
            saved,
        };
        Ok((secret, inventory))
    }

    /// Whether the Secret existed when it was last read or written, even if damaged.
    pub fn exists(&self) -> bool {
        self.metadata.is_some()
    }

    /// What it holds, unless it is missing, damaged, or not as we left it.
    pub fn saved(&self) -> Option<&Inventory> {
        self.saved.as_ref()
    }

    /// Writes `inventory` if it changed. Fails if someone else wrote first, or if it would pass 1 MB.
    pub async fn save(&mut self, inventory: &Inventory) -> Result<()> {
        if self.saved() == Some(inventory) {
            return Ok(());
        }
        let body = self.body(inventory)?;
        let written = if self.exists() {
            self.api
                .replace(&self.name, &body, &self.app.owner.manager)
                .await
        } else {
            create_with_namespace(&self.app, &self.api, &body).await
        };
        self.metadata = Some(written.map_err(write_failure)?.metadata);
        self.saved = Some(inventory.clone());
        Ok(())
    }

    /// Fails if another run has written the Secret. A save tells that as well as a read does.
    pub async fn fence(&mut self, inventory: &Inventory) -> Result<()> {
        if self.saved() != Some(inventory) {
            return self.save(inventory).await;
        }
        let current = self.api.get(&self.name).await?;
        let version = current
            .as_ref()
            .map(|secret| &secret.metadata.resource_version);
        if version != self.version() {
            return Err(Problem::new(
                Cause::Raced,
                "another run is changing this application",
            ));
        }
        Ok(())
    }

    /// Deletes the Secret if it exists. Fails if it has changed since it was last read or written.
    pub async fn delete(&self) -> Result<()> {
        if let Some(metadata) = &self.metadata {
            let deleted = self.api.delete(metadata).await;
            deleted.map_err(|error| Problem::from(error).about("the inventory"))?;
        }
        Ok(())
    }

    fn version(&self) -> Option<&String> {
        Some(&self.metadata.as_ref()?.resource_version)
    }

    fn body(&self, inventory: &Inventory) -> Result<Value> {
        let content = format::encode(inventory);
        let entries = inventory.objects.values();
        let unapplied = entries.filter(|entry| entry.applied.is_none()).count();
        if content.len() + unapplied * BYTES_PER_APPLIED > MAX_BYTES {
            return Err(Problem::blocked(
                "the inventory would pass the 1 MiB limit of a Secret; split the charm",
            ));
        }
        let owner = &self.app.owner;
        let state = if inventory.torn_down {
            marks::TORN_DOWN
        } else {
            marks::LIVE
        };
        let mut labels = json!({
            marks::INVENTORY_STATE: state,
            &owner.label: owner.namespace,
            marks::JUJU_OPT_OUT: "true",
        });
        if let Host::Component(label) = &self.app.host {
            labels[&label.key] = label.value.as_str().into();
        }
        let uid = self.metadata.as_ref().map_or("", |metadata| &metadata.uid);
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": marks::INVENTORY_TYPE,
            "metadata": {"name": self.name, "resourceVersion": self.version(), "labels": labels},
            "data": {
                "format": BASE64_STANDARD.encode(format::CURRENT.to_string()),
                CONTENT: BASE64_STANDARD.encode(content),
                "uid": BASE64_STANDARD.encode(uid),
            },
        }))
    }
}

/// Creates `body`, and first the application's namespace if that is missing, as it may be outside Juju.
pub async fn create_with_namespace(
    app: &Application,
    api: &Api,
    body: &Value,
) -> cluster::Result<Live> {
    let owner = &app.owner;
    match api.create(body, &owner.manager).await {
        Err(error) if error.class == Class::NoNamespace => {}
        created => return created,
    }
    create_namespace(app).await?;
    api.create(body, &owner.manager).await
}

/// Creates the application's namespace without our mark. It is never deleted.
pub async fn create_namespace(app: &Application) -> cluster::Result<Live> {
    let namespace = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": app.owner.namespace},
    });
    let namespaces = app.cluster.api_of(NAMESPACE, None);
    namespaces.create(&namespace, marks::PLAIN_MANAGER).await
}

fn write_failure(error: cluster::Error) -> Problem {
    // No change can be made without this write, not even one that would repair the webhook.
    let is_guarded = error.class == Class::WebhookDown;
    let mut problem = Problem::from(error);
    if is_guarded {
        problem = problem
            .about("a webhook guards it (if that is this charm's, delete its configuration)");
    }
    problem.about("the inventory")
}

/// Whether someone else has written it, or has made it anew from the one that we wrote.
fn is_restored(secret: &Live, our_manager: &str) -> bool {
    let written_to = field(secret, "uid");
    let is_remade = !written_to.is_empty() && written_to != secret.metadata.uid.as_bytes();
    is_remade || !fields::holds(&secret.metadata, our_manager, &["data", CONTENT])
}

fn field(secret: &Live, key: &str) -> Vec<u8> {
    let encoded = secret["data"][key].as_str().unwrap_or_default();
    BASE64_STANDARD.decode(encoded).unwrap_or_default()
}

/// The Secret's inventory, or `None` if it is damaged. Fails for a newer format or another type of Secret.
pub(super) fn decode(secret: &Live) -> Result<Option<Inventory>> {
    let name = &secret.metadata.name;
    if secret["type"] != marks::INVENTORY_TYPE {
        return Err(Problem::blocked(format!(
            "Secret/{name} is not an inventory, but has its name; rename it"
        )));
    }
    match format::decode(&field(secret, "format"), &field(secret, CONTENT)) {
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
