//! The flags that say which application a command is about, and how it is configured.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::config;
use crate::{
    charm::{Charm, Config, is_juju_name},
    engine::placeholders,
    interfaces,
    render::{Inputs, OfflineFacts},
    text::did_you_mean,
    yaml,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Application")]
pub struct Application {
    /// The namespace, which under Juju is the model's name
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The application's name [default: the charm's name]
    #[arg(long, value_name = "NAME", global = true)]
    pub app: Option<String>,
    #[command(flatten)]
    pub config: config::Flags,
    /// Give a resource its image, or the path of its file; may be repeated
    #[arg(long, value_name = "NAME=VALUE", global = true)]
    resource: Vec<String>,
    /// Read stand-ins for `lookups` and `relations` from a YAML file
    #[arg(long, value_name = "FILE", global = true)]
    stand_ins: Option<PathBuf>,
}

/// What templates would get from a cluster or from Juju.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StandIns {
    lookups: Map<String, Value>,
    relations: Map<String, Value>,
}

impl Application {
    /// The application's name, for a command that needs no more of the charm. With `--app` it needs no charm.
    pub fn name_in(&self, charm_dir: &Path) -> Result<String> {
        let name = match &self.app {
            Some(name) => name.clone(),
            None => Charm::name_in(charm_dir)?,
        };
        checked(&name)?;
        Ok(name)
    }

    /// The application's name, checked by Juju's rule.
    pub fn name<'a>(&'a self, charm: &'a Charm) -> Result<&'a str> {
        checked(self.app.as_deref().unwrap_or(&charm.spec.name))
    }

    /// The options that the flags give, with their types.
    pub fn overrides(&self, charm: &Charm) -> Result<Config> {
        self.config.options(charm, self.name(charm)?)
    }

    /// The values that `--resource` gives.
    pub fn resources(&self, charm: &Charm) -> Result<Vec<(String, String)>> {
        let mut resources = Vec::new();
        for setting in &self.resource {
            let (name, value) = setting
                .split_once('=')
                .context("--resource takes NAME=VALUE")?;
            let known = charm
                .spec
                .resources
                .iter()
                .flatten()
                .map(|(name, _)| &**name);
            ensure!(
                charm.spec.resource(name).is_some(),
                "the charm has no resource `{name}`{}",
                did_you_mean(name, known)
            );
            resources.push((name.to_owned(), value.to_owned()));
        }
        Ok(resources)
    }

    /// What templates see where there is no cluster either.
    pub fn offline_inputs(&self, charm: &Charm) -> Result<Inputs> {
        let mut inputs = self.inputs(charm, "default")?;
        inputs.generated = placeholders(&charm.spec);
        interfaces::add_examples(charm, &mut inputs)?;
        require_relations(charm, inputs)
    }

    /// What templates see outside Juju.
    pub fn inputs(&self, charm: &Charm, default_namespace: &str) -> Result<Inputs> {
        let mut config = charm.options.defaults();
        config.extend(self.overrides(charm)?);
        for name in charm.options.secrets() {
            let default = charm.options.get(name)?.default.as_ref();
            let is_unset =
                |value: &Value| value == "" || (value.is_string() && Some(value) == default);
            if config.get(name).is_some_and(is_unset) {
                config.shift_remove(name);
            }
        }
        if let Some(name) = charm
            .options
            .secrets()
            .find(|name| config.get(*name).is_some_and(Value::is_string))
        {
            bail!(
                "option `{name}` is a secret; outside Juju, give a map of its content, as in `{name}={{key: value}}`"
            );
        }
        let StandIns { lookups, relations } = match &self.stand_ins {
            Some(path) => yaml::read(path)?,
            None => StandIns::default(),
        };
        let inputs = Inputs::new(
            self.name(charm)?,
            self.namespace.as_deref().unwrap_or(default_namespace),
            config,
        );
        let mut given = OfflineFacts::new(&charm.spec, &inputs.app, &inputs.namespace);
        given.resources.extend(self.resources(charm)?);
        Ok(Inputs {
            facts: Arc::new(given),
            relations,
            stand_ins: lookups,
            ..inputs
        })
    }

    /// As [`Application::inputs`], for a command that cannot do without the charm's required relations.
    pub fn complete_inputs(&self, charm: &Charm, default_namespace: &str) -> Result<Inputs> {
        require_relations(charm, self.inputs(charm, default_namespace)?)
    }
}

fn require_relations(charm: &Charm, inputs: Inputs) -> Result<Inputs> {
    for names in charm.spec.needed_endpoints() {
        ensure!(
            names
                .iter()
                .any(|name| inputs.relations.contains_key(*name)),
            "the charm requires the relation `{}`; outside Juju, give its data with --stand-ins",
            names.join("` or `")
        );
    }
    Ok(inputs)
}

fn checked(name: &str) -> Result<&str> {
    ensure!(
        is_juju_name(name),
        "`{name}` cannot name an application: use lower-case words joined by hyphens"
    );
    Ok(name)
}
