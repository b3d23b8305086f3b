//! Reading the objects that the node is shown.

use anyhow::Result;
use serde_json::{Value, json};

use crate::sandbox::{Cluster, difference::differences};

pub(super) fn metadata<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The path of a core object with this name, in the namespace of `object`.
pub(super) fn path_beside(object: &Value, plural: &str, name: &str) -> String {
    let namespace = metadata(object, "namespace");
    format!("/api/v1/namespaces/{namespace}/{plural}/{name}")
}

pub(super) fn path(plural: &str, object: &Value) -> String {
    path_beside(object, plural, metadata(object, "name"))
}

/// A pod's containers, init containers first.
pub(super) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let init = items(&pod["spec"]["initContainers"]).iter();
    init.chain(items(&pod["spec"]["containers"]))
}

pub(super) const NAME: &str = "sandbox";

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
