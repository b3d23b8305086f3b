//! A rendered object, checked for what every Kubernetes object needs.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::yaml;

/// The annotation of an object that is never deleted.
pub const KEEP: &str = "kubecharm/keep";
/// The annotation of an object that is never updated or deleted.
pub const CREATE_ONLY: &str = "kubecharm/create-only";

/// The annotation of an object that may be deleted and created again to change an immutable field.
pub const RECREATE: &str = "kubecharm/recreate";
/// The annotation of an object that is not applied, although patches and images may name it.
pub const OMIT: &str = "kubecharm/omit";

/// What the value of one of those annotations says, if that is clear.
pub fn flag(value: &str) -> Option<bool> {
    match value.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The most objects that one application may render.
pub const MAX_OBJECTS: usize = 5_000;

/// The error for an application that renders more than [`MAX_OBJECTS`].
pub fn too_many_objects() -> anyhow::Error {
    anyhow!("the templates pass the limit of 5,000 objects")
}

/// One object as a template gives it.
#[derive(Clone)]
pub struct Manifest {
    /// Where it starts in the rendered text.
    pub line: usize,
    pub object: Value,
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }

    /// The API group, which is empty for the core kinds.
    pub fn group(&self) -> &str {
        self.api_version()
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    /// The API version without its group, such as `v1`.
    pub fn version(&self) -> &str {
        self.api_version().rsplit('/').next().unwrap_or_default()
    }

    /// Whether the annotation [`OMIT`] keeps the object from being applied.
    pub fn is_omitted(&self) -> bool {
        let value = self.object["metadata"]["annotations"][OMIT].as_str();
        value.and_then(flag) == Some(true)
    }

    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// The namespace that the template names, if any.
    pub fn namespace(&self) -> Option<&str> {
        self.object["metadata"]["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty())
    }

    /// The kind, name and namespace by which patches pick the object. Every kind gets a namespace.
    pub fn identity<'a>(&'a self, default_namespace: &'a str) -> Identity<'a> {
        let namespace = self.namespace().unwrap_or(default_namespace);
        (self.kind(), self.name(), Some(namespace))
    }

    /// What tells objects apart when no cluster can say which kinds have a namespace.
    pub fn key(&self, default_namespace: &str) -> [String; 4] {
        [
            self.group(),
            self.kind(),
            self.namespace().unwrap_or(default_namespace),
            self.name(),
        ]
        .map(str::to_owned)
    }

    /// Fails if the object lacks a usable identity, or has labels, annotations or Secret data that are no text.
    pub(super) fn check(&self) -> Result<()> {
        let metadata = &self.object["metadata"];
        let identity = [
            ("apiVersion", &self.object["apiVersion"]),
            ("kind", &self.object["kind"]),
            ("metadata.name", &metadata["name"]),
        ];
        for (path, value) in identity {
            ensure!(!value.is_null() && value != "", "the object has no {path}");
            ensure!(value.is_string(), "{path} must be a string; quote it");
        }
        ensure!(
            metadata["namespace"].is_null() || metadata["namespace"].is_string(),
            "metadata.namespace must be a string; quote it"
        );
        // These become part of a URL.
        for name in [self.name(), self.namespace().unwrap_or_default()] {
            ensure!(
                !matches!(name, "." | "..")
                    && !name.contains(|c: char| c == '/' || c == '%' || c.is_control()),
                "{name:?} cannot be the name of an object or a namespace"
            );
        }
        let mut string_maps = vec![
            ("labels", &metadata["labels"]),
            ("annotations", &metadata["annotations"]),
        ];
        if (self.api_version(), self.kind()) == ("v1", "Secret") {
            // The API server would refuse a number too, but would print it.
            string_maps.extend([
                ("data", &self.object["data"]),
                ("stringData", &self.object["stringData"]),
            ]);
        }
        for (field, map) in string_maps {
            let object = format_args!("{}/{}", self.kind(), self.name());
            ensure!(
                map.is_null() || map.is_object(),
                "{field} of {object} must be a map"
            );
            let mut values = map.as_object().into_iter().flatten();
            if let Some((key, _)) = values.find(|(_, value)| !value.is_string() && !value.is_null())
            {
                bail!("{field}.{key} of {object} must be a string; quote it");
            }
        }
        for annotation in [KEEP, CREATE_ONLY, RECREATE, OMIT] {
            let value = metadata["annotations"][annotation]
                .as_str()
                .unwrap_or_default();
            ensure!(
                value.is_empty() || flag(value).is_some(),
                "{annotation} of {}/{} must be \"true\" or \"false\", not {value:?}",
                self.kind(),
                self.name()
            );
        }
        Ok(())
    }
}

/// The objects in a YAML text.
pub fn manifests_in(text: &str) -> Result<Vec<Manifest>, yaml::Error> {
    manifests_with(text, yaml::Duplicates::Refused)
}

/// As [`manifests_in`], with a choice on duplicate keys.
pub fn manifests_with(
    text: &str,
    duplicates: yaml::Duplicates,
) -> Result<Vec<Manifest>, yaml::Error> {
    let mut manifests = Vec::new();
    for document in yaml::stream_with(text, duplicates) {
        let yaml::Document { line, value } = document?;
        expand(value, line, &mut manifests).map_err(|error| yaml::Error {
            line,
            message: error.to_string(),
        })?;
    }
    Ok(manifests)
}

/// Adds the object in `document`, or the items of a list such as `kind: List`.
fn expand(mut document: Value, line: usize, into: &mut Vec<Manifest>) -> Result<()> {
    ensure!(
        document.is_object(),
        "a document must be a Kubernetes object, which is a map"
    );
    let is_list =
        |kind: &str| kind == "List" || (kind.ends_with("List") && document["items"].is_array());
    if document["kind"].as_str().is_some_and(is_list) {
        return match document["items"].take() {
            Value::Array(items) => items
                .into_iter()
                .try_for_each(|item| expand(item, line, into)),
            Value::Null => Ok(()),
            _ => bail!("the items of a List must be a list"),
        };
    }
    if into.len() == MAX_OBJECTS {
        return Err(too_many_objects());
    }
    let manifest = Manifest {
        line,
        object: document,
    };
    manifest.check()?;
    into.push(manifest);
    Ok(())
}

/// An object's kind, name and namespace.
pub type Identity<'a> = (&'a str, &'a str, Option<&'a str>);

pub(super) const CONTAINER_LISTS: [&str; 3] =
    ["initContainers", "containers", "ephemeralContainers"];
