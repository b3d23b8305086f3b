//! Reading the objects that the node watches, and writing their status.

use anyhow::Result;
use serde_json::{Value, json};

use crate::sandbox::{Cluster, difference::differences};

/// A text field of the object's metadata; empty if it is missing.
pub(super) fn metadata<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// The items of a JSON array, or none for any other value.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The path of a core object with this name, in the namespace of `object`.
pub(super) fn path_beside(object: &Value, plural: &str, name: &str) -> String {
    let namespace = metadata(object, "namespace");
    format!("/api/v1/namespaces/{namespace}/{plural}/{name}")
}

/// The API path of a namespaced object of the core group.
pub(super) fn path(plural: &str, object: &Value) -> String {
    path_beside(object, plural, metadata(object, "name"))
}

/// A pod's containers, init containers first.
pub(super) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let init = items(&pod["spec"]["initContainers"]).iter();
    init.chain(items(&pod["spec"]["containers"]))
}

pub(super) const NAME: &str = "sandbox";

/// Merges `status` into the object's status subresource, unless the object has it already.
pub(super) async fn report(
    cluster: &Cluster,
    plural: &str,
    object: &Value,
    status: Value,
) -> Result<()> {
    if differences(&status, &object["status"]).is_empty() {
        return Ok(());
    }
    let path = format!("{}/status", path(plural, object));
    cluster.merge(&path, &json!({"status": status})).await
}
