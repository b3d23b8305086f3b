//! Leaving out of objects, bags, plans and files what two charms may differ in, without anyone noticing.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use lzma_rust2::XzReader;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{
    interfaces::{Bag, JUJUS_KEYS},
    yaml,
};

/// The starts of the labels and annotations by which kubecharm, Juju or Kubernetes keeps track of an object.
const MARKS: [&str; 7] = [
    "kubecharm/",
    "model.juju.is/",
    "app.juju.is/",
    "controller.juju.is/",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.",
    "kubectl.kubernetes.io/",
];
/// Kubeflow's Python charms keep track of theirs by this label, with `app.kubernetes.io/instance`.
const PYTHONS_MARK: &str = "kubernetes-resource-handler-scope";

/// An object without what the server, Juju and the charm's own bookkeeping have added. A Secret's values are decoded.
pub fn object(mut object: Value) -> Value {
    let mut metadata = object["metadata"].take();
    remove(&mut object, &["metadata", "status"]);
    if metadata["labels"].get(PYTHONS_MARK).is_some() {
        remove(
            &mut metadata["labels"],
            &[PYTHONS_MARK, "app.kubernetes.io/instance"],
        );
    }
    for section in ["labels", "annotations"] {
        for (key, value) in metadata[section].as_object().into_iter().flatten() {
            let is_jujus = key == "app.kubernetes.io/managed-by" && value == "juju";
            if !is_jujus && !MARKS.iter().any(|mark| key.starts_with(mark)) {
                object["metadata"][section][key] = value.clone();
            }
        }
    }
    if object["kind"] == "Service" && object["spec"]["clusterIP"] != "None" {
        remove(&mut object["spec"], &["clusterIP", "clusterIPs"]);
    }
    if object["kind"] == "Service"
        && let Value::Array(ports) = object["spec"]["ports"].take()
    {
        for port in ports {
            let key = format!(
                "{}/{}",
                port["port"],
                port["protocol"].as_str().unwrap_or_default()
            );
            object["spec"]["ports"][key] = port;
        }
    }
    // Kubernetes fills these in, in its own time.
    if object.get("aggregationRule").is_some() {
        remove(&mut object, &["rules"]);
    }
    let is_secret = object["kind"] == "Secret";
    for (key, value) in object
        .get_mut("data")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        let text = value.as_str().unwrap_or_default();
        *value = match BASE64_STANDARD.decode(text) {
            Ok(bytes) if is_secret => content(key, &bytes),
            _ => content(key, text.as_bytes()),
        };
    }
    object
}

/// A bag as the other side reads it: the spacing and the order of its JSON or YAML say nothing.
pub fn bag(bag: &Bag) -> Map<String, Value> {
    let mut values = Map::new();
    for (key, text) in bag
        .iter()
        .filter(|(key, _)| !JUJUS_KEYS.contains(&key.as_str()))
    {
        let parsed = match key.as_str() {
            "data" | "_supported_versions" => yaml::value(text).ok(),
            _ => serde_json::from_str(text).ok(),
        };
        let mut value = parsed
            .filter(|value| value.is_object() || value.is_array())
            .unwrap_or(text.as_str().into());
        if key == "dashboards" {
            unpack_dashboards(&mut value);
        }
        if key == "alert_rules" {
            rename_groups(&mut value);
        }
        values.insert(key.clone(), value);
    }
    values
}

/// Each release of the libraries spells a group's name in its own way, and nothing goes by it.
fn rename_groups(rules: &mut Value) {
    for group in rules
        .get_mut("groups")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if let Some(Value::String(name)) = group.get_mut("name") {
            let stem = name.strip_suffix("_rules").or(name.strip_suffix("_alerts"));
            *name = stem.unwrap_or(name).replace('-', "_");
        }
    }
}

fn unpack_dashboards(dashboards: &mut Value) {
    // It only tells Grafana that they have changed.
    remove(dashboards, &["uuid"]);
    let templates = dashboards
        .get_mut("templates")
        .and_then(Value::as_object_mut);
    for content in templates
        .into_iter()
        .flat_map(Map::values_mut)
        .filter_map(|each| each.get_mut("content"))
    {
        let unpack = || {
            let packed = BASE64_STANDARD.decode(content.as_str()?).ok()?;
            serde_json::from_str(&io::read_to_string(XzReader::new(&packed[..], false)).ok()?).ok()
        };
        if let Some(unpacked) = unpack() {
            *content = unpacked;
        }
    }
}

/// A plan without its prose, and without what is retired. Each command is its words.
pub fn plan(mut plan: Value) -> Value {
    let mut tidied = json!({});
    for section in ["services", "checks", "log-targets"] {
        for (name, entry) in plan[section].as_object_mut().into_iter().flatten() {
            if entry["services"] == json!(["-all"])
                || (section == "checks" && entry["startup"] == "disabled")
            {
                continue;
            }
            remove(entry, &["summary", "description", "override"]);
            if let Some(words) = entry["command"].as_str().and_then(shlex::split) {
                entry["command"] = words.into();
            }
            tidied[section][name] = entry.take();
        }
    }
    tidied
}

/// A file's mode, owner and content. `info` is what Pebble lists for it.
pub fn file(path: &str, bytes: &[u8], info: &Value) -> Value {
    let owner = |name: &str, id: &str| match info[name].as_str() {
        None | Some("") => info[id].clone(),
        Some(name) => name.into(),
    };
    json!({
        "mode": info["permissions"],
        "user": owner("user", "user-id"),
        "group": owner("group", "group-id"),
        "content": content(path, bytes),
    })
}

/// YAML or JSON as what it says, other text as it is, and anything else as its digest.
fn content(name: &str, bytes: &[u8]) -> Value {
    let Ok(text) = str::from_utf8(bytes) else {
        return format!("sha256:{}", hex::encode(Sha256::digest(bytes))).into();
    };
    let is_structured = [".yaml", ".yml", ".json"]
        .iter()
        .any(|ending| name.ends_with(ending))
        || serde_json::from_str::<Map<_, _>>(text).is_ok();
    match yaml::documents(text).ok().filter(|_| is_structured) {
        Some(mut documents) if documents.len() == 1 => documents.remove(0).value,
        _ => text.into(),
    }
}

fn remove(map: &mut Value, keys: &[&str]) {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
