//! A Juju secret, as the controller holds it.

use std::{collections::BTreeSet, time::Instant};

use super::record::Bag;

#[derive(Clone, Default)]
pub(super) struct Secret {
    /// A user secret's name, or the label of one that a charm made.
    pub name: String,
    pub uri: String,
    /// The application or unit whose charm made it.
    pub owner: Option<String>,
    pub revisions: Vec<Bag>,
    /// The revisions that were removed, by position in `revisions`.
    pub removed: BTreeSet<usize>,
    /// The revisions whose owner has been told that nobody reads them.
    pub unread: BTreeSet<usize>,
    pub granted_to: BTreeSet<String>,
    /// The relations whose other side may read it, for as long as they last.
    pub granted_on: BTreeSet<usize>,
    /// When its first revision expires.
    pub expires_at: Option<Instant>,
    pub is_gone: bool,
}

impl Secret {
    /// The last part of its URI, as `secret-ids` prints it.
    pub fn id(&self) -> &str {
        id_in(&self.uri)
    }

    /// Whether `uri`, in its short or its long form, names this secret. False once the secret is removed.
    pub fn has_uri(&self, uri: &str) -> bool {
        !self.is_gone && self.id() == id_in(uri)
    }
}

/// Both forms of a URI end in the id.
fn id_in(uri: &str) -> &str {
    uri.rsplit([':', '/']).next().unwrap_or_default()
}
