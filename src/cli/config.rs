//! The flags that give config options.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    charm::{Charm, Config, OptionType},
    text, yaml,
};

#[derive(clap::Args)]
pub struct Flags {
    /// Set a config option; may be repeated
    #[arg(long, value_name = "KEY=VALUE", global = true)]
    set: Vec<String>,
    /// Set a config option to the text of a file; may be repeated
    #[arg(long, value_name = "KEY=FILE", global = true)]
    set_file: Vec<String>,
    /// Read config options from a YAML file, or with `-` from standard input; may be repeated
    #[arg(long, value_name = "FILE", global = true)]
    config: Vec<PathBuf>,
    /// What the flags came to. A pipe can be read only once.
    #[arg(skip)]
    settings: OnceLock<Config>,
}

impl Flags {
    /// Whether any of `--set`, `--set-file` and `--config` was given.
    pub fn is_given(&self) -> bool {
        !(self.set.is_empty() && self.set_file.is_empty() && self.config.is_empty())
    }

    /// The options that the flags give, with their types. A later one wins, and `--set` over all. One that
    /// a file sets to null is null.
    pub fn settings(&self, charm: &Charm, app: &str) -> Result<&Config> {
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        let settings = self.parse(charm, app)?;
        Ok(self.settings.get_or_init(|| settings))
    }

    fn parse(&self, charm: &Charm, app: &str) -> Result<Config> {
        let mut input = None;
        let mut options = Config::new();
        for path in &self.config {
            let text = read(path, &mut input)?;
            add_file(&mut options, &text, charm, app).with_context(|| name_of(path))?;
        }
        for setting in &self.set_file {
            let (name, path) = setting
                .split_once('=')
                .context("--set-file takes KEY=FILE")?;
            let mut text = read(Path::new(path), &mut input)?;
            if charm.options.get(name)?.kind != OptionType::String {
                text = text.trim().to_owned();
            }
            options.insert(name.to_owned(), charm.options.typed(name, text.into())?);
        }
        for setting in &self.set {
            let (name, value) = setting.split_once('=').context("--set takes KEY=VALUE")?;
            options.insert(name.to_owned(), charm.options.typed(name, value.into())?);
        }
        Ok(options)
    }
}

/// The text of a file, or for `-` that of standard input, which is kept in `input`.
fn read(path: &Path, input: &mut Option<String>) -> Result<String> {
    if path != Path::new("-") {
        return text::read(path);
    }
    if input.is_none() {
        *input = Some(text::read_input()?);
    }
    Ok(input.clone().unwrap_or_default())
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") {
        return "standard input".into();
    }
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

fn add_file(options: &mut Config, text: &str, charm: &Charm, app: &str) -> Result<()> {
    let mut given: Config = yaml::from_str(text)?;
    let mut path = Vec::new();
    // `juju config --file` nests the options under the application's name.
    if let Some(Value::Object(nested)) = given.get(app)
        && (charm.options.get(app).is_err()
            || nested.keys().all(|key| charm.options.get(key).is_ok()))
    {
        given = nested.clone();
        path.push(app);
    }
    for (name, mut value) in given {
        if value.is_null() {
            options.insert(name, value);
            continue;
        }
        match charm.options.get(&name)?.kind {
            // As JSON, which suits both `fromjson` and `fromyaml`.
            OptionType::String if value.is_object() || value.is_array() => {
                value = yaml::to_flow(&value).into();
            }
            // As in a Juju secret, every value is text.
            OptionType::Secret if value.is_object() => {
                let written = yaml::all_as_text(text)?;
                value = path.iter().fold(&written, |map, key| &map[key])[&name].clone();
            }
            // `010` is ten, as it is by `--set`.
            OptionType::Int => {
                let written = yaml::as_written(text, &[&path[..], &[&name]].concat());
                let number = written.and_then(|digits| digits.parse::<i64>().ok());
                value = number.map_or(value, Value::from);
            }
            _ => {}
        }
        options.insert(name.clone(), charm.options.typed(&name, value)?);
    }
    Ok(())
}
