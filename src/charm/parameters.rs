//! Checking an action's parameters against its entry in `actions.yaml`, as Juju's controller does.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::{Map, Value};

/// The parameters that were `given`, and the defaults of the others.
pub fn complete_parameters(
    action: &Value,
    given: &Map<String, Value>,
) -> Result<Map<String, Value>> {
    check_fields(action, "params", given)?;
    let mut parameters = given.clone();
    for (key, schema) in action["params"].as_object().into_iter().flatten() {
        if let Some(default) = schema.get("default") {
            parameters.entry(key).or_insert_with(|| default.clone());
        }
    }
    Ok(parameters)
}

/// An action lists its fields under `params`, and a nested object under `properties`.
fn check_fields(schema: &Value, fields: &str, values: &Map<String, Value>) -> Result<()> {
    for name in schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        ensure!(values.contains_key(name), "parameter {name:?} is required");
    }
    // Juju 4 closes an action's parameters by default, which is the stricter reading.
    let open = schema["additionalProperties"]
        .as_bool()
        .unwrap_or(fields != "params");
    for (name, value) in values {
        match schema[fields].get(name) {
            Some(schema) => check(schema, value).with_context(|| format!("parameter {name:?}"))?,
            None => ensure!(open, "unknown parameter {name:?}"),
        }
    }
    Ok(())
}

fn check(schema: &Value, value: &Value) -> Result<()> {
    if let Some(kind) = schema["type"].as_str() {
        let fits = match kind {
            "string" => value.is_string(),
            "boolean" => value.is_boolean(),
            "integer" => value.is_i64(),
            "number" => value.is_number(),
            "array" => value.is_array(),
            "object" => value.is_object(),
            "null" => value.is_null(),
            _ => bail!("{kind:?} is not a JSON Schema type"),
        };
        ensure!(fits, "must be of type {kind}, not {value}");
    }
    if let Some(choices) = schema["enum"].as_array() {
        ensure!(choices.contains(value), "must be one of {}", schema["enum"]);
    }
    match value {
        Value::Number(number) => {
            let minimum = schema["minimum"].as_f64();
            let maximum = schema["maximum"].as_f64();
            let number = number.as_f64();
            ensure!(minimum <= number, "must be at least {}", schema["minimum"]);
            ensure!(
                maximum.is_none() || number <= maximum,
                "must be at most {}",
                schema["maximum"]
            );
        }
        Value::String(text) => {
            if let Some(pattern) = schema["pattern"].as_str() {
                ensure!(Regex::new(pattern)?.is_match(text), "must match {pattern}");
            }
        }
        Value::Array(items) => items
            .iter()
            .try_for_each(|item| check(&schema["items"], item))?,
        Value::Object(fields) => check_fields(schema, "properties", fields)?,
        _ => {}
    }
    Ok(())
}
