//! The parts of `charm.yaml` that become `metadata.yaml`, by Juju's rules.

use std::collections::HashMap;

use regex::Regex;
use serde_json::{Map, Value};

use super::{Findings, Severity, assumes, pod};
use crate::{
    charm::{Options, Spec},
    pack::glibc_of,
};

/// `[TENANT:][OWNER/]NAME[/REVISION]`
const TERM: &str = r"^([a-z](-?[a-z0-9]+)+:)?([a-zA-Z0-9][a-zA-Z0-9.+@-]*[a-zA-Z0-9]/)?[a-z](-?[a-z0-9]+)+(/\d+)?$";

/// Whether Juju keeps this name of an endpoint, an interface or an action for itself.
pub fn is_reserved(name: &str) -> bool {
    name == "juju" || name.starts_with("juju-")
}

/// Reports everything in the metadata that Juju would refuse.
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
    check_terms(spec, &mut report);
    for problem in spec.assumes.iter().flat_map(assumes::problems) {
        report("assumes", &problem);
    }
    pod::check(spec, &mut report);
    check_endpoints(spec, &mut report);
    check_bindings(spec, &mut report);
}

/// Reports a secret option whose default Juju would refuse, such as a map, which only the command line takes.
pub fn check_secret_defaults(options: &Options, findings: &mut Findings) {
    for name in options.secrets() {
        let default = options
            .get(name)
            .ok()
            .and_then(|option| option.default.as_ref());
        let is_accepted = |text: &str| text.is_empty() || text.starts_with("secret:");
        if default.is_some_and(|value| !value.as_str().is_some_and(is_accepted)) {
            findings.in_file(
                Severity::Error,
                "bad-config",
                "config.yaml",
                &format!("options.{name}.default"),
                format!(
                    "option `{name}` is a secret, so Juju takes only \"\" or a URI as its default"
                ),
            );
        }
    }
}

fn check_terms(spec: &Spec, report: &mut impl FnMut(&str, &str)) {
    let terms = spec.terms.iter().filter_map(Value::as_array).flatten();
    let pattern = Regex::new(TERM);
    for term in terms.filter_map(Value::as_str) {
        if pattern
            .as_ref()
            .is_ok_and(|pattern| !pattern.is_match(term))
        {
            report(
                "terms",
                &format!("{term:?} is not the name of a term, such as owner/some-terms/1"),
            );
        }
    }
}

fn check_bindings(spec: &Spec, report: &mut impl FnMut(&str, &str)) {
    let bindings = spec.extra_bindings.iter().filter_map(Value::as_object);
    for (name, value) in bindings.flatten() {
        let key = format!("extra-bindings.{name}");
        if !value.is_null() {
            report(&key, "takes no value");
        }
        if name.is_empty() || spec.endpoints().any(|endpoint| endpoint == name) {
            report(&key, "needs a name that no endpoint has");
        }
    }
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
        let mut items = value.iter().filter_map(Value::as_array).flatten();
        if matches!(key, "categories" | "tags" | "terms") && !items.all(Value::is_string) {
            report(key, "must hold only strings");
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
