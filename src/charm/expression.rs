//! A piece of Jinja in `charm.yaml`.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// A Jinja expression, without `{{ }}`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct Expression(pub String);

impl TryFrom<Value> for Expression {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(source) if !source.starts_with("{{") => Ok(Self(source)),
            Value::Bool(_) | Value::Number(_) => Ok(Self(value.to_string())),
            _ => Err(
                "expected a Jinja expression without {{ }}; quote one that starts with a bracket",
            ),
        }
    }
}
