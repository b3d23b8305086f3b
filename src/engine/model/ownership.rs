//! Whose an object or a field is: ours, a predecessor's, or someone else's.
//!
//! Someone else's data is never overwritten, hidden, repaired away or deleted unasked. Whatever writes or
//! deletes asks here. The evidence is on the live object, so a lost inventory changes no verdict.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Entry, ObjectId, Owner, digest, fields, marks};
use crate::{
    cluster::{
        FieldsEntry, Metadata,
        kinds::{CONFIG_MAP, CRD, SECRET},
    },
    helm,
};

#[derive(PartialEq)]
pub enum Whose {
    Ours,
    /// The tool or the charm that this application replaces made it.
    Predecessor,
    /// Another application would change or delete it. The text names that one.
    Claimed(String),
    /// It was there before us, and no application claims it. Its fields may still be someone's data.
    Unclaimed,
}

/// What an application knows of those that came before it.
pub struct Ownership<'a> {
    pub owner: &'a Owner,
    /// The charm's `previous-managers`.
    pub previous: Vec<String>,
    /// The name under which the charm's chart was released, if it was made from one.
    pub helm_release: Option<String>,
}

impl Ownership<'_> {
    /// The verdict on a whole object.
    pub fn of_object(&self, live: &Metadata) -> Whose {
        if self.owner.has_marked(live) {
            return Whose::Ours;
        }
        let by_labels = [self.by_helms_marks(live), self.by_jujus_labels(live)];
        let mut verdict = Whose::Unclaimed;
        for whose in by_labels.into_iter().flatten() {
            if whose != Whose::Predecessor {
                return whose;
            }
            verdict = whose;
        }
        let wrote_content =
            |entry: &FieldsEntry| self.previous.contains(&entry.manager) && holds_content(entry);
        if live.managed_fields.iter().any(wrote_content) || self.was_made_by_a_predecessor(live) {
            return Whose::Predecessor;
        }
        verdict
    }

    /// Whether what `manager` set is someone else's. Other kubecharm applications have rules of their own.
    pub fn is_stranger(&self, manager: &str) -> bool {
        !is_kubecharms(manager) && !self.previous.iter().any(|previous| previous == manager)
    }

    /// Whether `manager` is a person at `kubectl`, and no predecessor. A predecessor's object may have managers
    /// of its own that the charm does not list, and programs keep their workings in ours, so there only these count.
    pub fn is_a_strange_person(&self, manager: &str) -> bool {
        is_a_person(manager) && self.is_stranger(manager)
    }

    /// Whether what `manager` set on an object with this verdict is someone else's.
    pub fn is_stranger_on(&self, whose: &Whose, manager: &str) -> bool {
        match whose {
            Whose::Predecessor => self.is_a_strange_person(manager),
            _ => self.is_stranger(manager),
        }
    }

    /// Whether a previous manager created the object, so that it is as much ours as one that we created.
    /// That shows only while its entry has the time of the creation, and no other entry has.
    pub fn was_made_by_a_predecessor(&self, live: &Metadata) -> bool {
        let creation = live.creation_timestamp.map(|time| time.to_string());
        let entries = live.managed_fields.iter();
        let first: Vec<_> = entries.filter(|entry| entry.time == creation).collect();
        !first.is_empty()
            && first
                .iter()
                .all(|entry| self.previous.contains(&entry.manager))
    }

    fn by_helms_marks(&self, live: &Metadata) -> Option<Whose> {
        let release = live.annotations.get(helm::RELEASE_NAME)?;
        let namespace = live.annotations.get(helm::RELEASE_NAMESPACE);
        let namespace = namespace.unwrap_or(&self.owner.namespace);
        let has_our_name =
            *release == self.owner.app || Some(release) == self.helm_release.as_ref();
        Some(if has_our_name && *namespace == self.owner.namespace {
            Whose::Predecessor
        } else {
            Whose::Claimed(format!("the Helm release {release} in {namespace}"))
        })
    }

    fn by_jujus_labels(&self, live: &Metadata) -> Option<Whose> {
        // What Juju itself makes for an application has only the second label.
        let is_jujus = live.label(marks::MANAGED_BY) == Some("juju");
        let app = live
            .label(marks::JUJU_CREATED_BY)
            .or(live.label(marks::APP_NAME).filter(|_| is_jujus))?;
        let other_model = live
            .label(marks::JUJU_MODEL)
            .filter(|model| live.namespace.is_none() && !self.owner.is_in_model(model));
        Some(match other_model {
            Some(model) => Whose::Claimed(format!("the Juju application {app} in {model}")),
            None if app == self.owner.app => Whose::Predecessor,
            None => Whose::Claimed(format!("the Juju application {app}")),
        })
    }
}

/// Whether objects of this kind are themselves data, so that overwriting a field can lose some.
pub fn is_data(id: &ObjectId) -> bool {
    id.has_keys() || id.is_custom()
}

/// The stranger whose data an object held before it came to bear our mark. By now a predecessor holds no
/// field, as we have inherited them.
pub fn author_of_data<'m>(id: &ObjectId, live: &'m Metadata) -> Option<&'m str> {
    let holds_data = |entry: &FieldsEntry| match id.group_kind() {
        SECRET | CONFIG_MAP => !keys_of(entry).is_empty(),
        // Only its author sets the group. Others add a `caBundle` at most.
        CRD => !entry.fields()["f:spec"]["f:group"].is_null(),
        _ => id.is_custom() && holds_content(entry),
    };
    let mut entries = live.managed_fields.iter();
    let author = entries.find(|entry| !is_kubecharms(&entry.manager) && holds_data(entry))?;
    Some(&author.manager)
}

/// Whose data would go with a recorded object. On one that we created, that is only a key which a person has
/// added. A program's keys are its workings, such as the certificate that an operator puts in our Secret.
pub fn loser_by_deletion<'m>(
    id: &ObjectId,
    entry: &Entry,
    live: &'m Metadata,
    our_manager: &str,
) -> Option<&'m str> {
    if !entry.created {
        return author_of_data(id, live);
    }
    let ours = entry.applied.as_ref()?.keys.as_ref()?;
    let mut entries = live.managed_fields.iter();
    let person = entries.find(|entry| is_a_person(&entry.manager) && !keys_of(entry).is_empty())?;
    // Whoever edits a key of ours takes it over, which leaves the names as they were.
    let is_counted = |manager: &str| manager == our_manager || is_a_person(manager);
    (digest_of_keys(live, is_counted) != *ours).then_some(&person.manager)
}

/// Who holds a key of a Secret or a ConfigMap that we do not hold.
pub fn holder_of_other_keys<'m>(live: &'m Metadata, our_manager: &str) -> Option<&'m str> {
    let ours = fields::applied_by(live, our_manager)
        .map(keys_of)
        .unwrap_or_default();
    let mut entries = live.managed_fields.iter();
    Some(
        &entries
            .find(|entry| !keys_of(entry).is_subset(&ours))?
            .manager,
    )
}

/// A short digest of the names of the keys that some managers hold.
pub fn digest_of_keys(live: &Metadata, is_counted: impl Fn(&str) -> bool) -> String {
    let entries = live
        .managed_fields
        .iter()
        .filter(|entry| is_counted(&entry.manager));
    let keys: BTreeSet<_> = entries.flat_map(keys_of).collect();
    digest(keys.iter().map(String::as_bytes))[..6].to_owned()
}

fn is_kubecharms(manager: &str) -> bool {
    manager.starts_with(marks::PLAIN_MANAGER)
}

fn is_a_person(manager: &str) -> bool {
    manager.starts_with("kubectl")
}

fn keys_of(entry: &FieldsEntry) -> BTreeSet<String> {
    let set = fields::set_of(entry);
    let maps = ["f:data", "f:binaryData"].map(|map| set[map].as_object());
    let keys = maps.into_iter().flatten().flat_map(|map| map.keys());
    keys.filter(|key| *key != ".").cloned().collect()
}

/// Whether the entry has more than metadata and a status.
fn holds_content(entry: &FieldsEntry) -> bool {
    let Value::Object(set) = entry.fields() else {
        return false;
    };
    let mut names = set.keys();
    entry.subresource.is_empty() && names.any(|name| name != "f:metadata" && name != "f:status")
}
