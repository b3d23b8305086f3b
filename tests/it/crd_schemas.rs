//! `templates/schemas/*.json`, held to the API server's own schemas: the Kubernetes types that the
//! root charm's CRDs embed, as structural schemas.
//!
//! The server gives fields, types and what is required. Its defaults and merge semantics are not
//! all those of a CRD, so the tables below give them, by type and field. Name a new field in
//! `NEWER_FIELDS` of `checks/published/test_crds.py` too.

use std::{fs, path::Path};

use serde_json::{Map, Value, json};

use crate::harness::{Charm, ROOT};

const QUANTITY_PATTERN: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";

/// The keys by which a list merges. Any other list is atomic, which needs no marker.
fn list_keys(owner: &str, field: &str) -> Option<&'static [&'static str]> {
    Some(match (owner, field) {
        ("Container" | "EphemeralContainer", "env") => &["name"],
        ("Container" | "EphemeralContainer", "ports") => &["containerPort", "protocol"],
        ("Container" | "EphemeralContainer", "volumeDevices") => &["devicePath"],
        ("Container" | "EphemeralContainer", "volumeMounts") => &["mountPath"],
        ("PodSpec", "containers" | "ephemeralContainers" | "initContainers") => &["name"],
        ("PodSpec", "imagePullSecrets" | "resourceClaims") => &["name"],
        ("PodSpec", "schedulingGates" | "volumes") => &["name"],
        ("PodSpec", "hostAliases") => &["ip"],
        ("PodSpec", "topologySpreadConstraints") => &["topologyKey", "whenUnsatisfiable"],
        ("ResourceRequirements", "claims") => &["name"],
        _ => return None,
    })
}

fn default(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        (_, "name") if LOCAL_REFERENCES.contains(&owner) => json!(""),
        ("AzureDiskVolumeSource", "fsType") => json!("ext4"),
        ("AzureDiskVolumeSource", "readOnly") => json!(false),
        ("ContainerPort", "protocol") => json!("TCP"),
        ("GRPCAction", "service") => json!(""),
        ("ISCSIVolumeSource", "iscsiInterface") => json!("default"),
        ("RBDVolumeSource", "keyring") => json!("/etc/ceph/keyring"),
        ("RBDVolumeSource", "pool") => json!("rbd"),
        ("RBDVolumeSource", "user") => json!("admin"),
        ("ScaleIOVolumeSource", "fsType") => json!("xfs"),
        ("ScaleIOVolumeSource", "storageMode") => json!("ThinProvisioned"),
        _ => return None,
    })
}

/// `LocalObjectReference` and the types that embed it in Go. They are atomic and default `name`.
const LOCAL_REFERENCES: &[&str] = &[
    "ConfigMapEnvSource",
    "ConfigMapKeySelector",
    "ConfigMapProjection",
    "ConfigMapVolumeSource",
    "LocalObjectReference",
    "SecretEnvSource",
    "SecretKeySelector",
    "SecretProjection",
];

/// The other types that server-side apply replaces whole.
const ATOMIC_TYPES: &[&str] = &[
    "FileKeySelector",
    "LabelSelector",
    "NodeSelector",
    "NodeSelectorTerm",
    "ObjectFieldSelector",
    "ResourceFieldSelector",
    "TypedLocalObjectReference",
];

/// Types whose OpenAPI definition is not what a CRD needs.
fn replacement(name: &str) -> Option<Value> {
    let mut int_or_string = json!({
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "x-kubernetes-int-or-string": true,
    });
    match name {
        "IntOrString" => Some(int_or_string),
        "Quantity" => {
            int_or_string["pattern"] = json!(QUANTITY_PATTERN);
            Some(int_or_string)
        }
        // Embedded metadata has only the fields that make sense in a template.
        "ObjectMeta" => Some(json!({
            "type": "object",
            "properties": {
                "annotations": {"type": "object", "additionalProperties": {"type": "string"}},
                "finalizers": {"type": "array", "items": {"type": "string"}},
                "labels": {"type": "object", "additionalProperties": {"type": "string"}},
                "name": {"type": "string"},
                "namespace": {"type": "string"},
            },
        })),
        _ => None,
    }
}

/// Inlines references and drops descriptions. `owner` is the type that `node` belongs to.
fn structural(node: &Value, owner: &str, definitions: &Map<String, Value>) -> Value {
    if let Some(reference) = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str()) {
        let id = reference.trim_start_matches("#/components/schemas/");
        let name = id.rsplit_once('.').map_or(id, |(_, name)| name);
        let mut schema =
            replacement(name).unwrap_or_else(|| structural(&definitions[id], name, definitions));
        if ATOMIC_TYPES.contains(&name) || LOCAL_REFERENCES.contains(&name) {
            schema["x-kubernetes-map-type"] = json!("atomic");
        }
        return schema;
    }
    let mut schema = json!({});
    for (keyword, value) in node.as_object().into_iter().flatten() {
        schema[keyword] = match keyword.as_str() {
            "type" | "format" => value.clone(),
            "items" | "additionalProperties" => structural(value, owner, definitions),
            "properties" => (value.as_object().into_iter().flatten())
                .map(|(field, node)| (field.clone(), property(node, owner, field, definitions)))
                .collect(),
            "required" => {
                let mut fields = value.as_array().cloned().unwrap_or_default();
                fields.sort_by_key(Value::to_string);
                fields.retain(|field| field.as_str().and_then(|f| default(owner, f)).is_none());
                if fields.is_empty() {
                    continue;
                }
                fields.into()
            }
            _ => continue,
        };
    }
    schema
}

fn property(node: &Value, owner: &str, field: &str, definitions: &Map<String, Value>) -> Value {
    let mut schema = structural(node, owner, definitions);
    if let Some(value) = default(owner, field) {
        schema["default"] = value;
    }
    if let Some(keys) = list_keys(owner, field) {
        schema["x-kubernetes-list-type"] = json!("map");
        schema["x-kubernetes-list-map-keys"] = json!(keys);
    }
    match (owner, field) {
        ("PodSpec", "nodeSelector") => schema["x-kubernetes-map-type"] = json!("atomic"),
        ("ContainerRestartRuleOnExitCodes", "values") => {
            schema["x-kubernetes-list-type"] = json!("set");
        }
        _ => {}
    }
    schema
}

#[test]
fn the_schemas_in_the_crds_are_the_api_servers() {
    let model = Charm::of_templates(&[]).model();
    let files = [
        (
            "pod-template.json",
            "api/v1",
            "io.k8s.api.core.v1.PodTemplateSpec",
        ),
        (
            "metric.json",
            "apis/autoscaling/v2",
            "io.k8s.api.autoscaling.v2.MetricSpec",
        ),
        (
            "label-selector.json",
            "api/v1",
            "io.k8s.apimachinery.pkg.apis.meta.v1.LabelSelector",
        ),
        (
            "quantity.json",
            "api/v1",
            "io.k8s.apimachinery.pkg.api.resource.Quantity",
        ),
    ];
    for (file, group, name) in files {
        let document = model.read(&format!("/openapi/v3/{group}"));
        let definitions = document["components"]["schemas"].as_object().unwrap();
        let fresh = structural(&json!({"$ref": name}), "", definitions);
        // One line, which a template can include at any indentation.
        let draft = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file);
        fs::write(&draft, format!("{fresh}\n")).unwrap();
        let committed = fs::read(Path::new(ROOT).join("templates/schemas").join(file)).unwrap();
        let committed: Value = serde_json::from_slice(&committed).unwrap();
        assert!(
            committed == fresh,
            "copy {} to templates/schemas",
            draft.display()
        );
    }
}
