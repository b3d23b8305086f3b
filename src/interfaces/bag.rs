//! One side's data on a relation, as text and as values.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Map, Value};

use super::{python_json::python_json, serialized};
use crate::charm::{Encoding, Endpoint};

/// The key by which the leader tells its peers that a generated value has changed.
pub const GENERATED: &str = "kubecharm-generated";
/// What is in a bag without being the charm's: Juju's addresses, and our own word to peers.
pub const JUJUS_KEYS: [&str; 4] = [
    "egress-subnets",
    "ingress-address",
    "private-address",
    GENERATED,
];

/// One side's data on a relation, as Juju holds it.
pub type Bag = BTreeMap<String, String>;
/// One side's data on a relation, as templates and expressions have it.
pub type Data = Map<String, Value>;

/// The bag for what the charm's expressions gave. `is_partial` if some have no value yet.
pub fn encode(endpoint: &Endpoint, values: &Data, is_partial: bool) -> Bag {
    if endpoint.serialized.is_some() {
        // The other side checks the whole against a schema, so a part is worse than nothing.
        return Bag::from_iter((!is_partial).then(|| serialized::data(values)));
    }
    match endpoint.interface.as_ref().map(|each| each.encoding) {
        Some(Encoding::Json) => {
            let as_json = |(key, value): (&String, &Value)| (key.clone(), python_json(value));
            values.iter().map(as_json).collect()
        }
        Some(Encoding::Plain) | None => plain_bag(values),
    }
}

/// What a serialized endpoint says in the application's bag, even before it has data. Empty for any other.
pub fn versions(endpoint: &Endpoint) -> Bag {
    Bag::from_iter(endpoint.serialized.as_deref().map(serialized::versions))
}

/// Encodes values for a bag: a string as it is, and any other value as JSON.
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

/// The values in one of the other side's bags. `of_app` is its application's bag.
pub fn decode(endpoint: &Endpoint, bag: &Bag, of_app: &Bag) -> Result<Data> {
    if let Some(versions) = &endpoint.serialized {
        return serialized::decode(versions, bag, of_app);
    }
    let as_value = |(key, text): (&String, &String)| (key.clone(), text.as_str().into());
    Ok(bag.iter().map(as_value).collect())
}
