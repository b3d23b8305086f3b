//! Durations as Go reads and spells them.

use std::time::Duration;

use serde_json::Value;

const UNITS: [(&str, f64); 6] = [
    ("ms", 1e-3),
    ("us", 1e-6),
    ("ns", 1e-9),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
];

/// Reads a duration such as `1m30s`. `None` for anything else, such as a number without a unit.
pub fn parse(value: &Value) -> Option<Duration> {
    let mut rest = value.as_str().filter(|text| !text.is_empty())?;
    let mut seconds = 0.0;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, length) = UNITS.iter().find(|(unit, _)| after.starts_with(unit))?;
        seconds += number.parse::<f64>().ok()? * length;
        rest = &after[unit.len()..];
    }
    Duration::try_from_secs_f64(seconds).ok()
}

/// Writes a duration as Go does, such as `1m30s` or `500ms`, to the millisecond.
pub fn spell(duration: Duration) -> String {
    let millis = duration.as_millis();
    let minutes = millis / 60_000;
    let seconds = (millis % 60_000) as f64 / 1000.0;
    match (millis, minutes) {
        (1..1000, _) => format!("{millis}ms"),
        (_, 0) => format!("{seconds}s"),
        (_, 1..60) => format!("{minutes}m{seconds}s"),
        _ => format!("{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}
