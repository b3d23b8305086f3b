//! The flags that say which application a command is about, and how it is configured.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value};

use super::config;
use crate::{
    charm::{Charm, Config, Resource, is_juju_name},
    engine::{Given, GivenResource, placeholders},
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
    /// Forget an option, a resource or a stand-in that the application was given; may be repeated
    #[arg(long, value_name = "NAME", global = true)]
    reset: Vec<String>,
    /// What the flags came to. A pipe can be read only once.
    #[arg(skip)]
    given: OnceLock<Given>,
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
        let mut options = self.config.settings(charm, self.name(charm)?)?.clone();
        options.retain(|_, value| !value.is_null());
        Ok(options)
    }

    /// The names to forget: those of `--reset`, and the options that a file sets to null.
    pub fn resets(&self, charm: &Charm) -> Result<Vec<String>> {
        let settings = self.config.settings(charm, self.name(charm)?)?.iter();
        let nulls =
            settings.filter(|(name, value)| value.is_null() && charm.options.get(name).is_ok());
        Ok(self
            .reset
            .iter()
            .chain(nulls.map(|(name, _)| name))
            .cloned()
            .collect())
    }

    /// All that the flags give.
    pub fn given(&self, charm: &Charm) -> Result<Given> {
        if let Some(given) = self.given.get() {
            return Ok(given.clone());
        }
        let StandIns { lookups, relations } = match &self.stand_ins {
            Some(path) => yaml::read(path)?,
            None => StandIns::default(),
        };
        let mut given = Given {
            options: self.overrides(charm)?,
            lookups,
            relations,
            ..Given::default()
        };
        for (name, value) in self.resources(charm)? {
            let is_image = charm.spec.resource(&name).is_some_and(Resource::is_image);
            // As for Juju, an image is a reference, or a file that has credentials too.
            let resource = if is_image && !Path::new(&value).is_file() {
                GivenResource::Image(value)
            } else {
                let content = fs::read(&value).with_context(|| format!("cannot read {value}"))?;
                GivenResource::File(BASE64_STANDARD.encode(content))
            };
            given.resources.insert(name, resource);
        }
        Ok(self.given.get_or_init(|| given).clone())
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

    /// What templates see outside Juju, from the flags alone.
    pub fn inputs(&self, charm: &Charm, default_namespace: &str) -> Result<Inputs> {
        self.inputs_from(&self.given(charm)?, charm, default_namespace)
    }

    /// What templates see outside Juju, if the application has been `given` this.
    pub fn inputs_from(
        &self,
        given: &Given,
        charm: &Charm,
        default_namespace: &str,
    ) -> Result<Inputs> {
        let mut config = charm.options.defaults();
        // An earlier revision may have had other options, or other types.
        for (name, value) in given
            .options
            .iter()
            .filter(|(name, _)| charm.options.get(name).is_ok())
        {
            let typed = charm.options.typed(name, value.clone());
            let typed =
                typed.map_err(|error| anyhow!("{error}; give it again, or pass --reset {name}"))?;
            config.insert(name.clone(), typed);
        }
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
        let inputs = Inputs::new(
            self.name(charm)?,
            self.namespace.as_deref().unwrap_or(default_namespace),
            config,
        );
        let mut facts = OfflineFacts::new(&charm.spec, &inputs.app, &inputs.namespace);
        for (name, resource) in &given.resources {
            match resource {
                GivenResource::Image(image) => facts.set_image(name, image),
                GivenResource::File(content) => {
                    facts.set_file(name, &BASE64_STANDARD.decode(content)?)?
                }
                GivenResource::TooLarge => bail!(
                    "the file `{name}` was too large to remember; give it again, or pass --reset {name}"
                ),
            }
        }
        Ok(Inputs {
            facts: Arc::new(facts),
            relations: given.relations.clone(),
            stand_ins: given.lookups.clone(),
            ..inputs
        })
    }

    /// As [`Application::inputs`], for a command that cannot do without the charm's required relations.
    pub fn complete_inputs(&self, charm: &Charm, default_namespace: &str) -> Result<Inputs> {
        require_relations(charm, self.inputs(charm, default_namespace)?)
    }
}

/// Fails unless `inputs` have the relations that the charm cannot do without.
pub fn require_relations(charm: &Charm, inputs: Inputs) -> Result<Inputs> {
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
