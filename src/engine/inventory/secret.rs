//! The Secret that holds the inventory, because a charm's disk dies with its pod.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::{
    Inventory,
    format::{self, Unreadable},
};
use crate::{
    cluster::{
        self, Api, Class, Live, Metadata, View,
        kinds::{NAMESPACE, SECRET},
    },
    engine::model::{Application, Cause, Host, Problem, Result, marks},
};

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
    pub async fn load(app: &Application) -> Result<Self> {
        // Progress is worth recording even when the run's time is up.
        let api = app
            .cluster
            .until(None)
            .api_of(SECRET, Some(&app.owner.namespace));
        let name = format!("{}{}", marks::INVENTORY_PREFIX, app.owner.app);
        let live = api.clone().view(View::Whole).get(&name).await?;
        let saved = match &live {
            Some(secret) => decode(secret)?,
            None => None,
        };
        Ok(Self {
            app: app.clone(),
            api,
            name,
            metadata: live.map(|secret| secret.metadata),
            saved,
        })
    }

    pub fn exists(&self) -> bool {
        self.metadata.is_some()
    }

    /// What it holds, unless it is missing or damaged.
    pub fn saved(&self) -> Option<&Inventory> {
        self.saved.as_ref()
    }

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
            self.create(&body).await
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
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": marks::INVENTORY_TYPE,
            "metadata": {"name": self.name, "resourceVersion": self.version(), "labels": labels},
            "data": {
                "format": BASE64_STANDARD.encode(format::CURRENT.to_string()),
                "inventory.json.gz": BASE64_STANDARD.encode(content),
            },
        }))
    }

    /// Outside Juju, the application's namespace may not exist yet. It is never deleted.
    async fn create(&self, body: &Value) -> cluster::Result<Live> {
        let owner = &self.app.owner;
        match self.api.create(body, &owner.manager).await {
            Err(error) if error.class == Class::NoNamespace => {}
            created => return created,
        }
        let namespace = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": owner.namespace},
        });
        let namespaces = self.app.cluster.api_of(NAMESPACE, None);
        namespaces.create(&namespace, marks::PLAIN_MANAGER).await?;
        self.api.create(body, &owner.manager).await
    }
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

fn decode(secret: &Live) -> Result<Option<Inventory>> {
    let name = &secret.metadata.name;
    if secret["type"] != marks::INVENTORY_TYPE {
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
