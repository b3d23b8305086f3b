//! JSON values to YAML that every parser reads back alike.
//!
//! `serde_yaml` writes the string `yes` unquoted, which kubectl and Juju would read as a boolean.

use std::fmt::Write;

use serde_json::Value;

/// Block-style YAML, ending in a line break.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    block(&mut out, value, 0);
    out
}

/// JSON on one line, with the characters escaped that YAML would take for line breaks or refuse.
pub fn to_flow(value: &Value) -> String {
    let json = value.to_string();
    if !json.contains(needs_escape) {
        return json;
    }
    json.chars().fold(String::new(), |mut out, c| {
        let _ = if needs_escape(c) {
            write!(out, "\\u{:04x}", u32::from(c))
        } else {
            out.write_char(c)
        };
        out
    })
}

fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}'
        )
}

/// Writes `value` from the current position, indenting every line but the first.
fn block(out: &mut String, value: &Value, indent: usize) {
    let pad = |out: &mut String, width: usize| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (position, (key, value)) in map.iter().enumerate() {
                pad(out, if position == 0 { 0 } else { indent });
                out.push_str(&string(key));
                let inner = if value.is_array() { indent } else { indent + 2 };
                if value.as_object().is_some_and(|map| !map.is_empty()) || value.get(0).is_some() {
                    out.push_str(":\n");
                    pad(out, inner);
                } else {
                    out.push_str(": ");
                }
                block(out, value, inner);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                pad(out, if position == 0 { 0 } else { indent });
                out.push_str("- ");
                block(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_literal_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { indent });
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&string(text), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

fn fits_literal_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.contains(|c| c != '\n' && needs_escape(c))
}

/// Whether every parser reads the text as that string, although it has no quotes.
pub fn is_text(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || " _-./:@=+,()".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !KEYWORDS
            .iter()
            .any(|keyword| keyword.eq_ignore_ascii_case(text))
}

fn string(text: &str) -> String {
    if is_text(text) {
        text.to_owned()
    } else {
        to_flow(&text.into())
    }
}
