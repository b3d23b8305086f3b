//! From what a template says to what we send: less what others fill in, plus our marks.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value, json};

use super::{ObjectId, marks};
use crate::{
    cluster::{
        Metadata,
        kinds::{ADMISSION, API_SERVICE, CLUSTER_ROLE, CRD, SECRET},
    },
    helm, pod_template, render,
};

/// What `kubectl get -o yaml` adds, and a template made from its output may still hold.
const SERVER_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Whether a live object's flag is set. Anyone may have written it, so only a clear "false" is a no.
pub fn has_flag(metadata: &Metadata, annotation: &str) -> bool {
    let value = metadata.annotations.get(annotation);
    value.is_some_and(|value| render::flag(value) != Some(false))
}

/// Whether a template's object sets the annotation to a clear "true".
pub fn declares_flag(body: &Value, annotation: &str) -> bool {
    let value = body["metadata"]["annotations"][annotation].as_str();
    value.and_then(render::flag) == Some(true)
}

/// Whether a live object asks never to be deleted, in our words or else in Helm's.
pub fn is_kept(metadata: &Metadata) -> bool {
    if metadata.annotations.contains_key(marks::KEEP) {
        return has_flag(metadata, marks::KEEP);
    }
    let policy = metadata.annotations.get(helm::RESOURCE_POLICY);
    helm::keeps(policy.map(String::as_str))
}

/// Whether a template's object asks never to be deleted, in our words or else in Helm's.
pub fn declares_keep(body: &Value) -> bool {
    let annotations = &body["metadata"]["annotations"];
    match annotations[marks::KEEP].as_str().and_then(render::flag) {
        Some(keeps) => keeps,
        None => helm::keeps(annotations[helm::RESOURCE_POLICY].as_str()),
    }
}

/// Drops the marks that prove an object's content, which are no part of that content.
pub fn drop_proofs(object: &mut Value) {
    for map in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(entries)) = object.pointer_mut(map) {
            entries.retain(|key, _| !key.starts_with(marks::PROOF_PREFIX));
        }
    }
}

/// Sets a label or an annotation on the object itself, never on a selector or a pod template.
pub fn mark(body: &mut Value, map: &str, key: &str, value: &str) {
    body["metadata"][map][key] = value.into();
}

/// Whether deleting the object could take users' data with it.
pub fn holds_data(id: &ObjectId, body: &Value) -> bool {
    let pods = pod_template::candidates(body).into_iter();
    let mut volumes = pods.flat_map(|pod| items(&pod["spec"]["volumes"]));
    let has_ephemeral_volume = volumes.any(|volume| volume["ephemeral"].is_object());
    id.is_of_data_kind() || deletes_its_claims(body) || has_ephemeral_volume
}

/// Whether a StatefulSet's retention policy deletes its claims along with it.
pub fn deletes_its_claims(stateful_set: &Value) -> bool {
    stateful_set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Drops the status, and the metadata that the server sets.
pub fn drop_server_fields(object: &mut Value) {
    remove(object, "status");
    for field in SERVER_METADATA {
        remove(&mut object["metadata"], field);
    }
}

/// Drops what the server or a controller fills in, so that applying never wipes it.
pub fn normalize(id: &ObjectId, body: &mut Value) {
    drop_server_fields(body);
    drop_proofs(body);
    drop_blank_metadata(body);
    // A template that prints nothing there means no, which on a live object would be unclear.
    if body["metadata"]["annotations"][marks::KEEP] == "" {
        remove(&mut body["metadata"]["annotations"], marks::KEEP);
    }
    if let Some(namespace) = &id.namespace {
        body["metadata"]["namespace"] = namespace.as_str().into();
    } else {
        remove(&mut body["metadata"], "namespace");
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

/// Drops what an empty loop leaves of labels and annotations. We would hold the blank map itself, and
/// lose it to whoever adds the first key, which would look like drift.
fn drop_blank_metadata(body: &mut Value) {
    for path in ["/metadata", "/spec/template/metadata"] {
        if let Some(Value::Object(metadata)) = body.pointer_mut(path) {
            let is_blank = |value: &Value| value.is_null() || *value == json!({});
            metadata.retain(|name, value| {
                !(matches!(&**name, "labels" | "annotations") && is_blank(value))
            });
        }
    }
}

/// Whether it is a ClusterRole whose rules Kubernetes fills in from other roles.
pub fn is_aggregated(id: &ObjectId, body: &Value) -> bool {
    id.is(CLUSTER_ROLE) && body["aggregationRule"].is_object()
}

/// Takes `key` out of a map, keeping the order of the rest. `None` if there is no such map or key.
pub fn remove(map: &mut Value, key: &str) -> Option<Value> {
    map.as_object_mut()?.shift_remove(key)
}

/// Moves `stringData` into `data`. The server tracks the two apart, which would hide drift.
fn encode_string_data(secret: &mut Value) {
    let mut data = Map::new();
    if let Some(Value::Object(encoded)) = remove(secret, "data") {
        for (key, value) in encoded {
            data.insert(key, value.as_str().unwrap_or_default().into());
        }
    }
    if let Some(Value::Object(plain)) = remove(secret, "stringData") {
        for (key, value) in plain {
            let encoded = BASE64_STANDARD.encode(value.as_str().unwrap_or_default());
            data.insert(key, encoded.into());
        }
    }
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
        API_SERVICE => body.get_mut("spec").into_iter().collect(),
        (ADMISSION, _) => {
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

/// Whether a `caBundle` holds PEM. Anything else is a placeholder, such as the encoded line break `Cg==`.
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
    use super::*;

    #[test]
    fn what_others_fill_in_is_left_out() {
        let pem = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----");
        let hooks = |bundles: [Value; 2]| json!({"webhooks": bundles.map(|config| json!({"clientConfig": config}))});
        let cases = [
            (
                CLUSTER_ROLE,
                json!({"aggregationRule": {}, "rules": []}),
                json!({"aggregationRule": {}}),
            ),
            (
                CLUSTER_ROLE,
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
        for (kind, mut body, mut expected) in cases {
            body["metadata"] = json!({"namespace": "wrong", "creationTimestamp": null});
            expected["metadata"] = json!({});
            normalize(&ObjectId::new(kind, None, "x"), &mut body);
            assert_eq!(body, expected);
        }
    }
}
