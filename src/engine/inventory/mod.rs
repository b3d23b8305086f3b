//! The record of what an application has put in the cluster. It holds no manifests.
//!
//! A [`Store`] loads an [`Inventory`] from a Secret, or for a controller's parent from its children.
//! A run changes it in memory and saves it. One that is lost or restored is rebuilt from the objects' marks,
//! and a `copy` in another namespace is another application's.
//!
//! An object is recorded before it is created and forgotten only once it is gone, so a kill at any
//! moment orphans nothing. A save fails if anyone else has written since the load, and nothing is
//! deleted without [`Store::fence`].

pub mod children;
mod copy;
mod format;
mod learn_secrets;
pub mod options;
pub mod others;
mod rebuild;
mod secret;
mod store;

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
pub use learn_secrets::learn_secrets;
pub use secret::{create_namespace, create_with_namespace};
use serde::{Deserialize, Serialize};
pub use store::Store;

use crate::engine::model::{Applied, Entry, ObjectId, Release, RemovalPolicy, Target};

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
    /// The options that the command line last gave, masked and cut short.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
    /// For the digest of each rendered file, how many objects it gave.
    pub sources: BTreeMap<String, usize>,
    /// For each dropped Namespace that stays, an object that keeps it. Finding one takes a list of every kind.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub strangers: BTreeMap<String, ObjectId>,
    #[serde(with = "format::entries")]
    pub objects: BTreeMap<ObjectId, Entry>,
}

impl Inventory {
    pub fn ids(&self) -> Vec<ObjectId> {
        self.objects.keys().cloned().collect()
    }

    /// The objects that the templates have ceased to give.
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

    pub fn applied(&self, id: &ObjectId) -> Option<&Applied> {
        self.objects.get(id)?.applied.as_ref()
    }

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
