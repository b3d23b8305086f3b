//! The commands that a container runs before its services.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::layer::{take_texts, tidy};
use crate::yaml;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Command {
    pub name: String,
    /// Its words, quoted as those of a service are.
    pub command: String,
    /// Anything whose change makes it run again.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub inputs: Value,
    /// The paths of pushed files, or of folders of them, whose change makes it run again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub working_dir: Option<String>,
}

impl Command {
    /// Reads a commands template's output. `document` is what its `text` gives.
    pub fn all_in(text: &str, mut document: Value) -> Result<Vec<Self>> {
        take_texts(&mut document, &yaml::all_as_text(text)?);
        let by_name = match document {
            Value::Null => Map::new(),
            Value::Object(by_name) => by_name,
            _ => bail!("it must give a map of commands by name"),
        };
        let mut commands = Vec::new();
        for (name, entry) in by_name {
            let about = format!("the command `{name}`");
            commands.push(Self::from_entry(name, entry).context(about)?);
        }
        Ok(commands)
    }

    fn from_entry(name: String, mut entry: Value) -> Result<Self> {
        tidy(&mut entry)?;
        let command = Self {
            name,
            ..yaml::from_value(entry)?
        };
        command.words()?;
        Ok(command)
    }

    /// The program and its arguments.
    pub fn words(&self) -> Result<Vec<String>> {
        let words = shlex::split(&self.command).context("its `command` leaves a quote open")?;
        Some(words)
            .filter(|words| !words.is_empty())
            .context("it needs a `command`")
    }
}
