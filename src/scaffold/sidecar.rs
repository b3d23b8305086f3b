//! What a Python charm's containers and libraries become.

use serde_json::{Value, json};

use super::{Draft, python::PythonCharm};
use crate::{
    charm::{Interface, SHIPPED},
    lint::PLACEHOLDER,
    yaml,
};

/// Shipped interfaces that share their name in Juju with another, each with what its library's import holds.
const LIBRARIES: [(&str, &str); 6] = [
    ("ingress", "traefik_k8s.v2.ingress"),
    ("istio-pilot-ingress", "serialized_data_interface"),
    ("k8s-service-info", "k8s_service_info"),
    ("k8s-service-info-provider", "k8s_service_info"),
    ("k8s-service", ""),
    ("k8s-service-provider", ""),
];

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
    let (name, interface) = shipped_for(python, endpoint)?;
    let mut entry = json!({"use": name});
    for (argument, parameter) in &interface.arguments {
        let mut folders = PUBLISHED_FOLDERS.iter();
        match folders.find(|(_, of, named)| *of == name && named == argument) {
            Some((folder, ..)) if has_files(folder) => {
                entry["with"][argument] = format!("'{folder}'").into();
            }
            _ if parameter.default.is_some() => {}
            // A folder cannot be made up, and neither can a list of links.
            Some(_) => return None,
            None if argument == "links" => entry["with"][argument] = json!([]),
            None => {
                let variable = format!("{endpoint}_{argument}").replace('-', "_");
                entry["with"][argument] = variable.as_str().into();
                context[variable] = PLACEHOLDER.into();
            }
        }
    }
    Some(entry)
}

fn shipped_for(python: &PythonCharm, endpoint: &str) -> Option<(&'static str, Interface)> {
    let mut fitting = Vec::new();
    for (name, text) in SHIPPED {
        let interface: Interface = yaml::from_str(text).ok()?;
        let Some(declared) = python
            .metadata
            .get(interface.role?.name())
            .and_then(|all| all.get(endpoint))
        else {
            continue;
        };
        let library = LIBRARIES.iter().position(|(known, _)| known == name);
        // An endpoint of serialized-data-interface lists its versions.
        let has_library = match library {
            _ if declared.get("versions").is_some() => interface.serialized.is_some(),
            Some(at) => python.code.contains(LIBRARIES[at].1),
            None => true,
        };
        if has_library && *declared.get("interface").unwrap_or(declared) == *interface.interface {
            fitting.push((library, *name, interface));
        }
    }
    let (_, name, interface) = fitting.into_iter().min_by_key(|(library, ..)| *library)?;
    Some((name, interface))
}
