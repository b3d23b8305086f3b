//! What the command line has given an application. Under Juju, the controller remembers that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::charm::Config;

/// This is its stored form too, so the fields keep their names.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Given {
    pub options: Config,
    pub resources: BTreeMap<String, GivenResource>,
    /// The stand-ins, by the name of the lookup or the endpoint.
    pub lookups: Map<String, Value>,
    pub relations: Map<String, Value>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum GivenResource {
    Image(String),
    /// A file's content in base64, as the next command may run on another machine.
    File(String),
    /// A file that did not fit among what is remembered, and has to be given each time.
    TooLarge,
}

/// What an application was given before a run, and what it is to have after it.
pub struct Memory {
    pub before: Given,
    pub after: Given,
}

/// As much of a [`Given`] as anyone may see. The inventory holds it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Shown {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stand_ins: Vec<String>,
}

impl Given {
    /// Whether it has an option, a resource or a stand-in of this name.
    pub fn has(&self, name: &str) -> bool {
        let maps = [&self.options, &self.lookups, &self.relations];
        self.resources.contains_key(name) || maps.iter().any(|map| map.contains_key(name))
    }

    /// Forgets the option, the resource and the stand-in of this name.
    pub fn reset(&mut self, name: &str) {
        self.resources.remove(name);
        for map in [&mut self.options, &mut self.lookups, &mut self.relations] {
            map.shift_remove(name);
        }
    }

    /// Takes in what was given later, which wins.
    pub fn extend(&mut self, later: Self) {
        self.options.extend(later.options);
        self.resources.extend(later.resources);
        self.lookups.extend(later.lookups);
        self.relations.extend(later.relations);
    }
}
