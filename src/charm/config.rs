//! `config.yaml`, the typing of values by it, and the rules that `charm.yaml` adds.

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use super::ImageRef;
use crate::text::did_you_mean;

/// The value of each option that has one.
pub type Config = Map<String, Value>;

/// The options that a charm declares, in Juju's format.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    #[serde(default, deserialize_with = "null_as_empty")]
    options: IndexMap<String, Declaration>,
}

fn null_as_empty<'de, D: serde::Deserializer<'de>>(from: D) -> Result<IndexMap<String, Declaration>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    #[serde(rename = "type", default)]
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    String,
    Int,
    Float,
    Boolean,
    Secret,
}

impl Kind {
    fn check(self, value: &Value) -> Result<()> {
        let (fits, expected) = match self {
            Self::String => (value.is_string(), "a string; quote it"),
            Self::Int => (value.is_i64(), "a whole number"),
            Self::Float => (value.is_number(), "a number"),
            Self::Boolean => (value.is_boolean(), "true or false"),
            Self::Secret => (value.is_string(), "a secret's URI"),
        };
        ensure!(fits, "must be {expected}");
        Ok(())
    }

    fn parse(self, text: &str) -> Option<Value> {
        match self {
            Self::String | Self::Secret => None,
            Self::Int => text.parse::<i64>().ok().map(Value::from),
            Self::Float => text.parse().ok().and_then(Number::from_f64).map(Value::Number),
            Self::Boolean => text.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        }
    }
}

impl Options {
    pub(super) fn check(&self) -> Result<()> {
        for (name, option) in &self.options {
            if let Some(default) = &option.default {
                option.kind.check(default).map_err(|error| anyhow!("the default of `{name}` {error}"))?;
            }
        }
        Ok(())
    }

    /// The option called `name`; the error suggests the nearest one.
    pub fn get(&self, name: &str) -> Result<&Declaration> {
        self.options.get(name).with_context(|| {
            format!("unknown option `{name}`{}", did_you_mean(name, self.options.keys().map(String::as_str)))
        })
    }

    /// The config of a charm that nobody has configured.
    pub fn defaults(&self) -> Config {
        self.options.iter().filter_map(|(name, option)| Some((name.clone(), option.default.clone()?))).collect()
    }

    /// Gives `value` the option's type, reading text as `juju config` does.
    pub fn typed(&self, name: &str, value: Value) -> Result<Value> {
        let kind = self.get(name)?.kind;
        let value = value.as_str().and_then(|text| kind.parse(text)).unwrap_or(value);
        kind.check(&value).map_err(|error| anyhow!("option `{name}` {error}"))?;
        Ok(value)
    }
}

/// What an option's value must satisfy. An empty or unset value passes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    /// The only values allowed.
    choices: Option<Vec<Value>>,
    /// A well-known syntax.
    format: Option<Format>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// A container image reference.
    Image,
}

impl Rules {
    /// Checks that the rules suit the option.
    pub(super) fn check(&self, option: &Declaration) -> Result<()> {
        for choice in self.choices.iter().flatten() {
            option.kind.check(choice).map_err(|error| anyhow!("the choice {choice} {error}"))?;
        }
        ensure!(self.format.is_none() || option.kind == Kind::String, "only a string option can have a format");
        Ok(())
    }

    /// Checks a value. The error names the rule but not the value, which may be confidential.
    pub fn enforce(&self, value: Option<&Value>) -> Result<()> {
        let Some(value) = value.filter(|value| !value.is_null() && value.as_str().map(str::trim) != Some("")) else {
            return Ok(());
        };
        if let Some(choices) = self.choices.as_ref().filter(|choices| !choices.contains(value)) {
            let shown = |choice: &Value| choice.as_str().map_or_else(|| choice.to_string(), str::to_owned);
            bail!("must be one of {}", choices.iter().map(shown).collect::<Vec<_>>().join(", "));
        }
        if let (Some(Format::Image), Some(text)) = (&self.format, value.as_str()) {
            ImageRef::parse(text.trim()).map_err(|error| anyhow!("is not an image reference: {error}"))?;
        }
        Ok(())
    }
}
