//! What the template `components` asks for.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    charm::{Charm, Config, is_juju_name},
    controller::{evaluator::Evaluator, queue::ComponentKey},
    engine::{Label, Problem, RemovalPolicy},
    render::{Decoration, Inputs, OfflineFacts},
    yaml,
};

/// One item of the list that the template gives.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ComponentSpec {
    pub name: String,
    namespace: String,
    pub enabled: bool,
    /// The first of these that exists is a charm, or else a plain folder of templates.
    folders: Vec<PathBuf>,
    config: Config,
    labels: BTreeMap<String, String>,
    keep_kinds: Vec<String>,
    create_only_kinds: Vec<String>,
}

impl ComponentSpec {
    /// The spec of a component that is no longer listed, and so is to be removed.
    pub fn disabled(key: &ComponentKey) -> Self {
        Self {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            ..Self::default()
        }
    }

    /// The namespace and name by which it is tracked and queued.
    pub fn key(&self) -> ComponentKey {
        ComponentKey {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }

    /// Loads the first of its folders that exists. They are relative to the controller's own charm.
    pub fn load_charm(&self, controllers: &Charm) -> Result<Charm> {
        let mut tried = Vec::new();
        for folder in &self.folders {
            let path = controllers.resolve(folder);
            if path.is_dir() {
                return Charm::load_or_wrap(&path, &self.name);
            }
            tried.push(folder.display().to_string());
        }
        if tried.is_empty() {
            tried.push("none".into());
        }
        bail!("no folder supplies it; looked for {}", tried.join(", "))
    }

    /// Its render inputs: its config over the defaults, `policy`, and the parent's `label` on every object.
    pub fn inputs(&self, charm: &Charm, policy: RemovalPolicy, label: &Label) -> Result<Inputs> {
        let mut config = charm.options.defaults();
        for (name, value) in &self.config {
            // A plain folder declares no options, and takes whatever it is given.
            let value = if charm.options.is_empty() {
                value.clone()
            } else {
                charm.options.typed(name, value.clone())?
            };
            config.insert(name.clone(), value);
        }
        config.insert("removal-policy".into(), policy.to_string().into());
        let mut labels = self.labels.clone();
        labels.insert(label.key.clone(), label.value.clone());
        let decoration = Decoration {
            labels,
            keep_kinds: self.keep_kinds.clone(),
            create_only_kinds: self.create_only_kinds.clone(),
        };
        Ok(Inputs {
            decoration,
            facts: Arc::new(OfflineFacts::new(&charm.spec, &self.name, &self.namespace)),
            ..Inputs::new(&self.name, &self.namespace, config)
        })
    }
}

/// Renders the template's list of components. Fails if a name is invalid or repeated, or lacks a namespace.
pub fn listed_in(template: &str, evaluator: &Evaluator) -> Result<Vec<ComponentSpec>, Problem> {
    let listed = parse(evaluator.document(template)?);
    listed.map_err(|error| Problem::in_charm(error.context(format!("templates/{template}"))))
}

fn parse(document: Value) -> Result<Vec<ComponentSpec>> {
    // A template that lists nothing gives an empty map.
    if document == json!({}) || document.is_null() {
        return Ok(Vec::new());
    }
    let specs: Vec<ComponentSpec> = yaml::from_value(document)?;
    let mut names = BTreeSet::new();
    for ComponentSpec {
        name, namespace, ..
    } in &specs
    {
        ensure!(
            is_juju_name(name) && !namespace.is_empty(),
            "each component needs a valid `name` and a `namespace`"
        );
        ensure!(names.insert(name), "two components are named `{name}`");
    }
    Ok(specs)
}
