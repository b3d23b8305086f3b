//! What an operator may change in any charm that opts in: the images' registry, and patches.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{CREATE_ONLY, KEEP, Manifest};
use crate::{
    charm::{Config, ImageRef, Override},
    text, yaml,
};

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

#[derive(Default)]
pub struct Overrides {
    registry: Option<String>,
    patches: Vec<Patch>,
    /// The positions of the patches, by the name that they pick.
    by_name: HashMap<String, Vec<usize>>,
    decoration: Decoration,
    /// A digest of the options' text, on which every object's body then depends.
    pub fingerprint: String,
}

/// What a controller adds to every object of a component.
#[derive(Clone, Debug, Default)]
pub struct Decoration {
    pub labels: BTreeMap<String, String>,
    pub keep_kinds: Vec<String>,
    pub create_only_kinds: Vec<String>,
}

/// A part of an object, which its `kind` and `metadata.name` pick.
struct Patch(Value);

impl Overrides {
    pub fn new(offered: &[Override], config: &Config) -> Result<Self> {
        let option = |wanted: Override| {
            let text = config.get(wanted.option())?.as_str()?;
            (offered.contains(&wanted) && !text.trim().is_empty()).then_some(text)
        };
        let registry = option(Override::ImageRegistry).map(str::trim);
        if let Some(registry) = registry {
            rehome("probe", registry).context("option `image-registry`")?;
        }
        let patches = option(Override::Patches);
        let parsed = parse_patches(patches.unwrap_or_default()).context("option `patches`")?;
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (position, patch) in parsed.iter().enumerate() {
            by_name
                .entry(patch.text("/metadata/name").to_owned())
                .or_default()
                .push(position);
        }
        Ok(Self {
            registry: registry.map(str::to_owned),
            patches: parsed,
            by_name,
            decoration: Decoration::default(),
            fingerprint: text::hex(&Sha256::digest(format!("{registry:?} {patches:?}"))),
        })
    }

    pub fn decorating(self, decoration: &Decoration) -> Self {
        Self {
            fingerprint: format!("{} {decoration:?}", self.fingerprint),
            decoration: decoration.clone(),
            ..self
        }
    }

    pub fn apply(&self, manifest: &mut Manifest, default_namespace: &str) -> Result<()> {
        let namespace = manifest.namespace().unwrap_or(default_namespace).to_owned();
        let kind = manifest.kind().to_owned();
        let name = manifest.name().to_owned();
        for position in self.picking(&kind, &name, Some(&namespace)) {
            let patch = &self.patches[position];
            let mut changes = patch.0.clone();
            // A patch picks its object by these, and cannot move it.
            changes
                .as_object_mut()
                .and_then(|fields| fields.shift_remove("apiVersion"));
            changes["metadata"]
                .as_object_mut()
                .and_then(|fields| fields.shift_remove("namespace"));
            merge(&mut manifest.object, changes, "")
                .and_then(|()| manifest.check())
                .with_context(|| format!("option `patches`: {kind}/{name}"))?;
        }
        let Decoration {
            labels,
            keep_kinds,
            create_only_kinds,
        } = &self.decoration;
        let metadata = &mut manifest.object["metadata"];
        for (key, value) in labels {
            metadata["labels"][key] = value.as_str().into();
        }
        for (annotation, kinds) in [(KEEP, keep_kinds), (CREATE_ONLY, create_only_kinds)] {
            if kinds.contains(&kind) {
                metadata["annotations"][annotation] = "true".into();
            }
        }
        let Some(registry) = &self.registry else {
            return Ok(());
        };
        for image in images_mut(&mut manifest.object) {
            *image = rehome(image, registry)
                .with_context(|| format!("option `image-registry`: {kind}/{name}"))?;
        }
        Ok(())
    }

    /// The positions of the patches that pick an object.
    fn picking(&self, kind: &str, name: &str, namespace: Option<&str>) -> Vec<usize> {
        let mut positions = self.by_name.get(name).cloned().unwrap_or_default();
        positions.retain(|position| self.patches[*position].matches(kind, name, namespace));
        positions
    }

    /// Fails if a patch matches none of `objects`, given as kind, name and namespace.
    pub fn check_matched<'a>(
        &self,
        objects: impl Iterator<Item = (&'a str, &'a str, Option<&'a str>)> + Clone,
    ) -> Result<()> {
        let mut matched = HashSet::new();
        for (kind, name, namespace) in objects.clone() {
            matched.extend(self.picking(kind, name, namespace));
        }
        for (position, patch) in self.patches.iter().enumerate() {
            if !matched.contains(&position) {
                let wanted = format!("{}/{}", patch.text("/kind"), patch.text("/metadata/name"));
                let kind = patch.text("/kind");
                let name = patch.text("/metadata/name");
                ensure!(
                    !objects
                        .clone()
                        .any(|object| (object.0, object.1) == (kind, name)),
                    "option `patches`: {wanted} is not in the namespace {}",
                    patch.text("/metadata/namespace")
                );
                let known: Vec<_> = objects
                    .map(|(kind, name, _)| format!("{kind}/{name}"))
                    .collect();
                let hint = text::did_you_mean(&wanted, known.iter().map(String::as_str));
                bail!("option `patches`: the charm has no {wanted} to patch{hint}");
            }
        }
        Ok(())
    }
}

impl Patch {
    fn text(&self, pointer: &str) -> &str {
        self.0
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn matches(&self, kind: &str, name: &str, namespace: Option<&str>) -> bool {
        let wanted = self.text("/metadata/namespace");
        self.text("/kind") == kind
            && self.text("/metadata/name") == name
            && (wanted.is_empty() || namespace.is_none_or(|namespace| namespace == wanted))
    }
}

/// Takes a list, a single patch, or several documents.
fn parse_patches(text: &str) -> Result<Vec<Patch>> {
    let documents = yaml::documents(text)?
        .into_iter()
        .flat_map(|document| match document.value {
            Value::Array(items) => items,
            single => vec![single],
        });
    let patches: Vec<_> = documents.map(Patch).collect();
    for (position, patch) in patches.iter().enumerate() {
        let is_aimed = !patch.text("/kind").is_empty() && !patch.text("/metadata/name").is_empty();
        ensure!(
            is_aimed,
            "patch {} needs a kind and a metadata.name",
            position + 1
        );
    }
    Ok(patches)
}

/// Maps merge and null deletes. A list is replaced, unless its items have an identity or only add up.
fn merge(base: &mut Value, patch: Value, field: &str) -> Result<()> {
    let identity = match field {
        "env" | "volumes" | "imagePullSecrets" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        _ => CONTAINER_LISTS.contains(&field).then_some("name"),
    };
    match (base, patch, identity) {
        (base, Value::Object(patch), _) => {
            if !base.is_object() {
                *base = Value::Object(Default::default());
            }
            for (key, value) in patch {
                match value {
                    Value::Null => {
                        if let Some(fields) = base.as_object_mut() {
                            fields.shift_remove(&key);
                        }
                    }
                    value => merge(&mut base[&key], value, &key)?,
                }
            }
        }
        (Value::Array(base), Value::Array(patch), Some(key)) => {
            for item in patch {
                let name = item[key]
                    .as_str()
                    .with_context(|| format!("each of `{field}` needs a {key}"))?
                    .to_owned();
                match base.iter_mut().find(|known| known[key] == name) {
                    Some(known) if CONTAINER_LISTS.contains(&field) => merge(known, item, "")?,
                    // `value` and `valueFrom`, like a volume's sources, exclude each other.
                    Some(known) => *known = item,
                    None if CONTAINER_LISTS.contains(&field) && item["image"].is_null() => {
                        let hint = text::did_you_mean(
                            &name,
                            base.iter().filter_map(|known| known[key].as_str()),
                        );
                        bail!("it has no container `{name}` to patch{hint}");
                    }
                    None => base.push(item),
                }
            }
        }
        (Value::Array(base), Value::Array(patch), None) if field == "tolerations" => {
            base.retain(|known| !patch.contains(known));
            base.extend(patch);
        }
        (base, patch, _) => *base = patch,
    }
    Ok(())
}

/// The image of every container in an object, at any depth, so also in custom resources.
pub fn images_mut(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(images_mut).collect(),
        Value::Object(fields) => {
            let images = fields.iter_mut().map(|(key, value)| {
                match (CONTAINER_LISTS.contains(&key.as_str()), value) {
                    (true, Value::Array(containers)) => {
                        containers.iter_mut().filter_map(image_of).collect()
                    }
                    (_, other) => images_mut(other),
                }
            });
            images.flatten().collect()
        }
        _ => Vec::new(),
    }
}

fn image_of(container: &mut Value) -> Option<&mut String> {
    match container.get_mut("image")? {
        // A custom resource may leave it empty for its controller to fill in.
        Value::String(image) if !image.is_empty() => Some(image),
        _ => None,
    }
}

/// The same image in `registry`, which is a host with an optional port and path. Empty means unchanged.
pub fn rehome(image: &str, registry: &str) -> Result<String> {
    let registry = registry.trim().trim_end_matches('/');
    let parts =
        ImageRef::parse(image).map_err(|error| anyhow!("not an image reference: {error}"))?;
    if registry.is_empty() {
        return Ok(image.to_owned());
    }
    let path = parts
        .registry
        .map_or(image, |host| &image[host.len() + 1..]);
    let is_official =
        matches!(parts.registry, None | Some("docker.io")) && !parts.repository.contains('/');
    let moved = match image.strip_prefix(registry) {
        Some(rest) if rest.starts_with('/') => image.to_owned(),
        _ => format!(
            "{registry}/{}{path}",
            if is_official { "library/" } else { "" }
        ),
    };
    let is_valid = ImageRef::parse(&moved).is_ok_and(|parts| parts.registry.is_some());
    ensure!(
        is_valid,
        "a registry is a host such as mirror.example:5000, with an optional path and no scheme"
    );
    Ok(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_keeps_its_path_in_another_registry() {
        let digest = format!("sha256:{}", "0".repeat(64));
        let cases = [
            ("nginx", "m.example/", "m.example/library/nginx".to_owned()),
            (
                "team/app:1",
                "m.example:5000/site",
                "m.example:5000/site/team/app:1".into(),
            ),
            (
                &format!("quay.io:443/app@{digest}"),
                "m.example",
                format!("m.example/app@{digest}"),
            ),
            (
                "m.example/site/app",
                "m.example/site",
                "m.example/site/app".into(),
            ),
        ];
        for (image, registry, expected) in cases {
            assert_eq!(rehome(image, registry).unwrap(), expected);
        }
        for registry in ["https://m.example", "mirror", "m.example/A B"] {
            assert!(rehome("nginx", registry).is_err(), "{registry}");
        }
    }

    #[test]
    fn patches_merge_by_the_meaning_of_each_list() {
        let cases = "
- [{a: 1, b: {c: 2}}, {a: null, b: {d: 3}, e: {f: null}}, {b: {c: 2, d: 3}, e: {}}]
- [{args: [a]}, {args: [b]}, {args: [b]}]
- [{tolerations: [{key: a}, {key: b}]}, {tolerations: [{key: b}, {key: c}]}, {tolerations: [{key: a}, {key: b}, {key: c}]}]
- - {containers: [{name: a, image: x, env: [{name: K, value: v}]}]}
  - {containers: [{name: a, env: [{name: K, valueFrom: {}}]}, {name: b, image: z}]}
  - {containers: [{name: a, image: x, env: [{name: K, valueFrom: {}}]}, {name: b, image: z}]}
";
        for (mut base, patch, expected) in
            yaml::from_str::<Vec<(Value, Value, Value)>>(cases).unwrap()
        {
            merge(&mut base, patch, "").unwrap();
            assert_eq!(base, expected);
        }
    }
}
