//! Compares a value with the part of it that someone cares about.

use serde_json::Value;

/// One line for each field of `expected` that `actual` does not match.
///
/// Maps may have more keys, and `null` expects a key to be missing. Lists must be equally long,
/// and their items are compared in the same way.
pub(super) fn differences(expected: &Value, actual: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", expected, actual, &mut lines);
    lines
}

fn compare(path: &str, expected: &Value, actual: &Value, lines: &mut Vec<String>) {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            for (key, value) in fields {
                compare(&format!("{path}.{key}"), value, &actual[key], lines);
            }
        }
        (Value::Array(wanted), Value::Array(found)) if wanted.len() == found.len() => {
            for (index, (wanted, found)) in wanted.iter().zip(found).enumerate() {
                compare(&format!("{path}[{index}]"), wanted, found, lines);
            }
        }
        _ if expected == actual => {}
        _ => lines.push(format!(
            "{path}: expected {}, found {}",
            show(expected),
            show(actual)
        )),
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Null => "nothing".into(),
        _ => console::truncate_str(&value.to_string(), 400, "…").into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_expected_fields_count() {
        let actual = json!({"a": [{"b": 1, "c": 2}], "d": 3});
        assert!(differences(&json!({"a": [{"b": 1}], "e": {"f": null}}), &actual).is_empty());
        assert_eq!(
            differences(&json!({"a": [{"b": "1"}], "d": null}), &actual),
            [
                r#".a[0].b: expected "1", found 1"#,
                ".d: expected nothing, found 3"
            ]
        );
    }
}
