//! What server-side apply refuses: unknown fields, wrong types and repeated list keys.

use std::collections::HashSet;

use k8s_openapi::{
    Resource,
    api::{
        admissionregistration::v1 as admission, apps::v1 as apps, autoscaling::v2 as autoscaling,
        batch::v1 as batch, core::v1 as core, networking::v1 as networking, policy::v1 as policy,
        rbac::v1 as rbac, scheduling::v1 as scheduling, storage::v1 as storage,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use super::{PLACEHOLDER, object::Flaw};
use crate::text::did_you_mean;

/// An API version, a kind, and the way to its schema.
type Kind = (
    &'static str,
    &'static str,
    fn(&mut SchemaGenerator) -> Schema,
);

const fn kind<K: Resource + JsonSchema>() -> Kind {
    (K::API_VERSION, K::KIND, SchemaGenerator::subschema_for::<K>)
}

/// Each adds to the size of every packed charm, so rare kinds are left out.
const KINDS: &[Kind] = &[
    kind::<APIService>(),
    kind::<CustomResourceDefinition>(),
    kind::<admission::MutatingWebhookConfiguration>(),
    kind::<admission::ValidatingWebhookConfiguration>(),
    kind::<apps::DaemonSet>(),
    kind::<apps::Deployment>(),
    kind::<apps::StatefulSet>(),
    kind::<autoscaling::HorizontalPodAutoscaler>(),
    kind::<batch::CronJob>(),
    kind::<batch::Job>(),
    kind::<core::ConfigMap>(),
    kind::<core::LimitRange>(),
    kind::<core::Namespace>(),
    kind::<core::PersistentVolumeClaim>(),
    kind::<core::Pod>(),
    kind::<core::ResourceQuota>(),
    kind::<core::Secret>(),
    kind::<core::Service>(),
    kind::<core::ServiceAccount>(),
    kind::<networking::Ingress>(),
    kind::<networking::NetworkPolicy>(),
    kind::<policy::PodDisruptionBudget>(),
    kind::<rbac::ClusterRole>(),
    kind::<rbac::ClusterRoleBinding>(),
    kind::<rbac::Role>(),
    kind::<rbac::RoleBinding>(),
    kind::<scheduling::PriorityClass>(),
    kind::<storage::StorageClass>(),
];

/// The field that tells a list's items apart, by their type. The schemas do not say.
fn list_key(item_type: &str) -> Option<&'static str> {
    match item_type.rsplit('.').next()? {
        "Container" | "EnvVar" | "Volume" | "MutatingWebhook" | "ValidatingWebhook" => Some("name"),
        "LocalObjectReference" | "CustomResourceDefinitionVersion" => Some("name"),
        "VolumeMount" => Some("mountPath"),
        "VolumeDevice" => Some("devicePath"),
        "ContainerPort" => Some("containerPort"),
        "ServicePort" => Some("port"),
        "HostAlias" => Some("ip"),
        _ => None,
    }
}

#[derive(Default)]
pub struct Schemas(SchemaGenerator);

impl Schemas {
    /// Of a kind without a schema here, only the metadata is checked.
    pub fn check(&mut self, object: &Value) -> Vec<Flaw> {
        let known = KINDS
            .iter()
            .find(|(version, kind, _)| object["apiVersion"] == *version && object["kind"] == *kind);
        let (schema, value, path) = match known {
            Some((_, _, schema)) => (schema(&mut self.0), object, ""),
            None => (
                self.0.subschema_for::<ObjectMeta>(),
                &object["metadata"],
                "metadata",
            ),
        };
        let mut flaws = self.check_against(schema.as_value(), value, path);
        // It is never sent.
        flaws.retain(|flaw| flaw.path.split(['.', '[']).next() != Some("status"));
        flaws
    }

    /// `schema` may be a part of a CRD's. `path` is where the value lies in its object.
    pub fn check_against(&self, schema: &Value, value: &Value, path: &str) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        self.walk(schema, value, path, &mut flaws);
        flaws
    }

    fn walk(&self, schema: &Value, value: &Value, path: &str, flaws: &mut Vec<Flaw>) {
        // A CRD's `default` or `enum` may be any value, although its schema says object.
        if type_name(schema).ends_with(".JSON") {
            return;
        }
        let schema = self
            .0
            .definitions()
            .get(type_name(schema))
            .unwrap_or(schema);
        match (schema["type"].as_str(), value) {
            // Such as a CRD's `items`, which is a schema or else a list.
            (None, Value::Object(_)) if schema["oneOf"].is_array() => {
                self.walk(&schema["oneOf"][0], value, path, flaws)
            }
            (None, _) | (_, Value::Null) => {}
            (Some("object"), Value::Object(fields)) => {
                for (key, field) in fields {
                    let path = if path.is_empty() {
                        key.clone()
                    } else {
                        format!("{path}.{key}")
                    };
                    match schema["properties"]
                        .as_object()
                        .map(|known| known.get(key).ok_or(known))
                    {
                        None => self.walk(&schema["additionalProperties"], field, &path, flaws),
                        Some(Ok(schema)) => self.walk(schema, field, &path, flaws),
                        Some(Err(_)) if takes_any_field(schema) => {}
                        Some(Err(known)) => {
                            let hint = did_you_mean(key, known.keys().map(String::as_str));
                            flaws.push(Flaw::error(
                                "unknown-field",
                                &path,
                                format!("there is no field {path}{hint}"),
                            ));
                        }
                    }
                }
            }
            (Some("array"), Value::Array(items)) => {
                let key = list_key(type_name(&schema["items"]));
                let mut seen = HashSet::new();
                for (position, item) in items.iter().enumerate() {
                    let place = format!("{path}[{position}]");
                    if let Some(key) =
                        key.filter(|key| !item[key].is_null() && !is_made_up(&item[key]))
                        && !seen.insert((&item[key], item["protocol"].as_str().unwrap_or("TCP")))
                    {
                        let message = format!("{path} has two items with the {key} {}", item[key]);
                        flaws.push(Flaw::error("duplicate-key", &place, message));
                    }
                    self.walk(&schema["items"], item, &place, flaws);
                }
            }
            (Some("string"), Value::String(_)) | (Some("boolean"), Value::Bool(_)) => {}
            (Some("integer" | "number"), Value::Number(_)) => {}
            _ if is_made_up(value) => {}
            (Some(expected), _) => {
                let expected = match expected {
                    "string" => "a string; quote it",
                    "object" => "a map",
                    "array" => "a list",
                    "boolean" => "true or false",
                    _ => "a number",
                };
                flaws.push(Flaw::error(
                    "wrong-type",
                    path,
                    format!("{path} must be {expected}"),
                ));
            }
        }
    }
}

pub fn takes_any_field(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
}

fn type_name(schema: &Value) -> &str {
    schema["$ref"]
        .as_str()
        .and_then(|reference| reference.rsplit('/').next())
        .unwrap_or_default()
}

fn is_made_up(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| text.contains(PLACEHOLDER))
}
