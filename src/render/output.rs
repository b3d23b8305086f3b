//! What steps give besides objects: the contents of containers, and labels for others' objects.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::layer::Layer;
use crate::{charm::RunOn, text};

/// What one container of Juju's pod is to hold and to run.
#[derive(Clone, Default)]
pub struct Container {
    pub name: String,
    /// The name of its step.
    pub step: String,
    pub run_on: RunOn,
    pub layer: Layer,
    /// The files to push, by path. Those that are empty are left out.
    pub files: BTreeMap<String, PushedFile>,
}

#[derive(Clone)]
pub struct PushedFile {
    pub content: Vec<u8>,
    /// Such as `644`.
    pub permissions: String,
    /// A name or a number, as is the group.
    pub user: Option<String>,
    pub group: Option<String>,
    pub restarts: bool,
}

impl PushedFile {
    /// The file's mode, owner and content, for `render` and diffs. Binary content shows only as its size.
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

/// The text of a file, or else its size.
pub fn describe(content: &[u8]) -> String {
    match std::str::from_utf8(content) {
        Ok(text) => text.to_owned(),
        Err(_) => format!(
            "({} that are not text)",
            text::counted(content.len(), "byte")
        ),
    }
}
