//! The provider's side of `prometheus_scrape`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::publish::python_json;
use crate::{
    charm::{Charm, Scrape, rule_groups, rule_stem},
    juju::{
        context::Unit,
        tools::{self, Bag},
    },
    render::Renderer,
};

const TOPOLOGY_STUB: &str = "%%juju_topology%%";

pub fn unit_data(endpoint: &str, unit: &Unit) -> Result<Bag> {
    Ok(Bag::from([
        (
            "prometheus_scrape_unit_address".into(),
            tools::bind_address(endpoint)?,
        ),
        ("prometheus_scrape_unit_name".into(), unit.name.clone()),
    ]))
}

pub fn application_data(scrape: &Scrape, renderer: &Renderer, unit: &Unit) -> Result<Bag> {
    let targets = match renderer.value(&scrape.targets).context("scrape.targets")? {
        Value::Array(targets) => targets,
        target => vec![target],
    };
    ensure!(
        targets.iter().all(Value::is_string),
        "scrape.targets must give a string or a list of strings"
    );
    let mut metadata = unit.topology();
    metadata["charm_name"] = renderer.charm.spec.name.as_str().into();
    let jobs = json!([{"metrics_path": scrape.path, "static_configs": [{"targets": targets}]}]);
    let rules = match &scrape.alert_rules {
        Some(folder) => json!({"groups": alert_groups(renderer.charm, folder, unit)?}),
        None => json!({}),
    };
    let data = [
        ("scrape_metadata", metadata),
        ("scrape_jobs", jobs),
        ("alert_rules", rules),
    ];
    Ok(data
        .iter()
        .map(|(key, value)| ((*key).to_owned(), python_json(value)))
        .collect())
}

fn alert_groups(charm: &Charm, folder: &str, unit: &Unit) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for (name, path) in charm.templates.under(folder) {
        let Some(path) = rule_stem(path) else {
            continue;
        };
        let (subfolder, stem) = path.rsplit_once('/').unwrap_or(("", path));
        let text = charm.templates.read(name)?.unwrap_or_default();
        let groups = rule_groups(&text, stem).with_context(|| format!("templates/{name}"))?;
        for mut group in groups {
            let short_uuid = unit.model_uuid.get(..8).unwrap_or_default();
            let parts = [
                &unit.model,
                short_uuid,
                &unit.app,
                subfolder,
                group["name"].as_str().unwrap_or(stem),
                "alerts",
            ];
            let joined = parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("_");
            group["name"] = joined
                .replace(|c: char| !c.is_ascii_alphanumeric() && c != ':', "_")
                .into();
            group["rules"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .for_each(|rule| localise(rule, charm, unit));
            all.push(group);
        }
    }
    Ok(all)
}

/// Prometheus's charm narrows each expression to this application by these labels.
fn localise(rule: &mut Value, charm: &Charm, unit: &Unit) {
    let labels = [
        ("juju_model", &unit.model),
        ("juju_model_uuid", &unit.model_uuid),
        ("juju_application", &unit.app),
        ("juju_charm", &charm.spec.name),
    ];
    for (label, value) in labels {
        if rule["labels"][label].is_null() {
            rule["labels"][label] = value.as_str().into();
        }
    }
    let expression = rule["expr"].as_str().unwrap_or_default();
    rule["expr"] = expression
        .replace(&format!("{TOPOLOGY_STUB},"), "")
        .replace(TOPOLOGY_STUB, "")
        .into();
}
