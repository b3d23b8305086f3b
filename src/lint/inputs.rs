//! Stand-ins for what only a deployment supplies.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Findings, Severity};
use crate::{
    charm::{Charm, OptionType},
    engine::placeholders,
    interfaces,
    render::{Facts, Image, Inputs, Mention},
};

/// Stands for a value that nobody has given yet. It is a valid name, label and image.
pub const PLACEHOLDER: &str = "change-me";

/// How a note begins to name a placeholder.
pub const PLACEHOLDER_GAP: &str = "a real value for";

/// A value that templates may mention, and that is missing or made up here.
pub struct Gap {
    pub name: String,
    pub key: Option<String>,
    /// Such as "the option `host`".
    pub what: String,
    /// Whether a deployed charm can be without it too.
    pub is_optional: bool,
}

impl Gap {
    /// Whether `name`, or `name.key`, refers to this value. A side without a key matches every key.
    pub fn is(&self, name: &str, key: Option<&String>) -> bool {
        self.name == name && (self.key.is_none() || key.is_none() || self.key.as_ref() == key)
    }

    /// Whether rendering can fail at `mention` for want of this value.
    pub fn affects(&self, mention: &Mention) -> bool {
        let is_handled = mention.is_tested
            || mention
                .guards
                .iter()
                .any(|(name, key)| self.is(name, key.as_ref()));
        self.is(&mention.name, mention.key.as_ref()) && !(self.is_optional && is_handled)
    }
}

/// Checks the config against its rules, fills in what is required, and lists what is not real.
pub fn complete(charm: &Charm, inputs: &mut Inputs, findings: &mut Findings) -> Vec<Gap> {
    inputs.generated = placeholders(&charm.spec);
    inputs.facts = Arc::new(Lenient(inputs.facts.clone()));
    let mut gaps = Vec::new();
    let mut gap = |name: &str, key: &str, what: &str, is_optional| {
        gaps.push(Gap {
            name: name.into(),
            key: Some(key.into()),
            what: format!("the {what} `{key}`"),
            is_optional,
        });
    };
    for (position, (name, option)) in charm.options.iter().enumerate() {
        let rules = charm.spec.validate.get(name);
        let value = inputs.config.get(name);
        let is_blank =
            value.is_none_or(|value| value.as_str().is_some_and(|text| text.trim().is_empty()));
        if option.kind == OptionType::Secret && !value.is_some_and(Value::is_object) {
            gap(
                "config",
                name,
                "secret",
                !rules.is_some_and(|rules| rules.required),
            );
        } else if let Some(rules) = rules.filter(|rules| rules.required && is_blank) {
            let stand_in = match option.kind {
                // Equal numbers could look like a repeated port.
                OptionType::Int | OptionType::Float => json!(position + 1),
                OptionType::Boolean => json!(true),
                OptionType::String | OptionType::Secret => json!(PLACEHOLDER),
            };
            inputs.config.insert(
                name.into(),
                rules.first_choice().cloned().unwrap_or(stand_in),
            );
            gap("config", name, "option", false);
        } else if value.is_none() {
            gap("config", name, "option", true);
        } else if let Some(Err(error)) = rules.map(|rules| rules.enforce(value)) {
            let key = format!("options.{name}.default");
            let message = format!("option `{name}` {error}");
            findings.in_file(Severity::Error, "bad-config", "config.yaml", &key, message);
        }
    }
    // A bad example is reported with its interface.
    let _ = interfaces::add_examples(charm, inputs);
    for names in charm.spec.needed_endpoints() {
        if names
            .iter()
            .any(|name| inputs.relations.contains_key(*name))
        {
            continue;
        }
        let (name, endpoint) = (names[0], &charm.spec.relations[names[0]]);
        if let Some(group) = &endpoint.one_of {
            gap("relations", group, "relation", false);
        }
        let data: Map<_, _> = endpoint
            .required_keys()
            .map(|key| (key.clone(), json!(PLACEHOLDER)))
            .collect();
        let remote = json!({"id": "0", "app": PLACEHOLDER, "data": data, "units": {"remote/0": data}, "ready": true});
        inputs.relations.insert(name.to_owned(), json!([remote]));
        gap("relations", name, "relation", false);
    }
    if charm
        .spec
        .resources
        .iter()
        .flatten()
        .any(|(name, resource)| {
            resource.as_ref().is_some_and(|each| !each.is_image())
                && inputs
                    .facts
                    .file(name)
                    .is_ok_and(|path| path == Path::new(NO_FILE))
        })
    {
        gap("juju", "resources", "files under", false);
    }
    for (name, _) in charm
        .spec
        .context
        .iter()
        .filter(|(_, value)| *value == PLACEHOLDER)
    {
        gaps.push(Gap {
            name: name.clone(),
            key: None,
            what: format!("{PLACEHOLDER_GAP} `{name}`"),
            is_optional: false,
        });
        let key = format!("context.{name}");
        findings.in_file(
            Severity::Warning,
            "placeholder",
            "charm.yaml",
            &key,
            format!("{key} needs a real value"),
        );
    }
    gaps
}

const NO_FILE: &str = "/dev/null";

/// Gives a placeholder for a resource that nobody has given.
struct Lenient(Arc<dyn Facts>);

impl Facts for Lenient {
    fn image(&self, resource: &str) -> Result<Image> {
        Ok(self.0.image(resource).unwrap_or(Image {
            registrypath: PLACEHOLDER.into(),
            ..Image::default()
        }))
    }

    fn file(&self, resource: &str) -> Result<PathBuf> {
        Ok(self.0.file(resource).unwrap_or(NO_FILE.into()))
    }

    fn storage_location(&self, storage: &str) -> Result<String> {
        self.0.storage_location(storage)
    }

    fn address(&self) -> Result<String> {
        self.0.address()
    }

    fn fqdn(&self) -> String {
        self.0.fqdn()
    }

    fn published(&self, endpoint: &str) -> Result<Value> {
        self.0.published(endpoint)
    }
}
