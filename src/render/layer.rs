//! A Pebble layer, in the form in which it is sent.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{text, yaml};

/// A layer's services, checks and log targets, each by name. Pebble's plan has the same shape.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Layer {
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub services: Map<String, Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub checks: Map<String, Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub log_targets: Map<String, Value>,
}

const KEYS: [&str; 5] = [
    "summary",
    "description",
    "services",
    "checks",
    "log-targets",
];

impl Layer {
    /// Reads a layer template's output, typed as Pebble would type it. `document` is what its `text` gives.
    pub fn from_text(text: &str, mut document: Value) -> Result<Self> {
        take_texts(&mut document, &yaml::all_as_text(text)?);
        Self::from_document(document)
    }

    /// Puts a layer's entries in Pebble's form. Fails on an unknown section.
    pub fn from_document(document: Value) -> Result<Self> {
        let mut document = match document {
            Value::Null => Map::new(),
            Value::Object(fields) => fields,
            _ => bail!("a layer is a map, with keys such as `services`"),
        };
        if let Some(key) = document.keys().find(|key| !KEYS.contains(&key.as_str())) {
            bail!("a layer has no `{key}`{}", text::did_you_mean(key, KEYS));
        }
        // An empty loop leaves a section null.
        document.retain(|_, section| !section.is_null());
        let mut layer: Self = yaml::from_value(document.into())?;
        for (section, entries) in [
            ("service", &mut layer.services),
            ("check", &mut layer.checks),
            ("log target", &mut layer.log_targets),
        ] {
            for (name, entry) in entries {
                tidy(entry).with_context(|| format!("the {section} `{name}`"))?;
            }
        }
        Ok(layer)
    }

    /// Whether the layer has no service, check or log target.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Gives every field that is text to Pebble the text that was `written`, such as `027` and not 23.
pub(super) fn take_texts(typed: &mut Value, written: &Value) {
    const NUMBERS: [&str; 5] = ["user-id", "group-id", "backoff-factor", "threshold", "port"];
    match (typed, written) {
        (Value::Object(typed), Value::Object(written)) => {
            let mut values = std::mem::take(typed);
            for (key, text) in written {
                // A key such as `ON` has been read as something else.
                let mut value = values.shift_remove(key).unwrap_or_else(|| text.clone());
                match (key.as_str(), &mut value, text) {
                    (
                        "environment" | "labels" | "headers",
                        Value::Object(typed),
                        Value::Object(written),
                    ) => {
                        // A list or a map stands for its JSON, in which a number stays one.
                        let of = |(name, text): (&String, &Value)| {
                            let structure = typed
                                .get(name)
                                .filter(|value| value.is_array() || value.is_object());
                            (name.clone(), structure.unwrap_or(text).clone())
                        };
                        *typed = written.iter().map(of).collect();
                    }
                    (key, Value::Number(_), _) if NUMBERS.contains(&key) => {}
                    _ => take_texts(&mut value, text),
                }
                typed.insert(key.clone(), value);
            }
        }
        (Value::Array(typed), Value::Array(written)) => {
            typed
                .iter_mut()
                .zip(written)
                .for_each(|(value, text)| take_texts(value, text));
        }
        (typed, Value::String(_)) => *typed = written.clone(),
        _ => {}
    }
}

/// Gives an entry the form that Pebble takes, whichever the template used.
pub(super) fn tidy(entry: &mut Value) -> Result<()> {
    let fields = entry.as_object_mut().context("it is not a map")?;
    fields.retain(|_, value| !value.is_null());
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("command", command @ Value::Array(_)) => *command = join_words(command)?.into(),
            ("environment" | "labels" | "headers", Value::Object(values)) => {
                for value in values.values_mut() {
                    let text = if value.is_null() {
                        String::new()
                    } else {
                        text::of_value(value)
                    };
                    *value = text.into();
                }
            }
            ("exec" | "http", inner) => tidy(inner)?,
            _ => {}
        }
    }
    Ok(())
}

/// Quotes and joins a command's words. Pebble splits a command as a shell would, but expands nothing.
fn join_words(words: &Value) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@%+".contains(c);
    let mut quoted = Vec::new();
    for word in words.as_array().into_iter().flatten() {
        ensure!(
            !word.is_null() && !word.is_array() && !word.is_object(),
            "each word of a command is text or a number"
        );
        let word = text::of_value(word);
        ensure!(
            word != "[" && word != "]",
            "Pebble takes the word `{word}` for the mark of default arguments"
        );
        if !word.is_empty() && word.chars().all(is_plain) {
            quoted.push(word);
        } else {
            quoted.push(format!("'{}'", word.replace('\'', r"'\''")));
        }
    }
    ensure!(!quoted.is_empty(), "its command is empty");
    Ok(quoted.join(" "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_item_of_a_command_stays_one_word() {
        let words = json!(["run", 80, "a b", "", "it's", "#$X"]);
        assert_eq!(
            join_words(&words).unwrap(),
            r"run 80 'a b' '' 'it'\''s' '#$X'"
        );
        assert!(join_words(&json!(["run", "["])).is_err());
    }
}
