//! The JSON Schema of `charm.yaml`.

use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::Spec;

/// The JSON Schema of `charm.yaml`, in draft 7, which editors support best.
pub fn schema() -> Value {
    let mut schema = SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Spec>()
        .to_value();
    schema["title"] = "charm.yaml".into();
    schema["description"] = "A charm that kubecharm runs.".into();
    // That mark only says that the key stays out of metadata.yaml.
    for property in schema["properties"]
        .as_object_mut()
        .into_iter()
        .flat_map(|all| all.values_mut())
    {
        property
            .as_object_mut()
            .and_then(|keywords| keywords.shift_remove("writeOnly"));
    }
    schema
}
