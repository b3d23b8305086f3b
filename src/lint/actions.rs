//! `actions.yaml`, by Juju's rules and ours.

use serde_json::{Map, Value};

use super::{Findings, Severity, metadata::is_reserved, parameters};
use crate::{
    charm::{Action, Spec},
    text::did_you_mean,
};

/// Reports each action that Juju would refuse or nothing implements. `spec` is absent if it does not load.
pub fn check(actions: &Map<String, Value>, spec: Option<&Spec>, findings: &mut Findings) {
    let declared: Vec<_> = spec.iter().flat_map(|spec| spec.actions.keys()).collect();
    for name in declared.iter().filter(|name| !actions.contains_key(**name)) {
        let message = format!("action `{name}` is not in actions.yaml, so nobody can run it");
        findings.in_file(
            Severity::Error,
            "bad-action",
            "charm.yaml",
            &format!("actions.{name}"),
            message,
        );
    }
    for (name, action) in actions {
        let mut report = |rule, key: &str, problem: &str| {
            let message = format!("action `{name}` {problem}");
            findings.in_file(
                Severity::Error,
                rule,
                "actions.yaml",
                &format!("{name}.{key}"),
                message,
            );
        };
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if name.is_empty() || name.trim_matches('-') != name || !name.chars().all(is_allowed) {
            report(
                "bad-action",
                "",
                "must be named with lower-case letters, digits and inner hyphens",
            );
        } else if is_reserved(name) {
            report("bad-action", "", "has a name that Juju reserves");
        } else if Action::named(name).is_none() && !declared.contains(&name) {
            let mut hint = did_you_mean(name, Action::names());
            if hint.is_empty() {
                hint = format!(
                    "; it has {}; declare others under `actions` in charm.yaml",
                    Action::names().join(", ")
                );
            }
            report(
                "unknown-action",
                "",
                &format!("is not one that kubecharm implements{hint}"),
            );
        }
        if !action.is_object() && !action.is_null() {
            report("bad-action", "", "must be a map");
        }
        let shapes = [
            (
                "description",
                Value::is_string as fn(&Value) -> bool,
                "a string",
            ),
            (
                "params",
                |params| {
                    params
                        .as_object()
                        .is_some_and(|all| all.values().all(Value::is_object))
                },
                "maps",
            ),
            ("required", Value::is_array, "a list"),
            ("parallel", Value::is_boolean, "true or false"),
            ("execution-group", Value::is_string, "a string"),
        ];
        for (key, fits, shape) in shapes {
            if action.get(key).is_some_and(|value| !fits(value)) {
                report("bad-action", key, &format!("needs {shape} under `{key}`"));
            }
        }
        for (parameter, schema) in action["params"].as_object().into_iter().flatten() {
            for problem in parameters::problems(schema) {
                report(
                    "bad-action",
                    &format!("params.{parameter}"),
                    &format!("has the parameter `{parameter}`, whose {problem}"),
                );
            }
        }
        for keyword in ["$ref", "$schema"]
            .into_iter()
            .filter(|keyword| has_key(action, keyword))
        {
            report(
                "bad-action",
                "params",
                &format!("uses `{keyword}`, which Juju refuses"),
            );
        }
    }
}

fn has_key(value: &Value, key: &str) -> bool {
    match value {
        Value::Object(fields) => {
            fields.contains_key(key) || fields.values().any(|field| has_key(field, key))
        }
        Value::Array(items) => items.iter().any(|item| has_key(item, key)),
        _ => false,
    }
}
