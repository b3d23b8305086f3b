//! The Secret that holds an application's generated values.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{
    cluster::{
        Api, Live, View,
        kinds::{CLAIM, SECRET},
    },
    engine::{
        inventory::{Inventory, create_with_namespace},
        model::{Application, ObjectId, Outcome, Problem, RemovalPolicy, Result, marks},
        report::ObjectReport,
    },
};

pub struct Vault {
    app: Application,
    api: Api,
    id: ObjectId,
    stored: Option<Live>,
    /// In base64, as in the Secret.
    data: Map<String, Value>,
}

impl Vault {
    /// Reads the Secret with one request. A missing one gives an empty vault.
    pub async fn load(app: &Application) -> Result<Self> {
        let namespace = Some(app.owner.namespace.as_str());
        let name = format!("{}{}.generated", marks::INVENTORY_PREFIX, app.owner.app);
        let api = app.cluster.api_of(SECRET, namespace).view(View::Whole);
        let stored = api.get(&name).await?;
        let data = stored
            .as_ref()
            .and_then(|secret| secret["data"].as_object());
        Ok(Self {
            app: app.clone(),
            id: ObjectId::new(SECRET, namespace, &name),
            data: data.cloned().unwrap_or_default(),
            api,
            stored,
        })
    }

    /// The Secret's resourceVersion, or empty if it does not exist.
    pub fn version(&self) -> String {
        let stored = self.stored.iter();
        stored
            .map(|secret| &*secret.metadata.resource_version)
            .collect()
    }

    /// The text under `key`, or `None` if it is absent. Fails if it is empty or not UTF-8.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        let Some(encoded) = self.data.get(key).and_then(Value::as_str) else {
            return Ok(None);
        };
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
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
    fn damaged(&self, key: &str) -> Problem {
        Problem::blocked(format!(
            "the key `{key}` of {} is damaged; restore it, or delete it to have it made anew",
            self.id
        ))
    }

    /// Sets `key` in memory, until [`Self::save`] writes it.
    pub fn set_text(&mut self, key: &str, text: &str) {
        self.data
            .insert(key.to_owned(), BASE64_STANDARD.encode(text).into());
    }

    /// Sets `key` to the JSON of `value`, in memory.
    pub fn set_json(&mut self, key: &str, value: &impl Serialize) {
        self.set_text(key, &json!(value).to_string());
    }

    /// Writes it if it changed. It fails if someone else has written it since it was read.
    pub async fn save(&mut self, has_storage: bool) -> Result<()> {
        let mut changes = json!({
            "metadata": {"labels": {marks::JUJU_OPT_OUT: "true"}},
            "data": self.data,
        });
        if has_storage {
            changes["metadata"]["annotations"][marks::HAS_STORAGE] = "true".into();
        }
        let manager = &self.app.owner.manager;
        let written = match &self.stored {
            Some(secret) => {
                let is_marked = secret.metadata.annotations.contains_key(marks::HAS_STORAGE);
                if secret["data"] == changes["data"] && (is_marked || !has_storage) {
                    return Ok(());
                }
                changes["metadata"]["resourceVersion"] = self.version().into();
                self.api.merge(&self.id.name, &changes, manager).await
            }
            None => {
                changes["metadata"]["name"] = self.id.name.as_str().into();
                changes["type"] = marks::GENERATED_TYPE.into();
                create_with_namespace(&self.app, &self.api, &changes).await
            }
        };
        self.stored = Some(written.map_err(|error| Problem::from(error).about(&self.id))?);
        Ok(())
    }

    /// What a teardown does with the Secret, given the `remaining` entries. `None` if it does not exist.
    pub async fn removal_result(
        &self,
        remaining: &Inventory,
        policy: RemovalPolicy,
    ) -> Result<Option<ObjectReport>> {
        let Some(secret) = &self.stored else {
            return Ok(None);
        };
        let keeps_data = policy != RemovalPolicy::DeleteAll;
        let has_storage = secret.metadata.annotations.contains_key(marks::HAS_STORAGE);
        let why = if policy == RemovalPolicy::KeepAll {
            "the removal policy is keep-all".to_owned()
        } else if let Some(id) = remaining.objects.keys().next() {
            format!("{id} stays, and may need its values")
        } else if keeps_data && has_storage {
            "the charm's storage may need its values".to_owned()
        } else if keeps_data && self.has_claims_beside().await? {
            "a volume in its namespace may need its values".to_owned()
        } else {
            return Ok(Some(ObjectReport::new(&self.id, Outcome::Deleted)));
        };
        Ok(Some(
            ObjectReport::new(&self.id, Outcome::Kept).because(why),
        ))
    }

    /// Whether the namespace has any claim. A StatefulSet's claims outlive it, and no inventory lists them.
    async fn has_claims_beside(&self) -> Result<bool> {
        let claims = self
            .app
            .cluster
            .api_of(CLAIM, Some(&self.app.owner.namespace));
        Ok(!claims.first(1).await?.is_empty())
    }

    /// Deletes the Secret if it exists. Fails if it has changed since it was read.
    pub async fn delete(&self) -> Result<()> {
        if let Some(secret) = &self.stored {
            self.api.delete(&secret.metadata).await?;
        }
        Ok(())
    }
}
