//! The facts about a unit where there is no Juju: what flags and `charm.yaml` say.

use std::{collections::HashMap, io::Write, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Facts, Image};
use crate::{charm::Spec, text, yaml};

#[derive(Clone, Default)]
pub struct OfflineFacts {
    images: HashMap<String, String>,
    /// The resources that were given as files, which for an image is one with credentials.
    files: HashMap<String, Arc<NamedTempFile>>,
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
                given.set_image(name, image);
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

    /// Gives a resource its image reference.
    pub fn set_image(&mut self, resource: &str, image: &str) {
        self.images.insert(resource.into(), image.into());
    }

    /// Gives a resource its content, in a file that lasts as long as these facts.
    pub fn set_file(&mut self, resource: &str, content: &[u8]) -> Result<()> {
        let mut file = NamedTempFile::new()?;
        file.write_all(content)?;
        self.files.insert(resource.into(), Arc::new(file));
        Ok(())
    }
}

fn without_value(name: &str) -> String {
    format!("the resource `{name}` has no value; outside Juju, pass --resource {name}=VALUE")
}

impl Facts for OfflineFacts {
    fn image(&self, resource: &str) -> Result<Image> {
        if let Some(file) = self.files.get(resource) {
            return yaml::from_str(&text::read(file.path())?)
                .with_context(|| format!("the resource `{resource}`"));
        }
        let image = self
            .images
            .get(resource)
            .with_context(|| without_value(resource))?;
        Ok(Image {
            registrypath: image.clone(),
            ..Image::default()
        })
    }

    fn file(&self, resource: &str) -> Result<PathBuf> {
        let file = self
            .files
            .get(resource)
            .with_context(|| without_value(resource))?;
        Ok(file.path().into())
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
