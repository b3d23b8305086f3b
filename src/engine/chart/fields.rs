//! An object's scalars, each under a place that stays the same from release to release.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use crate::text;

/// What `-----BEGIN` starts with in base64.
const ENCODED_PEM: &str = "LS0tLS1CRUdJT";

/// Each scalar's content by its place. A Secret's values and CA bundles are decoded.
pub type Fields = BTreeMap<String, Vec<u8>>;

/// Such as `Secret/login`.
pub fn name_of(object: &Value) -> String {
    format!(
        "{}/{}",
        text::of_value(&object["kind"]),
        text::of_value(&object["metadata"]["name"])
    )
}

/// The object's fields, whose places start with `name`.
pub fn of(name: &str, object: &Value) -> Fields {
    let mut fields = Fields::new();
    visit(
        name,
        &mut object.clone(),
        &mut |place, value, is_encoded| {
            let text = text::of_value(value);
            let decoded = is_encoded
                .then(|| BASE64_STANDARD.decode(&text).ok())
                .flatten();
            fields.insert(place.to_owned(), decoded.unwrap_or(text.into()));
        },
    );
    fields
}

/// Gives the object those of the `fields` that it has a place for.
pub fn put(name: &str, object: &mut Value, fields: &Fields) {
    visit(name, object, &mut |place, value, is_encoded| {
        let Some(content) = fields.get(place) else {
            return;
        };
        *value = match serde_json::from_slice(content) {
            _ if is_encoded => BASE64_STANDARD.encode(content).into(),
            Ok(scalar) if !value.is_string() => scalar,
            _ => String::from_utf8_lossy(content).into(),
        };
    });
}

/// It is given a place, the scalar there, and whether that is in base64.
type Visitor<'a> = dyn FnMut(&str, &mut Value, bool) + 'a;

fn visit(name: &str, object: &mut Value, visitor: &mut Visitor) {
    let is_secret = object["kind"] == "Secret";
    for (key, value) in object.as_object_mut().into_iter().flatten() {
        // The server keeps `stringData` under `data`.
        let section = if is_secret && key == "stringData" {
            "data"
        } else {
            key
        };
        visit_under(
            &format!("{name} {section}"),
            value,
            is_secret && key == "data",
            visitor,
        );
    }
}

fn visit_under(place: &str, value: &mut Value, is_encoded: bool, visitor: &mut Visitor) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                visit_under(&format!("{place}.{key}"), field, is_encoded, visitor);
            }
        }
        Value::Array(items) => {
            let keys: Vec<_> = (0..items.len())
                .map(|position| key_of(items, position))
                .collect();
            for (position, item) in items.iter_mut().enumerate() {
                let key = &keys[position];
                let namesakes = keys[..position]
                    .iter()
                    .filter(|other| *other == key)
                    .count();
                visit_under(
                    &format!("{place}[{key}#{namesakes}]"),
                    item,
                    is_encoded,
                    visitor,
                );
            }
        }
        _ => {
            let is_pem = value
                .as_str()
                .is_some_and(|text| text.starts_with(ENCODED_PEM));
            visitor(place, value, is_encoded || is_pem);
        }
    }
}

/// What tells an item from the others, wherever it stands: its name, or among arguments its flag.
fn key_of(items: &[Value], position: usize) -> String {
    let flag_at = |position: usize| {
        items
            .get(position)?
            .as_str()
            .filter(|text| text.starts_with('-'))
    };
    let flag = flag_at(position).or_else(|| flag_at(position.checked_sub(1)?));
    // Volumes and references may have random names, and hold no password.
    let name = items[position]["name"].as_str().filter(|_| {
        ["value", "image"]
            .iter()
            .any(|key| items[position].get(key).is_some())
    });
    let key = name.or(flag.and_then(|flag| flag.split('=').next()));
    key.unwrap_or_default().to_owned()
}
