//! The scenario for a charm that has none of its own.

use serde_json::{Value, json};

use crate::{charm::Spec, interfaces};

/// Deploys the charm, relates what it requires, refreshes it and removes it. One `for_a_comparison` relates
/// every endpoint instead, but only one of those that exclude each other, and expects nothing.
pub(crate) fn default_scenario(spec: &Spec, for_a_comparison: bool) -> String {
    let needed = spec.needed_endpoints();
    let mut steps = vec![json!({"deploy": {"trust": true}})];
    for name in spec.endpoints().filter(|name| !spec.is_peer(name)) {
        let is_related = match needed.iter().find(|names| names.contains(&name)) {
            Some(names) => names[0] == name,
            None => for_a_comparison,
        };
        if is_related {
            steps.push(integration(spec, name));
        }
    }
    if !for_a_comparison {
        let is_active = json!({"expect": {"status": "active"}});
        steps.extend([
            is_active.clone(),
            "refresh".into(),
            is_active,
            "remove".into(),
        ]);
    }
    Value::from(steps).to_string()
}

/// An endpoint without an interface has no example, so the other side sends only what is required of it.
fn integration(spec: &Spec, name: &str) -> Value {
    let Some(endpoint) = spec
        .relations
        .get(name)
        .filter(|each| each.interface.is_none())
    else {
        return json!({"integrate": name});
    };
    let values: interfaces::Data = endpoint
        .required_keys()
        .map(|key| (key.clone(), "example".into()))
        .collect();
    let mut bag = interfaces::encode(endpoint, &values, values.is_empty());
    bag.extend(interfaces::versions(endpoint));
    json!({"integrate": {"endpoint": name, "app-data": bag}})
}
