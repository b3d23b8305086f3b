//! A webhook that must approve its own pods, or the inventory, can never come back once it is down.

use serde_json::{Value, json};

use super::object::{Flaw, JUJUS_LABEL, Object};
use crate::engine::Owner;

/// A warning for each webhook of `configuration` that fails closed on its own pods or on the inventory.
pub fn check(configuration: &Object, objects: &[Object], owner: &Owner) -> Vec<Flaw> {
    let webhooks = items(&configuration.body["webhooks"]).enumerate();
    let webhooks = webhooks.filter(|_| configuration.id.group == "admissionregistration.k8s.io");
    let flaws = webhooks.filter_map(|(position, webhook)| {
        let victim = if fails_closed_on(webhook, "pods", "CREATE") && matches_its_backend(webhook, objects, owner) {
            "its own pods, which then cannot start"
        } else if fails_closed_on(webhook, "secrets", "UPDATE") && matches_the_inventory(webhook, objects, owner) {
            "the Secrets labelled kubecharm/inventory, so that no change can repair it while it is down"
        } else {
            return None;
        };
        let message = format!(
            "the webhook {} fails closed and matches {victim}; exclude them with a selector, or set `failurePolicy: Ignore`",
            webhook["name"].as_str().unwrap_or_default()
        );
        Some(Flaw::warning("webhook-deadlock", format!("webhooks[{position}]"), message))
    });
    flaws.collect()
}

fn fails_closed_on(webhook: &Value, resource: &str, operation: &str) -> bool {
    let has = |list: &Value, wanted: &str| {
        items(list).any(|item| item == wanted || item == "*" || item == "*/*")
    };
    let covers = |rule: &Value| {
        has(&rule["apiGroups"], "")
            && has(&rule["resources"], resource)
            && has(&rule["operations"], operation)
            && rule["scope"] != "Cluster"
    };
    // Conditions are CEL, which could exclude anything.
    webhook["failurePolicy"] != "Ignore"
        && items(&webhook["matchConditions"]).next().is_none()
        && items(&webhook["rules"]).any(covers)
}

fn find<'a>(
    objects: &'a [Object],
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> Option<&'a Object<'a>> {
    let mut of_kind = objects.iter().filter(|object| object.id.is(("", kind)));
    of_kind.find(|object| object.id.namespace.as_deref() == namespace && object.id.name == name)
}

fn covers_namespace(webhook: &Value, objects: &[Object], namespace: &str) -> bool {
    let labels = find(objects, "Namespace", None, namespace)
        .and_then(|found| found.body["metadata"]["labels"].as_object());
    let mut labels = labels.cloned().unwrap_or_default();
    labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
    selects(&webhook["namespaceSelector"], &labels.into())
}

fn matches_the_inventory(webhook: &Value, objects: &[Object], owner: &Owner) -> bool {
    covers_namespace(webhook, objects, &owner.namespace)
        && selects(
            &webhook["objectSelector"],
            &json!({"kubecharm/inventory": "live"}),
        )
}

fn matches_its_backend(webhook: &Value, objects: &[Object], owner: &Owner) -> bool {
    let service = &webhook["clientConfig"]["service"];
    let (Some(namespace), Some(name)) = (service["namespace"].as_str(), service["name"].as_str())
    else {
        return false;
    };
    let unit = json!({JUJUS_LABEL: owner.app});
    let selector = match find(objects, "Service", Some(namespace), name) {
        Some(service) => &service.body["spec"]["selector"],
        None if name == owner.app => &unit,
        None => return false,
    };
    let neighbours = objects
        .iter()
        .filter(|object| object.id.namespace.as_deref() == Some(namespace));
    let pods = neighbours
        .filter_map(Object::pod_labels)
        .map(|(_, labels)| labels);
    let mut backends = pods
        .chain((namespace == owner.namespace).then_some(&unit))
        .filter(|pod| has_all(selector, pod));
    selector.is_object()
        && covers_namespace(webhook, objects, namespace)
        && backends.any(|pod| selects(&webhook["objectSelector"], pod))
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let holds = |expression: &Value| {
        let label = &labels[expression["key"].as_str().unwrap_or_default()];
        let is_listed = items(&expression["values"]).any(|value| value == label);
        match expression["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            Some("Exists") => !label.is_null(),
            _ => label.is_null(),
        }
    };
    has_all(&selector["matchLabels"], labels) && items(&selector["matchExpressions"]).all(holds)
}

fn has_all(wanted: &Value, labels: &Value) -> bool {
    wanted
        .as_object()
        .into_iter()
        .flatten()
        .all(|(key, value)| labels[key] == *value)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
