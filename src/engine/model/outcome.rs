//! What became of one object.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Created,
    /// It existed without being ours, and now is.
    Adopted,
    Updated,
    /// Deleted and created again, to change an immutable field.
    Recreated,
    Unchanged,
    /// Not applied, because something before it is not ready.
    Held,
    Failed,
    Deleted,
    Kept,
    /// Left to its other owners.
    Released,
    /// It should be gone, but is not yet.
    Left,
    /// An inspection found that someone changed or removed a field of ours.
    Drifted,
    /// An inspection did not find it.
    Missing,
}

impl Outcome {
    /// Whether the object was written or deleted.
    pub fn is_change(self) -> bool {
        matches!(
            self,
            Self::Created
                | Self::Adopted
                | Self::Updated
                | Self::Recreated
                | Self::Deleted
                | Self::Released
        )
    }

    /// Whether the object was to be applied, and was not.
    pub fn is_unapplied(self) -> bool {
        matches!(self, Self::Held | Self::Failed)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
