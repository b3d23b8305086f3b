//! Packing a charm that is not kubecharm's.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;
use zip::{ZipWriter, write::SimpleFileOptions};

pub const DISPATCH: &str = include_str!("../python-charm/dispatch");

pub struct Charm<'a> {
    pub dispatch: &'a str,
    /// The text of `src/charm.py`.
    pub source: &'a str,
    pub metadata: Value,
    pub options: &'a Value,
    /// By their paths.
    pub files: Vec<(String, String)>,
}

impl Charm<'_> {
    pub fn pack(self, out: &Path) -> Result<()> {
        let options = self.options.as_object().cloned().unwrap_or_default();
        let bases = json!({"bases": [{"name": "ubuntu", "channel": "24.04"}]});
        let fixed = [
            ("metadata.yaml", self.metadata.to_string()),
            ("manifest.yaml", bases.to_string()),
            ("config.yaml", json!({"options": options}).to_string()),
            ("dispatch", self.dispatch.into()),
            ("src/charm.py", self.source.into()),
        ];
        let fixed = fixed.map(|(name, text)| (name.to_owned(), text));
        let mut archive = ZipWriter::new(File::create(out)?);
        for (name, text) in self.files.into_iter().chain(fixed) {
            archive.start_file(name, SimpleFileOptions::default().unix_permissions(0o755))?;
            archive.write_all(text.as_bytes())?;
        }
        archive.finish()?;
        Ok(())
    }
}

/// Adds the packages that the baselines import, under `venv/`.
pub fn add_packages(charm: &Path) -> Result<()> {
    let dir = TempDir::new()?;
    let python = std::env::var("BENCH_PYTHON").context("run this through benches/run")?;
    let pins = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/requirements.txt");
    let installed = Command::new(python)
        .args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--constraint",
            pins,
            "--target",
        ])
        .arg(dir.path().join("venv"))
        .args(["charmed-kubeflow-chisme", "ops"])
        .status()?;
    ensure!(installed.success(), "pip failed");
    let mut archive = ZipWriter::new_append(File::options().read(true).write(true).open(charm)?)?;
    for entry in WalkDir::new(dir.path()) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(dir.path())?.to_string_lossy();
            archive.start_file(name, SimpleFileOptions::default())?;
            archive.write_all(&fs::read(entry.path())?)?;
        }
    }
    archive.finish()?;
    Ok(())
}
