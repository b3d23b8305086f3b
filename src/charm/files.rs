//! Reading a charm's files, none of which may lie outside its folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use crate::{text, yaml};

/// The canonical path of a charm's folder. Fails if it has no `charm.yaml`.
pub(super) fn locate(dir: &Path) -> Result<PathBuf> {
    ensure!(
        dir.join("charm.yaml").exists(),
        "{} has no charm.yaml; run this in a charm's folder, or name one with -C",
        dir.display()
    );
    Ok(dir.canonicalize()?)
}

/// Reads one of the charm's YAML files. A missing one counts as empty.
pub fn read<T: DeserializeOwned>(dir: &Path, name: &'static str) -> Result<T> {
    yaml::from_str(&read_text(dir, name)?).context(name)
}

/// The text of one of the charm's files, or an empty string if it is missing.
pub fn read_text(dir: &Path, name: &str) -> Result<String> {
    if dir.join(name).exists() {
        text::read(&inside(dir, name)?)
    } else {
        Ok(String::new())
    }
}

/// The real path of a file of the charm, which no symbolic link may take out of `dir`.
pub fn inside(dir: &Path, relative: impl AsRef<Path>) -> Result<PathBuf> {
    let relative = relative.as_ref();
    let real = dir
        .join(relative)
        .canonicalize()
        .with_context(|| format!("cannot read {}", relative.display()))?;
    ensure!(
        real.starts_with(dir),
        "{} leads outside the charm folder",
        relative.display()
    );
    Ok(real)
}
