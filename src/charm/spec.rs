//! The contents of `charm.yaml`.

use std::{collections::BTreeMap, path::PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Chart, Container, Controller, DeclaredAction, Endpoint, Generated, Place, Port, Resource, Step,
    Storage, Workload, expression::Expression, rules::Rules,
};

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
    /// Whether every printed value is quoted as its file needs. Turn it off for templates written for Python.
    #[serde(default = "on", skip_serializing)]
    pub autoescape: bool,
    /// Field managers whose fields this charm takes over. Each may use `{{ }}`.
    #[serde(default, skip_serializing)]
    pub previous_managers: Vec<String>,
    /// An expression for the version that `juju status` shows. It sees what the containers' commands printed under `ran`.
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

fn on() -> bool {
    true
}

fn default_base() -> String {
    "ubuntu@24.04".into()
}

/// How a release becomes the files under `templates/upstream/`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    /// The Helm release that the templates were rendered as, whose objects the charm may take over.
    pub release: Option<String>,
    /// The files of values that they were rendered with.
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
    /// The name of the config option through which an operator uses this override.
    pub fn option(self) -> &'static str {
        match self {
            Self::ImageRegistry => "image-registry",
            Self::Images => "images",
            Self::Patches => "patches",
        }
    }
}

impl Spec {
    /// Every list of steps: its key, and what kind of list it is.
    pub fn step_lists(&self) -> Vec<(String, Place, &[Step])> {
        let mut lists = vec![("steps".into(), Place::Charm, &self.steps[..])];
        for (name, action) in &self.actions {
            lists.push((
                format!("actions.{name}.steps"),
                Place::Action,
                &action.steps,
            ));
        }
        for (position, controller) in self.controllers.iter().enumerate() {
            let key = format!("controllers[{position}]");
            lists.push((format!("{key}.steps"), Place::Controller, &controller.steps));
            if let Some(finalizer) = &controller.finalizer {
                lists.push((
                    format!("{key}.finalizer.steps"),
                    Place::Finalizer,
                    &finalizer.steps,
                ));
            }
        }
        lists
    }

    /// The containers that the steps run, in order.
    pub fn workloads(&self) -> impl Iterator<Item = (&String, &Workload)> {
        self.steps.iter().flat_map(|step| &step.containers)
    }

    /// Whether any step runs a container of Juju's own pod.
    pub fn has_workloads(&self) -> bool {
        self.workloads().next().is_some()
    }

    /// Whether any container has commands.
    pub fn has_commands(&self) -> bool {
        self.workloads().any(|(_, each)| each.commands.is_some())
    }

    /// The names and globs of the templates that are pushed into containers.
    pub(super) fn pushed_globs(&self) -> Vec<&str> {
        let files = self.workloads().flat_map(|(_, each)| each.files.values());
        files.filter_map(|file| file.template.as_deref()).collect()
    }

    /// Whether units that do not lead may use generated values, in their containers or their own bags.
    pub fn has_generated_for_units(&self) -> bool {
        let publishes = self.relations.values().any(Endpoint::has_unit_data);
        !self.generated.is_empty() && (self.has_workloads() || publishes)
    }

    /// How its Helm chart is released, if it has one.
    pub fn chart(&self) -> Option<&Chart> {
        self.steps.iter().find_map(|step| step.chart.as_ref())
    }

    /// Whether it has manifests, lookups or generated values, and so needs to be trusted.
    pub fn needs_the_cluster(&self) -> bool {
        let uses_it = |step: &Step| step.gives_objects() || !step.lookups.is_empty();
        !self.generated.is_empty() || self.steps.iter().any(uses_it)
    }

    /// The entry under the top-level `containers`. `None` if it is missing or null.
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.as_ref()?.get(name)?.as_ref()
    }

    /// The entry under `resources`. `None` if it is missing or null.
    pub fn resource(&self, name: &str) -> Option<&Resource> {
        self.resources.as_ref()?.get(name)?.as_ref()
    }

    /// Whether the charm declares at least one storage.
    pub fn has_storage(&self) -> bool {
        self.storage.iter().flatten().next().is_some()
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
