//! A unified diff of two states of an object, with confidential values masked.

use serde_json::Value;
use similar::TextDiff;

use crate::engine::{ObjectId, body, id::SECRET};
use crate::{render::Redactor, yaml};

/// It holds a whole earlier manifest, a Secret's values included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// `None` if the two are the same. A state is absent if the object does not exist in it.
pub fn between(
    id: &ObjectId,
    before: Option<Value>,
    after: Option<Value>,
    redactor: &Redactor,
) -> Option<String> {
    let [mut before, mut after] =
        [before, after].map(|state| state.map(without_noise).unwrap_or_default());
    if before == after {
        return None;
    }
    let is_secret = id.is(SECRET);
    let is_known = |text: &str| redactor.redact(text) != text;
    let is_confidential = |top: &str, text: &str| match top {
        "data" | "stringData" if is_secret => true,
        // A name is no secret, even if a Secret happens to hold it too.
        "metadata" if text == id.name || Some(text) == id.namespace.as_deref() => false,
        // A very short value is only recognised in quotes.
        _ => is_known(text) || is_known(&format!("\"{text}\"")),
    };
    mask(Some(&mut before), Some(&mut after), &is_confidential, "");
    let [before, after] = [before, after].map(|state| {
        if state.is_null() {
            String::new()
        } else {
            yaml::to_string(&state)
        }
    });
    let diff = TextDiff::from_lines(&before, &after);
    Some(
        diff.unified_diff()
            .header(&format!("live/{id:#}"), &format!("wanted/{id:#}"))
            .to_string(),
    )
}

fn without_noise(mut object: Value) -> Value {
    body::remove(&mut object, "status");
    let metadata = &mut object["metadata"];
    body::SERVER_METADATA
        .iter()
        .for_each(|field| drop(body::remove(metadata, field)));
    if let Some(annotations) = metadata.get_mut("annotations") {
        body::remove(annotations, LAST_APPLIED);
    }
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|_, value| {
            !value.as_object().is_some_and(|map| map.is_empty())
                && value.as_array().is_none_or(|list| !list.is_empty())
        });
    }
    object.sort_all_objects();
    object
}

/// Masks both sides wherever either is confidential: we may know a new password, but not the old one.
/// `top` is the top-level field that the values lie under.
fn mask(
    mut before: Option<&mut Value>,
    mut after: Option<&mut Value>,
    is_confidential: &impl Fn(&str, &str) -> bool,
    top: &str,
) {
    let sides = || [before.as_deref(), after.as_deref()].into_iter().flatten();
    if sides()
        .filter_map(Value::as_str)
        .any(|text| is_confidential(top, text))
    {
        let labels = if before == after {
            ["***", "***"]
        } else {
            ["*** (before)", "*** (after)"]
        };
        for (side, label) in [before.as_deref_mut(), after.as_deref_mut()]
            .into_iter()
            .zip(labels)
        {
            side.into_iter().for_each(|value| *value = label.into());
        }
        return;
    }
    let mut keys: Vec<_> = sides()
        .filter_map(Value::as_object)
        .flat_map(|map| map.keys().cloned())
        .collect();
    keys.sort_unstable();
    keys.dedup();
    let length = sides()
        .filter_map(Value::as_array)
        .map(Vec::len)
        .max()
        .unwrap_or(0);
    for key in &keys {
        mask(
            child(&mut before, key),
            child(&mut after, key),
            is_confidential,
            if top.is_empty() { key } else { top },
        );
    }
    for at in 0..length {
        // Items with a name, such as variables, may have moved.
        let name = after.as_ref().and_then(|after| after.get(at)?.get("name"));
        let named = before.as_ref().and_then(|before| {
            before
                .as_array()?
                .iter()
                .position(|item| name.is_some() && item.get("name") == name)
        });
        if let Some(moved) = named.filter(|position| *position != at) {
            mask(
                child(&mut before, moved),
                child(&mut after, at),
                is_confidential,
                top,
            );
            mask(child(&mut before, at), None, is_confidential, top);
        } else {
            mask(
                child(&mut before, at),
                child(&mut after, at),
                is_confidential,
                top,
            );
        }
    }
}

fn child<'a>(
    parent: &'a mut Option<&mut Value>,
    index: impl serde_json::value::Index,
) -> Option<&'a mut Value> {
    parent.as_mut()?.get_mut(index)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn neither_the_old_nor_the_new_value_of_a_secret_shows() {
        let redactor = Redactor::default();
        redactor.learn("new-password");
        let id = |kind: &str| ObjectId {
            group: "".into(),
            kind: kind.into(),
            namespace: None,
            name: "x".into(),
        };
        let secret = |value: &str| json!({"metadata": {"annotations": {LAST_APPLIED: value}}, "data": {"a": value, "same": "c2FtZQ=="}});
        let diff = between(
            &id("Secret"),
            Some(secret("b2xk")),
            Some(secret("bmV3")),
            &redactor,
        )
        .unwrap();
        assert!(
            diff.contains("-  a: \"*** (before)\"\n+  a: \"*** (after)\"\n   same: \"***\"\n"),
            "{diff}"
        );
        assert!(!diff.contains("b2xk") && !diff.contains("bmV3"), "{diff}");

        let old = json!({"metadata": {}, "env": [{"name": "URL", "value": "u:old-password@db"}]});
        let new = json!({"metadata": {}, "env": [{"name": "A", "value": "shown"}, {"name": "URL", "value": "u:new-password@db"}]});
        let diff = between(&id("Pod"), Some(old), Some(new), &redactor).unwrap();
        assert!(
            diff.contains("shown") && !diff.contains("password"),
            "{diff}"
        );
    }

    #[test]
    fn a_secret_is_masked_in_an_annotation_and_however_short() {
        let redactor = Redactor::default();
        ["password", "pin"]
            .iter()
            .for_each(|value| redactor.learn(value));
        let id = ObjectId {
            group: "".into(),
            kind: "ConfigMap".into(),
            namespace: None,
            name: "x".into(),
        };
        let object = json!({"metadata": {"name": "x", "annotations": {"a": "password"}}, "data": {"b": "pin"}});
        let diff = between(&id, None, Some(object), &redactor).unwrap();
        assert!(
            diff.contains("annotations") && !diff.contains("password") && !diff.contains("pin"),
            "{diff}"
        );
    }
}
