//! What changes an object after its template has given it.
//!
//! First come the author's `patch`es, then the operator's, then the operator's `images`, and last the
//! registry. A patch or an image that matches nothing is an error.

pub(super) mod images;
pub(super) mod merge;
mod patch;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

pub use self::images::{images_in, repository_of};
use self::{images::Replacements, patch::Patch};
use super::{CREATE_ONLY, KEEP, Manifest, RenderedFile, manifest::Identity};
use crate::charm::{Config, Override, rehome};

#[derive(Clone, Default)]
pub struct Overrides {
    registry: Option<String>,
    images: Replacements,
    patches: Vec<Patch>,
    /// The positions of the patches, by the name that they pick. Those for every workload have none.
    by_name: HashMap<String, Vec<usize>>,
    decoration: Decoration,
    /// A digest of all their text, on which every object's body then depends.
    pub fingerprint: String,
}

/// What a controller adds to every object of a component.
#[derive(Clone, Debug, Default)]
pub struct Decoration {
    pub labels: BTreeMap<String, String>,
    pub keep_kinds: Vec<String>,
    pub create_only_kinds: Vec<String>,
}

/// The patches, by position, and the images, by repository, that have met an object.
#[derive(Default)]
struct Matched {
    patches: BTreeSet<usize>,
    images: BTreeSet<String>,
}

impl Overrides {
    /// Parses the options that the charm has `offered`, and ignores the others. An error names its option.
    pub fn new(offered: &[Override], config: &Config, decoration: &Decoration) -> Result<Self> {
        let option = |wanted: Override| {
            let text = config.get(wanted.option())?.as_str()?;
            (offered.contains(&wanted) && !text.trim().is_empty()).then_some(text)
        };
        let registry = option(Override::ImageRegistry).map(str::trim);
        if let Some(registry) = registry {
            rehome("probe", registry).context("option `image-registry`")?;
        }
        let images = option(Override::Images).unwrap_or_default();
        let patches = option(Override::Patches).unwrap_or_default();
        let mut overrides = Self {
            registry: registry.map(str::to_owned),
            images: Replacements::parse(images).context("option `images`")?,
            decoration: decoration.clone(),
            ..Self::default()
        };
        overrides.add_to_fingerprint(&format!("{registry:?} {images:?} {decoration:?}"));
        overrides.put_first(patches, "option `patches`")?;
        Ok(overrides)
    }

    /// Adds the patches in `text`, to be merged before those that are there. `origin` is for errors.
    pub fn put_first(&mut self, text: &str, origin: &str) -> Result<()> {
        let patches = Patch::all_in(text, origin).with_context(|| origin.to_owned())?;
        self.patches.splice(..0, patches);
        self.by_name.clear();
        for (position, patch) in self.patches.iter().enumerate() {
            let positions = self.by_name.entry(patch.name().to_owned()).or_default();
            positions.push(position);
        }
        self.add_to_fingerprint(text);
        Ok(())
    }

    fn add_to_fingerprint(&mut self, text: &str) {
        self.fingerprint = hex::encode(Sha256::digest(format!("{} {text}", self.fingerprint)));
    }

    /// The objects as the overrides make them, less those that a patch deletes.
    pub fn apply(&self, manifests: Vec<Manifest>, namespace: &str) -> Result<Vec<Manifest>> {
        let mut changed = Vec::new();
        for manifest in manifests {
            changed.extend(self.change(manifest, namespace, &mut Matched::default())?);
        }
        Ok(changed)
    }

    fn change(
        &self,
        mut manifest: Manifest,
        default_namespace: &str,
        matched: &mut Matched,
    ) -> Result<Option<Manifest>> {
        let namespace = manifest.namespace().unwrap_or(default_namespace);
        let positions = self.picking((manifest.kind(), manifest.name(), Some(namespace)));
        matched.patches.extend(&positions);
        let object = format!("{}/{}", manifest.kind(), manifest.name());
        for position in positions {
            let patch = &self.patches[position];
            if patch.deletes() {
                return Ok(None);
            }
            patch
                .merge_into(&mut manifest)
                .with_context(|| format!("{}: {object}", patch.origin))?;
        }
        self.decorate(&mut manifest);
        matched
            .images
            .extend(self.images.apply(&mut manifest.object));
        if let Some(registry) = &self.registry {
            images::move_all(&mut manifest.object, registry).context(object)?;
        }
        Ok(Some(manifest))
    }

    fn decorate(&self, manifest: &mut Manifest) {
        let Decoration {
            labels,
            keep_kinds,
            create_only_kinds,
        } = &self.decoration;
        let kind = manifest.kind().to_owned();
        let metadata = &mut manifest.object["metadata"];
        for (key, value) in labels {
            metadata["labels"][key] = value.as_str().into();
        }
        for (annotation, kinds) in [(KEEP, keep_kinds), (CREATE_ONLY, create_only_kinds)] {
            if kinds.contains(&kind) {
                metadata["annotations"][annotation] = "true".into();
            }
        }
    }

    /// The positions of the patches that pick an object, in order.
    fn picking(&self, object: Identity) -> Vec<usize> {
        let (_, name, _) = object;
        let lists = [name, ""]
            .into_iter()
            .filter_map(|key| self.by_name.get(key));
        let mut positions: Vec<_> = lists.flatten().copied().collect();
        positions.retain(|position| self.patches[*position].picks(object));
        positions.sort_unstable();
        positions
    }

    /// Fails if a patch or an image matches nothing. `objects` are those that all the `files` give.
    pub fn check_matched(
        &self,
        objects: &[Identity],
        files: &[&RenderedFile],
        namespace: &str,
    ) -> Result<()> {
        if let Some(first) = self.unmatched(objects, files, namespace)?.first() {
            bail!("{first}");
        }
        Ok(())
    }

    /// What is wrong with each patch and each image that matches nothing.
    pub fn unmatched(
        &self,
        objects: &[Identity],
        files: &[&RenderedFile],
        namespace: &str,
    ) -> Result<Vec<String>> {
        let mut matched = Matched::default();
        for object in objects {
            matched.patches.extend(self.picking(*object));
        }
        // Images and deleted objects show only in the files. Small ones first: the large are CRDs.
        let mut files = files.to_vec();
        files.sort_by_key(|file| file.text.len());
        let mut known_images = BTreeSet::new();
        for file in files {
            if matched.patches.len() == self.patches.len()
                && matched.images.len() == self.images.len()
            {
                break;
            }
            for manifest in file.manifests()? {
                known_images.extend(images_in(&manifest.object));
                self.change(manifest, namespace, &mut matched)?;
            }
        }
        let mut complaints = Vec::new();
        for (position, patch) in self.patches.iter().enumerate() {
            if !matched.patches.contains(&position) {
                complaints.push(format!(
                    "{}: {}",
                    patch.origin,
                    patch.why_unmatched(objects)
                ));
            }
        }
        for complaint in self.images.unmatched(&matched.images, &known_images) {
            complaints.push(format!("option `images`: {complaint}"));
        }
        Ok(complaints)
    }
}
