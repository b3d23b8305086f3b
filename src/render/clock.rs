//! Times as seconds since 1970, which templates can compare and subtract.

use jiff::Timestamp;
use minijinja::Environment;

use super::convert::invalid;

pub fn register(environment: &mut Environment) {
    environment.add_filter("timestamp", |text: &str| {
        text.parse().map(Timestamp::as_second).map_err(|_| invalid("not an RFC 3339 time"))
    });
    environment.add_filter("rfc3339", |seconds: i64| {
        Timestamp::from_second(seconds).map(|time| time.to_string()).map_err(invalid)
    });
}
