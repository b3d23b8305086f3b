//! The contents of `charm.yaml`.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Container, Controller, DeclaredAction, Endpoint, Faults, Generated, Options, Port, Resource,
    Site, Step, Storage, Templates, Workload, config::Kind, expressions, failures, require,
    rules::Rules, step::check_steps,
};
use crate::text::did_you_mean;

/// The peer endpoint that `pack` adds to every charm. Juju 4 waits for a unit's last hooks only while it
/// is in a relation, and refuses a refresh that drops a peer endpoint, so no revision goes without.
pub const OWN_PEERS: &str = "kubecharm-peers";

/// A charm's description of itself. Serialising it gives Juju's `metadata.yaml`, but for nulls.
#[derive(Deserialize, Serialize, JsonSchema)]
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
    #[schemars(with = "BTreeMap<String, Expression>")]
    pub computed: IndexMap<String, Expression>,
    /// Passwords, certificates and tokens that are made once, and that templates see under `generated`.
    #[serde(default, skip_serializing)]
    #[schemars(with = "BTreeMap<String, Generated>")]
    pub generated: IndexMap<String, Generated>,
    /// The ports to open on Juju's own Service.
    #[serde(default, skip_serializing)]
    pub ports: Vec<Port>,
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
    #[schemars(with = "BTreeMap<String, Rules>")]
    pub validate: IndexMap<String, Rules>,
    /// Options that every charm may offer. Each must be in `config.yaml` too.
    #[serde(default, skip_serializing)]
    pub overrides: Vec<Override>,
    /// Templates under `templates/` that give patches for the charm's own objects.
    #[serde(default, skip_serializing)]
    pub patches: Vec<String>,
    /// How `kubecharm import` reads a release.
    #[serde(skip_serializing)]
    pub upstream: Option<Upstream>,
    /// What the charm reads and publishes, by endpoint.
    #[serde(default, skip_serializing)]
    #[schemars(with = "BTreeMap<String, Endpoint>")]
    pub relations: IndexMap<String, Endpoint>,
    /// What to apply, in order.
    #[serde(skip_serializing)]
    pub steps: Vec<Step>,
    /// Actions of the charm's own, each of which is in `actions.yaml` too.
    #[serde(default, skip_serializing)]
    #[schemars(with = "BTreeMap<String, DeclaredAction>")]
    pub actions: IndexMap<String, DeclaredAction>,
    /// What `kubecharm operate` runs.
    #[serde(default, skip_serializing)]
    pub controllers: Vec<Controller>,
    /// Folders elsewhere that `pack --image` adds, each as `bundled/NAME`, for use as components.
    #[serde(default, skip_serializing)]
    pub bundle: BTreeMap<String, PathBuf>,

    /// Endpoints that this charm provides.
    pub provides: Option<Map<String, Value>>,
    /// Endpoints that this charm requires.
    pub requires: Option<Map<String, Value>>,
    /// Endpoints between this charm's own units.
    pub peers: Option<Map<String, Value>>,
    /// Containers in the charm's own pod.
    pub containers: Option<BTreeMap<String, Option<Container>>>,
    /// Images and files that are given when the charm is deployed.
    pub resources: Option<BTreeMap<String, Option<Resource>>>,
    /// Volumes for each unit.
    pub storage: Option<BTreeMap<String, Option<Storage>>>,
    pub assumes: Option<Value>,
    pub categories: Option<Value>,
    pub charm_user: Option<String>,
    pub devices: Option<Value>,
    display_name: Option<String>,
    docs: Option<Value>,
    pub extra_bindings: Option<Value>,
    issues: Option<Value>,
    maintainer: Option<Value>,
    pub maintainers: Option<Value>,
    source: Option<Value>,
    pub subordinate: Option<bool>,
    pub tags: Option<Value>,
    pub terms: Option<Value>,
    website: Option<Value>,
}

fn default_base() -> String {
    "ubuntu@24.04".into()
}

/// How a release becomes the files under `templates/upstream/`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    /// For a Helm chart, the release's name. The default is the charm's.
    pub release: Option<String>,
    /// For a Helm chart, files of values, relative to the charm's folder.
    pub values: Vec<PathBuf>,
    /// For manifests, the namespace that becomes the application's. The default is the commonest.
    pub namespace: Option<String>,
}

/// An option whose meaning kubecharm supplies.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Override {
    /// Moves every container image to another registry.
    ImageRegistry,
    /// Replaces images, by their repository.
    Images,
    /// Merges the operator's YAML into named objects.
    Patches,
}

impl Override {
    pub fn option(self) -> &'static str {
        match self {
            Self::ImageRegistry => "image-registry",
            Self::Images => "images",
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
            _ => Err(
                "expected a Jinja expression without {{ }}; quote one that starts with a bracket",
            ),
        }
    }
}

/// Whether Juju accepts `name` for a charm or an application.
pub fn is_juju_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.split('-').all(|part| {
            part.bytes()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
                && part.bytes().any(|c| c.is_ascii_lowercase())
        })
}

impl Spec {
    pub(super) fn faults(&self, options: &Options, templates: &Templates) -> Faults {
        let rule = "must be lower-case words joined by hyphens, start with a letter, and have no word of digits alone";
        let mut checks = vec![(
            "name".into(),
            require(
                is_juju_name(&self.name),
                format!("name `{}` {rule}", self.name),
            ),
        )];
        checks.push((
            "peers".into(),
            require(
                self.endpoints().all(|name| name != OWN_PEERS),
                format!("kubecharm adds the endpoint `{OWN_PEERS}` itself; choose another name"),
            ),
        ));
        for (name, rules) in &self.validate {
            let key = format!("validate.{name}");
            let outcome = options
                .get(name)
                .context("validate")
                .and_then(|option| rules.check(option).context(key.clone()));
            checks.push((key, outcome));
        }
        for name in self.overrides.iter().map(|offered| offered.option()) {
            let is_declared = options
                .get(name)
                .is_ok_and(|option| option.kind == Kind::String);
            let message = format!("`overrides` needs a string option `{name}` in config.yaml");
            checks.push(("overrides".into(), require(is_declared, message)));
        }
        let patches = templates.matching(&self.patches);
        checks.push(("patches".into(), patches.map(drop).context("patches")));
        for (name, endpoint) in &self.relations {
            let key = format!("relations.{name}");
            let hint = did_you_mean(name, self.endpoints());
            let message = format!("{key} is not under provides, requires or peers{hint}");
            checks.push((
                key.clone(),
                require(self.endpoints().any(|known| known == name), message),
            ));
            if let Some(group) = &endpoint.one_of {
                let message = format!("{key}: `one-of` needs a name that no endpoint has");
                checks.push((
                    key.clone(),
                    require(self.endpoints().all(|known| known != group), message),
                ));
            }
            checks.push((key.clone(), endpoint.check(templates).context(key)));
        }
        for (name, action) in &self.actions {
            let key = format!("actions.{name}");
            checks.push((key.clone(), action.check(templates).context(key)));
        }
        for (name, generated) in &self.generated {
            let key = format!("generated.{name}");
            checks.push((key.clone(), generated.check(name).context(key)));
        }
        checks.extend(self.check_workloads(templates));
        let message = "`controllers` needs `autoescape: true`, as parents come from tenants";
        checks.push((
            "controllers".into(),
            require(
                self.autoescape || self.controllers.is_empty(),
                message.into(),
            ),
        ));
        for (position, controller) in self.controllers.iter().enumerate() {
            let key = format!("controllers[{position}]");
            let name = &controller.name;
            let is_unique = self.controllers[..position]
                .iter()
                .all(|other| other.name != *name);
            checks.push((
                key.clone(),
                require(is_unique, format!("two controllers are named `{name}`")),
            ));
            checks.push((
                key,
                controller
                    .check(templates)
                    .with_context(|| format!("controller `{name}`")),
            ));
        }
        failures(
            checks
                .into_iter()
                .chain(check_steps(&self.steps, templates)),
        )
    }

    fn check_workloads(&self, templates: &Templates) -> Vec<(String, Result<()>)> {
        let mut checks = Vec::new();
        let mut seen = HashSet::new();
        for (position, step) in self.steps.iter().enumerate() {
            let message = format!(
                "step `{}`: only an action's step takes `job` or `exec`",
                step.name
            );
            checks.push((
                format!("steps[{position}]"),
                require(!step.runs_something(), message),
            ));
            for (name, workload) in &step.containers {
                let key = format!("steps[{position}].containers.{name}");
                let outcome = require(seen.insert(name), "an earlier step has it too".into())
                    .and_then(|()| workload.check(name, self, templates));
                let about = format!("step `{}`: the container `{name}`", step.name);
                checks.push((key, outcome.context(about)));
            }
        }
        for (position, controller) in self.controllers.iter().enumerate() {
            let finalizing = controller.finalizer.iter().flat_map(|each| &each.steps);
            let mut steps = controller.steps.iter().chain(finalizing);
            checks.push((
                format!("controllers[{position}]"),
                require(
                    steps.all(|step| {
                        step.containers.is_empty()
                            && step.label.is_empty()
                            && !step.runs_something()
                    }),
                    "a controller's steps cannot have `containers`, `label`, `job` or `exec`"
                        .into(),
                ),
            ));
        }
        checks
    }

    /// The containers that the steps run, in order.
    pub fn workloads(&self) -> impl Iterator<Item = (&String, &Workload)> {
        self.steps.iter().flat_map(|step| &step.containers)
    }

    pub fn has_workloads(&self) -> bool {
        self.workloads().next().is_some()
    }

    /// Whether it has manifests, lookups or generated values, and so needs to be trusted.
    pub fn needs_the_cluster(&self) -> bool {
        let uses_it = |step: &Step| !step.templates.is_empty() || !step.lookups.is_empty();
        !self.generated.is_empty() || self.steps.iter().any(uses_it)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.as_ref()?.get(name)?.as_ref()
    }

    pub fn resource(&self, name: &str) -> Option<&Resource> {
        self.resources.as_ref()?.get(name)?.as_ref()
    }

    pub fn has_storage(&self) -> bool {
        self.storage.iter().flatten().next().is_some()
    }

    /// Every expression, and every list of templates, with the names that it may use.
    pub fn expressions(&self) -> Vec<Site<'_>> {
        expressions::of(self)
    }

    /// The endpoints of each `one-of`, by its name.
    pub fn alternatives(&self) -> IndexMap<&str, Vec<&str>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for (name, endpoint) in &self.relations {
            if let Some(group) = &endpoint.one_of {
                groups
                    .entry(group.as_str())
                    .or_default()
                    .push(name.as_str());
            }
        }
        groups
    }

    /// Lists of endpoints, of each of which one must be related.
    pub fn needed_endpoints(&self) -> Vec<Vec<&str>> {
        let required = self.relations.iter().filter(|(_, each)| each.is_required());
        let required = required.map(|(name, _)| vec![name.as_str()]);
        required.chain(self.alternatives().into_values()).collect()
    }

    /// Whether the endpoint is under `peers`.
    pub fn is_peer(&self, endpoint: &str) -> bool {
        self.peers.iter().any(|peers| peers.contains_key(endpoint))
    }

    /// The name of every endpoint.
    pub fn endpoints(&self) -> impl Iterator<Item = &str> {
        [&self.provides, &self.requires, &self.peers]
            .into_iter()
            .flatten()
            .flat_map(Map::keys)
            .map(String::as_str)
    }
}
