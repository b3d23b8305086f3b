//! Small JSON files in which a hook leaves what the next cannot ask anyone for.
//!
//! A state file lies in the charm's folder, so it lasts as long as the pod, as the containers' own state does.
//! Nothing that has to outlive the pod belongs in one.

use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

pub struct StateFile {
    path: PathBuf,
    saved: Vec<u8>,
}

impl StateFile {
    /// Opens `.kubecharm-NAME.json` and returns its content too: the default if it is missing or damaged.
    pub fn open<T: Default + Serialize + DeserializeOwned>(
        charm_dir: &Path,
        name: &str,
    ) -> (Self, T) {
        let path = charm_dir.join(format!(".kubecharm-{name}.json"));
        let content = fs::read(&path).unwrap_or_default();
        let notes: T = serde_json::from_slice(&content).unwrap_or_default();
        let saved = serde_json::to_vec(&notes).unwrap_or_default();
        (Self { path, saved }, notes)
    }

    /// Writes `notes` if they changed. A kill at any moment leaves the old content or the new.
    pub fn save(&mut self, notes: &impl Serialize) -> Result<()> {
        let content = serde_json::to_vec(notes)?;
        if content == self.saved {
            return Ok(());
        }
        let draft = self.path.with_extension("new");
        // Some hold what a container was given.
        let private = fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&draft);
        private
            .and_then(|mut file| file.write_all(&content))
            .and_then(|()| fs::rename(&draft, &self.path))
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        self.saved = content;
        Ok(())
    }
}
