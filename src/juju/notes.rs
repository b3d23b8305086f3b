//! What one hook has learnt and Juju will not tell the next.
//!
//! The notes lie in the charm's folder, so they last as long as the pod. Nothing that has to outlive
//! the pod belongs here.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

const FILE: &str = ".kubecharm-notes.json";

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Notes {
    /// This unit is on its way out, although `goal-state` may not say so yet.
    pub is_leaving: bool,
    /// From `install` until `start`.
    pub is_starting: bool,
    /// The relations that are older than this unit, until their units have joined it.
    pub unjoined: Vec<String>,
}

/// The notes as they are on disk.
pub struct Notebook {
    path: PathBuf,
    saved: Notes,
}

impl Notebook {
    pub fn open(charm_dir: &Path) -> (Self, Notes) {
        let path = charm_dir.join(FILE);
        let content = fs::read(&path).unwrap_or_default();
        let saved: Notes = serde_json::from_slice(&content).unwrap_or_default();
        let notes = saved.clone();
        (Self { path, saved }, notes)
    }

    pub fn save(&self, notes: &Notes) {
        if *notes == self.saved {
            return;
        }
        let content = serde_json::to_vec(notes).unwrap_or_default();
        if let Err(error) = fs::write(&self.path, content) {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
    }
}
