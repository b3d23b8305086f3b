//! From what a template says to what we send: less what others fill in, plus our marks.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value};

use crate::cluster::Metadata;
use crate::engine::{
    ObjectId,
    id::{CRD, NAMESPACE, RBAC, SECRET},
};
pub use crate::render::{CREATE_ONLY, KEEP};

/// The annotation of an object that may be deleted and created again to change an immutable field.
pub const RECREATE: &str = "kubecharm/recreate";
/// The annotation whose expression over `object` replaces the health rule of its kind.
pub const READY_WHEN: &str = "kubecharm/ready-when";

/// What `kubectl get -o yaml` adds, and a template made from its output may still hold.
pub const SERVER_METADATA: [&str; 7] = [
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub fn has_flag(metadata: &Metadata, annotation: &str) -> bool {
    metadata
        .annotations
        .get(annotation)
        .is_some_and(|value| value == "true")
}

pub fn declares_flag(body: &Value, annotation: &str) -> bool {
    body["metadata"]["annotations"][annotation] == "true"
}

/// Sets a label or an annotation on the object itself, never on a selector or a pod template.
pub fn mark(body: &mut Value, map: &str, key: &str, value: &str) {
    body["metadata"][map][key] = value.into();
}

/// Whether deleting the object could take users' data with it.
pub fn holds_data(id: &ObjectId, body: &Value) -> bool {
    let mut volumes = body["spec"]["template"]["spec"]["volumes"]
        .as_array()
        .into_iter()
        .flatten();
    id.is(CRD)
        || id.is(NAMESPACE)
        || id.is_volume()
        || body["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        || volumes.any(|volume| volume["ephemeral"].is_object())
}

/// Drops what the server or a controller fills in, so that applying never wipes it.
pub fn normalize(id: &ObjectId, body: &mut Value) {
    remove(body, "status");
    let metadata = &mut body["metadata"];
    SERVER_METADATA
        .iter()
        .for_each(|field| drop(remove(metadata, field)));
    match &id.namespace {
        Some(namespace) => metadata["namespace"] = namespace.as_str().into(),
        None => drop(remove(metadata, "namespace")),
    }
    if is_aggregated(id, body) {
        remove(body, "rules");
    }
    if id.is(SECRET) {
        encode_string_data(body);
    }
    for holder in ca_bundle_holders(id, body) {
        if !is_certificate(&holder["caBundle"]) {
            remove(holder, "caBundle");
        }
    }
}

pub fn is_aggregated(id: &ObjectId, body: &Value) -> bool {
    id.is((RBAC, "ClusterRole")) && body["aggregationRule"].is_object()
}

pub fn remove(map: &mut Value, key: &str) -> Option<Value> {
    map.as_object_mut()?.shift_remove(key)
}

/// The server tracks `stringData` apart from the `data` that it becomes, which would hide drift.
fn encode_string_data(secret: &mut Value) {
    let mut entries = |field| match remove(secret, field) {
        Some(Value::Object(entries)) => entries,
        _ => Map::new(),
    };
    let (encoded, plain) = (entries("data"), entries("stringData"));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut data: Map<_, _> = encoded
        .into_iter()
        .map(|(key, value)| (key, text(&value).into()))
        .collect();
    data.extend(
        plain
            .into_iter()
            .map(|(key, value)| (key, BASE64_STANDARD.encode(text(&value)).into())),
    );
    if !data.is_empty() {
        secret["data"] = data.into();
    }
}

fn ca_bundle_holders<'a>(id: &ObjectId, body: &'a mut Value) -> Vec<&'a mut Value> {
    match id.group_kind() {
        CRD => body
            .pointer_mut("/spec/conversion/webhook/clientConfig")
            .into_iter()
            .collect(),
        ("apiregistration.k8s.io", "APIService") => body.get_mut("spec").into_iter().collect(),
        ("admissionregistration.k8s.io", _) => {
            let webhooks = body
                .get_mut("webhooks")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            webhooks
                .filter_map(|webhook| webhook.get_mut("clientConfig"))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Anything else is a placeholder, such as the encoded line break `Cg==`.
fn is_certificate(bundle: &Value) -> bool {
    let encoded: String = bundle
        .as_str()
        .unwrap_or_default()
        .split_whitespace()
        .collect();
    BASE64_STANDARD
        .decode(encoded)
        .is_ok_and(|pem| String::from_utf8_lossy(&pem).contains("-----BEGIN "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_others_fill_in_is_left_out() {
        let pem = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----");
        let hooks = |bundles: [Value; 2]| json!({"webhooks": bundles.map(|config| json!({"clientConfig": config}))});
        let cases = [
            (
                (RBAC, "ClusterRole"),
                json!({"aggregationRule": {}, "rules": []}),
                json!({"aggregationRule": {}}),
            ),
            (
                (RBAC, "ClusterRole"),
                json!({"rules": [], "status": {}}),
                json!({"rules": []}),
            ),
            (SECRET, json!({"data": {}}), json!({})),
            (
                SECRET,
                json!({"data": {"a": "eA==", "b": null}, "stringData": {"a": "y"}}),
                json!({"data": {"a": "eQ==", "b": ""}}),
            ),
            (
                (
                    "admissionregistration.k8s.io",
                    "MutatingWebhookConfiguration",
                ),
                hooks([json!({"caBundle": "Cg=="}), json!({"caBundle": pem})]),
                hooks([json!({}), json!({"caBundle": pem})]),
            ),
            (
                ("apiregistration.k8s.io", "APIService"),
                json!({"spec": {"caBundle": ""}}),
                json!({"spec": {}}),
            ),
        ];
        for ((group, kind), mut body, mut expected) in cases {
            body["metadata"] = json!({"namespace": "wrong", "creationTimestamp": null});
            expected["metadata"] = json!({});
            normalize(
                &ObjectId {
                    group: group.into(),
                    kind: kind.into(),
                    namespace: None,
                    name: "x".into(),
                },
                &mut body,
            );
            assert_eq!(body, expected);
        }
    }
}
