//! What server-side apply refuses: unknown fields, wrong types and repeated list keys.

use std::{collections::HashSet, sync::LazyLock};

use serde_json::Value;

use super::{PLACEHOLDER, object::Flaw};
use crate::{text, text::did_you_mean};

/// The names and types of the fields of the commonest kinds, as an API server gives them.
/// A kind is listed by its API version and name, and a type within one by its full name.
static SCHEMAS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("fields.json")).unwrap_or_default());
const METADATA: &str = "meta.v1.ObjectMeta";

/// The field that tells a list's items apart, by their type.
fn list_key(item_type: &str) -> Option<&'static str> {
    match item_type.rsplit('.').next()? {
        "Container" | "EnvVar" | "Volume" | "MutatingWebhook" | "ValidatingWebhook" => Some("name"),
        "LocalObjectReference" | "CustomResourceDefinitionVersion" => Some("name"),
        "VolumeMount" => Some("mountPath"),
        "VolumeDevice" => Some("devicePath"),
        "ContainerPort" => Some("containerPort"),
        "ServicePort" => Some("port"),
        "HostAlias" => Some("ip"),
        _ => None,
    }
}

/// What the API server would refuse in `object`. Of a kind without a schema here, only the metadata is checked.
pub fn check(object: &Value) -> Vec<Flaw> {
    let [version, kind] = ["apiVersion", "kind"].map(|key| text::of_value(&object[key]));
    let mut flaws = match SCHEMAS.get(format!("{version} {kind}")) {
        Some(schema) => check_against(schema, object, ""),
        None => check_against(&SCHEMAS[METADATA], &object["metadata"], "metadata"),
    };
    // It is never sent, even for a kind that has none.
    flaws.retain(|flaw| flaw.path != "status");
    flaws
}

/// What the API server would refuse in a value under `schema`, which may be a part of a CRD's. `path` is
/// where the value lies in its object.
pub fn check_against(schema: &Value, value: &Value, path: &str) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    walk(schema, value, path, &mut flaws);
    flaws
}

fn walk(schema: &Value, value: &Value, path: &str, flaws: &mut Vec<Flaw>) {
    let schema = SCHEMAS.get(type_name(schema)).unwrap_or(schema);
    match (schema["type"].as_str(), value) {
        // Such as a CRD's `items`, which is a schema or else a list.
        (None, Value::Object(_)) if schema["oneOf"].is_array() => {
            walk(&schema["oneOf"][0], value, path, flaws)
        }
        (None, _) | (_, Value::Null) => {}
        (Some("object"), Value::Object(fields)) => {
            for (key, field) in fields {
                let path = if path.is_empty() {
                    key.clone()
                } else {
                    format!("{path}.{key}")
                };
                match schema["properties"]
                    .as_object()
                    .map(|known| known.get(key).ok_or(known))
                {
                    None => walk(&schema["additionalProperties"], field, &path, flaws),
                    Some(Ok(schema)) => walk(schema, field, &path, flaws),
                    Some(Err(_)) if takes_any_field(schema) => {}
                    Some(Err(known)) => {
                        let hint = did_you_mean(key, known.keys().map(String::as_str));
                        flaws.push(Flaw::error(
                            "unknown-field",
                            &path,
                            format!("there is no field {path}{hint}"),
                        ));
                    }
                }
            }
        }
        (Some("array"), Value::Array(items)) => {
            let key = list_key(type_name(&schema["items"]));
            let mut seen = HashSet::new();
            for (position, item) in items.iter().enumerate() {
                let place = format!("{path}[{position}]");
                if let Some(key) = key.filter(|key| !item[key].is_null() && !is_made_up(&item[key]))
                    && !seen.insert((&item[key], item["protocol"].as_str().unwrap_or("TCP")))
                {
                    let message = format!("{path} has two items with the {key} {}", item[key]);
                    flaws.push(Flaw::error("duplicate-key", &place, message));
                }
                walk(&schema["items"], item, &place, flaws);
            }
        }
        (Some("string"), Value::String(_)) | (Some("boolean"), Value::Bool(_)) => {}
        (Some("integer" | "number"), Value::Number(_)) => {}
        _ if is_made_up(value) => {}
        (Some(expected), _) => {
            let expected = match expected {
                "string" => "a string; quote it",
                "object" => "a map",
                "array" => "a list",
                "boolean" => "true or false",
                _ => "a number",
            };
            flaws.push(Flaw::error(
                "wrong-type",
                path,
                format!("{path} must be {expected}"),
            ));
        }
    }
}

/// Whether the schema preserves fields that it does not list.
pub fn takes_any_field(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
}

fn type_name(schema: &Value) -> &str {
    schema["$ref"].as_str().unwrap_or_default()
}

fn is_made_up(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| text.contains(PLACEHOLDER))
}
