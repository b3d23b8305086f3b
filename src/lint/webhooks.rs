//! A webhook that must approve its own pods can never start again once they are gone.

use serde_json::{Value, json};

use super::objects::{Flaw, JUJUS_LABEL, Object};
use crate::engine::Owner;

pub fn check(configuration: &Object, objects: &[Object], owner: &Owner) -> Vec<Flaw> {
    let webhooks = items(&configuration.body["webhooks"]).enumerate();
    webhooks
        .filter(|_| configuration.id.group == "admissionregistration.k8s.io")
        .filter(|(_, webhook)| fails_closed_on_pods(webhook) && matches_its_backend(webhook, objects, owner))
        .map(|(position, webhook)| {
            let message = format!(
                "the webhook {} fails closed and matches its own pods, which then cannot start; \
                 exclude them with a selector, or set `failurePolicy: Ignore`",
                webhook["name"].as_str().unwrap_or_default()
            );
            Flaw::warning("webhook-deadlock", format!("webhooks[{position}]"), message)
        })
        .collect()
}

fn fails_closed_on_pods(webhook: &Value) -> bool {
    let has = |list: &Value, wanted: &str| items(list).any(|item| item == wanted || item == "*" || item == "*/*");
    let covers_pods = |rule: &Value| {
        has(&rule["apiGroups"], "")
            && has(&rule["resources"], "pods")
            && has(&rule["operations"], "CREATE")
            && rule["scope"] != "Cluster"
    };
    // Conditions are CEL, which could exclude anything.
    webhook["failurePolicy"] != "Ignore"
        && items(&webhook["matchConditions"]).next().is_none()
        && items(&webhook["rules"]).any(covers_pods)
}

fn matches_its_backend(webhook: &Value, objects: &[Object], owner: &Owner) -> bool {
    let service = &webhook["clientConfig"]["service"];
    let (Some(namespace), Some(name)) = (service["namespace"].as_str(), service["name"].as_str()) else { return false };
    let find = |kind, namespace: Option<&str>, name: &str| {
        let mut of_kind = objects.iter().filter(|object| object.id.is(("", kind)));
        of_kind.find(|object| object.id.namespace.as_deref() == namespace && object.id.name == name)
    };
    let labels = find("Namespace", None, namespace).and_then(|found| found.body["metadata"]["labels"].as_object());
    let mut namespace_labels = labels.cloned().unwrap_or_default();
    namespace_labels.insert("kubernetes.io/metadata.name".into(), namespace.into());

    let unit = json!({JUJUS_LABEL: owner.app});
    let selector = match find("Service", Some(namespace), name) {
        Some(service) => &service.body["spec"]["selector"],
        None if name == owner.app => &unit,
        None => return false,
    };
    let neighbours = objects.iter().filter(|object| object.id.namespace.as_deref() == Some(namespace));
    let pods = neighbours.filter_map(Object::pod_labels).map(|(_, labels)| labels);
    let mut backends = pods.chain((namespace == owner.namespace).then_some(&unit)).filter(|pod| has_all(selector, pod));
    selector.is_object()
        && selects(&webhook["namespaceSelector"], &namespace_labels.into())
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
    wanted.as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
