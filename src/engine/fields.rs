//! Reading and rewriting `managedFields`.

use serde_json::{Value, json};

use super::digest::digest;
use crate::cluster::{FieldsEntry, Metadata};

/// The entry for what `manager` has applied.
pub fn applied_by<'a>(metadata: &'a Metadata, manager: &str) -> Option<&'a FieldsEntry> {
    metadata.managed_fields.iter().find(|entry| entry.is_applied_by(manager))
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
    let mut entries = metadata.managed_fields.iter().filter(|entry| entry.manager == manager);
    entries.any(|entry| !path.iter().fold(&entry.fields(), |tree, name| &tree[format!("f:{name}")]).is_null())
}

/// Adds the fields of `other` to `set`.
pub fn unite(set: &mut Value, other: Value) {
    let (Value::Object(set), Value::Object(other)) = (set, other) else { return };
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
    fn a_union_keeps_a_member_that_gains_children() {
        let mut set = json!({"f:a": {}, "f:b": {"f:x": {}}, "f:c": {}});
        unite(&mut set, json!({"f:a": {"f:y": {}}, "f:b": {}, "f:c": {}, "f:d": {}}));
        assert_eq!(set, json!({"f:a": {".": {}, "f:y": {}}, "f:b": {".": {}, "f:x": {}}, "f:c": {}, "f:d": {}}));
    }
}
