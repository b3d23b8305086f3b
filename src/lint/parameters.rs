//! An action's parameters, which Juju reads as JSON Schema of draft 4.

use regex::Regex;
use serde_json::Value;

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

/// What Juju would refuse in a schema, or in one within it.
pub fn problems(schema: &Value) -> Vec<String> {
    let mut problems = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        if let Some(shape) = misfit(keyword, value) {
            problems.push(format!("`{keyword}` must be {shape}, not {value}"));
        }
        for inner in schemas_under(keyword, value) {
            problems.extend(self::problems(inner));
        }
    }
    problems
}

/// What the keyword's value has to be, if it is something else.
fn misfit(keyword: &str, value: &Value) -> Option<String> {
    let is_list_of =
        |fits: fn(&Value) -> bool| value.as_array().is_some_and(|all| all.iter().all(fits));
    let (fits, shape) = match keyword {
        "type" if is_type(value) || is_list_of(is_type) => return None,
        "type" => return Some(format!("one of {}", TYPES.join(", "))),
        "title" | "description" | "format" => (value.is_string(), "a string"),
        "minimum" | "maximum" | "multipleOf" => (value.is_number(), "a number"),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            (value.is_u64(), "a whole number")
        }
        "uniqueItems" => (value.is_boolean(), "true or false"),
        "required" => (is_list_of(Value::is_string), "a list of names"),
        "enum" => (value.is_array(), "a list"),
        "allOf" | "anyOf" | "oneOf" => (is_list_of(Value::is_object), "a list of schemas"),
        "properties" | "patternProperties" | "not" => (value.is_object(), "a map"),
        "items" => (
            value.is_object() || is_list_of(Value::is_object),
            "a schema, or a list of them",
        ),
        "additionalProperties" => (
            value.is_boolean() || value.is_object(),
            "true, false or a schema",
        ),
        "pattern" => (
            value.as_str().is_some_and(|text| Regex::new(text).is_ok()),
            "a regular expression",
        ),
        _ => return None,
    };
    (!fits).then(|| shape.to_owned())
}

fn is_type(value: &Value) -> bool {
    TYPES.iter().any(|name| value == name)
}

fn schemas_under<'a>(keyword: &str, value: &'a Value) -> Vec<&'a Value> {
    match (keyword, value) {
        ("properties" | "patternProperties", Value::Object(named)) => named.values().collect(),
        ("items" | "allOf" | "anyOf" | "oneOf", Value::Array(listed)) => listed.iter().collect(),
        ("items" | "not" | "additionalProperties", _) => vec![value],
        _ => Vec::new(),
    }
}
