//! The rules that `charm.yaml` sets for config options.

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    ImageRef,
    config::{Declaration, OptionType},
};
use crate::text;

/// What an option's value must satisfy. An empty or unset value passes, unless it is required.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    /// Whether the option must be set and not empty.
    #[serde(default)]
    pub required: bool,
    /// A regular expression that the whole value must match.
    pattern: Option<String>,
    /// The only values allowed.
    choices: Option<Vec<Value>>,
    /// Inclusive bounds for a number.
    range: Option<Range>,
    /// A well-known syntax.
    format: Option<Format>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Range {
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// A container image reference.
    Image,
}

impl Rules {
    /// Checks that the rules suit the option.
    pub(super) fn check(&self, option: &Declaration) -> Result<()> {
        for choice in self.choices.iter().flatten() {
            option
                .kind
                .check(choice)
                .map_err(|error| anyhow!("the choice {choice} {error}"))?;
        }
        let is_textual = self.format.is_some() || self.pattern.is_some();
        ensure!(
            !is_textual || option.kind == OptionType::String,
            "only a string option can have a format or a pattern"
        );
        ensure!(
            self.range.is_none() || matches!(option.kind, OptionType::Int | OptionType::Float),
            "only a number can have a range"
        );
        self.regex().map(drop)
    }

    /// Whether the rules keep an operator from setting the option to arbitrary text.
    pub fn limits_text(&self) -> bool {
        self.pattern.is_some() || self.choices.is_some() || self.format.is_some()
    }

    /// The first of the values allowed, if they are listed.
    pub fn first_choice(&self) -> Option<&Value> {
        self.choices.as_ref()?.first()
    }

    /// Drops the space around a choice, such as the line break that ends a file.
    pub fn tidy(&self, value: &mut Value) {
        if let Some(choices) = &self.choices
            && !choices.contains(value)
            && let Some(text) = value.as_str()
        {
            *value = text.trim().into();
        }
    }

    fn regex(&self) -> Result<Option<Regex>> {
        let Some(pattern) = &self.pattern else {
            return Ok(None);
        };
        let whole = Regex::new(&format!("^(?:{pattern})$"));
        Ok(Some(
            whole.context("the pattern is not a regular expression")?,
        ))
    }

    /// Checks a value. The error names the rule but not the value, which may be confidential.
    pub fn enforce(&self, value: Option<&Value>) -> Result<()> {
        let Some(value) =
            value.filter(|value| !value.is_null() && value.as_str().map(str::trim) != Some(""))
        else {
            ensure!(!self.required, "is required; set it");
            return Ok(());
        };
        self.enforce_on(value)
            .map_err(|error| anyhow!("{error}; correct it or reset it"))
    }

    fn enforce_on(&self, value: &Value) -> Result<()> {
        let is_chosen = |choice: &Value| {
            choice == value || choice.as_f64().is_some_and(|n| value.as_f64() == Some(n))
        };
        if let Some(choices) = &self.choices
            && !choices.iter().any(is_chosen)
        {
            let shown: Vec<_> = choices.iter().map(text::of_value).collect();
            bail!("must be one of {}", shown.join(", "));
        }
        if let (Some(Range { min, max }), Some(number)) = (&self.range, value.as_f64()) {
            ensure!(
                min.is_none_or(|min| number >= min),
                "must be at least {}",
                min.unwrap_or_default()
            );
            ensure!(
                max.is_none_or(|max| number <= max),
                "must be at most {}",
                max.unwrap_or_default()
            );
        }
        let Some(text) = value.as_str() else {
            return Ok(());
        };
        if let (Some(regex), Some(pattern)) = (self.regex()?, &self.pattern) {
            ensure!(regex.is_match(text), "must match the pattern {pattern}");
        }
        if let Some(Format::Image) = self.format {
            ImageRef::parse(text.trim())
                .map_err(|error| anyhow!("is not an image reference: {error}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    #[test]
    fn a_broken_rule_is_named() {
        let cases = r#"
- [{required: true}, null, is required]
- [{required: true}, " ", is required]
- [{required: true}, false, ok]
- [{pattern: "a|b+"}, bb, ok]
- [{pattern: "a|b+"}, ab, must match the pattern a|b+]
- [{pattern: "a"}, "a\n", must match]
- [{pattern: "a"}, "", ok]
- [{choices: [1, 2]}, 2.0, ok]
- [{choices: [a, b]}, c, "must be one of a, b"]
- [{range: {min: 1, max: 5}}, 0, must be at least 1]
- [{range: {min: 1, max: 5}}, 5, ok]
- [{range: {max: 0.5}}, 0.6, must be at most 0.5]
"#;
        for (rules, value, expected) in
            yaml::from_str::<Vec<(Rules, Value, String)>>(cases).unwrap()
        {
            let verdict = rules
                .enforce(Some(&value))
                .map_or_else(|error| error.to_string(), |()| "ok".into());
            assert!(verdict.starts_with(&expected), "{value}: {verdict}");
        }
    }
}
