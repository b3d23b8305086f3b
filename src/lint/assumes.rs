//! `assumes`, by Juju's grammar.

use regex::Regex;
use serde_json::Value;

const FEATURE: &str =
    r"^[a-z][a-z0-9-]*[a-z0-9](\s*(>=|<)\s*\d+(\.\d+)?(\.\d+|-[a-z]+\d*)?(\.\d+)?)?$";

/// A message for each malformed entry of `assumes`. Whether it is a list is checked with the other shapes.
pub fn problems(expressions: &Value) -> Vec<String> {
    let expressions = expressions.as_array().into_iter().flatten();
    expressions.flat_map(problems_of_one).collect()
}

fn problems_of_one(expression: &Value) -> Vec<String> {
    match expression {
        Value::String(text)
            if Regex::new(FEATURE).is_ok_and(|feature| feature.is_match(text.trim())) =>
        {
            return Vec::new();
        }
        Value::Object(group) if group.len() == 1 => {
            let members = group.get("any-of").or(group.get("all-of"));
            if let Some(members) = members.filter(|members| members.is_array()) {
                return problems(members);
            }
        }
        _ => {}
    }
    vec![format!(
        "{expression} is none of FEATURE, FEATURE >= VERSION, FEATURE < VERSION, \
         and a list under any-of or all-of"
    )]
}
