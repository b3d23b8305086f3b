//! The parts of `charm.yaml` that become `metadata.yaml`, by Juju's rules.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Findings, Severity};
use crate::{charm::Spec, pack::glibc_of};

pub fn is_reserved(name: &str) -> bool {
    name == "juju" || name.starts_with("juju-")
}

pub fn check(spec: &Spec, findings: &mut Findings) {
    let metadata = json!(spec);
    let mut report = |key: &str, problem: &str| {
        findings.in_file(
            Severity::Error,
            "bad-metadata",
            "charm.yaml",
            key,
            format!("{key}: {problem}"),
        );
    };
    if let Err(error) = glibc_of(&spec.base) {
        report("base", &error.to_string());
    }
    if metadata["charm-user"]
        .as_str()
        .is_some_and(|user| !["root", "non-root", "sudoer"].contains(&user))
    {
        report("charm-user", "must be root, non-root or sudoer");
    }
    for key in ["assumes", "categories", "maintainers", "tags", "terms"] {
        if !metadata[key].is_null() && !metadata[key].is_array() {
            report(key, "must be a list");
        }
    }
    for key in [
        "containers",
        "devices",
        "extra-bindings",
        "resources",
        "storage",
    ] {
        if !metadata[key].is_null() && !metadata[key].is_object() {
            report(key, "must be a map");
        }
    }
    for (name, container) in entries(&metadata["containers"]) {
        if container["resource"]
            .as_str()
            .is_some_and(|image| metadata["resources"][image]["type"] != "oci-image")
        {
            report(
                &format!("containers.{name}.resource"),
                "must name one of `resources` with `type: oci-image`",
            );
        }
    }
    for (name, storage) in entries(&metadata["storage"]) {
        if storage["type"] != "filesystem" && storage["type"] != "block" {
            report(
                &format!("storage.{name}"),
                "needs a `type`, filesystem or block",
            );
        }
    }

    let mut roles = HashMap::new();
    for role in ["provides", "requires", "peers"] {
        for (name, endpoint) in entries(&metadata[role]) {
            let key = format!("{role}.{name}");
            if let Some(first) = roles.insert(name, role) {
                report(&key, &format!("the endpoint is under `{first}` too"));
            }
            // That is how a subordinate asks for `juju-info`.
            let may_be_jujus =
                is_subordinate(&metadata) && role == "requires" && endpoint["scope"] == "container";
            if is_reserved(name) && !may_be_jujus {
                report(&key, "Juju reserves this name");
            }
            endpoint_problems(role, endpoint).for_each(|problem| report(&key, problem));
        }
    }
    let has_principal =
        entries(&metadata["requires"]).any(|(_, endpoint)| endpoint["scope"] == "container");
    if is_subordinate(&metadata) && !has_principal {
        report(
            "subordinate",
            "needs an endpoint under `requires` with `scope: container`",
        );
    }
}

fn is_subordinate(metadata: &Value) -> bool {
    metadata["subordinate"] == true
}

fn endpoint_problems(role: &str, endpoint: &Value) -> impl Iterator<Item = &'static str> {
    let interface = endpoint
        .as_str()
        .or(endpoint["interface"].as_str())
        .unwrap_or_default();
    let breaks = |key, fits: fn(&Value) -> bool| !endpoint[key].is_null() && !fits(&endpoint[key]);
    let problems = [
        (interface.is_empty(), "needs an `interface`"),
        (
            role != "requires" && is_reserved(interface),
            "Juju reserves this interface",
        ),
        (
            breaks("limit", Value::is_u64),
            "`limit` must be a whole number",
        ),
        (
            breaks("optional", Value::is_boolean),
            "`optional` must be true or false",
        ),
        (
            breaks("scope", |scope| scope == "global" || scope == "container"),
            "`scope` must be global or container",
        ),
    ];
    problems
        .into_iter()
        .filter_map(|(applies, problem)| applies.then_some(problem))
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}
