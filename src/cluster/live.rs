//! An object as the server holds it.

use std::{collections::BTreeMap, ops::Index};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

/// A live object of any kind. After a metadata-only read, only `metadata` says anything.
#[derive(Clone, Deserialize, Serialize)]
pub struct Live {
    #[serde(default)]
    pub metadata: Metadata,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Live {
    /// The object as JSON, without its `managedFields`.
    pub fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl Index<&str> for Live {
    type Output = Value;

    /// A top-level field such as `spec`, or null.
    fn index(&self, field: &str) -> &Value {
        self.rest.get(field).unwrap_or(&Value::Null)
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    #[serde(skip_serializing)]
    pub managed_fields: Vec<FieldsEntry>,
    /// What only templates and diffs look at, such as `generateName`.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Metadata {
    /// The resource version as a number, which orders the states of one kind's objects.
    pub fn revision(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }

    /// Whether the object has been deleted, but has yet to go.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The value of the label `key`, if the object has it.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// Whether it has an owner reference to the object with this UID.
    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner_references
            .iter()
            .any(|reference| reference.uid == uid)
    }
}

/// One entry of `managedFields`: the fields that one manager set by one kind of operation.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldsEntry {
    pub manager: String,
    pub operation: String,
    pub api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subresource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    pub fields_type: String,
    /// Left as text, since most entries are never looked into.
    pub fields_v1: Option<Box<RawValue>>,
}

impl FieldsEntry {
    /// The set of fields, as a tree with keys such as `f:spec`.
    pub fn fields(&self) -> Value {
        self.fields_v1
            .as_ref()
            .and_then(|raw| crate::json::decode(raw.get().as_bytes()).ok())
            .unwrap_or_default()
    }

    /// Whether this is `manager`'s server-side apply of the object itself, and not of a subresource.
    pub fn is_applied_by(&self, manager: &str) -> bool {
        self.manager == manager && self.operation == "Apply" && self.subresource.is_empty()
    }
}
