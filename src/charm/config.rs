//! `config.yaml`, the typing of values by it, and the rules that `charm.yaml` adds.

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use super::faults::{Faults, failures};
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

fn null_as_empty<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<IndexMap<String, Declaration>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    #[serde(rename = "type", default)]
    pub kind: OptionType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OptionType {
    #[default]
    String,
    Int,
    Float,
    Boolean,
    Secret,
}

impl OptionType {
    /// Fails unless `value` has this type. The error has no subject, as in "must be a number".
    pub(super) fn check(self, value: &Value) -> Result<()> {
        let (fits, expected) = match self {
            Self::String => (value.is_string(), "a string; quote it"),
            Self::Int => (value.is_i64(), "a whole number"),
            Self::Float => (value.is_number(), "a number"),
            Self::Boolean => (value.is_boolean(), "true or false"),
            Self::Secret => (
                value.is_string() || value.is_object(),
                "a secret's URI, or outside Juju a map of its content",
            ),
        };
        ensure!(fits, "must be {expected}");
        Ok(())
    }

    fn parse(self, text: &str) -> Option<Value> {
        match self {
            Self::String => None,
            Self::Secret => crate::yaml::all_as_text(text).ok().filter(Value::is_object),
            Self::Int => text.parse::<i64>().ok().map(Value::from),
            Self::Float => text
                .parse()
                .ok()
                .and_then(Number::from_f64)
                .map(Value::Number),
            Self::Boolean => text
                .to_ascii_lowercase()
                .parse::<bool>()
                .ok()
                .map(Value::from),
        }
    }
}

impl Options {
    /// A fault for each option whose default does not have the option's type.
    pub(super) fn faults(&self) -> Faults {
        failures(self.iter().filter_map(|(name, option)| {
            let outcome = option.kind.check(option.default.as_ref()?);
            Some((
                format!("options.{name}.default"),
                outcome.map_err(|error| anyhow!("the default of `{name}` {error}")),
            ))
        }))
    }

    /// Every declared option with its name, in the order of `config.yaml`.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Declaration)> {
        self.options
            .iter()
            .map(|(name, option)| (name.as_str(), option))
    }

    /// The option called `name`; the error suggests the nearest one.
    pub fn get(&self, name: &str) -> Result<&Declaration> {
        self.options.get(name).with_context(|| {
            format!(
                "unknown option `{name}`{}",
                did_you_mean(name, self.options.keys().map(String::as_str))
            )
        })
    }

    pub fn is_empty(&self) -> bool {
        self.options.is_empty()
    }

    /// The names of the options of `type: secret`.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.options
            .iter()
            .filter(|(_, option)| option.kind == OptionType::Secret)
            .map(|(name, _)| name.as_str())
    }

    /// The config of a charm that nobody has configured.
    pub fn defaults(&self) -> Config {
        let mut defaults = Config::new();
        for (name, option) in &self.options {
            defaults.extend(option.default.clone().map(|value| (name.clone(), value)));
        }
        self.restore_floats(&mut defaults);
        defaults
    }

    /// Makes each `float` option a float. Juju prints 1.0 as `1`, and people write it so.
    pub fn restore_floats(&self, config: &mut Config) {
        for (name, option) in &self.options {
            if option.kind == OptionType::Float
                && let Some(value) = config.get_mut(name)
                && let Some(number) = value.as_f64()
            {
                *value = number.into();
            }
        }
    }

    /// Gives `value` the option's type, reading text as `juju config` does.
    pub fn typed(&self, name: &str, value: Value) -> Result<Value> {
        let kind = self.get(name)?.kind;
        let value = value
            .as_str()
            .and_then(|text| kind.parse(text))
            .unwrap_or(value);
        kind.check(&value)
            .map_err(|error| anyhow!("option `{name}` {error}"))?;
        Ok(value)
    }
}
