//! The value of `juju` in templates. Some of it costs a call, and is asked for only when it is read.

use std::{
    collections::HashMap,
    fmt,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use minijinja::{
    Value,
    value::{Enumerator, Object, Serde},
};
use serde_json::{Value as Json, json};

use super::{jinja::convert::invalid, rights};
use crate::{
    charm::{Charm, ImageRef},
    redact, text,
};

/// What a driver can find out about the unit.
pub trait Facts: Send + Sync {
    fn image(&self, resource: &str) -> Result<Image>;
    /// Where a file resource lies.
    fn file(&self, resource: &str) -> Result<PathBuf>;
    fn storage_location(&self, storage: &str) -> Result<String>;
    /// The pod's address.
    fn address(&self) -> Result<String>;
    /// The name that leads to this unit, whichever pod it has.
    fn fqdn(&self) -> String;
    /// What the application has published on an endpoint, perhaps as another charm.
    fn published(&self, endpoint: &str) -> Result<Json>;
}

/// An image resource, in the form in which Juju keeps it.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(default)]
pub struct Image {
    pub registrypath: String,
    pub username: String,
    pub password: String,
}

/// Builds `juju` from the known `fields`, and from `facts`, which is asked only when a template reads them.
pub(super) fn value(fields: &Json, facts: &Arc<dyn Facts>, charm: &Charm) -> Value {
    let spec = &charm.spec;
    let mut images = Vec::new();
    let mut resources = Vec::new();
    for (name, resource) in spec.resources.iter().flatten() {
        resources.push(name.clone());
        if resource.as_ref().is_some_and(|each| each.is_image()) {
            images.push(name.clone());
        }
    }
    let storage: Vec<_> = spec
        .storage
        .iter()
        .flatten()
        .map(|(name, _)| name.clone())
        .collect();
    let endpoints: Vec<_> = spec.endpoints().map(str::to_owned).collect();

    let of = facts.clone();
    let resources = LazyMap::of(resources, move |name| {
        if images.iter().any(|image| image == name) {
            Ok(image_value(&of.image(name)?))
        } else {
            Ok(file_value(of.file(name)?))
        }
    });
    let of = facts.clone();
    let storage = LazyMap::of(storage, move |name| {
        Ok(Serde(json!({"location": of.storage_location(name)?})).into())
    });
    let of = facts.clone();
    let published = LazyMap::of(endpoints, move |name| Ok(Serde(of.published(name)?).into()));

    let listed: Vec<_> = fields
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key.clone())
        .collect();
    let mut keys = listed.clone();
    keys.extend(
        [
            "resources",
            "storage",
            "published",
            "address",
            "fqdn",
            "rights",
        ]
        .map(String::from),
    );
    let (mut fields, of) = (fields.clone(), facts.clone());
    fields["rights"] = rights::of(charm);
    Value::from_object(LazyMap {
        keys,
        listed,
        known: Mutex::default(),
        find: Box::new(move |key| {
            Ok(match key {
                "resources" => resources.clone(),
                "storage" => storage.clone(),
                "published" => published.clone(),
                "address" => of.address()?.into(),
                "fqdn" => of.fqdn().into(),
                _ => Serde(&fields[key]).into(),
            })
        }),
    })
}

fn image_value(image: &Image) -> Value {
    let Image {
        registrypath,
        username,
        password,
    } = image;
    redact::learn(password);
    let mut auths = json!({});
    if !password.is_empty() {
        auths[registry_of(registrypath)] = json!({"username": username, "password": password});
    }
    Serde(json!({
        "image": registrypath,
        "username": username,
        "password": password,
        "dockerconfigjson": json!({"auths": auths}).to_string(),
    }))
    .into()
}

fn registry_of(image: &str) -> &str {
    let registry = ImageRef::parse(image).ok().and_then(|image| image.registry);
    registry.unwrap_or("docker.io")
}

fn file_value(path: PathBuf) -> Value {
    LazyMap::of(vec!["path".into(), "content".into()], move |key| {
        Ok(match key {
            "path" => path.to_str().context("its path is not text")?.into(),
            _ => text::read(&path)?.into(),
        })
    })
}

type Finder = Box<dyn Fn(&str) -> Result<Value> + Send + Sync>;

/// A map that finds each value when it is first read. One that cannot be found fails whatever reads it.
struct LazyMap {
    keys: Vec<String>,
    /// The keys that a loop sees.
    listed: Vec<String>,
    find: Finder,
    known: Mutex<HashMap<String, Value>>,
}

impl LazyMap {
    fn of(
        keys: Vec<String>,
        find: impl Fn(&str) -> Result<Value> + Send + Sync + 'static,
    ) -> Value {
        Value::from_object(Self {
            listed: keys.clone(),
            keys,
            find: Box::new(find),
            known: Mutex::default(),
        })
    }
}

impl Object for LazyMap {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = self.keys.iter().find(|known| key.as_str() == Some(known))?;
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let value = known.entry(key.clone()).or_insert_with(|| {
            (self.find)(key).unwrap_or_else(|error| invalid(format!("{error:#}")).into())
        });
        Some(value.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.listed.iter().map(Value::from).collect())
    }
}

impl fmt::Debug for LazyMap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(&self.listed).finish()
    }
}
