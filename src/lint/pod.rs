//! The metadata that shapes Juju's own pod, by Juju's rules: containers, resources, storage and devices.

use regex::Regex;
use serde_json::{Value, json};

use crate::charm::Spec;

/// A key that Juju reads, what its value has to be, and the words for that.
type Shape = (&'static str, fn(&Value) -> bool, &'static str);

const CONTAINER: [Shape; 4] = [
    ("resource", Value::is_string, "a string"),
    ("mounts", Value::is_array, "a list"),
    ("uid", is_free_id, "a whole number outside 1000 to 9999"),
    ("gid", is_free_id, "a whole number outside 1000 to 9999"),
];

const RESOURCE: [Shape; 3] = [
    ("type", is_resource_type, "file or oci-image"),
    ("filename", is_file_name, "a file's name, without a folder"),
    ("description", Value::is_string, "a string"),
];

const STORAGE: [Shape; 7] = [
    ("shared", Value::is_boolean, "true or false"),
    ("read-only", Value::is_boolean, "true or false"),
    ("location", Value::is_string, "a string"),
    ("description", Value::is_string, "a string"),
    ("minimum-size", is_size, "a size such as 100M or 10G"),
    ("multiple", is_range, "a `range` such as 2, 1-3 or 1+"),
    ("properties", is_properties, "[transient] or empty"),
];

const DEVICE: [Shape; 4] = [
    ("type", Value::is_string, "a string"),
    ("description", Value::is_string, "a string"),
    ("countmin", Value::is_u64, "a whole number"),
    ("countmax", Value::is_u64, "a whole number"),
];

/// Calls `report` with the key and the problem of each entry that Juju would refuse.
pub fn check(spec: &Spec, report: &mut impl FnMut(&str, &str)) {
    let metadata = json!(spec);
    let sections: [(&str, &[Shape]); 4] = [
        ("containers", &CONTAINER),
        ("resources", &RESOURCE),
        ("storage", &STORAGE),
        ("devices", &DEVICE),
    ];
    for (section, shapes) in sections {
        for (name, entry) in metadata[section].as_object().into_iter().flatten() {
            let key = format!("{section}.{name}");
            for (field, fits, shape) in shapes {
                if entry.get(field).is_some_and(|value| !fits(value)) {
                    report(&format!("{key}.{field}"), &format!("must be {shape}"));
                }
            }
            match section {
                "containers" => check_container(&key, entry, &metadata, report),
                "resources" => check_resource(&key, entry, report),
                "storage" => check_storage(&key, entry, report),
                _ => check_device(&key, entry, report),
            }
        }
    }
}

fn check_container(
    key: &str,
    container: &Value,
    metadata: &Value,
    report: &mut impl FnMut(&str, &str),
) {
    if !container.is_object() {
        report(key, "must be a map");
    }
    if let Some(image) = container["resource"].as_str()
        && metadata["resources"][image]["type"] != "oci-image"
    {
        report(
            &format!("{key}.resource"),
            "must name one of `resources` with `type: oci-image`",
        );
    }
    for mount in container["mounts"].as_array().into_iter().flatten() {
        let storage = mount["storage"].as_str().unwrap_or_default();
        let has_location = mount["location"].as_str().is_some_and(|at| !at.is_empty());
        if metadata["storage"].get(storage).is_none() || !has_location {
            report(
                &format!("{key}.mounts"),
                "each needs a `location`, and one of `storage`",
            );
        }
    }
}

fn check_resource(key: &str, resource: &Value, report: &mut impl FnMut(&str, &str)) {
    let is_file = resource["type"].is_null() || resource["type"] == "file";
    if is_file && resource["filename"].is_null() {
        report(key, "a file needs a `filename`");
    }
}

fn check_storage(key: &str, storage: &Value, report: &mut impl FnMut(&str, &str)) {
    if storage["type"] != "filesystem" && storage["type"] != "block" {
        report(key, "needs a `type`, filesystem or block");
    }
    if storage["type"] == "block" && !storage["location"].is_null() {
        report(&format!("{key}.location"), "is only for a filesystem");
    }
}

fn check_device(key: &str, device: &Value, report: &mut impl FnMut(&str, &str)) {
    if device["type"].is_null() {
        report(key, "needs a `type`");
    }
    let count = |field: &str| device[field].as_u64().unwrap_or(1);
    if count("countmin") > count("countmax") {
        report(key, "`countmin` is above `countmax`, which is 1 by default");
    }
}

fn is_free_id(id: &Value) -> bool {
    id.as_i64().is_some_and(|id| !(1000..10000).contains(&id))
}

fn is_resource_type(kind: &Value) -> bool {
    kind == "file" || kind == "oci-image"
}

fn is_file_name(name: &Value) -> bool {
    name.as_str()
        .is_some_and(|name| !name.is_empty() && !name.contains('/'))
}

fn is_size(size: &Value) -> bool {
    is_text_like(size, r"^\d*\.?\d+([MGTPEZY](i?B)?)?$")
}

fn is_range(multiple: &Value) -> bool {
    let range = &multiple["range"];
    range.as_u64().is_some_and(|count| count > 0) || is_text_like(range, r"^\d+([-+]|-0*[1-9]\d*)$")
}

fn is_properties(properties: &Value) -> bool {
    let listed = properties.as_array();
    listed.is_some_and(|listed| listed.iter().all(|property| property == "transient"))
}

fn is_text_like(value: &Value, pattern: &str) -> bool {
    let pattern = Regex::new(pattern);
    value
        .as_str()
        .is_some_and(|text| pattern.is_ok_and(|pattern| pattern.is_match(text)))
}
