//! Checking an action's parameters against its entry in `actions.yaml`, as Juju's controller does.

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value, json};

/// The parameters that were `given`, and the defaults of the others. Fails if Juju would refuse them.
pub fn complete_parameters(
    action: &Value,
    given: &Map<String, Value>,
) -> Result<Map<String, Value>> {
    // Juju 4 closes an action's parameters by default, which is the stricter reading.
    let mut schema = json!({"additionalProperties": false, "properties": {}});
    for (key, value) in action.as_object().into_iter().flatten() {
        let keyword = if key == "params" { "properties" } else { key };
        if !value.is_null() && *value != json!([]) {
            schema[keyword] = value.clone();
        }
    }
    let validator =
        jsonschema::draft4::new(&schema).map_err(|error| anyhow!("actions.yaml: {error}"))?;
    if let Err(error) = validator.validate(&json!(given)) {
        match error.instance_path().as_str().strip_prefix('/') {
            Some(name) => bail!("parameter {name:?}: {}", error.masked_with("its value")),
            None => bail!("the parameters: {}", error.masked()),
        }
    }

    let mut parameters = given.clone();
    for (key, schema) in action["params"].as_object().into_iter().flatten() {
        if let Some(default) = schema.get("default") {
            parameters.entry(key).or_insert_with(|| default.clone());
        }
    }
    Ok(parameters)
}
