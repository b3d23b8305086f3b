//! `kubecharm import`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, ensure};

use super::report::{item, section};
use crate::scaffold::release::{self, Changes, Origin};

#[derive(clap::Args)]
#[command(after_help = "\
A chart replaces chart/, and manifests replace templates/upstream/.
Exits with 1 if one of your patches does not fit the new release.

Examples:
  kubecharm import release-2.yaml
  kubecharm import oci://registry.example/charts/shop --version 2.0.0")]
pub struct Arguments {
    /// A file or folder of manifests, `-`, or a Helm chart
    source: PathBuf,
    /// The version of a chart in a repository
    #[arg(long)]
    version: Option<String>,
}

/// Swaps the release in and prints what changed. If a patch no longer fits, it fails but keeps the swap.
pub fn run(charm_dir: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let origin = Origin::of(&arguments.source, arguments.version.clone())?;
    let changes = release::update(charm_dir, &origin)?;
    let written = std::io::stdout().write_all(describe(&changes).as_bytes());
    ensure!(
        changes.misfits.is_empty(),
        "the release is imported, but not all your patches fit it; correct them"
    );
    written?;
    Ok(ExitCode::SUCCESS)
}

fn describe(changes: &Changes) -> String {
    let counts = [
        (&changes.added, "added"),
        (&changes.changed, "changed"),
        (&changes.removed, "removed"),
    ];
    let counts = counts.map(|(names, word)| (names.len(), word));
    let counts = [&counts[..], &[(changes.relabelled, "only relabelled")]].concat();
    if counts.iter().all(|(count, _)| *count == 0) && changes.misfits.is_empty() {
        let mut text = String::new();
        section(
            &mut text,
            "About this release:",
            changes.advice.iter().map(|line| item(line)),
        );
        return text
            + if changes.is_unknown {
                ""
            } else {
                "No object changes.\n"
            };
    }
    let sections = [
        ("Added:", &changes.added),
        ("Changed:", &changes.changed),
        ("Removed:", &changes.removed),
        ("Images:", &changes.images),
        ("CRD versions:", &changes.versions),
        ("About this release:", &changes.advice),
        ("Patches that no longer fit:", &changes.misfits),
    ];
    let mut text = String::new();
    for (title, lines) in sections {
        section(&mut text, title, lines.iter().map(|line| item(line)));
    }
    let counts: Vec<_> = counts
        .iter()
        .map(|(count, word)| format!("{count} {word}"))
        .collect();
    format!("{text}{}\n", counts.join(", "))
}
