//! Reading and rewriting `managedFields`.

use serde_json::{Value, json};

use super::{Members, body, digest};
use crate::cluster::{FieldsEntry, Live, Metadata};

/// The entry for what `manager` has applied.
pub fn applied_by<'a>(metadata: &'a Metadata, manager: &str) -> Option<&'a FieldsEntry> {
    metadata
        .managed_fields
        .iter()
        .find(|entry| entry.is_applied_by(manager))
}

/// A digest of which fields `manager` holds. Whoever edits or removes one takes it out of that set.
pub fn digest_of(metadata: &Metadata, manager: &str) -> Option<String> {
    let mut fields = applied_by(metadata, manager)?.fields();
    // The order of keys depends on how the object was last stored.
    fields.sort_all_objects();
    Some(digest([fields.to_string().as_bytes()]))
}

/// Whether `manager` holds the field at `path`, such as `["spec", "replicas"]`.
pub fn holds(metadata: &Metadata, manager: &str, path: &[&str]) -> bool {
    for entry in metadata
        .managed_fields
        .iter()
        .filter(|entry| entry.manager == manager)
    {
        let mut tree = &entry.fields();
        for name in path {
            tree = &tree[format!("f:{name}")];
        }
        if !tree.is_null() {
            return true;
        }
    }
    false
}

/// Whether `manager` set the owner reference with this UID.
pub fn holds_reference(metadata: &Metadata, manager: &str, uid: &str) -> bool {
    let member = format!("k:{}", json!({"uid": uid}));
    metadata.managed_fields.iter().any(|entry| {
        entry.manager == manager
            && !entry.fields()["f:metadata"]["f:ownerReferences"][&member].is_null()
    })
}

/// The entry's fields. The server stores a Secret's `stringData` as `data`, but does not say so here.
pub fn set_of(entry: &FieldsEntry) -> Value {
    let mut set = entry.fields();
    if let Some(keys) = body::remove(&mut set, "f:stringData") {
        unite(&mut set, json!({"f:data": keys}));
    }
    set
}

/// Whether `manager` still holds every field of `body`, which means that nobody has touched any. This
/// tells drift without a record of what was held before.
pub fn covers(metadata: &Metadata, manager: &str, body: &Value) -> bool {
    let Some(mut set) = applied_by(metadata, manager).map(FieldsEntry::fields) else {
        return false;
    };
    // The server lists no manager for an object's identity.
    unite(
        &mut set,
        json!({"f:apiVersion": {}, "f:kind": {}, "f:metadata": {"f:name": {}, "f:namespace": {}}}),
    );
    includes(&set, body)
}

fn includes(set: &Value, value: &Value) -> bool {
    let Some(members) = set.as_object() else {
        return is_hollow(value);
    };
    match value {
        // A member without children is held whole.
        _ if members.is_empty() => true,
        Value::Object(fields) => fields
            .iter()
            .all(|(name, value)| includes(&set[format!("f:{name}")], value)),
        Value::Array(items) => {
            let members = Members::new(members.keys().map(String::as_str));
            items.iter().all(|item| {
                let mut fitting = members.fitting(item).into_iter();
                fitting.any(|(member, _)| includes(&set[member], item))
            })
        }
        _ => true,
    }
}

/// Whether there is nothing in it to hold.
fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_hollow),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

/// Gives each map or list that `manager` holds whole the value that it has in `applied`, which is what
/// the server made of `body`.
pub fn fill_in_defaults(body: &mut Value, applied: &Live, manager: &str) {
    if let Some(entry) = applied_by(&applied.metadata, manager) {
        fill_in(body, &applied.to_json(), &entry.fields());
    }
}

fn fill_in(body: &mut Value, applied: &Value, set: &Value) {
    let Some(members) = set.as_object() else {
        return;
    };
    match body {
        // An empty map is held without its fields, which may be others'.
        _ if is_hollow(body) || applied.is_null() => {}
        _ if members.is_empty() => body.clone_from(applied),
        Value::Object(fields) => {
            for (name, value) in fields {
                fill_in(value, &applied[name], &set[format!("f:{name}")]);
            }
        }
        Value::Array(items) => {
            let members = Members::new(members.keys().map(String::as_str));
            let positions = members.positions_in(body::items(applied));
            for item in items {
                if let Some(member) = members.of(item)
                    && let Some(at) = positions.get(member)
                {
                    fill_in(item, &applied[at], &set[member]);
                }
            }
        }
        _ => {}
    }
}

/// Adds the fields of `other` to `set`.
pub fn unite(set: &mut Value, other: Value) {
    let (Value::Object(set), Value::Object(other)) = (set, other) else {
        return;
    };
    for (key, mut members) in other {
        let Some(known) = set.get_mut(&key) else {
            set.insert(key, members);
            continue;
        };
        // A node with children is only a member itself if it has the child `.`.
        let is_leaf = |tree: &Value| tree.as_object().is_some_and(|children| children.is_empty());
        if is_leaf(known) != is_leaf(&members) {
            members["."] = json!({});
        }
        unite(known, members);
    }
}

/// A merge patch that replaces the entries, provided that the object has not changed.
pub fn replacement(metadata: &Metadata, entries: &[FieldsEntry]) -> Value {
    json!({"metadata": {"resourceVersion": metadata.resource_version, "managedFields": entries}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_taken_from_any_depth_is_missed() {
        let value = json!({"a": {"b": 1, "none": {}}, "ports": [{"port": 80, "name": "x"}], "tags": ["t"], "whole": [{"z": 1}]});
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let set = json!({"f:a": {"f:b": {}}, "f:ports": {port: {".": {}, "f:port": {}, "f:name": {}}}, "f:tags": {"v:\"t\"": {}, ".": {}}, "f:whole": {}});
        assert!(includes(&set, &value));
        for (parent, member) in [
            ("", "f:a"),
            ("", "f:whole"),
            (&format!("/f:ports/{port}"), "f:name"),
            ("/f:tags", "v:\"t\""),
        ] {
            let mut less = set.clone();
            less.pointer_mut(parent)
                .unwrap()
                .as_object_mut()
                .unwrap()
                .shift_remove(member)
                .unwrap();
            assert!(!includes(&less, &value), "{member}");
        }
    }

    #[test]
    fn a_union_keeps_a_member_that_gains_children() {
        let mut set = json!({"f:a": {}, "f:b": {"f:x": {}}, "f:c": {}});
        unite(
            &mut set,
            json!({"f:a": {"f:y": {}}, "f:b": {}, "f:c": {}, "f:d": {}}),
        );
        assert_eq!(
            set,
            json!({"f:a": {".": {}, "f:y": {}}, "f:b": {".": {}, "f:x": {}}, "f:c": {}, "f:d": {}})
        );
    }
}
