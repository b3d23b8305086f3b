//! Which field of a stored instance a CRD's new schema would hide. The server drops whatever a schema lacks,
//! first from every read, and for good at the next write.

use serde_json::{Value, json};

use super::merge::Merged;
use crate::{
    cluster::{Query, View, kinds::CRD},
    engine::{
        model::{Application, ObjectId, Result, body::items},
        observe::definitions,
    },
};

/// Says which field of which instance would go if the CRD `name` became `wanted`, or that we cannot tell.
pub async fn hidden_by(app: &Application, name: &str, wanted: &Value) -> Result<Option<String>> {
    let cluster = &app.cluster;
    let discovery = cluster.discovery().await?;
    let Some(any_version) = definitions::served_by(&discovery, name).next() else {
        return Ok(None);
    };
    let first = cluster.api(any_version, None).first(1).await;
    if first.is_ok_and(|page| page.is_empty()) {
        return Ok(None);
    }
    let Some(live) = cluster
        .api_of(CRD, None)
        .view(View::Whole)
        .get(name)
        .await?
    else {
        return Ok(None);
    };
    for kind in definitions::served_by(&discovery, name) {
        let mut versions = items(&live["spec"]["versions"]).iter();
        let Some(old) = versions.find(|old| old["name"] == kind.version) else {
            continue;
        };
        let old_schema = schema_of(old);
        let mut new_schemas = successors(old, &wanted["spec"]);
        new_schemas.retain(|new| *new != old_schema);
        if new_schemas.is_empty() {
            continue;
        }
        let api = cluster.api(kind, None).view(View::Whole);
        let instances = match api.list(&Query::default()).await {
            Ok(instances) => instances,
            Err(error) if !error.is_about_its_kind() => return Err(error.into()),
            // This very release may be what repairs its conversion webhook.
            Err(_) if !new_schemas.iter().any(|new| lacks_a_field(old_schema, new)) => continue,
            Err(_) => {
                return Ok(Some(
                    "it would lose a field, and its instances cannot be read".into(),
                ));
            }
        };
        for instance in instances {
            // What only we set in an instance, its own template drops too.
            let mut theirs = Merged::new(&instance, &json!({}), &app.owner.manager).object;
            if let Some(fields) = theirs.as_object_mut() {
                fields.retain(|name, _| name != "status" && !is_identity(name));
            }
            let mut schemas = new_schemas.iter();
            if let Some(field) = schemas.find_map(|new| first_dropped(old_schema, new, &theirs)) {
                let id = ObjectId::of(kind, &instance);
                return Ok(Some(format!("{id:#} would lose its field {}", &field[1..])));
            }
        }
    }
    Ok(None)
}

/// The new schemas that an instance of the `old` version has to pass through.
fn successors<'v>(old: &Value, spec: &'v Value) -> Vec<&'v Value> {
    // Without a webhook nothing is converted, so what is stored has to fit the version that stores it.
    let is_stored_as_it_is = old["storage"] == true && spec["conversion"]["strategy"] != "Webhook";
    items(&spec["versions"])
        .iter()
        .filter(|new| new["name"] == old["name"] || (is_stored_as_it_is && new["storage"] == true))
        .map(schema_of)
        .collect()
}

fn schema_of(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

fn is_identity(field: &str) -> bool {
    matches!(field, "apiVersion" | "kind" | "metadata")
}

/// The schema of a map's field, or null.
fn field_of<'s>(schema: &'s Value, name: &str) -> &'s Value {
    match &schema["properties"][name] {
        Value::Null if schema["additionalProperties"].is_object() => {
            &schema["additionalProperties"]
        }
        named => named,
    }
}

fn keeps_unknown_fields(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
}

/// The path, such as `.spec.size`, of the first part of `value` that `new` drops and that is no default.
fn first_dropped(old: &Value, new: &Value, value: &Value) -> Option<String> {
    if new["items"].is_object() {
        let mut items = items(value).iter().enumerate();
        return items.find_map(|(at, item)| {
            Some(format!(
                "[{at}]{}",
                first_dropped(&old["items"], &new["items"], item)?
            ))
        });
    }
    value.as_object()?.iter().find_map(|(name, value)| {
        let (was, is) = (field_of(old, name), field_of(new, name));
        if new["x-kubernetes-embedded-resource"] == true && is_identity(name) {
            None
        } else if !is.is_null() {
            Some(format!(".{name}{}", first_dropped(was, is, value)?))
        } else {
            (!keeps_unknown_fields(new) && !is_default(was, value)).then(|| format!(".{name}"))
        }
    })
}

fn is_default(schema: &Value, value: &Value) -> bool {
    match value.as_object() {
        _ if schema["default"] == *value => true,
        Some(fields) if schema["default"].is_object() => fields.iter().all(|(name, value)| {
            schema["default"][name] == *value || is_default(field_of(schema, name), value)
        }),
        _ => false,
    }
}

/// Whether some value that fits `old` would lose a field under `new`.
fn lacks_a_field(old: &Value, new: &Value) -> bool {
    if new.is_null() {
        return !old.is_null();
    }
    let is_open = keeps_unknown_fields(new);
    let mut named = old["properties"].as_object().into_iter().flatten();
    let mut unnamed = ["items", "additionalProperties"].into_iter();
    let narrows = |old, new: &Value| !(is_open && new.is_null()) && lacks_a_field(old, new);
    (keeps_unknown_fields(old) && !is_open)
        || named.any(|(name, old)| narrows(old, field_of(new, name)))
        || unnamed.any(|key| narrows(&old[key], &new[key]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_value_that_someone_set_counts_as_dropped() {
        let of = |fields: Value| json!({"properties": fields});
        let open = json!({"x-kubernetes-preserve-unknown-fields": true});
        let old = of(json!({"a": {}, "b": {"default": 1}, "c": {"items": of(json!({"x": {}}))}}));
        let cases = [
            (of(json!({"b": {}})), json!({"a": 1}), Some(".a")),
            (of(json!({})), json!({"b": 1}), None),
            (of(json!({})), json!({"b": 2}), Some(".b")),
            (
                of(json!({"c": {"items": {}}})),
                json!({"c": [{}, {"x": 1}]}),
                Some(".c[1].x"),
            ),
            (json!({"additionalProperties": {}}), json!({"a": 1}), None),
            (open.clone(), json!({"a": 1, "c": [{"x": 1}]}), None),
        ];
        for (new, value, dropped) in cases {
            assert_eq!(
                first_dropped(&old, &new, &value).as_deref(),
                dropped,
                "{new}"
            );
        }
        assert!(lacks_a_field(
            &old,
            &of(json!({"a": {}, "b": {}, "c": {"items": {}}}))
        ));
        assert!(lacks_a_field(&open, &old));
        assert!(!lacks_a_field(&old, &old) && !lacks_a_field(&old, &open));
    }
}
