//! Reading what PyYAML wrote. It leaves a password such as `12e3` or `089` unquoted, and our YAML
//! takes that for a number.

use std::borrow::Cow;

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::yaml;

/// Parses a YAML map, keeping as text each numeral that Python would not have written for a number.
pub fn load(text: &str) -> Result<Map<String, Value>> {
    let mut data = yaml::value(text)?;
    let numeral = Regex::new(r"(?m)([:-] )([-+.0-9][-+.0-9A-Za-z_]*)$")?;
    let as_python_writes = Regex::new(r"^-?(0|[1-9][0-9]*)(\.[0-9]+(e[-+][0-9]+)?)?$")?;
    let marked = numeral.replace_all(text, |found: &Captures| {
        let mark = if as_python_writes.is_match(&found[2]) {
            ""
        } else {
            "_"
        };
        format!("{}{mark}{}", &found[1], &found[2])
    });
    // A mark may also land inside a long string, so the marked text only speaks for numbers.
    if let Cow::Owned(marked) = marked {
        restore(&mut data, &yaml::value(&marked)?);
    }
    if data.is_null() {
        Ok(Map::new())
    } else {
        yaml::from_value(data)
    }
}

fn restore(value: &mut Value, marked: &Value) {
    match (value, marked) {
        (Value::Object(fields), _) => {
            for (key, value) in fields {
                restore(value, &marked[key]);
            }
        }
        (Value::Array(items), _) => {
            for (at, item) in items.iter_mut().enumerate() {
                restore(item, &marked[at]);
            }
        }
        (number @ Value::Number(_), Value::String(text)) => {
            *number = text.trim_start_matches('_').into()
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_python_writes_for_a_number_is_one() {
        let data = load("a: 12e3\nb:\n- 089\n- -7\n- 1.0e+20\nc: 'x\n\n  - 0o7\n\n  '\n").unwrap();
        assert_eq!(
            Value::from(data),
            json!({"a": "12e3", "b": ["089", -7, 1.0e20], "c": "x\n- 0o7\n"})
        );
    }
}
