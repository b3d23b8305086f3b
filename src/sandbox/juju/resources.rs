//! The images and files that an application is given.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::{Model, archive::Archive, state::Resources};
use crate::yaml;

impl Model {
    /// Stands for `juju attach-resource`. New content counts as a refresh, and so replaces the pods.
    pub(in crate::sandbox) async fn attach(
        &self,
        app: &str,
        given: &Map<String, Value>,
    ) -> Result<()> {
        self.state.with(|state| {
            let application = state.app(app)?;
            let before = application.resources.clone();
            attach(&mut application.resources, &application.charm, given)?;
            if application.resources != before {
                let charm = application.charm.clone();
                for unit in application.live_units() {
                    unit.replace_pod(false, &charm);
                }
            }
            anyhow::Ok(())
        })?;
        self.settle(app).await
    }
}

/// Stores the `given` resources. An image is a reference, or a map with credentials too; a file is its path.
///
/// Juju refuses a local charm that lacks an image. Here it gets its `upstream-source`, as from Charmhub.
pub(super) fn attach(
    resources: &mut Resources,
    charm: &Archive,
    given: &Map<String, Value>,
) -> Result<()> {
    let declared = charm.section("resources");
    for name in given.keys() {
        ensure!(
            declared.contains_key(name),
            "unrecognized resource {name:?}"
        );
    }
    for (name, resource) in &declared {
        let value = given.get(name);
        if resource["type"] == "oci-image" && (value.is_some() || !resources.contains_key(name)) {
            let mut image = json!({"registrypath": name, "username": "", "password": ""});
            match value.or(resource.get("upstream-source")) {
                Some(Value::Object(fields)) => image = fields.clone().into(),
                Some(reference) => image["registrypath"] = reference.clone(),
                None => {}
            }
            resources.insert(
                name.clone(),
                ("content.yaml".into(), yaml::to_string(&image).into()),
            );
        } else if let Some(value) = value {
            let path = Path::new(
                value
                    .as_str()
                    .with_context(|| format!("{name:?} takes a file's path"))?,
            );
            let content =
                fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let file_name = resource["filename"].as_str().unwrap_or(name);
            resources.insert(name.clone(), (file_name.into(), content));
        }
    }
    Ok(())
}
