//! The formats of relation data. Nothing here calls Juju.
//!
//! An endpoint under `use` has its format as data, in a [`crate::charm::Interface`]: `remote` reads the
//! other side by it, and `outgoing` renders ours. The formats that need Rust, or that have keys of their
//! own in `charm.yaml`, each implement [`Format`]. An endpoint that uses none has plain bags of text.
//!
//! Equal inputs give equal bytes, so an idle hook publishes nothing. Remote data is untrusted, and no
//! error quotes it.

mod grafana;
mod links;
mod outgoing;
mod prometheus;
mod python_json;
mod pyyaml;
mod remote;
mod serialized;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    charm::{Charm, Encoding, Endpoint},
    render::Renderer,
};
pub use outgoing::outgoing;
use python_json::python_json;
pub use remote::{Bags, Remote, add_examples};

/// The key by which the leader tells its peers that a generated value has changed.
pub const GENERATED: &str = "kubecharm-generated";
/// What is in a bag without being the charm's: Juju's addresses, and our own word to peers.
pub const JUJUS_KEYS: [&str; 4] = [
    "egress-subnets",
    "ingress-address",
    "private-address",
    GENERATED,
];

const ALL: [&dyn Format; 4] = [
    &prometheus::Scrape,
    &grafana::Dashboards,
    &links::Links,
    &serialized::Serialized,
];

/// One side's data on a relation, as Juju holds it.
pub type Bag = BTreeMap<String, String>;
/// The same, as templates and expressions have it.
pub type Data = Map<String, Value>;

pub trait Format {
    /// Its name under `provides` or `requires`, unless it serves many.
    fn name(&self) -> Option<&'static str>;

    /// Whether the endpoint has the key under `relations` that asks for it.
    fn is_used_by(&self, endpoint: &Endpoint) -> bool;

    /// What it puts in the application's bag.
    fn publish(&self, endpoint: &Endpoint, renderer: &Renderer, topology: &Topology)
    -> Result<Bag>;

    /// The key under which each unit publishes its address, and what it publishes beside that.
    fn publish_unit(&self, _topology: &Topology) -> Option<UnitData> {
        None
    }

    /// The bag for the charm's own `publish`, unless that is plain.
    fn encode(&self, _values: &Data, _is_partial: bool) -> Option<Bag> {
        None
    }

    /// One of the other side's bags, unless that is plain. `of_app` is its application's.
    fn decode(&self, _endpoint: &Endpoint, _bag: &Bag, _of_app: &Bag) -> Result<Option<Data>> {
        Ok(None)
    }

    /// The files that it could not publish.
    fn check(&self, _endpoint: &Endpoint, _charm: &Charm) -> Vec<BadFile> {
        Vec::new()
    }

    /// What `init` can take over from a Python charm that has this interface.
    fn import(&self) -> Option<Import> {
        None
    }
}

/// Where a unit is, as the observability charms expect it.
#[derive(Serialize)]
pub struct Topology<'a> {
    pub model: &'a str,
    pub model_uuid: &'a str,
    pub application: &'a str,
    pub unit: &'a str,
}

impl<'a> Topology<'a> {
    fn of(renderer: &'a Renderer) -> Self {
        let field = |key| renderer.topology[key].as_str().unwrap_or_default();
        Self {
            model: field("model"),
            model_uuid: field("model_uuid"),
            application: field("application"),
            unit: field("unit"),
        }
    }
}

pub struct UnitData {
    pub address_key: &'static str,
    pub bag: Bag,
}

pub struct BadFile {
    /// The name under which `lint` lists it.
    pub rule: &'static str,
    /// Under `templates/`.
    pub name: String,
    pub error: anyhow::Error,
}

pub struct Import {
    /// Under the Python charm's `src/`.
    pub folder: &'static str,
    /// The endpoint's entry under `relations`, or else what the author has to do.
    pub entry: Result<Value, String>,
}

pub fn used_by(endpoint: &Endpoint) -> impl Iterator<Item = &'static dyn Format> {
    ALL.into_iter()
        .filter(|interface| interface.is_used_by(endpoint))
}

pub fn named(name: &str) -> Option<&'static dyn Format> {
    ALL.into_iter()
        .find(|interface| interface.name() == Some(name))
}

/// The folders under a Python charm's `src/` that some interface publishes from.
pub fn imported_folders() -> Vec<&'static str> {
    ALL.iter()
        .filter_map(|interface| Some(interface.import()?.folder))
        .collect()
}

/// Whether templates see the other side's data.
pub fn is_read(endpoint: &Endpoint) -> bool {
    endpoint.is_mentioned || !endpoint.only_publishes()
}

/// The bag for what the charm's expressions gave. `is_partial` if some have no value yet.
pub fn encode(endpoint: &Endpoint, values: &Data, is_partial: bool) -> Bag {
    if let Some(bag) = used_by(endpoint).find_map(|interface| interface.encode(values, is_partial))
    {
        return bag;
    }
    if endpoint
        .interface
        .as_ref()
        .is_some_and(|each| each.encoding == Encoding::Json)
    {
        let as_json = |(key, value): (&String, &Value)| (key.clone(), python_json(value));
        return values.iter().map(as_json).collect();
    }
    plain_bag(values)
}

/// A string as it is, and any other value as JSON.
pub fn plain_bag(values: &Data) -> Bag {
    let mut bag = Bag::new();
    for (key, value) in values {
        let text = match value {
            Value::String(text) => text.clone(),
            other => python_json(other),
        };
        bag.insert(key.clone(), text);
    }
    bag
}

/// One of the other side's bags. `of_app` is its application's.
pub fn decode(endpoint: &Endpoint, bag: &Bag, of_app: &Bag) -> Result<Data> {
    for interface in used_by(endpoint) {
        if let Some(data) = interface.decode(endpoint, bag, of_app)? {
            return Ok(data);
        }
    }
    Ok(bag
        .iter()
        .map(|(key, text)| (key.clone(), text.as_str().into()))
        .collect())
}
