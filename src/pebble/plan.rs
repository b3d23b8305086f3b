//! The layer that makes a plan what is declared, although nothing can be taken out of a plan.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Map, Value, json};

use crate::render::Layer;

/// Every entry that is `declared`, whole, and one that retires each other entry of the `plan`.
///
/// Pebble would merge an entry with our own earlier ones too, and so never drop a field. So we merge
/// it with the `image`'s, and have Pebble replace.
pub fn layer_for(declared: &Layer, image: &Layer, plan: &Layer) -> Layer {
    let disabled = |_: &Value| json!({"override": "merge", "startup": "disabled"});
    let silenced = |target: &Value| json!({"override": "replace", "type": target["type"], "location": target["location"], "services": ["-all"]});
    Layer {
        services: section(
            &declared.services,
            &image.services,
            &plan.services,
            disabled,
        ),
        checks: section(&declared.checks, &image.checks, &plan.checks, disabled),
        log_targets: section(
            &declared.log_targets,
            &image.log_targets,
            &plan.log_targets,
            silenced,
        ),
    }
}

fn section(
    declared: &Map<String, Value>,
    image: &Map<String, Value>,
    plan: &Map<String, Value>,
    retire: impl Fn(&Value) -> Value,
) -> Map<String, Value> {
    let mut entries = Map::new();
    for (name, entry) in declared {
        let mut whole = match image.get(name) {
            Some(images) if entry["override"] == "merge" => images.clone(),
            _ => json!({}),
        };
        merge(&mut whole, entry);
        whole["override"] = "replace".into();
        entries.insert(name.clone(), whole);
    }
    for (name, entry) in plan {
        entries.entry(name).or_insert_with(|| retire(entry));
    }
    entries
}

/// Merges an entry as Pebble does: maps are united, and lists grow.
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

/// The services that are enabled, and those that they require.
pub fn services_to_run(plan: &Layer) -> BTreeSet<&str> {
    let enabled = plan
        .services
        .iter()
        .filter(|(_, service)| service["startup"] == "enabled");
    let mut unvisited: Vec<_> = enabled.map(|(name, _)| name.as_str()).collect();
    let mut found = BTreeSet::new();
    while let Some(name) = unvisited.pop() {
        if let Some(service) = plan.services.get(name)
            && found.insert(name)
        {
            let required = service["requires"].as_array().into_iter().flatten();
            unvisited.extend(required.filter_map(Value::as_str));
        }
    }
    found
}

/// Whether the plan has the check and does not disable it.
pub fn is_check_enabled(plan: &Layer, name: &str) -> bool {
    let check = plan.checks.get(name);
    check.is_some_and(|check| check["startup"] != "disabled")
}

/// Whether the service is meant to do its work and end.
pub fn runs_once(plan: &Layer, name: &str) -> bool {
    let service = plan.services.get(name);
    service.is_some_and(|service| service["on-success"] == "ignore")
}

/// Whether one more failure could have the check go down, or bring nearer a restart by Pebble or the kubelet.
pub fn is_failure_costly(plan: &Layer, name: &str, failures: u64) -> bool {
    let Some(check) = plan.checks.get(name) else {
        return true;
    };
    let mut services = plan.services.values();
    failures + 1 >= check["threshold"].as_u64().unwrap_or(3)
        || check["level"] == "alive"
        || services.any(|service| !service["on-check-failure"][name].is_null())
}

/// How long a check may take to give its next result: its period and its timeout.
pub fn longest_round(plan: &Layer, check: &str) -> Duration {
    let setting = |key: &str, default| {
        let text = plan
            .checks
            .get(check)
            .and_then(|check| check.get(key)?.as_str());
        let given = text.and_then(|text| humantime::parse_duration(text).ok());
        given.unwrap_or(Duration::from_secs(default))
    };
    setting("period", 10) + setting("timeout", 3)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    #[test]
    fn a_merge_is_with_the_image_alone_and_the_rest_is_retired() {
        let layer = |text: &str| yaml::from_str::<Layer>(text).unwrap();
        let image =
            layer("services: {web: {command: web, environment: {A: a}}, extra: {command: x}}");
        let declared = layer("services: {web: {override: merge, environment: {B: b}}}");
        let plan = layer(
            "{services: {web: {command: web, environment: {A: a, OLD: x}}, extra: {command: x}},
              log-targets: {loki: {type: loki, location: url, services: [all]}}}",
        );
        let expected = layer(
            "{services: {web: {override: replace, command: web, environment: {A: a, B: b}},
                         extra: {override: merge, startup: disabled}},
              log-targets: {loki: {override: replace, type: loki, location: url, services: [-all]}}}",
        );
        assert_eq!(json!(layer_for(&declared, &image, &plan)), json!(expected));
    }
}
