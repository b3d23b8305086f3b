//! The parts of `charm.yaml` that become `metadata.yaml`, by Juju's rules.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{Findings, Severity};
use crate::{
    charm::{Resource, Spec, Storage},
    pack::glibc_of,
};

pub fn is_reserved(name: &str) -> bool {
    name == "juju" || name.starts_with("juju-")
}

pub fn check(spec: &Spec, findings: &mut Findings) {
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
    if !matches!(
        spec.charm_user.as_deref(),
        None | Some("root" | "non-root" | "sudoer")
    ) {
        report("charm-user", "must be root, non-root or sudoer");
    }
    check_shapes(spec, &mut report);
    check_pod(spec, &mut report);
    check_endpoints(spec, &mut report);
}

fn check_shapes(spec: &Spec, report: &mut impl FnMut(&str, &str)) {
    let lists = [
        ("assumes", &spec.assumes),
        ("categories", &spec.categories),
        ("maintainers", &spec.maintainers),
        ("tags", &spec.tags),
        ("terms", &spec.terms),
    ];
    for (key, value) in lists {
        if !value.as_ref().is_none_or(Value::is_array) {
            report(key, "must be a list");
        }
    }
    for (key, value) in [
        ("devices", &spec.devices),
        ("extra-bindings", &spec.extra_bindings),
    ] {
        if !value.as_ref().is_none_or(Value::is_object) {
            report(key, "must be a map");
        }
    }
}

fn check_pod(spec: &Spec, report: &mut impl FnMut(&str, &str)) {
    let resource = |name: &str| spec.resources.as_ref()?.get(name)?.as_ref();
    for (name, container) in spec.containers.iter().flatten() {
        if let Some(container) = container
            && let Some(image) = &container.resource
            && !resource(image).is_some_and(Resource::is_image)
        {
            report(
                &format!("containers.{name}.resource"),
                "must name one of `resources` with `type: oci-image`",
            );
        }
    }
    for (name, storage) in spec.storage.iter().flatten() {
        if !storage.as_ref().is_some_and(Storage::has_known_type) {
            report(
                &format!("storage.{name}"),
                "needs a `type`, filesystem or block",
            );
        }
    }
}

fn check_endpoints(spec: &Spec, report: &mut impl FnMut(&str, &str)) {
    let is_subordinate = spec.subordinate == Some(true);
    let mut has_principal = false;
    let mut roles = HashMap::new();
    for (role, endpoints) in [
        ("provides", &spec.provides),
        ("requires", &spec.requires),
        ("peers", &spec.peers),
    ] {
        for (name, endpoint) in endpoints.iter().flat_map(Map::iter) {
            let key = format!("{role}.{name}");
            if let Some(first) = roles.insert(name, role) {
                report(&key, &format!("the endpoint is under `{first}` too"));
            }
            let is_to_principal = role == "requires" && endpoint["scope"] == "container";
            has_principal |= is_to_principal;
            // That is how a subordinate asks for `juju-info`.
            if is_reserved(name) && !(is_subordinate && is_to_principal) {
                report(&key, "Juju reserves this name");
            }
            for problem in endpoint_problems(role, endpoint) {
                report(&key, problem);
            }
        }
    }
    if is_subordinate && !has_principal {
        report(
            "subordinate",
            "needs an endpoint under `requires` with `scope: container`",
        );
    }
}

fn endpoint_problems(role: &str, endpoint: &Value) -> Vec<&'static str> {
    let mut problems = Vec::new();
    let interface = endpoint
        .as_str()
        .or(endpoint["interface"].as_str())
        .unwrap_or_default();
    if interface.is_empty() {
        problems.push("needs an `interface`");
    }
    if role != "requires" && is_reserved(interface) {
        problems.push("Juju reserves this interface");
    }
    if !endpoint["limit"].is_null() && !endpoint["limit"].is_u64() {
        problems.push("`limit` must be a whole number");
    }
    if !matches!(endpoint["optional"], Value::Null | Value::Bool(_)) {
        problems.push("`optional` must be true or false");
    }
    let scope = &endpoint["scope"];
    if !scope.is_null() && scope != "global" && scope != "container" {
        problems.push("`scope` must be global or container");
    }
    problems
}
