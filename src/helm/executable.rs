//! Finding Helm.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use object::{Endianness, Object, ObjectSection, ReadCache, read::elf::ElfFile64};

use crate::conda;

/// Where a packed charm has it.
pub const PACKED: &str = "bin/helm";
/// Helm is under the Apache License 2.0, as kubecharm is.
pub const LICENCE: &str = include_str!("../../LICENSE");

/// The Helm of the charm in `dir` if it has one, and else [`of_user`].
pub fn for_charm(dir: &Path) -> Result<PathBuf> {
    let own = dir.join(PACKED);
    if own.is_file() { Ok(own) } else { of_user() }
}

/// The first Helm 4 on `PATH`, or else one that is installed once into the cache. Blocks.
pub fn of_user() -> Result<PathBuf> {
    let on_path = conda::search_path()
        .into_iter()
        .map(|folder| folder.join("helm"));
    if let Some(found) = on_path.into_iter().find(|path| check(path).is_ok()) {
        return Ok(std::path::absolute(found)?);
    }
    let prefix = conda::install_once("helm-4.2", &["kubernetes-helm=4.2"])
        .context("a chart needs Helm 4, which is not on PATH and cannot be installed")?;
    Ok(prefix.join("bin/helm"))
}

/// Fails unless the file is Helm 4, as Helm 3 does not tell a chart what the cluster serves. It may be for
/// another architecture, so it is read and not run.
pub fn check(path: &Path) -> Result<()> {
    let file = ReadCache::new(File::open(path)?);
    let elf = ElfFile64::<Endianness, _>::parse(&file).ok();
    let build = elf.and_then(|elf| elf.section_by_name(".go.buildinfo")?.data().ok());
    ensure!(
        String::from_utf8_lossy(build.unwrap_or_default()).contains("path\thelm.sh/helm/v4/"),
        "it is not the Linux executable of Helm 4"
    );
    Ok(())
}
