//! How one release differs from another, as far as an operator needs to know.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::objects::name_of;
use crate::render::{Manifest, images_in, repository_of};

#[derive(Default)]
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub changed: Vec<String>,
    /// How many more have changed, but only in their own labels. Charts put their version there.
    pub relabelled: usize,
    pub images: Vec<String>,
    /// The changes in the versions that CRDs serve and store.
    pub versions: Vec<String>,
    /// Why the author's patches do not fit the new release.
    pub misfits: Vec<String>,
    pub advice: Vec<String>,
    /// Whether a release did not render, so that nothing is known of the changes.
    pub is_unknown: bool,
}

impl Changes {
    /// Compares two releases' objects by name. `misfits` and `advice` are left for the caller to fill in.
    pub(super) fn between(old: &[Manifest], new: &[Manifest]) -> Self {
        let [old, new] = [old, new].map(|objects| {
            let named = objects.iter().map(|each| (name_of(each), &each.object));
            named.collect::<BTreeMap<_, _>>()
        });
        let mut changes = Self::default();
        for (name, object) in &new {
            match old.get(name) {
                None => changes.added.push(name.clone()),
                Some(before) if before == object => {}
                Some(before) if unlabelled(before) == unlabelled(object) => changes.relabelled += 1,
                Some(before) => {
                    changes.changed.push(name.clone());
                    changes.versions.extend(change_of_versions(before, object));
                }
            }
        }
        let gone = old.keys().filter(|name| !new.contains_key(*name));
        changes.removed = gone.cloned().collect();
        changes.images = changes_of_images(images_of(&old), images_of(&new));
        changes
    }
}

fn unlabelled(object: &Value) -> Value {
    let mut object = object.clone();
    object["metadata"]["labels"] = Value::Null;
    object
}

/// What follows each repository: its tags and digests.
fn images_of(objects: &BTreeMap<String, &Value>) -> BTreeMap<String, BTreeSet<String>> {
    let mut images = BTreeMap::<_, BTreeSet<_>>::new();
    for image in objects.values().flat_map(|object| images_in(object)) {
        let repository = repository_of(&image);
        // The start of a digest tells it from another.
        let end = image
            .find('@')
            .map_or(image.len(), |at| at + "@sha256:".len() + 8);
        let version = image.get(repository.len()..end).unwrap_or_default();
        let versions = images.entry(repository.to_owned()).or_default();
        versions.insert(version.trim_start_matches(':').to_owned());
    }
    images
}

fn changes_of_images(
    old: BTreeMap<String, BTreeSet<String>>,
    new: BTreeMap<String, BTreeSet<String>>,
) -> Vec<String> {
    let listed = |versions: Option<&BTreeSet<String>>| match versions {
        Some(versions) => Vec::from_iter(versions.iter().cloned()).join(", "),
        None => "none".into(),
    };
    let mut changes = Vec::new();
    for repository in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (before, after) = (old.get(repository), new.get(repository));
        if before != after {
            changes.push(format!(
                "{repository}: {} -> {}",
                listed(before),
                listed(after)
            ));
        }
    }
    changes
}

fn change_of_versions(old: &Value, new: &Value) -> Option<String> {
    let versions = |crd: &Value| {
        crd["spec"]["versions"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    let describe = |crd: &Value| {
        let described = versions(crd).into_iter().map(|version| {
            let name = version["name"].as_str().unwrap_or_default();
            match (version["storage"] == true, version["served"] == true) {
                (true, _) => format!("{name} (stored)"),
                (_, true) => name.to_owned(),
                _ => format!("{name} (not served)"),
            }
        });
        described.collect::<Vec<_>>().join(", ")
    };
    if new["kind"] != "CustomResourceDefinition" || describe(old) == describe(new) {
        return None;
    }
    let name = new["metadata"]["name"].as_str()?;
    let mut change = format!("{name}: {} -> {}", describe(old), describe(new));
    let stored = versions(old)
        .into_iter()
        .find(|version| version["storage"] == true)?;
    if versions(new)
        .iter()
        .all(|version| version["name"] != stored["name"])
    {
        change += ". The server refuses this until what it has stored is migrated.";
    }
    Some(change)
}
