//! The format of the library serialized-data-interface, which many interfaces use.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::pyyaml;
use crate::yaml;

const VERSIONS: &str = "_supported_versions";
const DATA: &str = "data";

/// The key and the text that say which versions we speak.
pub fn versions(ours: &[String]) -> (String, String) {
    (VERSIONS.into(), yaml::to_string(&json!(ours)))
}

/// The key and the text that hold all of our values.
pub fn data(values: &Map<String, Value>) -> (String, String) {
    (DATA.into(), yaml::to_string(&json!(values)))
}

/// The values in `bag`. There are none until the other application has said its versions, in `of_app`.
pub fn decode(
    ours: &[String],
    bag: &BTreeMap<String, String>,
    of_app: &BTreeMap<String, String>,
) -> Result<Map<String, Value>> {
    let Some(theirs) = of_app.get(VERSIONS) else {
        return Ok(Map::new());
    };
    check_versions(ours, theirs)?;
    let Some(text) = bag.get(DATA) else {
        return Ok(Map::new());
    };
    // Not the parser's message, which could quote a password.
    let Ok(data) = pyyaml::load(text) else {
        bail!("its data is not a YAML map");
    };
    Ok(data)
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
