//! Times as seconds since 1970, which templates can compare and subtract.

use jiff::Timestamp;
use minijinja::{Environment, Value};

use super::convert::invalid;

/// Adds the filters `timestamp` and `rfc3339`.
pub fn register(environment: &mut Environment) {
    environment.add_filter("timestamp", |text: &Value, fallback: Option<i64>| {
        let time = text.as_str().and_then(|text| text.parse().ok());
        time.map(Timestamp::as_second)
            .or(fallback)
            .ok_or_else(|| invalid("not an RFC 3339 time"))
    });
    environment.add_filter("rfc3339", |seconds: i64| {
        Timestamp::from_second(seconds)
            .map(|time| time.to_string())
            .map_err(invalid)
    });
}
