//! One hook's dealings with one container.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{
    client::{Client, Result},
    memory::Memory,
};
use crate::{engine::Problem, state_file::StateFile};

pub struct Visit {
    pub pebble: Client,
    /// What earlier hooks remembered, and this one has added.
    pub memory: Memory,
    /// What was done, such as `restarted web`.
    pub deeds: Vec<String>,
    /// The definition of a command that has failed in this hook, and is not worth a second try.
    pub failed_command: Option<String>,
    pub charm_dir: PathBuf,
    state_file: StateFile,
}

impl Visit {
    /// Reads what is remembered of the container `name`.
    pub fn new(pebble: Client, charm_dir: &Path, name: &str) -> Self {
        let (state_file, memory) = StateFile::open(charm_dir, &format!("container-{name}"));
        Self {
            pebble,
            memory,
            deeds: Vec::new(),
            failed_command: None,
            charm_dir: charm_dir.into(),
            state_file,
        }
    }

    /// Notes a change to the container.
    pub fn did(&mut self, deed: String) {
        self.memory.changed = Some(Timestamp::now());
        self.deeds.push(deed);
    }

    /// Saves the memory, if it has changed.
    pub fn remember(&mut self) -> Result<()> {
        self.state_file
            .save(&self.memory)
            .map_err(Problem::in_charm)
    }
}
