//! What an inventory holds.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    charm::Spec,
    engine::model::{Applied, Entry, ObjectId, Release, RemovalPolicy, Shown, Target},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Inventory {
    /// Whether the application is removed, and the inventory only lists what was kept.
    pub torn_down: bool,
    pub under_juju: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    pub policy: RemovalPolicy,
    /// When an object was last written or deleted.
    pub changed: Option<Timestamp>,
    /// What was last applied whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    #[serde(flatten)]
    pub given: Shown,
    /// The name of each generated value that was ever in use, and whether it still is.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub generated: BTreeMap<String, bool>,
    /// Whether it was rebuilt since `generated` was last noted, so that any value may have been in use.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub generated_unknown: bool,
    /// The ids of the relations that have been ready since the last prune, or were then.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ready_relations: BTreeSet<String>,
    /// For the digest of each rendered file, how many objects it gave.
    pub sources: BTreeMap<String, usize>,
    /// For each dropped Namespace that stays, an object that keeps it. Finding one takes a list of every kind.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub strangers: BTreeMap<String, ObjectId>,
    /// What a prune found absent, and when it last found any.
    #[serde(with = "entries", skip_serializing_if = "BTreeMap::is_empty")]
    pub strays: BTreeMap<ObjectId, Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strays_noted: Option<Timestamp>,
    #[serde(with = "entries")]
    pub objects: BTreeMap<ObjectId, Entry>,
}

impl Inventory {
    /// The identity of every recorded object, sorted.
    pub fn ids(&self) -> Vec<ObjectId> {
        self.objects.keys().cloned().collect()
    }

    /// Returns the recorded objects that are not among `targets`, and forgets which files gave them.
    pub fn retire_all_but(&mut self, targets: &[Target]) -> Vec<ObjectId> {
        let wanted: HashSet<_> = targets.iter().map(|target| &target.id).collect();
        let mut retired = Vec::new();
        for (id, entry) in &mut self.objects {
            if !wanted.contains(id) {
                entry.forget_source();
                retired.push(id.clone());
            }
        }
        retired
    }

    /// Notes which generated values the charm uses. Returns whether any is new.
    pub fn note_generated(&mut self, spec: &Spec) -> bool {
        let known = self.generated.len();
        self.generated_unknown = false;
        self.generated
            .values_mut()
            .for_each(|is_in_use| *is_in_use = false);
        self.generated
            .extend(spec.generated.keys().map(|name| (name.clone(), true)));
        self.generated.len() > known
    }

    /// What was last applied to the object. `None` if it is not recorded, or not known to be applied.
    pub fn applied(&self, id: &ObjectId) -> Option<&Applied> {
        self.objects.get(id)?.applied.as_ref()
    }

    /// The same record as [`Self::applied`] gives, for changing it.
    pub fn applied_mut(&mut self, id: &ObjectId) -> Option<&mut Applied> {
        self.objects.get_mut(id)?.applied.as_mut()
    }

    /// Stops vouching for an object that is about to get other content. Returns whether that is news.
    ///
    /// Our own write may leave the fingerprint as it is. If the run then dies and the change is undone,
    /// the object would pass for unchanged.
    pub fn expect_content(&mut self, id: &ObjectId, digest: &str) -> bool {
        match self.applied_mut(id) {
            Some(applied) if applied.digest != digest => applied.seen.supersede(),
            _ => false,
        }
    }
}

/// JSON has no structured keys, so the objects are stored as a list of `[identity, entry]` pairs.
mod entries {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serializer};

    use crate::engine::model::{Entry, ObjectId};

    /// Writes the map as a list of pairs.
    pub fn serialize<S: Serializer>(
        objects: &BTreeMap<ObjectId, Entry>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(objects)
    }

    /// Reads a list of pairs into the map.
    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<BTreeMap<ObjectId, Entry>, D::Error> {
        Vec::deserialize(from).map(BTreeMap::from_iter)
    }
}
