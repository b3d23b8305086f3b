//! An object as a cache holds it.

use std::{borrow::Cow, fmt, sync::Arc};

use indexmap::IndexMap;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    cluster::{FieldsEntry, Live, Metadata},
    json,
};

/// Only a controller's own entry of `managedFields` is ever looked at.
const KEPT_MANAGERS: &str = "kubecharm-controller/";

/// An object as JSON text, which takes a tenth of the memory that a tree does.
pub struct Stored {
    pub revision: u64,
    json: Box<[u8]>,
    fields: Vec<FieldsEntry>,
}

impl Stored {
    /// Encodes the object, keeping only controllers' entries of `managedFields`.
    pub fn of(live: &Live) -> Self {
        Self::new(&live.metadata, serde_json::to_vec(live).unwrap_or_default())
    }

    fn new(metadata: &Metadata, json: Vec<u8>) -> Self {
        let entries = metadata.managed_fields.iter();
        let ours = entries.filter(|entry| entry.manager.starts_with(KEPT_MANAGERS));
        Self {
            revision: metadata.revision(),
            json: json.as_slice().into(),
            fields: ours.cloned().collect(),
        }
    }

    /// The size of its JSON, without `managedFields`.
    pub fn bytes(&self) -> usize {
        self.json.len()
    }

    /// Decodes the object anew on each call. `None` if that fails.
    pub fn live(&self) -> Option<Live> {
        let mut live: Live = json::decode(&self.json).ok()?;
        live.metadata.managed_fields.clone_from(&self.fields);
        Some(live)
    }
}

/// An object from a watch. Only its metadata is decoded, so nothing else in it can stop or slow the watch.
#[derive(Clone)]
pub struct Arrival {
    /// Its name, namespace, labels and version.
    pub meta: ObjectMeta,
    /// For an event, the name of the object that it is about.
    pub about: Option<String>,
    pub stored: Arc<Stored>,
}

impl Arrival {
    fn decode(text: &str) -> serde_json::Result<Self> {
        let mut fields: IndexMap<String, &RawValue> = serde_json::from_str(text)?;
        let metadata = fields.get("metadata").map_or("{}", |raw| raw.get());
        let metadata: Metadata = serde_json::from_str(metadata)?;
        let without_managers = to_raw_value(&metadata)?;
        fields.insert("metadata".into(), &without_managers);
        let subject = fields
            .get("involvedObject")
            .and_then(|raw| serde_json::from_str::<ObjectReference>(raw.get()).ok());
        Ok(Self {
            about: subject.and_then(|subject| subject.name),
            stored: Arc::new(Stored::new(&metadata, serde_json::to_vec(&fields)?)),
            meta: ObjectMeta {
                name: Some(metadata.name),
                namespace: metadata.namespace,
                labels: Some(metadata.labels),
                resource_version: Some(metadata.resource_version),
                ..ObjectMeta::default()
            },
        })
    }
}

impl<'de> Deserialize<'de> for Arrival {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::decode(raw.get()).map_err(D::Error::custom)
    }
}

impl fmt::Debug for Arrival {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.meta.fmt(f)
    }
}

impl Resource for Arrival {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
