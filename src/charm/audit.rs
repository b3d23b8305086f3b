//! Loads as much of a charm as can be loaded, and lists every fault where `Charm::load` stops at the first.

use std::path::Path;

use anyhow::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    Charm, Options, Spec, Templates, endpoints,
    files::{locate, read_text},
};
use crate::yaml;

/// A reason why a charm does not load.
pub struct Fault {
    pub file: &'static str,
    /// Such as `steps[1].name`, or empty.
    pub key: String,
    pub error: Error,
}

pub struct Audit {
    /// The charm without its faulty keys, if enough of it is left.
    pub charm: Option<Charm>,
    pub actions: Map<String, Value>,
    pub faults: Vec<Fault>,
}

impl Audit {
    /// Loads the charm in `dir` and collects its faults. Fails only if `dir` is no charm's folder.
    pub fn of(dir: &Path) -> Result<Self> {
        let dir = locate(dir)?;
        let mut faults = Vec::new();
        let spec: Option<Spec> = salvage(&dir, "charm.yaml", &mut faults);
        let options: Option<Options> = salvage(&dir, "config.yaml", &mut faults);
        let actions = salvage(&dir, "actions.yaml", &mut faults).unwrap_or_default();
        for (key, error) in options.iter().flat_map(Options::faults) {
            // Without its faulty type, an option looks like a string.
            let type_key = format!("{}.type", key.trim_end_matches(".default"));
            if !faults.iter().any(|fault| fault.key == type_key) {
                faults.push(Fault {
                    file: "config.yaml",
                    key,
                    error,
                });
            }
        }
        let templates = match Templates::list(
            &dir,
            &spec.iter().flat_map(Spec::pushed_globs).collect::<Vec<_>>(),
        ) {
            Ok(templates) => Some(templates),
            Err(error) => {
                faults.push(Fault {
                    file: "templates",
                    key: String::new(),
                    error,
                });
                None
            }
        };
        let mut charm = None;
        if let (Some(mut spec), Some(options), Some(templates)) = (spec, options, templates) {
            let mut found = spec.faults(&options, &templates);
            found.extend(endpoints::complete(&mut spec, &dir, &templates));
            for (key, error) in found {
                faults.push(Fault {
                    file: "charm.yaml",
                    key,
                    error,
                });
            }
            charm = Some(Charm {
                dir,
                spec,
                options,
                templates,
            });
        }
        Ok(Self {
            charm,
            actions,
            faults,
        })
    }
}

fn salvage<T: DeserializeOwned>(
    dir: &Path,
    file: &'static str,
    faults: &mut Vec<Fault>,
) -> Option<T> {
    let (value, errors) = match read_text(dir, file) {
        Ok(text) => yaml::salvage(&text),
        Err(error) => (None, vec![(String::new(), error)]),
    };
    faults.extend(
        errors
            .into_iter()
            .map(|(key, error)| Fault { file, key, error }),
    );
    value
}
