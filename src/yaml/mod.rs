//! YAML as kubectl reads it. No other module touches `serde_yaml`.
//!
//! `parse` gives JSON values, typing each `scalar` as kubectl would, and `write` gives text that reads
//! back as the same values. `foreign` reads YAML that is meant for other programs. `locate` and `salvage` serve error messages.
//!
//! A duplicate key is an error except in a chart, and `limits` bound nesting and the expansion of aliases.

mod error;
mod foreign;
mod limits;
mod locate;
mod parse;
mod salvage;
mod scalar;
#[cfg(test)]
mod tests;
mod write;

use std::path::Path;

use anyhow::{Result, anyhow, bail};
pub use error::Error;
pub use foreign::{all_as_text, of_any_dialect};
pub use locate::line_at;
pub use parse::{Document, Duplicates, stream, stream_with};
pub use salvage::salvage;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use write::{is_text, to_flow, to_string};

use crate::text;

/// The documents of `text` that are not empty.
pub fn documents(text: &str) -> Result<Vec<Document>> {
    Ok(stream(text).collect::<Result<_, _>>()?)
}

/// The only document of `text`, or null if it has none.
pub fn value(text: &str) -> Result<Value> {
    let mut documents = documents(text)?.into_iter();
    let first = documents.next();
    if let Some(second) = documents.next() {
        bail!(
            "line {}: a second document starts here, but only one is expected",
            second.line
        );
    }
    Ok(first.map_or(Value::Null, |document| document.value))
}

/// Reads one document into `T`. Errors name the line and the key, and suggest the nearest known key.
pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T> {
    let value = match value(text)? {
        Value::Null => Value::Object(Default::default()),
        value => value,
    };
    deserialize(value, Some(text))
}

/// Like [`from_str`], for a part of a document that is already parsed.
pub fn from_value<T: DeserializeOwned>(value: Value) -> Result<T> {
    deserialize(value, None)
}

fn deserialize<T: DeserializeOwned>(value: Value, text: Option<&str>) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| describe(&error, text))
}

fn describe(
    error: &serde_path_to_error::Error<serde_json::Error>,
    text: Option<&str>,
) -> anyhow::Error {
    let line = text.and_then(|text| locate::line_of(text, error.path()));
    let line = line
        .map(|line| format!("line {line}: "))
        .unwrap_or_default();
    let path = error.path().to_string();
    let path = if path == "." {
        String::new()
    } else {
        format!("{path}: ")
    };
    anyhow!("{line}{path}{}", explain(&error.inner().to_string()))
}

/// The text of the scalar under these keys, if YAML 1.2 takes it for a string, as it does `010`.
pub fn as_written(text: &str, keys: &[&str]) -> Option<String> {
    let document: serde_yaml::Value = serde_yaml::from_str(text).ok()?;
    let scalar = keys.iter().try_fold(&document, |map, key| map.get(key))?;
    scalar.as_str().map(str::to_owned)
}

/// Reads a file with [`from_str`], naming it in errors.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let name = path.strip_prefix(".").unwrap_or(path).display();
    from_str(&text::read(path)?).map_err(|error| anyhow!("{name}: {error}"))
}

/// Replaces serde's list of every known name with the nearest one, if one is near.
fn explain(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    let (true, Some(unknown)) = (message.starts_with("unknown "), names.next()) else {
        return message.to_owned();
    };
    let what = if message.starts_with("unknown field") {
        "key"
    } else {
        "choice"
    };
    match text::did_you_mean(unknown, names) {
        hint if hint.is_empty() => message.replacen("unknown field", "unknown key", 1),
        hint => format!("unknown {what} `{unknown}`{hint}"),
    }
}
