//! Taking a copy of a Helm chart, as Helm itself would publish it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde::Deserialize;
use tempfile::TempDir;

use crate::{
    helm,
    text::{self, MAX_BYTES},
    yaml,
};

/// The content of each file, by its path in the chart.
pub type Files = BTreeMap<String, Vec<u8>>;

/// What a chart says of itself.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct About {
    pub description: Option<String>,
    pub home: Option<String>,
}

/// Reads a folder without what its `.helmignore` names, an archive, or a chart that Helm pulls.
pub fn read(chart: &Path, version: Option<&str>) -> Result<Files> {
    let read = || {
        ensure!(
            version.is_none() || !chart.exists(),
            "--version is for a chart in a repository"
        );
        if chart.is_file() {
            return unpack(chart);
        }
        let folder = TempDir::new()?;
        let mut command = Command::new(helm::executable::of_user()?);
        command.arg(if chart.is_dir() { "package" } else { "pull" });
        command.args(
            version
                .into_iter()
                .flat_map(|version| ["--version", version]),
        );
        command
            .arg("--destination")
            .arg(folder.path())
            .arg("--")
            .arg(chart);
        let output = command.output().context("cannot run Helm")?;
        let said = text::one_line(&String::from_utf8_lossy(&output.stderr), 600);
        let remedy = if said.contains("missing in charts/") {
            "; run `helm dependency build` on it"
        } else {
            ""
        };
        ensure!(
            output.status.success(),
            "{}{remedy}",
            said.trim_start_matches("Error: ")
        );
        let archive = fs::read_dir(folder.path())?
            .next()
            .context("Helm wrote no archive")??;
        unpack(&archive.path())
    };
    read().with_context(|| format!("cannot read the chart {}", chart.display()))
}

pub fn about(files: &Files) -> Result<About> {
    let text = files
        .get("Chart.yaml")
        .context("the chart has no Chart.yaml")?;
    yaml::from_str(&String::from_utf8_lossy(text)).context("Chart.yaml")
}

fn unpack(archive: &Path) -> Result<Files> {
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(archive)?));
    let mut files = Files::new();
    let mut size = 0;
    for entry in archive.entries()? {
        let mut entry = entry?;
        // The first folder has the chart's name.
        let path: PathBuf = entry.path()?.components().skip(1).collect();
        ensure!(
            path.components()
                .all(|part| matches!(part, Component::Normal(_))),
            "a path leads out of it"
        );
        size += entry.size();
        ensure!(size <= MAX_BYTES as u64, "it passes the limit of 64 MiB");
        if entry.header().entry_type().is_file() {
            entry.read_to_end(files.entry(path.display().to_string()).or_default())?;
        }
    }
    about(&files)?;
    Ok(files)
}
