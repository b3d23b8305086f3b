//! Taking over the fields of a predecessor, so that one which the templates dropped really goes.
//!
//! Forcing takes only the fields that we send. The rest would stay the old manager's for ever.

use std::{collections::HashSet, sync::Mutex};

use serde_json::{Value, json, value::to_raw_value};

use crate::{
    cluster::{
        FieldsEntry, Metadata,
        kinds::{NAMESPACE, SECRET},
        version_of,
    },
    engine::model::{ObjectId, Owner, Ownership, Target, Whose, body, fields, marks},
    helm,
    render::is_of_the_chart,
};

/// Whose fields an application inherits on one object.
pub struct Takeover<'a> {
    pub ownership: Ownership<'a>,
    /// Whether we are the heir of kubecharm applications that have left.
    pub succeeds_applications: bool,
    /// Whether the user has asked for this run to take over what is someone else's.
    pub is_asked_for: bool,
    /// The objects that this run would have refused, had the user not asked.
    pub waived: Mutex<HashSet<ObjectId>>,
    /// What has been said already, as many objects give the same advice.
    pub said: Mutex<HashSet<String>>,
}

impl Takeover<'_> {
    /// Whether one of the charm's previous managers holds fields on the target.
    pub fn is_pending(&self, target: &Target, live: &Metadata) -> bool {
        live.managed_fields
            .iter()
            .any(|entry| self.is_previous(entry) && is_comparable(entry, target))
    }

    /// Notes that the user's request covers a refusal of this object.
    pub fn waive(&self, id: &ObjectId) {
        if let Ok(mut waived) = self.waived.lock() {
            waived.insert(id.clone());
        }
    }

    /// Whether the user has asked for strangers' fields on this object to go. A request answers the refusal that
    /// the user saw, and one that comes before any write names no other object.
    pub fn is_asked_of(&self, id: &ObjectId) -> bool {
        let waived = self.waived.lock();
        self.is_asked_for && waived.is_ok_and(|waived| waived.is_empty() || waived.contains(id))
    }

    fn is_previous(&self, entry: &FieldsEntry) -> bool {
        entry.manager == marks::REPAIR_MANAGER || self.ownership.previous.contains(&entry.manager)
    }

    /// Warns, once each, of a Helm release or another manager that still has a hold on an adopted object.
    pub fn advise(&self, target: &Target, body: &Value, live: &Metadata) {
        if let Some(release) = live.annotations.get(helm::RELEASE_NAME)
            && let Some(namespace) = live.annotations.get(helm::RELEASE_NAMESPACE)
            // Helm is made to forget the release that a chart succeeds.
            && !(is_of_the_chart(&target.file) && self.ownership.of_object(live) == Whose::Predecessor)
            && self.is_news(release)
        {
            tracing::warn!(
                "`helm uninstall {release}` would delete objects that are now this application's. Have Helm \
                 forget the release: kubectl -n {namespace} delete secret -l owner=helm,name={release}"
            );
        }
        // Whoever made the application's own namespace is no predecessor.
        if target.id.is(NAMESPACE) && target.id.name == self.ownership.owner.namespace {
            return;
        }
        for entry in &live.managed_fields {
            if self.ownership.is_stranger(&entry.manager)
                && !entry.manager.starts_with("kube-")
                && entry.subresource.is_empty()
                && without_what_others_fill_in(entry.fields(), target, body) != json!({})
                && self.is_news(&format!("manager {}", entry.manager))
            {
                tracing::warn!(
                    "{}: `{}` keeps the fields that the template lacks; if this charm replaces it, \
                     list it under `previous-managers`",
                    target.id,
                    entry.manager
                );
            }
        }
    }

    fn is_news(&self, subject: &str) -> bool {
        let said = self.said.lock();
        said.is_ok_and(|mut said| said.insert(subject.to_owned()))
    }

    /// The `managedFields` that make us the heir of previous managers, and of every kubecharm
    /// application that is not among the live `others`. `None` if there is nothing to inherit.
    pub fn inheritance(
        &self,
        target: &Target,
        body: &Value,
        live: &Metadata,
        others: &[Owner],
    ) -> Option<Vec<FieldsEntry>> {
        let is_predecessor = |entry: &FieldsEntry| {
            let has_left = self.succeeds_applications
                && self.ownership.owner.is_other_manager(&entry.manager)
                && others.iter().all(|other| other.manager != entry.manager);
            (has_left || self.is_previous(entry)) && is_comparable(entry, target)
        };
        let (inherited, mut entries): (Vec<_>, Vec<_>) = live
            .managed_fields
            .iter()
            .cloned()
            .partition(is_predecessor);
        let mut heir = FieldsEntry {
            manager: self.ownership.owner.manager.clone(),
            operation: "Apply".into(),
            ..inherited.first()?.clone()
        };
        let mut set = json!({});
        for entry in inherited {
            fields::unite(
                &mut set,
                without_what_others_fill_in(entry.fields(), target, body),
            );
        }
        if let Some(at) = entries
            .iter()
            .position(|entry| entry.is_applied_by(&self.ownership.owner.manager))
        {
            // Sets of different versions cannot be merged. After this apply ours will match.
            let ours = entries.remove(at);
            if !is_comparable(&ours, target) {
                return None;
            }
            fields::unite(&mut set, ours.fields());
        }
        heir.fields_v1 = to_raw_value(&set).ok();
        entries.push(heir);
        Some(entries)
    }
}

fn is_comparable(entry: &FieldsEntry, target: &Target) -> bool {
    entry.subresource.is_empty() && version_of(&entry.api_version) == target.declared.version
}

/// Drops from `set` what others fill in. Inheriting it unsent would delete certificates and aggregated rules.
fn without_what_others_fill_in(mut set: Value, target: &Target, body: &Value) -> Value {
    body::remove(&mut set, "f:status");
    if target.id.is(SECRET) {
        body::remove(&mut set, "f:data");
    }
    if body::is_aggregated(&target.id, body) {
        body::remove(&mut set, "f:rules");
    }
    remove_at_any_depth(&mut set, "f:caBundle");
    set
}

fn remove_at_any_depth(set: &mut Value, field: &str) {
    let Some(members) = set.as_object_mut() else {
        return;
    };
    members.shift_remove(field);
    // A parent left without children would read as a claim on the parent itself.
    members.retain(|_, child| {
        let was_leaf = *child == json!({});
        remove_at_any_depth(child, field);
        was_leaf || *child != json!({})
    });
}
