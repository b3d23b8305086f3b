//! The format of the library serialized-data-interface, which many interfaces use.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{Bag, Data, Format, Topology, pyyaml};
use crate::{charm::Endpoint, render::Renderer, yaml};

const VERSIONS: &str = "_supported_versions";
const DATA: &str = "data";

pub struct Serialized;

impl Format for Serialized {
    fn name(&self) -> Option<&'static str> {
        None
    }

    fn is_used_by(&self, endpoint: &Endpoint) -> bool {
        endpoint.serialized.is_some()
    }

    fn publish(&self, endpoint: &Endpoint, _: &Renderer, _: &Topology) -> Result<Bag> {
        Ok(Bag::from([(
            VERSIONS.into(),
            yaml::to_string(&json!(endpoint.serialized)),
        )]))
    }

    fn encode(&self, values: &Data, is_partial: bool) -> Option<Bag> {
        // The other side checks the whole against a schema, so a part is worse than nothing.
        if is_partial {
            return Some(Bag::new());
        }
        Some(Bag::from([(DATA.into(), yaml::to_string(&json!(values)))]))
    }

    fn decode(&self, endpoint: &Endpoint, bag: &Bag, of_app: &Bag) -> Result<Option<Data>> {
        let Some(theirs) = of_app.get(VERSIONS) else {
            return Ok(Some(Data::new()));
        };
        check_versions(endpoint.serialized.as_deref().unwrap_or_default(), theirs)?;
        let Some(text) = bag.get(DATA) else {
            return Ok(Some(Data::new()));
        };
        // Not the parser's message, which could quote a password.
        let Ok(data) = pyyaml::load(text) else {
            bail!("its data is not a YAML map");
        };
        Ok(Some(data))
    }
}

fn check_versions(ours: &[String], theirs: &str) -> Result<()> {
    let Ok(theirs) = yaml::from_str::<Vec<Value>>(theirs) else {
        bail!("{VERSIONS} is not a list");
    };
    let is_spoken = |version: &Value| {
        ours.iter()
            .any(|name| version == name || format!("v{version}") == *name)
    };
    ensure!(
        theirs.iter().any(is_spoken),
        "it speaks none of the versions {}",
        ours.join(", ")
    );
    Ok(())
}
