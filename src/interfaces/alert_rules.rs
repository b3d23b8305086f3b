//! A folder of alert rules, as Prometheus's and Loki's charms take it.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::topology::Topology;
use crate::{charm::Charm, yaml};

const TOPOLOGY_STUB: &str = "%%juju_topology%%";

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    PromQl,
    LogQl,
}

/// The groups of every rule file in `folder`, named and labelled for this application.
pub fn groups(
    charm: &Charm,
    folder: &str,
    topology: &Topology,
    language: Language,
) -> Result<Vec<Value>> {
    let mut names = charm.templates.under(folder);
    ensure!(
        names.any(|(name, _)| rule_stem(name).is_some()),
        "templates/{folder} has no .rule, .rules, .yml or .yaml file"
    );
    let mut all = Vec::new();
    for (name, path) in charm.templates.under(folder) {
        let Some(path) = rule_stem(path) else {
            continue;
        };
        let (subfolder, stem) = path.rsplit_once('/').unwrap_or(("", path));
        for mut group in
            rule_groups(charm, name, stem).with_context(|| format!("templates/{name}"))?
        {
            let own_name = group["name"].as_str().unwrap_or(stem);
            group["name"] = group_name(topology, subfolder, own_name).into();
            for rule in group["rules"].as_array_mut().into_iter().flatten() {
                localise(rule, charm, topology, language);
            }
            all.push(group);
        }
    }
    Ok(all)
}

/// Fails if the file `name` under `templates/` has a rule file's extension, and holds no rules.
pub fn check(charm: &Charm, name: &str) -> Result<()> {
    match rule_stem(name) {
        Some(stem) => rule_groups(charm, name, stem).map(drop),
        None => Ok(()),
    }
}

fn group_name(topology: &Topology, subfolder: &str, own_name: &str) -> String {
    let short_uuid = topology.model_uuid.get(..8).unwrap_or_default();
    let mut parts = vec![
        topology.model,
        short_uuid,
        topology.application,
        subfolder,
        own_name,
        "alerts",
    ];
    parts.retain(|part| !part.is_empty());
    parts
        .join("_")
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != ':', "_")
}

/// Labels a rule with the topology, by which Prometheus's charm narrows its expression to this application.
fn localise(rule: &mut Value, charm: &Charm, topology: &Topology, language: Language) {
    let labels = [
        ("juju_model", topology.model),
        ("juju_model_uuid", topology.model_uuid),
        ("juju_application", topology.application),
        ("juju_charm", &charm.spec.name),
    ];
    for (label, value) in labels {
        if rule["labels"][label].is_null() {
            rule["labels"][label] = value.into();
        }
    }
    let mut expression = rule["expr"].as_str().unwrap_or_default().to_owned();
    // LogQL takes no empty selector.
    if language == Language::LogQl {
        let matchers = labels[..3]
            .iter()
            .map(|(label, value)| format!("{label}={value:?}"));
        expression = expression.replace(TOPOLOGY_STUB, &matchers.collect::<Vec<_>>().join(","));
    }
    rule["expr"] = expression
        .replace(&format!("{TOPOLOGY_STUB},"), "")
        .replace(TOPOLOGY_STUB, "")
        .into();
}

/// The path without its extension, if that is one of a rule file.
fn rule_stem(path: &str) -> Option<&str> {
    [".rule", ".rules", ".yml", ".yaml"]
        .iter()
        .find_map(|extension| path.strip_suffix(extension))
}

/// The groups in a rule file. It holds groups, or a single rule, whose group is then called `stem`.
fn rule_groups(charm: &Charm, name: &str, stem: &str) -> Result<Vec<Value>> {
    let mut file = yaml::value(&charm.templates.read(name)?.unwrap_or_default())?;
    let groups = match file.get_mut("groups").map(Value::take) {
        Some(Value::Array(groups)) => groups,
        None if file["expr"].is_string() => vec![json!({"name": stem, "rules": [file]})],
        _ => bail!("a rule file holds `groups`, or one rule with an `expr`"),
    };
    let is_rule = |rule: &Value| {
        rule["expr"].is_string() && (rule["labels"].is_null() || rule["labels"].is_object())
    };
    let is_group = |group: &Value| {
        group["rules"]
            .as_array()
            .is_some_and(|rules| rules.iter().all(is_rule))
    };
    ensure!(
        groups.iter().all(is_group),
        "each group needs a list of `rules`, and each rule an `expr`"
    );
    Ok(groups)
}
