//! What a Python charm's containers and libraries become.

use serde_json::{Value, json};

use super::{Draft, python::PythonCharm};
use crate::{
    charm::{Interface, SHIPPED},
    lint::PLACEHOLDER,
    yaml,
};

/// The folders under a Python charm's `src/` that libraries publish: each with its shipped interface,
/// and the argument that names it there.
pub const PUBLISHED_FOLDERS: [(&str, &str, &str); 3] = [
    ("prometheus_alert_rules", "prometheus", "alert-rules"),
    ("loki_alert_rules", "loki", "alert-rules"),
    ("grafana_dashboards", "grafana-dashboard", "dashboards"),
];

/// A step that gives each container a layer, whose command is left to fill in.
pub fn workload_step(python: &PythonCharm, draft: &mut Draft) -> Option<Value> {
    let mut containers = json!({});
    for name in python.metadata.get("containers")?.as_object()?.keys() {
        let file = format!("layers/{name}.yaml.j2");
        let service = json!({"override": "replace", "startup": "enabled", "command": PLACEHOLDER});
        let layer = yaml::to_string(&json!({"services": {name: service}}));
        let advice = "# Fill this in from the Pebble layer in the Python charm's code.";
        draft
            .files
            .insert(format!("templates/{file}"), format!("{advice}\n{layer}"));
        draft.remarks.push(format!(
            "the layer of container `{name}`: fill in templates/{file}"
        ));
        containers[name] = json!({"layer": file});
    }
    Some(json!({"name": "workload", "containers": containers}))
}

/// The endpoint's entry under `relations`, if a shipped interface fits. Each argument that it needs is
/// a placeholder, which is added to `context`, unless it is a folder that `has_files`.
pub fn entry_for(
    python: &PythonCharm,
    endpoint: &str,
    has_files: impl Fn(&str) -> bool,
    context: &mut Value,
) -> Option<Value> {
    let Some((name, interface)) = shipped_for(python, endpoint) else {
        return serialized(python, endpoint);
    };
    let mut entry = json!({"use": name});
    if name == "kubernetes-manifest" && python.libraries.sends_manifests_in_the_clear() {
        entry["with"]["in-the-clear"] = true.into();
    }
    if name == "grafana-dashboard" && python.libraries.keeps_dashboard_uids() {
        entry["with"]["keep-uids"] = true.into();
    }
    if name == "prometheus" && python.libraries.sends_host_alerts() {
        entry["with"]["host-alerts"] = true.into();
    }
    // Without these, the interface would work and do nothing useful.
    let is_wanted = |argument: &str| match (name, argument) {
        ("prometheus", "ports") => python.metadata.contains_key("containers"),
        ("prometheus", "targets") | ("ingress", "service") => {
            !python.metadata.contains_key("containers")
        }
        ("istio-ingress-route", "routes") => true,
        _ => false,
    };
    for (argument, parameter) in &interface.arguments {
        let mut folders = PUBLISHED_FOLDERS.iter();
        match folders.find(|(_, of, named)| *of == name && named == argument) {
            Some((folder, ..)) if has_files(folder) => {
                entry["with"][argument] = format!("'{folder}'").into();
            }
            _ if parameter.default.is_some() && !is_wanted(argument) => {}
            _ => {
                let variable = format!("{endpoint}_{argument}").replace('-', "_");
                entry["with"][argument] = variable.as_str().into();
                context[variable] = PLACEHOLDER.into();
            }
        }
    }
    Some(entry)
}

/// The shipped interface that speaks as the endpoint does. One of serialized-data-interface lists its versions.
fn shipped_for(python: &PythonCharm, endpoint: &str) -> Option<(&'static str, Interface)> {
    SHIPPED.iter().find_map(|(name, text)| {
        let interface: Interface = yaml::from_str(text).ok()?;
        let declared = python.metadata.get(interface.role?.name())?.get(endpoint)?;
        let has_its_version = match (&interface.serialized, declared["versions"].as_array()) {
            (Some(ours), Some(theirs)) => {
                ours.iter().any(|version| theirs.contains(&json!(version)))
            }
            (Some(_), None) => false,
            (None, theirs) => theirs.is_none() && python.libraries.speak(name),
        };
        // Joining a mesh replaces every pod, and some charms declare the endpoints without ever doing so.
        let is_unused = interface.interface.ends_with("_mesh")
            && !python.code.is_empty()
            && !python.code.contains("ServiceMesh");
        let fits = has_its_version
            && !is_unused
            && *declared.get("interface").unwrap_or(declared) == *interface.interface;
        fits.then_some((*name, interface))
    })
}

/// The entry for an endpoint of serialized-data-interface that no shipped interface fits.
fn serialized(python: &PythonCharm, endpoint: &str) -> Option<Value> {
    let declared = ["provides", "requires"]
        .iter()
        .find_map(|role| python.metadata.get(*role)?.get(endpoint))?;
    Some(json!({"serialized": declared.get("versions")?}))
}
