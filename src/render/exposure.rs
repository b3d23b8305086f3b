//! Which plain options are confidential for where they go: into a Secret.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{Analysis, Mention, Role};
use crate::{
    charm::{Charm, Config},
    redact,
};

/// Learns each option whose text a rendered object holds, if that is a Secret. A default is no secret.
pub(super) fn learn_options_in(object: &Value, charm: &Charm, config: &Config) {
    let values = redact::values_of_secret(object);
    if values.is_empty() {
        return;
    }
    let defaults = charm.options.defaults();
    for (name, value) in config {
        // A shorter text may be there by chance.
        if let Some(text) = value.as_str().filter(|text| text.len() >= 8)
            && defaults.get(name) != Some(value)
            && values.iter().any(|value| value.contains(text))
        {
            redact::learn_written(text);
        }
    }
}

/// The options that a template with a Secret may print, in any form and whether or not its step is on.
pub fn options_near_secrets(charm: &Charm) -> HashSet<String> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"kind["']?:\s*["']?Secret["']?\s*(?m:$|[,}#])"#).expect("the pattern is valid")
    });
    let templates = &charm.templates;
    let has_secret =
        |name: &str| matches!(templates.read(name), Ok(Some(text)) if SECRET.is_match(&text));
    let with_secrets: HashSet<_> = templates.names().filter(|name| has_secret(name)).collect();
    if with_secrets.is_empty() {
        return HashSet::new();
    }
    let mut mentions = Vec::new();
    for name in templates.names() {
        // A large file with no Jinja is not worth parsing.
        if matches!(templates.read(name), Ok(Some(text)) if text.contains("{%"))
            || with_secrets.contains(name)
        {
            let analysis = Analysis::of_template(templates, name);
            if analysis.is_partial
                || analysis
                    .templates
                    .iter()
                    .any(|name| with_secrets.contains(&**name))
            {
                mentions.extend(analysis.mentions);
            }
        }
    }
    options_behind(charm, mentions)
}

/// The options whose values the `mentions` may give, also through `computed`.
fn options_behind(charm: &Charm, mut mentions: Vec<Mention>) -> HashSet<String> {
    let of_steps = charm.spec.steps.iter().flat_map(|step| &step.computed);
    let computed: Vec<_> = charm.spec.computed.iter().chain(of_steps).collect();
    let mut followed = HashSet::new();
    let mut options = HashSet::new();
    while let Some(mention) = mentions.pop() {
        if mention.role != Role::Variable || mention.is_condition {
            continue;
        }
        match (mention.name.as_str(), mention.key) {
            ("config", Some(option)) => options.extend([option]),
            ("config", None) => options.extend(charm.options.iter().map(|(name, _)| name.into())),
            (name, _) if followed.insert(name.to_owned()) => {
                for (_, expression) in computed.iter().filter(|(defined, _)| *defined == name) {
                    mentions.extend(Analysis::of_expression(&expression.0).mentions);
                }
            }
            _ => {}
        }
    }
    options
}
