//! The hook tools' command lines.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::Value;

use super::client::Call;
use crate::{sandbox::juju::Bag, yaml};

/// Each tool with its options. Those that end in `=` take a value.
const SYNTAX: [(&str, &[&str]); 35] = [
    ("action-fail", &[]),
    ("action-get", &[]),
    ("action-log", &[]),
    ("action-set", &[]),
    ("application-version-set", &[]),
    ("close-port", &[]),
    ("config-get", &["all"]),
    ("goal-state", &[]),
    ("is-leader", &[]),
    ("juju-log", &["log-level=", "debug"]),
    (
        "network-get",
        &["relation=", "bind-address", "ingress-address"],
    ),
    ("open-port", &[]),
    ("opened-ports", &["endpoints"]),
    ("relation-get", &["relation=", "app"]),
    ("relation-ids", &[]),
    ("relation-list", &["relation=", "app"]),
    ("relation-model-get", &["relation="]),
    ("relation-set", &["relation=", "app", "file="]),
    ("resource-get", &[]),
    (
        "secret-add",
        &[
            "owner=",
            "label=",
            "description=",
            "expire=",
            "rotate=",
            "file=",
        ],
    ),
    ("secret-get", &["refresh", "peek", "label="]),
    ("secret-grant", &["relation=", "unit="]),
    ("secret-ids", &[]),
    ("secret-info-get", &["label="]),
    ("secret-remove", &["revision="]),
    ("secret-revoke", &["relation=", "unit=", "app="]),
    (
        "secret-set",
        &[
            "label=",
            "description=",
            "expire=",
            "rotate=",
            "owner=",
            "file=",
        ],
    ),
    ("state-delete", &[]),
    ("state-get", &[]),
    ("state-set", &["file="]),
    ("status-get", &["application", "include-data"]),
    ("status-set", &["application"]),
    ("storage-get", &["storage=", "help"]),
    ("storage-list", &[]),
    ("unit-get", &[]),
];

pub const TOOLS: [&str; SYNTAX.len()] = {
    let mut names = [""; SYNTAX.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = SYNTAX[index].0;
        index += 1;
    }
    names
};

/// A mistake in the command line, for which a tool exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Usage(pub String);

pub(super) struct Arguments<'a> {
    options: BTreeMap<&'a str, &'a str>,
    pub words: Vec<&'a str>,
    file: Option<&'a str>,
}

impl<'a> Arguments<'a> {
    /// Splits a call into options and words. An unknown option, or one without its value, is a [`Usage`].
    pub fn parse(call: &'a Call) -> Result<Self> {
        let syntax = SYNTAX.iter().find(|(tool, _)| *tool == call.tool);
        let known = syntax.map_or(&[][..], |(_, options)| options);
        let mut options = BTreeMap::new();
        let mut words = Vec::new();
        let mut args = call.args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            if arg == "--" {
                words.extend(args.by_ref());
                break;
            }
            if arg == "-" || !arg.starts_with('-') {
                words.push(arg);
                continue;
            }
            let (flag, value) = arg
                .split_once('=')
                .map_or((arg, None), |(k, v)| (k, Some(v)));
            let name = match flag {
                "-r" => "relation",
                "-s" => "storage",
                "-l" => "log-level",
                "-a" => "all",
                _ => flag.strip_prefix("--").unwrap_or(flag),
            };
            let value = if name == "format" || known.contains(&format!("{name}=").as_str()) {
                let value = value.or_else(|| args.next());
                value.ok_or_else(|| Usage(format!("option needs an argument: {flag}")))?
            } else if known.contains(&name) {
                value.unwrap_or("true")
            } else {
                bail!(Usage(format!("option provided but not defined: {flag}")));
            };
            options.insert(name, value);
        }
        Ok(Self {
            options,
            words,
            file: call.file.as_deref(),
        })
    }

    /// The value last given for an option, which is named in its long form and without dashes.
    pub fn value(&self, option: &str) -> Option<&'a str> {
        self.options.get(option).copied()
    }

    /// Whether a boolean option was given, bare or as `=true`.
    pub fn flag(&self, option: &str) -> bool {
        self.value(option)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The positional argument at `index`, or the usage error "no `what` specified".
    pub fn word(&self, index: usize, what: &str) -> Result<&'a str> {
        Ok(self
            .words
            .get(index)
            .ok_or_else(|| Usage(format!("no {what} specified")))?)
    }

    /// The map that `--file` holds as JSON or YAML; empty without that option.
    pub fn file_pairs(&self) -> Result<Bag> {
        match self.file.filter(|text| !text.trim().is_empty()) {
            Some(text) => serde_json::from_str(text).or_else(|_| yaml::from_str(text)),
            None => Ok(Bag::new()),
        }
    }

    /// The map in `--file`, overridden by the `key=value` words.
    pub fn pairs(&self) -> Result<Bag> {
        let mut pairs = self.file_pairs()?;
        // The first word of `secret-set` is the secret.
        for word in self
            .words
            .iter()
            .filter(|word| !word.starts_with("secret:"))
        {
            let pair = word.split_once('=').filter(|(key, _)| !key.is_empty());
            let (key, value) =
                pair.ok_or_else(|| Usage(format!("expected key=value, got {word:?}")))?;
            pairs.insert(key.into(), value.into());
        }
        Ok(pairs)
    }

    /// Writes a tool's answer as `--format` asks: `json`, `yaml`, or by default Juju's `smart`.
    pub fn format(&self, value: &Value) -> Result<String> {
        Ok(match (self.value("format").unwrap_or("smart"), value) {
            ("json", _) => format!("{value}\n"),
            ("smart", Value::Null) => String::new(),
            ("smart", Value::Bool(yes)) => if *yes { "True\n" } else { "False\n" }.into(),
            ("smart", Value::String(text)) => format!("{text}\n"),
            ("smart", Value::Array(items)) => items
                .iter()
                .filter_map(Value::as_str)
                .flat_map(|item| [item, "\n"])
                .collect(),
            ("smart" | "yaml", _) => yaml::to_string(value),
            (other, _) => bail!(Usage(format!("unknown format {other:?}"))),
        })
    }
}
