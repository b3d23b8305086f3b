//! What an interface under `use` publishes on one relation.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Data, Topology,
    prometheus::{self, Language},
};
use crate::render::{Scope, Usage};

/// Renders `source`, one of the templates for our side. `request` is this unit's certificate request.
pub fn outgoing(
    usage: Usage,
    source: &str,
    scope: &Scope,
    relation: &Value,
    request: &Value,
) -> Result<Data> {
    let arguments = usage.arguments(source, scope, relation)?;
    let mut rules = json!({});
    if let Some(folder) = arguments.get("alert-rules").and_then(Value::as_str) {
        let topology = Topology::of(usage.renderer);
        let language = match usage.interface.interface.as_str() {
            "loki_push_api" => Language::LogQl,
            _ => Language::PromQl,
        };
        rules["groups"] =
            prometheus::alert_groups(usage.renderer.charm, folder, &topology, language)?.into();
    }
    let names = vec![
        ("args", arguments.into()),
        ("alert_rules", rules),
        ("request", request.clone()),
    ];
    usage.render(source, relation, names)
}
