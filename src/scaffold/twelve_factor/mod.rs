//! A charm that uses one of charmcraft's 12-factor extensions, such as `flask-framework`.
//!
//! The extension stands for metadata and options, and its library for a layer. Both are written out here.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::draft::Draft;
use crate::{json, text, yaml};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Framework {
    #[serde(skip)]
    name: String,
    container: String,
    prefix: String,
    port: String,
    metrics_port: String,
    options: Map<String, Value>,
}

impl Framework {
    /// Adds to the keys of `charmcraft.yaml` what their extension stands for. Any other extension is remarked on.
    pub fn expand(all: &mut Value, remarks: &mut Vec<String>) -> anyhow::Result<Option<Self>> {
        let mut known: IndexMap<String, Self> = yaml::from_str(include_str!("frameworks.yaml"))?;
        let mut found = None;
        for extension in json::parts(&all["extensions"]).map(text::of_value) {
            match known.shift_remove_entry(extension.trim_end_matches("-framework")) {
                Some((name, framework)) => found = Some(Self { name, ..framework }),
                None => remarks.push(format!(
                    "the extension `{extension}`: add what `charmcraft expand-extensions` shows"
                )),
            }
        }
        let Some(framework) = found else {
            return Ok(None);
        };
        let image = format!("{}-image", framework.container);
        all["assumes"] = json!(["k8s-api"]);
        all["containers"] = json!({&framework.container: {"resource": image}});
        all["resources"] = json!({image: {"type": "oci-image"}});
        all["peers"] = json!({"secret-storage": {"interface": "secret-storage"}});
        all["requires"]["logging"] = json!({"interface": "loki_push_api"});
        all["requires"]["ingress"] = json!({"interface": "ingress", "limit": 1});
        all["provides"]["metrics-endpoint"] = json!({"interface": "prometheus_scrape"});
        all["provides"]["grafana-dashboard"] = json!({"interface": "grafana_dashboard"});
        for (name, option) in &framework.options {
            all["config"]["options"][name] = option.clone();
        }
        Ok(Some(framework))
    }

    /// Fills in what the extension's library does, in place of the placeholders of `spec`.
    pub fn fill_in(&self, spec: &mut Value, draft: &mut Draft) {
        let mut databases = Map::new();
        for (name, entry) in spec["relations"].clone().as_object().into_iter().flatten() {
            let with = match entry["use"].as_str().unwrap_or_default() {
                "ingress" => json!({"port": "port", "strip-prefix": true}),
                "prometheus" => {
                    json!({"ports": [self.metrics_port], "path": "config['metrics-path'] or none"})
                }
                scheme @ ("mysql" | "postgresql") => {
                    databases.insert(scheme.into(), name.as_str().into());
                    spec["relations"][name]["required"] =
                        (spec["requires"][name]["optional"] == false).into();
                    json!({"database": "app_name"})
                }
                _ => continue,
            };
            for (argument, value) in with.as_object().into_iter().flatten() {
                if argument == "path" && !self.options.contains_key("metrics-path") {
                    continue;
                }
                let placeholder = std::mem::replace(
                    &mut spec["relations"][name]["with"][argument],
                    value.clone(),
                );
                if let Some(context) = spec["context"].as_object_mut() {
                    context.shift_remove(&text::of_value(&placeholder));
                }
            }
        }
        spec["context"]["framework"] = self.name.as_str().into();
        spec["context"]["prefix"] = self.prefix.as_str().into();
        spec["context"]["databases"] = databases.into();
        spec["computed"]["port"] = self.port.as_str().into();
        spec["ports"] = json!(["port"]);
        let earlier = format!(
            "juju.published['secret-storage']['{}_secret_key']",
            self.name
        );
        spec["generated"] = json!({"secret-key": {"password": {"length": 64, "initial": earlier}}});
        let layer = format!("templates/layers/{}.yaml.j2", self.container);
        draft.remarks.retain(|remark| !remark.ends_with(&layer));
        draft
            .files
            .insert(layer, include_str!("layer.yaml.j2").into());
        draft.remarks.extend([
            "the options `webserver-…`, and the variables of other relations than databases: add them to the layer",
            "a migration script, workers and schedulers: declare them as `commands` and services",
            "the extension's actions, dashboard and alert rules: `rotate name=secret-key` rotates the key",
        ].map(String::from));
    }
}
