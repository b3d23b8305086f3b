//! The record of what an application has put in the cluster. It holds no manifests.

pub mod children;
mod format;
mod rebuild;
mod secret;

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use secret::{STATE_LABEL, Store, live_owner};

use super::{ObjectId, RemovalPolicy, fields, id::SECRET, planner::Target};
use crate::cluster::Metadata;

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
    /// For the digest of each rendered file, how many objects it gave.
    pub sources: BTreeMap<String, usize>,
    #[serde(with = "format::entries")]
    pub objects: BTreeMap<ObjectId, Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Release {
    pub charm: String,
    pub version: Option<String>,
    pub workload_version: Option<String>,
    /// A digest of all rendered text.
    pub content: String,
    pub applied: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub traits: Traits,
    /// Whether the object did not exist before we applied it.
    pub created: bool,
    /// Absent from the moment the object is recorded until it is known to be applied.
    pub applied: Option<Applied>,
}

/// What we know of an object from its template, and need when the template is not at hand.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Traits {
    /// The version last rendered. It is a hint: any served version reaches the object.
    pub version: String,
    pub plural: String,
    pub step: String,
    /// The step's place in the charm, from 0.
    pub position: usize,
    /// Never deleted.
    pub keep: bool,
    /// Never updated.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub create_only: bool,
    /// The expression that says when it is healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_when: Option<String>,
    /// Deleting it could destroy users' data.
    pub holds_data: bool,
    /// It opts out of Juju's labelling under any policy, by its template or as the CRD of a kept object.
    pub unswept: bool,
    /// A Job that the cluster deletes once it has finished.
    pub expires: bool,
}

/// What we last sent, and what the object then looked like.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Applied {
    pub digest: String,
    /// The digest of the rendered file that gave the object.
    pub source: Option<String>,
    #[serde(flatten)]
    pub seen: Fingerprint,
    /// `replicas` was left to an autoscaler.
    pub autoscaled: bool,
    /// An expiring Job was not seen to succeed, so its vanishing is no success.
    pub failed: bool,
}

/// What changes whenever anyone replaces the object, or edits or removes a field of ours.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Fingerprint {
    pub uid: String,
    generation: Option<i64>,
    fields: Option<String>,
    resource_version: Option<String>,
}

impl Fingerprint {
    /// Whether a run set out to give the object other content, and did not get to it.
    pub fn is_superseded(&self) -> bool {
        self.fields.is_none()
    }

    pub fn of(id: &ObjectId, metadata: &Metadata, manager: &str) -> Self {
        Self {
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            fields: fields::digest_of(metadata, manager),
            resource_version: id.is(SECRET).then(|| metadata.resource_version.clone()),
        }
    }

    /// Whether it is the same object, and nobody has touched a field of ours.
    pub fn has_same_fields(&self, now: &Self) -> bool {
        self.uid == now.uid && self.fields == now.fields
    }

    /// An object on which we hold no fields never matches, as nothing would show its drift.
    pub fn matches(&self, now: &Self) -> bool {
        self == now && self.fields.is_some()
    }
}

impl Entry {
    /// Whether `live` is the object that this entry records, rather than someone's namesake.
    pub fn describes(&self, live: &Metadata, owner: &super::Owner) -> bool {
        owner.has_marked(live)
            || self
                .applied
                .as_ref()
                .is_some_and(|applied| applied.seen.uid == live.uid)
    }

    /// Keeps the entry from standing in for the parsing of a file.
    pub fn forget_source(&mut self) {
        if let Some(applied) = &mut self.applied {
            applied.source = None;
        }
    }
}

impl Inventory {
    /// The objects that the templates have ceased to give.
    pub fn retire_all_but(&mut self, targets: &[Target]) -> Vec<ObjectId> {
        let wanted: HashSet<_> = targets.iter().map(|target| &target.id).collect();
        let retired = self
            .objects
            .iter_mut()
            .filter(|(id, _)| !wanted.contains(id));
        retired
            .map(|(id, entry)| {
                entry.forget_source();
                id.clone()
            })
            .collect()
    }

    pub fn applied(&self, id: &ObjectId) -> Option<&Applied> {
        self.objects.get(id)?.applied.as_ref()
    }

    /// Stops vouching for an object that is about to get other content. Returns whether that is news.
    ///
    /// Our own write may leave the fingerprint as it is. If the run then dies and the change is undone,
    /// the object would pass for unchanged.
    pub fn expect_content(&mut self, id: &ObjectId, digest: &str) -> bool {
        let applied = self
            .objects
            .get_mut(id)
            .and_then(|entry| entry.applied.as_mut());
        applied
            .is_some_and(|applied| applied.digest != digest && applied.seen.fields.take().is_some())
    }
}
