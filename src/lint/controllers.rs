//! Where a controller disagrees with a CRD of its own charm.

use serde_json::Value;

use super::{Findings, Severity, fields::takes_any_field};
use crate::{
    charm::{Charm, Code, Controller},
    controller::Definition,
    render::{Analysis, Mention},
    text::did_you_mean,
};

/// Warns of plurals and parent fields that disagree with a CRD among `objects`, the charm's own.
pub fn check(charm: &Charm, objects: &[&Value], findings: &mut Findings) {
    for (position, controller) in charm.spec.controllers.iter().enumerate() {
        let place = format!("controllers[{position}]");
        plurals(controller, &place, objects, findings);
        let watch = &controller.watch;
        if let Some(definition) = Definition::among(objects, &watch.api_version, &watch.kind) {
            fields_read(charm, &place, definition.schema, findings);
        }
    }
}

/// Warns of a plural that differs from the CRD's, which would give the controller its rights on nothing.
fn plurals(controller: &Controller, place: &str, objects: &[&Value], findings: &mut Findings) {
    let lookups = controller.lookups().map(|(_, lookup)| lookup.target());
    let kinds = controller.children.iter().cloned().chain(lookups);
    for kind in kinds.chain([controller.watch.target()]) {
        if let Some(definition) = Definition::among(objects, &kind.api_version, &kind.kind)
            && definition.plural != kind.plural()
        {
            let message = format!(
                "{place}: add `plural: {}` wherever it names the kind {}",
                definition.plural, kind.kind
            );
            findings.in_file(
                Severity::Warning,
                "wrong-plural",
                "charm.yaml",
                place,
                message,
            );
        }
    }
}

fn fields_read(charm: &Charm, place: &str, schema: &Value, findings: &mut Findings) {
    const RULE: &str = "unknown-field";
    let sites = charm.spec.expressions().into_iter();
    for site in sites.filter(|site| site.key.starts_with(place)) {
        let mut mentions = Vec::new();
        match site.code {
            Code::Expression(expression) => {
                mentions = Analysis::of_expression(&expression.0).mentions
            }
            Code::Templates(patterns) | Code::Pushed { patterns, .. } => {
                for name in charm.templates.matching_any(patterns) {
                    mentions.extend(Analysis::of_template(&charm.templates, name).mentions);
                }
            }
        }
        for mention in mentions.iter().filter(|mention| mention.name == "parent") {
            let Some(message) = missing_field(mention, schema) else {
                continue;
            };
            if mention.template.is_empty() {
                findings.in_file(Severity::Warning, RULE, "charm.yaml", &site.key, message);
            } else {
                let file = format!("templates/{}", mention.template);
                findings.add(Severity::Warning, RULE, &file, Some(mention.line), message);
            }
        }
    }
}

fn missing_field(mention: &Mention, mut schema: &Value) -> Option<String> {
    let first = mention.key.as_ref()?;
    if ["apiVersion", "kind", "metadata"].contains(&first.as_str()) {
        return None;
    }
    let mut path = String::from("parent");
    for key in [first].into_iter().chain(&mention.further_keys) {
        path += &format!(".{key}");
        let known = schema["properties"].as_object()?;
        schema = match known.get(key) {
            Some(schema) => schema,
            None if takes_any_field(schema) => return None,
            None => {
                let hint = did_you_mean(key, known.keys().map(String::as_str));
                return Some(format!("the CRD has no field for `{path}`{hint}"));
            }
        };
    }
    None
}
