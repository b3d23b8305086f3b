//! An object that should exist, as a run sees it.

use std::cmp::Ordering;

use serde_json::Value;
use tokio::time::Instant;

use super::{Declared, Entry, ObjectId, Problem, Result};
use crate::cluster::{Live, Metadata, View};

pub struct Target {
    pub id: ObjectId,
    pub declared: Declared,
    /// The digest of `body`.
    pub digest: String,
    /// The digest of the rendered file that gave it.
    pub source: String,
    /// That file's name.
    pub file: String,
    /// What to send. It is absent while the inventory vouches for the file, which saves parsing it.
    pub body: Option<Value>,
    /// The object as last read or written.
    pub live: Option<Live>,
    pub past: Past,
    /// Whether it has to be applied.
    pub due: bool,
    /// When it turned healthy, if it was waited for.
    pub healthy_at: Option<Instant>,
}

/// What the inventory and the live object tell of how it came to be as it is.
#[derive(Clone, Copy, Default)]
pub struct Past {
    /// We or a predecessor created it, or we are about to.
    pub created: bool,
    /// We have given it this very content before, so whatever differs now is drift.
    pub had_this_content: bool,
    /// Someone has edited or removed a field of ours since we applied it.
    pub was_edited: bool,
    /// A person has added a key to a Secret or a ConfigMap that we created.
    pub has_added_keys: bool,
    /// An object of its kind that awaits pruning has a status, so this one is to get one too.
    pub expects_status: bool,
}

impl Target {
    /// The object as the inventory has it.
    pub fn recorded(id: &ObjectId, entry: &Entry) -> Self {
        let applied = entry.applied.clone().unwrap_or_default();
        Self {
            id: id.clone(),
            declared: entry.declared.clone(),
            digest: applied.digest,
            source: applied.source.unwrap_or_default(),
            file: String::new(),
            body: None,
            live: None,
            past: Past::default(),
            due: true,
            healthy_at: None,
        }
    }

    /// The metadata as last read or written. `None` if the object is absent or has not been read.
    pub fn live_metadata(&self) -> Option<&Metadata> {
        Some(&self.live.as_ref()?.metadata)
    }

    /// How much of the object its health depends on.
    pub fn view(&self) -> View {
        if self.declared.ready_when.is_some() {
            View::Whole
        } else {
            self.id.view()
        }
    }

    /// Whether it exists and may not be updated.
    pub fn is_settled(&self) -> bool {
        self.declared.create_only && self.live.is_some()
    }

    /// Whether it is to be given the content of its template.
    pub fn awaits_content(&self) -> bool {
        self.due && !self.is_settled()
    }

    /// Whether neither the cluster nor the charm defines its kind, so that its identity is a guess.
    pub fn is_unresolved(&self) -> bool {
        self.declared.plural.is_empty()
    }

    /// Compares targets in the order of applying: by step, then by tier, then by identity.
    pub fn order(a: &Self, b: &Self) -> Ordering {
        let by_step = a.declared.position.cmp(&b.declared.position);
        let by_tier = a.id.tier().cmp(&b.id.tier());
        by_step.then(by_tier).then_with(|| a.id.cmp(&b.id))
    }
}

/// The target's body. Fails if its file was not parsed, which that of a due target always is.
pub fn body_of(target: &Target) -> Result<&Value> {
    target
        .body
        .as_ref()
        .ok_or_else(|| Problem::blocked("the inventory disagrees with its template"))
}
