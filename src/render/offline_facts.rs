//! The facts about a unit where there is no Juju: what flags and `charm.yaml` say.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Facts, Image};
use crate::{charm::Spec, yaml};

#[derive(Clone, Default)]
pub struct OfflineFacts {
    /// What each resource is set to: an image, or the path of a file.
    pub resources: HashMap<String, String>,
    locations: HashMap<String, String>,
    fqdn: String,
}

impl OfflineFacts {
    /// Facts about an imagined unit 0. Each image starts as its resource's `upstream-source`, if it has one.
    pub fn new(spec: &Spec, app: &str, namespace: &str) -> Self {
        let mut given = Self {
            fqdn: format!("{app}-0.{app}-endpoints.{namespace}.svc.cluster.local"),
            ..Self::default()
        };
        for (name, resource) in spec.resources.iter().flatten() {
            if let Some(resource) = resource.as_ref().filter(|each| each.is_image())
                && let Some(image) = resource.upstream_source()
            {
                given.resources.insert(name.clone(), image.to_owned());
            }
        }
        for (name, storage) in spec.storage.iter().flatten() {
            let declared = storage.as_ref().and_then(|storage| storage.location());
            let location =
                declared.map_or(format!("/var/lib/juju/storage/{name}/0"), str::to_owned);
            given.locations.insert(name.clone(), location);
        }
        given
    }

    fn resource(&self, name: &str) -> Result<&String> {
        self.resources.get(name).with_context(|| {
            format!(
                "the resource `{name}` has no value; outside Juju, pass --resource {name}=VALUE"
            )
        })
    }
}

impl Facts for OfflineFacts {
    /// As for Juju, the value is a reference, or a file that has credentials too.
    fn image(&self, resource: &str) -> Result<Image> {
        let value = self.resource(resource)?;
        if PathBuf::from(value).is_file() {
            return yaml::read(value.as_ref());
        }
        Ok(Image {
            registrypath: value.clone(),
            ..Image::default()
        })
    }

    fn file(&self, resource: &str) -> Result<PathBuf> {
        Ok(self.resource(resource)?.into())
    }

    fn storage_location(&self, storage: &str) -> Result<String> {
        Ok(self.locations.get(storage).cloned().unwrap_or_default())
    }

    /// Gives an address from the range that is set aside for examples.
    fn address(&self) -> Result<String> {
        Ok("192.0.2.1".into())
    }

    fn fqdn(&self) -> String {
        self.fqdn.clone()
    }

    fn published(&self, _endpoint: &str) -> Result<Value> {
        Ok(json!({}))
    }
}
