//! Labels for objects that are not the application's own.

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::{Renderer, Scope, output::Labelling};
use crate::{charm::Label, text};

/// Evaluates one entry of a step's `label`, and gives the label changes for each object that it names.
pub(super) fn of(
    renderer: &Renderer,
    scope: &Scope,
    step: &str,
    label: &Label,
) -> Result<Vec<Labelling>> {
    let mut wanted = Map::new();
    for (key, expression) in &label.set {
        let value = match renderer.optional_value_in(scope, expression)? {
            Value::Null => Value::Null,
            value => text::of_value(&value).into(),
        };
        wanted.insert(key.clone(), value);
    }
    let objects = match renderer.optional_value_in(scope, &label.objects)? {
        Value::Null => Vec::new(),
        Value::Array(objects) => objects,
        object => vec![object],
    };
    let mut labellings = Vec::new();
    for object in objects {
        let field = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .map(str::to_owned)
        };
        let name = field("/metadata/name").unwrap_or_default();
        ensure!(!name.is_empty(), "`objects` must give what a lookup found");
        let mut changes = wanted.clone();
        changes.retain(|key, value| object["metadata"]["labels"][key] != *value);
        labellings.push(Labelling {
            step: step.to_owned(),
            api_version: field("/apiVersion").unwrap_or_default(),
            kind: field("/kind").unwrap_or_default(),
            namespace: field("/metadata/namespace"),
            uid: field("/metadata/uid").unwrap_or_default(),
            before: object["metadata"]["labels"].clone(),
            name,
            changes,
        });
    }
    Ok(labellings)
}
