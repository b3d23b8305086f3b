//! What an `expect` step can ask of a container.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::one_or_many::one_or_many;
use crate::sandbox::{difference::differences, pebble::ContainerView};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ContainerState {
    /// Needed only if there are several.
    pub name: Option<String>,
    plan: Option<Value>,
    /// `active`, `inactive`, `backoff` or `error`, by name.
    services: Map<String, Value>,
    /// `up`, `down` or `inactive`, by name.
    checks: Map<String, Value>,
    /// By path. One that is null must be missing.
    files: IndexMap<String, Option<FileState>>,
    /// Exactly the services that the last Juju operation started or restarted.
    started: Option<BTreeSet<String>>,
    /// A part of each command that it ran, in order.
    ran: Option<Vec<String>>,
    /// Exactly the signals that it sent.
    signals: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FileState {
    /// Its whole text. Anything else is compared with that text as YAML.
    content: Option<Value>,
    #[serde(deserialize_with = "one_or_many")]
    contains: Vec<String>,
    mode: Option<String>,
    /// A name or a number.
    owner: Option<Value>,
}

impl ContainerState {
    /// Whether it could not fail. `name` only says where to look.
    pub fn is_empty(&self) -> bool {
        let has_maps =
            !self.services.is_empty() || !self.checks.is_empty() || !self.files.is_empty();
        let has_events = self.started.is_some() || self.ran.is_some() || self.signals.is_some();
        self.plan.is_none() && !has_events && !has_maps
    }

    /// The paths of the files that it asks about.
    pub fn paths(&self) -> Vec<&str> {
        self.files.keys().map(String::as_str).collect()
    }

    /// One line for each thing that is not as expected. `found` is `None` for a container that is not up.
    pub fn differences(&self, found: Option<ContainerView>) -> Vec<String> {
        let Some(found) = found else {
            return vec!["container: it is not up".into()];
        };
        let mut lines = Vec::new();
        let mut compare = |label: &str, expected: &Value, found: &Value| {
            lines.extend(
                differences(expected, found)
                    .iter()
                    .map(|line| format!("{label}{line}")),
            );
        };
        if let Some(plan) = &self.plan {
            compare("plan", plan, &found.plan);
        }
        compare(
            "services",
            &json!(self.services),
            &by_name(found.services, "current"),
        );
        compare(
            "checks",
            &json!(self.checks),
            &by_name(found.checks, "status"),
        );
        if let Some(expected) = &self.started {
            compare("started", &json!(expected), &json!(found.started));
        }
        for (label, expected, found) in [
            ("ran", &self.ran, &found.ran),
            ("signals", &self.signals, &found.signals),
        ] {
            match (expected, found) {
                (Some(_), None) => {
                    lines.push(format!("{label}: only the simulated Pebble can tell"))
                }
                (Some(expected), Some(found))
                    if expected.len() != found.len()
                        || expected
                            .iter()
                            .zip(found)
                            .any(|(part, whole)| !whole.contains(part)) =>
                {
                    lines.push(format!("{label}: expected {expected:?}, found {found:?}"));
                }
                _ => {}
            }
        }
        for (path, expected) in &self.files {
            match (expected, found.files.get(path)) {
                (None, None) => {}
                (None, Some(_)) => lines.push(format!("{path}: expected absent, found")),
                (Some(_), None) => lines.push(format!("{path}: expected present, not found")),
                (Some(expected), Some(file)) => {
                    let found = expected.differences(&file.text, &file.info);
                    lines.extend(found.iter().map(|line| format!("{path} {line}")));
                }
            }
        }
        lines
    }
}

impl FileState {
    fn differences(&self, text: &str, info: &Value) -> Vec<String> {
        let mut expected = json!({});
        let mut found = json!({"content": text, "mode": info["permissions"]});
        if let Some(content) = &self.content {
            expected["content"] = content.clone();
            if !content.is_string() {
                found["content"] = crate::yaml::from_str(text).unwrap_or(json!(text));
            }
        }
        if let Some(mode) = &self.mode {
            expected["mode"] =
                mode[mode.floor_char_boundary(mode.len().saturating_sub(3))..].into();
        }
        if let Some(owner) = &self.owner {
            expected["owner"] = owner.clone();
            found["owner"] = info[if owner.is_string() { "user" } else { "user-id" }].clone();
        }
        let mut lines = differences(&expected, &found);
        for part in self.contains.iter().filter(|part| !text.contains(*part)) {
            lines.push(format!("does not contain {part:?}"));
        }
        lines
    }
}

fn by_name(entries: Vec<Value>, field: &str) -> Value {
    let mut map = json!({});
    for entry in entries {
        map[entry["name"].as_str().unwrap_or_default()] = entry[field].clone();
    }
    map
}
