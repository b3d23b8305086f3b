//! The files of Prometheus alert rules and Grafana dashboards.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::yaml;

/// The path without its extension, if that is one of a rule file.
pub fn rule_stem(path: &str) -> Option<&str> {
    [".rule", ".rules", ".yml", ".yaml"]
        .iter()
        .find_map(|extension| path.strip_suffix(extension))
}

/// The path without its extension, if that is one of a dashboard.
/// Only the last one goes, so `a.json.tmpl` keeps the key and UID that a Python charm gave it.
pub fn dashboard_stem(path: &str) -> Option<&str> {
    [".json", ".tmpl"]
        .iter()
        .find_map(|extension| path.strip_suffix(extension))
}

/// A file holds groups, or a single rule, whose group is then called `stem`.
pub fn rule_groups(text: &str, stem: &str) -> Result<Vec<Value>> {
    let mut file = yaml::value(text)?;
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
