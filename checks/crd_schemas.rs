//! Writes `templates/schemas/*.json`: the Kubernetes types that the root charm's CRDs embed,
//! as structural schemas. Run `cargo run --example crd-schemas` after updating k8s-openapi.
//!
//! k8s-openapi knows fields, types and what is required. It drops defaults and merge
//! semantics, so the tables below restore them, by type and field.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use k8s_openapi::api::autoscaling::v2::MetricSpec;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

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
    if let Some(reference) = node["$ref"].as_str() {
        let id = reference.trim_start_matches("#/$defs/");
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
            "description" => continue,
            "items" | "additionalProperties" => structural(value, owner, definitions),
            "properties" => (value.as_object().into_iter().flatten())
                .map(|(field, node)| (field.clone(), property(node, owner, field, definitions)))
                .collect(),
            // k8s-openapi requires a local reference's name, but the API defaults it.
            "required" => {
                let mut fields = value.as_array().cloned().unwrap_or_default();
                fields.retain(|field| field.as_str().and_then(|f| default(owner, f)).is_none());
                if fields.is_empty() {
                    continue;
                }
                fields.into()
            }
            _ => value.clone(),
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

/// One line of JSON, which a template can include at any indentation.
fn generate<T: JsonSchema>() -> String {
    let mut generator = SchemaGenerator::default();
    let root = generator.subschema_for::<T>().to_value();
    format!("{}\n", structural(&root, "", generator.definitions()))
}

fn files() -> [(PathBuf, String); 4] {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("templates/schemas");
    [
        (dir.join("pod-template.json"), generate::<PodTemplateSpec>()),
        (dir.join("metric.json"), generate::<MetricSpec>()),
        (dir.join("label-selector.json"), generate::<LabelSelector>()),
        (dir.join("quantity.json"), generate::<Quantity>()),
    ]
}

fn main() -> Result<()> {
    for (path, text) in files() {
        std::fs::write(&path, &text).with_context(|| format!("writing {}", path.display()))?;
        println!("{}: {} bytes", path.display(), text.len());
    }
    Ok(())
}

#[test]
fn committed_schemas_are_current() {
    for (path, text) in files() {
        assert!(
            std::fs::read_to_string(&path).is_ok_and(|committed| committed == text),
            "{} is stale: run `cargo run --example crd-schemas`",
            path.display()
        );
    }
}
