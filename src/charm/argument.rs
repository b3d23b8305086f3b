//! An interface's argument or a command: an expression, or a list or a map of them at any depth.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::Expression;

/// The whole as one expression.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Argument(pub Expression);

impl TryFrom<Value> for Argument {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        Ok(Self(Expression(source_of(value)?)))
    }
}

fn source_of(value: Value) -> Result<String, &'static str> {
    let mut parts = Vec::new();
    match value {
        Value::Null => Ok("none".into()),
        Value::Array(items) => {
            for item in items {
                parts.push(format!("({})", source_of(item)?));
            }
            Ok(format!("[{}]", parts.join(", ")))
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                parts.push(format!("{}: ({})", Value::from(key), source_of(field)?));
            }
            Ok(format!("{{ {} }}", parts.join(", ")))
        }
        scalar => Ok(Expression::try_from(scalar)?.0),
    }
}

impl JsonSchema for Argument {
    fn schema_name() -> Cow<'static, str> {
        "Argument".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "A Jinja expression, or a list or a map of them."})
    }
}
