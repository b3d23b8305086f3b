//! What a unit has to remember about itself, as Juju will not say it again.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::tools::{self, ToolError};
use crate::state_file::StateFile;

const NAME: &str = "unit";
const PAUSED: &str = "kubecharm-paused";

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Notes {
    /// This unit is on its way out, although `goal-state` may not say so yet.
    pub is_leaving: bool,
    /// True from `install` until `start`, for a charm that reads relations.
    pub is_starting: bool,
    /// The relations that are older than this unit, until their units have joined it.
    pub unjoined: Vec<String>,
    /// Whether the application had other units at `install`, which are then to join as peers.
    pub has_fellows: bool,
    /// The CRDs of an earlier charm are out of the reach of Juju's clean-up.
    pub has_shielded: bool,
    /// An earlier charm or revision may have left ports, and they have yet to be dealt with.
    pub are_ports_due: bool,
    /// The pause of a charm that is not trusted, and so has no inventory in which to note it.
    pub is_paused: bool,
    /// What Juju last gave as the pod's address. It cannot say while a relation is being forced out.
    pub address: Option<String>,
    /// The version of the generated values that this unit last told the others of.
    pub announced: String,
    /// What an earlier revision published, and this one does not, is withdrawn.
    pub has_withdrawn: bool,
    /// The relations on which the last hook granted a secret, which Juju may have refused afterwards.
    pub grants: Vec<String>,
}

impl Notes {
    /// The notes that this pod's earlier hooks left, or the defaults if there are none.
    pub fn read(charm_dir: &Path) -> Self {
        StateFile::open(charm_dir, NAME).1
    }

    /// Reads the notes afresh, applies `change`, and saves them.
    pub fn change(charm_dir: &Path, change: impl FnOnce(&mut Self)) {
        let mut notes = Self::read(charm_dir);
        change(&mut notes);
        notes.write(charm_dir);
    }

    /// Pauses or resumes this unit alone. The unit's state keeps that for its next pod.
    pub fn set_pause(charm_dir: &Path, is_paused: bool) -> Result<(), ToolError> {
        if Self::read(charm_dir).is_paused != is_paused {
            tools::state_set(PAUSED, &is_paused.to_string())?;
            Self::change(charm_dir, |notes| notes.is_paused = is_paused);
        }
        Ok(())
    }

    /// Takes over the pause of an earlier pod.
    pub fn recall_pause(&mut self) {
        self.is_paused |= tools::state_get(PAUSED).is_ok_and(|state| state == "true");
    }

    /// Saves the notes for later hooks. A failure is only logged.
    pub fn write(&self, charm_dir: &Path) {
        let (mut state_file, _) = StateFile::open::<Self>(charm_dir, NAME);
        if let Err(error) = state_file.save(self) {
            tracing::warn!("{error:#}");
        }
    }
}
