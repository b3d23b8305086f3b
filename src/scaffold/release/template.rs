//! An object as a template that gives it back, in the application's namespace.

use std::collections::BTreeMap;

use serde_json::Value;

use super::objects::HOME;
use crate::{
    engine::marks,
    helm,
    render::Manifest,
    scaffold::manifests::{has_delimiters, raw},
    yaml,
};

const HEADING: &str = "# `kubecharm import` replaces this file. To change the object, patch it.\n";

/// The file of each object, by its path under the release's folder. A charm may have a step of its own for
/// CRDs and Namespaces, which are then `apart`.
pub fn all(objects: &[Manifest], apart: bool) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for manifest in objects {
        let is_definition = matches!(manifest.kind(), "CustomResourceDefinition" | "Namespace");
        let folder = if apart && is_definition {
            "definitions"
        } else {
            "main"
        };
        let text = to_jinja(&yaml::to_string(&prepared(manifest)));
        let mut path = format!("{folder}/{}", stem_of(manifest));
        while files.contains_key(&format!("{path}.yaml.j2")) {
            path += "_";
        }
        files.insert(format!("{path}.yaml.j2"), format!("{HEADING}{text}"));
    }
    files
}

/// A name that any file system takes.
fn stem_of(manifest: &Manifest) -> String {
    let name = format!("{}-{}", manifest.kind(), manifest.name()).replace(HOME, "model");
    let name = name
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    name.chars().take(200).collect()
}

/// The object without what speaks to Helm, and with what lets a Job change.
fn prepared(manifest: &Manifest) -> Value {
    let mut object = manifest.object.clone();
    let metadata = &mut object["metadata"];
    if matches!(manifest.kind(), "Job" | "Pod") {
        metadata["annotations"][marks::RECREATE] = "true".into();
    }
    if let Some(annotations) = metadata
        .get_mut("annotations")
        .and_then(Value::as_object_mut)
    {
        annotations.retain(|key, _| !key.starts_with(helm::HOOK));
    }
    if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
        labels.retain(|key, value| key != marks::MANAGED_BY || value != "Helm");
    }
    object
}

/// Turns YAML into a template that fills in the namespace. That is a DNS label, so it is safe within any
/// scalar, but alone it may need quotes.
fn to_jinja(text: &str) -> String {
    let literal = |text: &str| {
        if has_delimiters(text) || text.ends_with('{') {
            raw(text)
        } else {
            text.to_owned()
        }
    };
    let mut jinja = String::new();
    // Where the lines of a block scalar must be indented beyond, while in one.
    let mut block = None;
    for line in text.lines() {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let is_in_block = block.is_some_and(|outer| line.is_empty() || indent >= outer);
        if !is_in_block {
            let is_opening = line.ends_with(" |") || line.ends_with(" |-");
            let key = line.trim_start_matches([' ', '-']);
            let depth = if key.starts_with('|') {
                line.len() - key.len()
            } else {
                line.len() - key.len() + 2
            };
            block = is_opening.then_some(depth);
        }
        let is_whole_value =
            line.ends_with(&format!(": {HOME}")) || line.ends_with(&format!("- {HOME}"));
        let (line, end) = match line.strip_suffix(HOME) {
            Some(start) if is_whole_value && !is_in_block => (start, "{{ namespace }}\n"),
            _ => (line, "\n"),
        };
        let pieces: Vec<_> = line.split(HOME).map(literal).collect();
        jinja.extend([&pieces.join("{{ namespace | safe }}"), end]);
    }
    jinja
}
