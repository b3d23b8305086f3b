//! Lets a scenario give a single string where a list of them is expected.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Deserialises a list of strings, or a single string as a list of one.
pub(super) fn one_or_many<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    let texts = match Value::deserialize(deserializer)? {
        Value::Array(texts) => texts,
        text => vec![text],
    };
    texts
        .into_iter()
        .map(|text| String::deserialize(text).map_err(serde::de::Error::custom))
        .collect()
}
