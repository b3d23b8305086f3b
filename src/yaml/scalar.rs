//! The plain scalars that kubectl and PyYAML type, but YAML 1.2 leaves as strings.

use serde_json::{Number, Value};

/// The boolean or number that an unquoted `text` stands for, if any.
pub fn retype(text: &str) -> Option<Value> {
    match text {
        "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true.into()),
        "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false.into()),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '+') => {
            number(&text.replace('_', "")).map(Value::Number)
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if !digits.starts_with(['-', '+'])
        && let Ok(magnitude) = i128::from_str_radix(digits, radix)
        && let Some(integer) = Number::from_i128(if text.starts_with('-') {
            -magnitude
        } else {
            magnitude
        })
    {
        return Some(integer);
    }
    // Rust also parses "inf" and "nan", which `from_f64` then refuses.
    text.parse().ok().and_then(Number::from_f64)
}
