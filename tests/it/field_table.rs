//! The table of fields that `lint` checks objects against, held to the API server's own schemas.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use crate::harness::{Charm, ROOT};

/// Each adds to the size of every packed charm, so rare kinds are left out.
const KINDS: [(&str, &str); 12] = [
    (
        "v1",
        "ConfigMap LimitRange Namespace PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("apps/v1", "DaemonSet Deployment StatefulSet"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob Job"),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy"),
    ("policy/v1", "PodDisruptionBudget"),
    (
        "rbac.authorization.k8s.io/v1",
        "ClusterRole ClusterRoleBinding Role RoleBinding",
    ),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("storage.k8s.io/v1", "StorageClass"),
];

/// Only the names and types in `schema`. Each type that it refers to is added to `table`.
fn reduce(schema: &Value, all: &Value, table: &mut BTreeMap<String, Value>) -> Value {
    if let Some(reference) = schema["$ref"]
        .as_str()
        .or(schema["allOf"][0]["$ref"].as_str())
    {
        let full = reference.rsplit('/').next().unwrap();
        let parts: Vec<_> = full.split('.').collect();
        let name = parts[parts.len() - 3..].join(".");
        // These are a schema, or else a list or a flag. The server does not describe them.
        if name.ends_with("JSONSchemaPropsOrArray") || name.ends_with("JSONSchemaPropsOrBool") {
            return json!({"oneOf": [{"$ref": "apiextensions.v1.JSONSchemaProps"}]});
        }
        if !table.contains_key(&name) {
            // A type may refer to itself.
            table.insert(name.clone(), Value::Null);
            let reduced = reduce(&all[full], all, table);
            table.insert(name.clone(), reduced);
        }
        return json!({"$ref": name});
    }
    let mut reduced = json!({});
    if let Some(kind) = schema.get("type") {
        reduced["type"] = kind.clone();
    }
    for key in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get(key) {
            reduced[key] = reduce(inner, all, table);
        }
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        reduced["properties"][name] = reduce(field, all, table);
    }
    reduced
}

#[test]
fn the_table_of_fields_is_the_api_servers() {
    let model = Charm::new(&[(
        "charm.yaml",
        "{name: app, summary: s, description: d, steps: []}",
    )])
    .model();
    let mut table = BTreeMap::new();
    for (version, kinds) in KINDS {
        let root = if version == "v1" { "api" } else { "apis" };
        let mut all =
            model.read(&format!("/openapi/v3/{root}/{version}"))["components"]["schemas"].take();
        for kind in kinds.split(' ') {
            let ending = format!(".{}.{kind}", version.rsplit('/').next().unwrap());
            let name = all
                .as_object()
                .unwrap()
                .keys()
                .find(|name| name.ends_with(&ending))
                .unwrap()
                .clone();
            // It is never sent, so it may hold anything.
            if let Some(status) = all[&name]["properties"].get_mut("status") {
                *status = json!({});
            }
            let reduced = reduce(&all[&name], &all, &mut table);
            table.insert(format!("{version} {kind}"), reduced);
        }
    }
    let lines: Vec<_> = table
        .iter()
        .map(|(name, schema)| format!("{name:?}: {schema}"))
        .collect();
    let fresh = format!("{{\n{}\n}}\n", lines.join(",\n"));
    let draft = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fields.json");
    fs::write(&draft, &fresh).unwrap();
    let committed = fs::read_to_string(Path::new(ROOT).join("src/lint/fields.json")).unwrap();
    assert!(committed == fresh, "copy {} to src/lint", draft.display());
}
