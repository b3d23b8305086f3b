//! The contents of `charm.yaml`.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Endpoint, Options, Step, Templates, config::Kind, rules::Rules, step::check_steps};
use crate::text::did_you_mean;

/// A charm's description of itself. Serialising it gives Juju's `metadata.yaml`, but for nulls.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Spec {
    /// The charm's name, and the default name of its application.
    pub name: String,
    /// What the charm deploys, in one line.
    pub summary: String,
    /// What the charm deploys, at any length.
    pub description: String,
    /// The charm's own version, which `kubecharm status` shows.
    #[serde(skip_serializing)]
    pub version: Option<String>,
    /// The operating system that runs the hooks.
    #[serde(default = "default_base", skip_serializing)]
    pub base: String,

    /// Literal values for templates. They are never rendered.
    #[serde(default, skip_serializing)]
    pub context: Map<String, Value>,
    /// Jinja expressions, evaluated in order, whose values templates see.
    #[serde(default, skip_serializing)]
    pub computed: IndexMap<String, Expression>,
    /// Whether every printed value becomes a JSON scalar or structure.
    #[serde(default, skip_serializing)]
    pub autoescape: bool,
    /// Field managers whose fields this charm takes over. Each may use `{{ }}`.
    #[serde(default, skip_serializing)]
    pub previous_managers: Vec<String>,
    /// An expression for the version that `juju status` shows.
    #[serde(skip_serializing)]
    pub workload_version: Option<Expression>,
    /// Rules for config options, by option.
    #[serde(default, skip_serializing)]
    pub validate: IndexMap<String, Rules>,
    /// Options that every charm may offer. Each must be in `config.yaml` too.
    #[serde(default, skip_serializing)]
    pub overrides: Vec<Override>,
    /// What the charm reads and publishes, by endpoint.
    #[serde(default, skip_serializing)]
    pub relations: IndexMap<String, Endpoint>,
    /// What to apply, in order.
    #[serde(skip_serializing)]
    pub steps: Vec<Step>,

    /// Endpoints that this charm provides.
    pub provides: Option<Map<String, Value>>,
    /// Endpoints that this charm requires.
    pub requires: Option<Map<String, Value>>,
    /// Endpoints between this charm's own units.
    pub peers: Option<Map<String, Value>>,
    assumes: Option<Value>,
    categories: Option<Value>,
    charm_user: Option<String>,
    containers: Option<Value>,
    devices: Option<Value>,
    display_name: Option<String>,
    docs: Option<Value>,
    extra_bindings: Option<Value>,
    issues: Option<Value>,
    maintainer: Option<Value>,
    maintainers: Option<Value>,
    resources: Option<Value>,
    source: Option<Value>,
    storage: Option<Value>,
    subordinate: Option<bool>,
    tags: Option<Value>,
    terms: Option<Value>,
    website: Option<Value>,
}

fn default_base() -> String {
    "ubuntu@24.04".into()
}

/// An option whose meaning kubecharm supplies.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Override {
    /// Moves every container image to another registry.
    ImageRegistry,
    /// Merges the operator's YAML into named objects.
    Patches,
}

impl Override {
    pub fn option(self) -> &'static str {
        match self {
            Self::ImageRegistry => "image-registry",
            Self::Patches => "patches",
        }
    }
}

/// A Jinja expression, without `{{ }}`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct Expression(pub String);

impl TryFrom<Value> for Expression {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(source) if !source.starts_with("{{") => Ok(Self(source)),
            Value::Bool(_) | Value::Number(_) => Ok(Self(value.to_string())),
            _ => Err("expected a Jinja expression without {{ }}; quote one that starts with a bracket"),
        }
    }
}

/// Whether Juju accepts `name` for a charm or an application.
pub fn is_juju_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.split('-').all(|part| {
            part.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
                && part.bytes().any(|c| c.is_ascii_lowercase())
        })
}

impl Spec {
    pub(super) fn check(&self, options: &Options, templates: &Templates) -> Result<()> {
        ensure!(
            is_juju_name(&self.name),
            "name `{}` must be lower-case words joined by hyphens, start with a letter, and have no word of digits alone",
            self.name
        );
        for (name, rules) in &self.validate {
            rules.check(options.get(name).context("validate")?).with_context(|| format!("validate.{name}"))?;
        }
        for name in self.overrides.iter().map(|offered| offered.option()) {
            let is_declared = options.get(name).is_ok_and(|option| option.kind == Kind::String);
            ensure!(is_declared, "`overrides` needs a string option `{name}` in config.yaml");
        }
        for (name, endpoint) in &self.relations {
            let hint = did_you_mean(name, self.endpoints());
            ensure!(
                self.endpoints().any(|known| known == name),
                "relations.{name} is not under provides, requires or peers{hint}"
            );
            endpoint.check(templates).with_context(|| format!("relations.{name}"))?;
        }
        check_steps(&self.steps, templates)
    }

    /// The name of every endpoint.
    pub fn endpoints(&self) -> impl Iterator<Item = &str> {
        [&self.provides, &self.requires, &self.peers].into_iter().flatten().flat_map(Map::keys).map(String::as_str)
    }
}
