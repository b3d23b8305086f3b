//! What steps give besides objects: the contents of containers, a chart's values, and labels for others' objects.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{command::Command, layer::Layer};
use crate::{charm::RunOn, text};

/// What one container of Juju's pod is to hold and to run. A unit stores the last one, so the fields keep their names.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Container {
    pub name: String,
    /// The name of its step.
    pub step: String,
    #[serde(skip)]
    pub run_on: RunOn,
    pub layer: Layer,
    /// The files to push, by path. Those that are empty are left out.
    pub files: BTreeMap<String, PushedFile>,
    /// In the order in which they run.
    pub commands: Vec<Command>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct PushedFile {
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub content: Vec<u8>,
    /// Such as `644`.
    pub permissions: String,
    /// A name or a number, as is the group.
    pub user: Option<String>,
    pub group: Option<String>,
    pub effect: Effect,
}

/// What a change of a file does to its container's services.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    #[default]
    Nothing,
    /// Such as `HUP`.
    Signal(String),
    Restart,
}

fn to_base64<S: Serializer>(content: &[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&BASE64_STANDARD.encode(content))
}

fn from_base64<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD
        .decode(String::deserialize(from)?)
        .map_err(D::Error::custom)
}

impl PushedFile {
    /// The file's mode, owner and content, for `render` and diffs. Binary content shows only as its size and digest.
    pub fn to_json(&self) -> Value {
        let mut file = json!({"mode": self.permissions, "content": describe(&self.content)});
        for (key, value) in [("user", &self.user), ("group", &self.group)] {
            if let Some(value) = value {
                file[key] = value.as_str().into();
            }
        }
        file
    }
}

/// The values for a step's Helm chart.
#[derive(Clone)]
pub struct ChartValues {
    /// Those of `values.yaml`, and then those of the step's template.
    pub authors: Vec<Value>,
    /// Those of the option.
    pub operators: Value,
}

/// One object, and how its labels differ from what a step wants.
pub struct Labelling {
    /// The name of its step.
    pub step: String,
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
    /// Its labels, as they were looked up.
    pub before: Value,
    /// The labels to set, or with null to remove.
    pub changes: Map<String, Value>,
}

/// The text of a file, or else its size and the start of its digest.
pub fn describe(content: &[u8]) -> String {
    match std::str::from_utf8(content) {
        Ok(text) => text.to_owned(),
        Err(_) => format!(
            "({} that are not text, sha256 {})",
            text::counted(content.len(), "byte"),
            hex::encode(&Sha256::digest(content)[..4])
        ),
    }
}
