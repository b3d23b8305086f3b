//! The Secrets that an application keeps beside its inventory. They are apart from it, so that the loss of one
//! shows in the other.
//!
//! - `generated` has a password under its name, as text. `NAME.certificate`, `NAME.token` and, during a
//!   rotation, `NAME.previous` are JSON.
//! - `given` has `given.json`, with the `options`, `resources`, `lookups` and `relations` of the command line.
//! - `release` has `format`, and `release.json.gz` with the record of `chart/record.rs`.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::secret::create_with_namespace;
use crate::{
    cluster::{Api, Live, View, kinds::SECRET},
    engine::model::{Application, ObjectId, Problem, Result, marks},
};

/// What a vault holds. It is the end of the Secret's name, and of its type.
pub const GENERATED: &str = "generated";
pub const GIVEN: &str = "given";
pub const RELEASE: &str = "release";

pub struct Vault {
    app: Application,
    api: Api,
    pub id: ObjectId,
    purpose: &'static str,
    stored: Option<Live>,
    /// In base64, as in the Secret.
    data: Map<String, Value>,
}

impl Vault {
    /// Reads the Secret with one request. A missing one gives an empty vault.
    pub async fn load(app: &Application, purpose: &'static str) -> Result<Self> {
        let namespace = Some(app.owner.namespace.as_str());
        let name = format!("{}{}.{purpose}", marks::INVENTORY_PREFIX, app.owner.app);
        let api = app.cluster.api_of(SECRET, namespace).view(View::Whole);
        let stored = api.get(&name).await?;
        let data = stored
            .as_ref()
            .and_then(|secret| secret["data"].as_object());
        Ok(Self {
            app: app.clone(),
            id: ObjectId::new(SECRET, namespace, &name),
            purpose,
            data: data.cloned().unwrap_or_default(),
            api,
            stored,
        })
    }

    /// Whether the Secret existed when it was last read or written.
    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }

    /// Every key, in alphabetical order.
    pub fn keys(&self) -> Vec<String> {
        self.data.keys().cloned().collect()
    }

    /// The Secret's resourceVersion, or empty if it does not exist.
    pub fn version(&self) -> String {
        let stored = self.stored.iter();
        stored
            .map(|secret| &*secret.metadata.resource_version)
            .collect()
    }

    /// What is under `key`, unless it is absent.
    pub fn bytes(&self, key: &str) -> Option<Vec<u8>> {
        let encoded = self.data.get(key)?.as_str()?;
        Some(BASE64_STANDARD.decode(encoded).unwrap_or_default())
    }

    /// The text under `key`, or `None` if it is absent. Fails if it is empty or not UTF-8.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        let Some(bytes) = self.bytes(key) else {
            return Ok(None);
        };
        match String::from_utf8(bytes) {
            Ok(text) if !text.is_empty() => Ok(Some(text)),
            _ => Err(self.damaged(key)),
        }
    }

    /// The JSON under `key`, or `None` if it is absent. Fails if it does not parse as `T`.
    pub fn json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: String| serde_json::from_str(&text).map_err(|_| self.damaged(key));
        self.text(key)?.map(parse).transpose()
    }

    /// The problem of an unreadable key. That is not an absent one, so it is never replaced unasked.
    pub fn damaged(&self, key: &str) -> Problem {
        Problem::blocked(format!(
            "the key `{key}` of {} is damaged; restore it",
            self.id
        ))
    }

    /// Sets `key` in memory, until [`Self::save`] writes it.
    pub fn set_bytes(&mut self, key: &str, bytes: &[u8]) {
        self.data
            .insert(key.to_owned(), BASE64_STANDARD.encode(bytes).into());
    }

    /// Sets `key` to a text, in memory.
    pub fn set_text(&mut self, key: &str, text: &str) {
        self.set_bytes(key, text.as_bytes());
    }

    /// Sets `key` to the JSON of `value`, in memory.
    pub fn set_json(&mut self, key: &str, value: &impl Serialize) {
        self.set_text(key, &json!(value).to_string());
    }

    /// Drops `key`, in memory.
    pub fn remove(&mut self, key: &str) {
        self.data.shift_remove(key);
    }

    /// Writes it if it changed. It fails if someone else has written it since it was read.
    pub async fn save(&mut self) -> Result<()> {
        let owner = &self.app.owner;
        // With the owner's label, a backup that goes by labels has it too.
        let labels = json!({marks::JUJU_OPT_OUT: "true", marks::STORE: self.purpose, &owner.label: owner.mark});
        let mut changes = json!({"metadata": {"labels": labels}, "data": self.data});
        let written = match &self.stored {
            Some(secret) => {
                if secret["data"] == changes["data"] && owner.has_marked(&secret.metadata) {
                    return Ok(());
                }
                for key in secret["data"].as_object().into_iter().flat_map(Map::keys) {
                    changes["data"][key] = self.data.get(key).cloned().unwrap_or_default();
                }
                changes["metadata"]["resourceVersion"] = self.version().into();
                self.api
                    .merge(&self.id.name, &changes, &owner.manager)
                    .await
            }
            None => {
                changes["metadata"]["name"] = self.id.name.as_str().into();
                changes["type"] = format!("{}{}", marks::VAULT_TYPE_PREFIX, self.purpose).into();
                create_with_namespace(&self.app, &self.api, &changes).await
            }
        };
        self.stored = Some(written.map_err(|error| Problem::from(error).about(&self.id))?);
        Ok(())
    }

    /// Deletes the Secret if it exists. Fails if it has changed since it was read.
    pub async fn delete(&self) -> Result<()> {
        if let Some(secret) = &self.stored {
            self.api.delete(&secret.metadata).await?;
        }
        Ok(())
    }
}
