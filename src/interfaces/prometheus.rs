//! The provider's side of `prometheus_scrape`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{BadFile, Bag, Format, Import, Topology, UnitData, python_json};
use crate::{
    charm::{Charm, Endpoint},
    render::Renderer,
    yaml,
};

const TOPOLOGY_STUB: &str = "%%juju_topology%%";

pub struct Scrape;

impl Format for Scrape {
    fn name(&self) -> Option<&'static str> {
        Some("prometheus_scrape")
    }

    fn is_used_by(&self, endpoint: &Endpoint) -> bool {
        endpoint.scrape.is_some()
    }

    fn publish(
        &self,
        endpoint: &Endpoint,
        renderer: &Renderer,
        topology: &Topology,
    ) -> Result<Bag> {
        let Some(scrape) = &endpoint.scrape else {
            return Ok(Bag::new());
        };
        let targets = renderer.value_in(renderer.scope(), &scrape.targets);
        let targets = match targets.context("scrape.targets")? {
            Value::Array(targets) => targets,
            target => vec![target],
        };
        ensure!(
            targets.iter().all(Value::is_string),
            "scrape.targets must give a string or a list of strings"
        );
        let mut metadata = json!(topology);
        metadata["charm_name"] = renderer.charm.spec.name.as_str().into();
        let jobs = json!([{"metrics_path": scrape.path, "static_configs": [{"targets": targets}]}]);
        let rules = match &scrape.alert_rules {
            Some(folder) => {
                json!({"groups": alert_groups(renderer.charm, folder, topology, Language::PromQl)?})
            }
            None => json!({}),
        };
        Ok(Bag::from([
            ("scrape_metadata".into(), python_json(&metadata)),
            ("scrape_jobs".into(), python_json(&jobs)),
            ("alert_rules".into(), python_json(&rules)),
        ]))
    }

    fn publish_unit(&self, topology: &Topology) -> Option<UnitData> {
        Some(UnitData {
            address_key: "prometheus_scrape_unit_address",
            bag: Bag::from([("prometheus_scrape_unit_name".into(), topology.unit.into())]),
        })
    }

    fn check(&self, endpoint: &Endpoint, charm: &Charm) -> Vec<BadFile> {
        let mut bad = Vec::new();
        if let Some(scrape) = &endpoint.scrape
            && let Some(folder) = &scrape.alert_rules
        {
            for (name, _) in charm.templates.under(folder) {
                if let Some(stem) = rule_stem(name)
                    && let Err(error) = rule_groups(charm, name, stem)
                {
                    bad.push(BadFile {
                        rule: "bad-alert-rules",
                        name: name.to_owned(),
                        error,
                    });
                }
            }
        }
        bad
    }

    fn import(&self) -> Option<Import> {
        let folder = "prometheus_alert_rules";
        let advice =
            format!("give it `scrape: {{targets: ..., alert-rules: {folder}}}` under `relations`");
        Some(Import {
            folder,
            entry: Err(advice),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    PromQl,
    LogQl,
}

pub fn alert_groups(
    charm: &Charm,
    folder: &str,
    topology: &Topology,
    language: Language,
) -> Result<Vec<Value>> {
    ensure!(
        charm.templates.under(folder).next().is_some(),
        "templates/{folder} is not a folder with files"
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

/// Prometheus's charm narrows each expression to this application by these labels.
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

/// A file holds groups, or a single rule, whose group is then called `stem`.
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
