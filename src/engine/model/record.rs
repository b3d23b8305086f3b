//! What the inventory remembers. These types are its stored form, so their fields keep their names.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ObjectId, Owner, RemovalPolicy, body, fields, marks};
use crate::{
    cluster::{Live, Metadata, Resource, kinds::SECRET},
    redact::traces,
};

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
    pub declared: Declared,
    /// Whether the object did not exist before we applied it.
    pub created: bool,
    /// Absent from the moment the object is recorded until it is known to be applied.
    pub applied: Option<Applied>,
    /// What its pods are annotated with, once a rotation has changed a Secret that they read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotated: Option<String>,
}

/// What we know of an object from its template, and need when the template is not at hand.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Declared {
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
    /// For a Secret or a ConfigMap, a digest of the names of our keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<String>,
    /// Where it held confidential values, unless it is a Secret.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<String>,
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
    pub generation: Option<i64>,
    pub fields: Option<String>,
    pub resource_version: Option<String>,
}

impl Declared {
    /// What an object says of itself, where there is neither a template nor an entry.
    pub fn recovered(kind: &Resource, id: &ObjectId, object: &Metadata) -> Self {
        Self {
            version: kind.version.clone(),
            plural: kind.plural.clone(),
            step: "recovered".into(),
            keep: body::is_kept(object),
            holds_data: id.is_of_data_kind(),
            ..Self::default()
        }
    }

    /// The name of the CRD that would define the object's kind.
    pub fn definition_name(&self, id: &ObjectId) -> String {
        format!("{}.{}", self.plural, id.group)
    }

    /// Whether the object may outlive its application.
    pub fn may_be_kept(&self, policy: RemovalPolicy) -> bool {
        match policy {
            RemovalPolicy::KeepAll => true,
            RemovalPolicy::KeepData => self.keep || self.holds_data,
            RemovalPolicy::DeleteAll => self.keep,
        }
    }
}

impl Fingerprint {
    /// Whether a run set out to give the object other content, and did not get to it.
    pub fn is_superseded(&self) -> bool {
        self.fields.is_none()
    }

    /// Marks the object as about to get other content. Returns whether it was not marked already.
    pub fn supersede(&mut self) -> bool {
        self.fields.take().is_some()
    }

    /// Takes the fingerprint of `manager`'s fields. Only a Secret's includes the resourceVersion.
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

    /// Whether nothing has changed. Never so if we hold no fields, as nothing would show the object's drift.
    pub fn matches(&self, now: &Self) -> bool {
        self == now && self.fields.is_some()
    }
}

impl Entry {
    /// Makes an entry for a live object that no stored inventory lists. `manager` is whose fields count.
    pub fn of_live(kind: &Resource, live: &Metadata, id: &ObjectId, manager: &str) -> Self {
        let applied = Applied {
            digest: live
                .annotations
                .get(marks::DIGEST)
                .cloned()
                .unwrap_or_default(),
            seen: Fingerprint::of(id, live, manager),
            ..Applied::default()
        };
        Self {
            declared: Declared::recovered(kind, id, live),
            created: true,
            applied: Some(applied),
            rotated: None,
        }
    }

    /// Whether `live` is the object that this entry records, rather than someone's namesake.
    pub fn describes(&self, live: &Metadata, owner: &Owner) -> bool {
        owner.has_marked(live)
            || self
                .applied
                .as_ref()
                .is_some_and(|applied| applied.seen.uid == live.uid)
    }

    /// Learns the confidential values that we left in the object, from what it holds now.
    pub fn learn_secrets_in(&self, live: &Live) {
        if let Some(applied) = self
            .applied
            .as_ref()
            .filter(|applied| !applied.traces.is_empty())
        {
            traces::follow(&applied.traces, &live.to_json());
        }
    }

    /// Keeps the entry from standing in for the parsing of a file.
    pub fn forget_source(&mut self) {
        if let Some(applied) = &mut self.applied {
            applied.source = None;
        }
    }
}
