//! Layers, and the plan that they add up to.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::duration;
use crate::{text, yaml};

/// Each section with the name of its entries, their type in Pebble's messages, and their fields.
const SECTIONS: [(&str, &str, &str, &[&str]); 3] = [
    (
        "services",
        "service",
        "Service",
        &[
            "override",
            "command",
            "summary",
            "description",
            "startup",
            "after",
            "before",
            "requires",
            "workload",
            "environment",
            "user",
            "user-id",
            "group",
            "group-id",
            "working-dir",
            "on-success",
            "on-failure",
            "on-check-failure",
            "backoff-delay",
            "backoff-factor",
            "backoff-limit",
            "kill-delay",
        ],
    ),
    (
        "checks",
        "check",
        "Check",
        &[
            "override",
            "level",
            "startup",
            "period",
            "timeout",
            "threshold",
            "http",
            "tcp",
            "exec",
        ],
    ),
    (
        "log-targets",
        "log target",
        "LogTarget",
        &["override", "type", "location", "services", "labels"],
    ),
];
const DURATIONS: [&str; 5] = [
    "backoff-delay",
    "backoff-limit",
    "kill-delay",
    "period",
    "timeout",
];

/// A container's layers by label, in the order in which the labels first came.
#[derive(Clone, Default)]
pub struct Layers(IndexMap<String, Value>);

impl Layers {
    /// Adds a layer, or combines it with its namesake, and returns the new plan. A refusal changes nothing.
    pub fn add(&mut self, label: &str, may_combine: bool, text: &str) -> Result<Value> {
        ensure!(
            !label.starts_with("pebble-"),
            "cannot parse layer YAML: cannot use reserved label prefix \"pebble-\""
        );
        let layer = parse(label, text).context("cannot parse layer YAML")?;
        let mut layers = self.clone();
        match layers.0.get_mut(label) {
            Some(_) if !may_combine => bail!("layer {label:?} already exists"),
            Some(known) => combine(known, &layer, label)?,
            None => drop(layers.0.insert(label.to_owned(), layer)),
        }
        let plan = layers.plan()?;
        *self = layers;
        Ok(plan)
    }

    fn plan(&self) -> Result<Value> {
        let mut plan = json!({});
        for (label, layer) in &self.0 {
            combine(&mut plan, layer, label)?;
        }
        for (name, service) in entries(&plan, "services") {
            ensure!(
                service["command"].is_string(),
                "plan must define \"command\" for service {name:?}"
            );
            for other in ["requires", "after", "before"]
                .iter()
                .flat_map(|key| texts(&service[key]))
            {
                ensure!(
                    plan["services"].get(other).is_some(),
                    "service {other:?} does not exist"
                );
            }
        }
        for (name, target) in entries(&plan, "log-targets") {
            for key in ["type", "location"] {
                ensure!(
                    target[key].is_string(),
                    "plan must define {key:?} for log target {name:?}"
                );
            }
        }
        let checks = plan.get_mut("checks").and_then(Value::as_object_mut);
        for (name, check) in checks.into_iter().flatten() {
            complete_check(name, check)?;
        }
        Ok(plan)
    }
}

/// The named entries of one section of a plan or layer, such as `services`.
pub fn entries<'p>(
    plan: &'p Value,
    section: &str,
) -> impl Iterator<Item = (&'p String, &'p Value)> + use<'p> {
    plan[section].as_object().into_iter().flatten()
}

/// The strings in a JSON array, or none for any other value.
pub fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn complete_check(name: &str, check: &mut Value) -> Result<()> {
    let kinds = ["http", "tcp", "exec"]
        .iter()
        .filter(|kind| check.get(kind).is_some());
    ensure!(
        kinds.count() == 1,
        "plan must specify one of \"http\", \"tcp\", or \"exec\" for check {name:?}"
    );
    if check["threshold"].is_null() {
        check["threshold"] = 3.into();
    }
    let period = duration::parse(&check["period"]).unwrap_or(Duration::from_secs(10));
    if duration::parse(&check["timeout"]).is_some_and(|timeout| timeout > period) {
        check["timeout"] = duration::spell(period).into();
    }
    Ok(())
}

fn parse(label: &str, text: &str) -> Result<Value> {
    let mut given: Map<String, Value> = yaml::from_str(text)?;
    given.retain(|key, _| key != "summary" && key != "description");
    let mut layer = json!({});
    for (section, noun, kind, fields) in SECTIONS {
        let given = given.shift_remove(section).unwrap_or_default();
        for (name, entry) in given.as_object().into_iter().flatten() {
            let entry = entry.as_object();
            let entry = entry
                .with_context(|| format!("{noun} object cannot be null for {noun} {name:?}"))?;
            if let Some(field) = entry.keys().find(|field| !fields.contains(&field.as_str())) {
                bail!(
                    "cannot parse layer {label:?} section {section:?}: yaml: unmarshal errors:\n  \
                     line 1: field {field} not found in type plan.{kind}"
                );
            }
            layer[section][name] = respell(entry)?;
        }
    }
    if let Some(section) = given.keys().next() {
        bail!("cannot parse layer {label:?}: unknown section {section:?}");
    }
    Ok(layer)
}

fn respell(entry: &Map<String, Value>) -> Result<Value> {
    let mut fields = entry.clone();
    fields.retain(|_, value| {
        !value.is_null() && *value != "" && *value != json!([]) && *value != json!({})
    });
    for (key, value) in &mut fields {
        if DURATIONS.contains(&key.as_str()) {
            let parsed =
                duration::parse(value).with_context(|| format!("invalid duration {value}"))?;
            *value = duration::spell(parsed).into();
        }
        if let ("environment" | "labels", Value::Object(variables)) = (key.as_str(), value) {
            for value in variables.values_mut() {
                let text = if value.is_null() {
                    String::new()
                } else {
                    text::of_value(value)
                };
                *value = text.into();
            }
        }
    }
    Ok(fields.into())
}

fn combine(base: &mut Value, layer: &Value, label: &str) -> Result<()> {
    for (section, noun, ..) in SECTIONS {
        for (name, entry) in entries(layer, section) {
            let known = &mut base[section][name];
            match entry["override"].as_str() {
                Some("merge") if known.is_object() => {
                    let manner = known["override"].clone();
                    merge(known, entry);
                    known["override"] = manner;
                }
                Some("merge" | "replace") => known.clone_from(entry),
                None => bail!("layer {label:?} must define \"override\" for {noun} {name:?}"),
                Some(_) => {
                    bail!("layer {label:?} has invalid \"override\" value for {noun} {name:?}")
                }
            }
        }
    }
    Ok(())
}

fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over.iter().cloned()),
        (base, over) => base.clone_from(over),
    }
}
