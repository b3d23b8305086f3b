//! What a driver knows and templates may use.

use std::sync::Arc;

use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use super::{Decoration, Facts, OfflineFacts, Scope, facts};
use crate::{
    charm::{Charm, Config},
    json, redact,
};

#[derive(Clone)]
pub struct Inputs {
    pub app: String,
    pub namespace: String,
    pub config: Config,
    /// The value of `juju` in templates, but for what `facts` finds out when a template asks.
    pub juju: Value,
    pub facts: Arc<dyn Facts>,
    /// The value of `generated` in templates, once it is known.
    pub generated: Option<Map<String, Value>>,
    /// Their version, while a rotation has yet to reach whatever serves them.
    pub rotation: Option<String>,
    /// For each endpoint that is related, a list of its relations.
    pub relations: Map<String, Value>,
    /// Results for lookups, where there is no cluster to read them from.
    pub stand_ins: Map<String, Value>,
    pub decoration: Decoration,
}

impl Inputs {
    /// Inputs for a run outside Juju, where the model is just the namespace.
    pub fn new(app: &str, namespace: &str, config: Config) -> Self {
        let proxies = json!({"http": "", "https": "", "no_proxy": ""});
        let juju = json!({"model": namespace, "model_uuid": "", "unit": "", "proxies": proxies});
        Self {
            app: app.into(),
            namespace: namespace.into(),
            config,
            juju,
            facts: Arc::new(OfflineFacts::default()),
            generated: None,
            rotation: None,
            relations: Default::default(),
            stand_ins: Default::default(),
            decoration: Decoration::default(),
        }
    }

    /// Makes messages hide the content of secret options and the credentials in relations, but never the application's name or namespace.
    pub(super) fn learn_secrets(&self, charm: &Charm) {
        redact::allow_name(&self.app);
        redact::allow_name(&self.namespace);
        for name in charm.options.secrets() {
            if let Some(content) = self.config.get(name) {
                redact::learn_values(content);
            }
        }
        for (name, endpoint) in &charm.spec.relations {
            let remotes = self.relations.get(name).unwrap_or_default();
            let Some(interface) = &endpoint.interface else {
                redact::learn_by_name(remotes);
                continue;
            };
            // Stand-ins come with no interface having read them.
            for (key, _) in interface
                .gives
                .iter()
                .filter(|(_, field)| field.is_secret())
            {
                json::parts(remotes).for_each(|remote| redact::learn_values(&remote["data"][key]));
            }
        }
    }

    /// The names that kubecharm itself defines before any step, such as `config`, `juju` and `relations`.
    pub(super) fn built_in_scope(&self, charm: &Charm) -> Scope {
        let mut relations = Map::new();
        for name in charm.spec.relations.keys() {
            let remotes = self.relations.get(name).cloned().unwrap_or(json!([]));
            relations.insert(name.clone(), remotes);
        }
        for (group, names) in charm.spec.alternatives() {
            let lists = names.iter().filter_map(|name| relations[*name].as_array());
            let remotes = lists.flatten().cloned().collect();
            relations.insert(group.to_owned(), remotes);
        }
        let mut scope = Scope::default();
        scope.define([
            ("app_name", self.app.as_str().into()),
            ("namespace", self.namespace.as_str().into()),
            ("config", Serde(&self.config).into()),
            ("defaults", Serde(charm.options.defaults()).into()),
            ("juju", facts::value(&self.juju, &self.facts, charm)),
            ("relations", Serde(relations).into()),
        ]);
        if let Some(generated) = &self.generated {
            scope.define([("generated", Serde(generated).into())]);
        }
        scope
    }
}
