//! What a CRD among the charm's own objects says of a kind.

use serde_json::Value;

use crate::cluster::{group_of, version_of};

pub struct Definition<'a> {
    pub plural: &'a str,
    pub is_namespaced: bool,
    /// Null if the CRD lacks that version.
    pub schema: &'a Value,
}

impl<'a> Definition<'a> {
    /// Finds the CRD of a kind among `objects`. `None` if there is none, or it is malformed.
    pub fn among(objects: &[&'a Value], api_version: &str, kind: &str) -> Option<Self> {
        let crd = objects.iter().copied().find(|object| {
            object["kind"] == "CustomResourceDefinition"
                && object["spec"]["group"] == group_of(api_version)
                && object["spec"]["names"]["kind"] == kind
        })?;
        let spec = &crd["spec"];
        let mut versions = spec["versions"].as_array()?.iter();
        let version = versions.find(|version| version["name"] == version_of(api_version));
        Some(Self {
            plural: spec["names"]["plural"].as_str()?,
            is_namespaced: spec["scope"] == "Namespaced",
            schema: &version.unwrap_or(&Value::Null)["schema"]["openAPIV3Schema"],
        })
    }

    /// Fills the schema's defaults into `object`, as the API server would.
    pub fn fill_in_defaults(&self, object: &mut Value) {
        fill_in(object, self.schema);
    }
}

fn fill_in(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                fill_in(item, &schema["items"]);
            }
        }
        Value::Object(fields) => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields {
                let property = schema["properties"].get(name);
                fill_in(field, property.unwrap_or(&schema["additionalProperties"]));
            }
        }
        _ => {}
    }
}
