//! A unified diff of two states of an object, with confidential values masked.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use serde_json::{Value, json};
use similar::{Algorithm, TextDiff};

use crate::{
    cluster::kinds::SECRET,
    engine::model::{ObjectId, body},
    redact, yaml,
};

/// It holds a whole earlier manifest, a Secret's values included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// After this the diff is still right, but may be longer than it has to be.
const SEARCH_LIMIT: Duration = Duration::from_millis(300);

/// The masked diff of two states, or `None` if they are the same. An absent state means no object.
pub fn between(id: &ObjectId, before: Option<Value>, after: Option<Value>) -> Option<String> {
    let mut before = before.map(without_noise).unwrap_or_default();
    let mut after = after.map(without_noise).unwrap_or_default();
    if before == after {
        return None;
    }
    mask(id, Some(&mut before), Some(&mut after), "");
    let before = as_yaml(&before);
    let after = as_yaml(&after);
    // Schemas repeat a few lines thousands of times, on which the default algorithm takes seconds.
    let diff = TextDiff::configure()
        .algorithm(Algorithm::Histogram)
        .timeout(SEARCH_LIMIT)
        .diff_lines(&before, &after);
    let mut diff = diff.unified_diff();
    diff.header(&format!("live/{id:#}"), &format!("wanted/{id:#}"));
    // A value may also have become a key or a number.
    Some(redact::hide(&diff.to_string()))
}

fn as_yaml(state: &Value) -> String {
    if state.is_null() {
        String::new()
    } else {
        yaml::to_string(state)
    }
}

fn without_noise(mut object: Value) -> Value {
    body::drop_server_fields(&mut object);
    body::drop_proofs(&mut object);
    let metadata = &mut object["metadata"];
    if let Some(annotations) = metadata.get_mut("annotations") {
        body::remove(annotations, LAST_APPLIED);
    }
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|_, value| *value != json!({}) && *value != json!([]));
    }
    object.sort_all_objects();
    object
}

/// `top` is the top-level field that the text lies under.
fn is_confidential(id: &ObjectId, top: &str, text: &str) -> bool {
    if id.is(SECRET) && matches!(top, "data" | "stringData") {
        return true;
    }
    // A very short value is only recognised in quotes.
    let quoted = format!("\"{text}\"");
    let is_name = top == "metadata" && (text == id.name || Some(text) == id.namespace.as_deref());
    !is_name && redact::is_in(&quoted)
}

/// Masks both sides wherever either is confidential: we may know a new password, but not the old one.
/// `top` is the top-level field that the values lie under.
fn mask(id: &ObjectId, mut before: Option<&mut Value>, mut after: Option<&mut Value>, top: &str) {
    let mut is_masked = false;
    let mut keys = BTreeSet::new();
    let mut length = 0;
    for side in [before.as_deref(), after.as_deref()].into_iter().flatten() {
        match side {
            Value::String(text) => is_masked |= is_confidential(id, top, text),
            Value::Object(fields) => keys.extend(fields.keys().cloned()),
            Value::Array(items) => length = length.max(items.len()),
            _ => {}
        }
    }
    if is_masked {
        let is_changed = before != after;
        if let Some(before) = before {
            *before = if is_changed { "*** (before)" } else { "***" }.into();
        }
        if let Some(after) = after {
            *after = if is_changed { "*** (after)" } else { "***" }.into();
        }
        return;
    }
    for key in &keys {
        let top = if top.is_empty() { key } else { top };
        mask(id, child(&mut before, key), child(&mut after, key), top);
    }
    let moves = earlier_positions(before.as_deref(), after.as_deref());
    for at in 0..length {
        let was_at = moves.get(&at).copied().unwrap_or(at);
        mask(id, child(&mut before, was_at), child(&mut after, at), top);
        if was_at != at {
            mask(id, child(&mut before, at), None, top);
        }
    }
}

/// Where each item with a name, such as a variable, was before.
fn earlier_positions(before: Option<&Value>, after: Option<&Value>) -> HashMap<usize, usize> {
    // Of namesakes the first counts.
    let earlier: HashMap<_, _> = named_items(before).rev().collect();
    let moves = named_items(after).filter_map(|(name, at)| Some((at, *earlier.get(name)?)));
    moves.collect()
}

fn named_items(list: Option<&Value>) -> impl DoubleEndedIterator<Item = (&Value, usize)> {
    let items = list.map(body::items).unwrap_or_default().iter().enumerate();
    items.filter_map(|(at, item)| Some((item.get("name")?, at)))
}

fn child<'a>(
    parent: &'a mut Option<&mut Value>,
    index: impl serde_json::value::Index,
) -> Option<&'a mut Value> {
    parent.as_mut()?.get_mut(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_the_old_nor_the_new_value_of_a_secret_shows() {
        redact::learn("new-password");
        let id = |kind: &str| ObjectId {
            group: "".into(),
            kind: kind.into(),
            namespace: None,
            name: "x".into(),
        };
        let secret = |value: &str| json!({"metadata": {"annotations": {LAST_APPLIED: value}}, "data": {"a": value, "same": "c2FtZQ=="}});
        let diff = between(&id("Secret"), Some(secret("b2xk")), Some(secret("bmV3"))).unwrap();
        assert!(
            diff.contains("-  a: \"*** (before)\"\n+  a: \"*** (after)\"\n   same: \"***\"\n"),
            "{diff}"
        );
        assert!(!diff.contains("b2xk") && !diff.contains("bmV3"), "{diff}");

        let old = json!({"metadata": {}, "env": [{"name": "URL", "value": "u:old-password@db"}]});
        let new = json!({"metadata": {}, "env": [{"name": "A", "value": "shown"}, {"name": "URL", "value": "u:new-password@db"}]});
        let diff = between(&id("Pod"), Some(old), Some(new)).unwrap();
        assert!(
            diff.contains("shown") && !diff.contains("password"),
            "{diff}"
        );
    }

    #[test]
    fn a_secret_is_masked_as_a_key_as_a_number_and_where_it_equals_a_name() {
        for value in ["some-token", "48151623", "postgres"] {
            redact::learn(value);
        }
        redact::allow_name("postgres");
        let id = ObjectId::new(("example.com", "Thing"), None, "x");
        let spec = json!({"some-token": "admin", "code": 48151623, "url": "u:postgres@db"});
        let diff = between(&id, None, Some(json!({"metadata": {}, "spec": spec}))).unwrap();
        assert!(
            diff.ends_with("+  code: ***\n+  ***: admin\n+  url: \"*** (after)\"\n"),
            "{diff}"
        );
    }

    #[test]
    fn a_secret_is_masked_in_an_annotation_and_however_short() {
        ["hunter2", "pin"]
            .iter()
            .for_each(|value| redact::learn(value));
        let id = ObjectId {
            group: "".into(),
            kind: "ConfigMap".into(),
            namespace: None,
            name: "x".into(),
        };
        let object = json!({"metadata": {"name": "x", "annotations": {"a": "hunter2"}}, "data": {"b": "pin"}});
        let diff = between(&id, None, Some(object)).unwrap();
        assert!(
            diff.contains("annotations") && !diff.contains("hunter2") && !diff.contains("pin"),
            "{diff}"
        );
    }
}
