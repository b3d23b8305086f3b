//! `kubecharm init`.

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use super::{
    Application,
    report::{item, section},
};
use crate::{
    charm::{CHART, Upstream},
    scaffold::{Draft, Source, Variable, release::Origin},
    text::counted,
};

#[derive(clap::Args)]
#[command(after_help = "\
For manifests, -n names the namespace that becomes the application's.

Examples:
  kubecharm init shop
  kubecharm init shop --from release.yaml
  kubecharm init shop --from ./chart --values production.yaml
  kubecharm init shop --from ../shop-operator")]
pub struct Arguments {
    /// The charm's name, and the folder to write it in
    name: String,
    /// A file or folder of manifests, `-`, a Helm chart, or a Python charm's checkout
    #[arg(long, value_name = "SOURCE")]
    from: Option<PathBuf>,
    /// A file of values for the chart; may be repeated
    #[arg(short = 'f', long, value_name = "FILE", requires = "from")]
    values: Vec<PathBuf>,
    /// The name of the chart's release [default: the application's name]
    #[arg(long, value_name = "NAME", requires = "from")]
    release: Option<String>,
    /// The version of a chart in a repository
    #[arg(long, requires = "from")]
    version: Option<String>,
}

/// Writes a new charm into a folder under `parent`, and prints what is left for its author to do.
pub fn run(parent: &Path, application: &Application, arguments: &Arguments) -> Result<ExitCode> {
    let origin = match &arguments.from {
        Some(path) => Some(Origin::of(path, arguments.version.clone())?),
        None => None,
    };
    let upstream = Upstream {
        release: arguments.release.clone(),
        values: arguments.values.clone(),
        namespace: application.namespace.clone(),
    };
    let draft = Draft::new(&arguments.name, origin.as_ref(), &upstream)?;
    let dir = parent.join(&arguments.name);
    let dir = dir.strip_prefix(".").unwrap_or(&dir);
    draft.write(dir)?;

    let variable = |Variable { name, source }: &Variable| match source {
        Source::BuiltIn => format!("{name}: built in"),
        Source::Computed(expression) => format!("{name}: {expression}"),
        Source::Placeholder => format!("{name}: fill it in under `context` in charm.yaml"),
        Source::Optional => {
            format!("{name}: only tested, so left undefined; set it under `context` if you need it")
        }
    };
    let next = ["lint", "try"].map(|command| format!("kubecharm -C {} {command}", dir.display()));
    let sections = [
        (format!("Wrote {}:", dir.display()), written(&draft)),
        (
            "The templates need:".into(),
            draft.variables.iter().map(variable).collect(),
        ),
        ("Not carried over as it was:".into(), draft.remarks),
        ("About this release:".into(), draft.advice),
        ("Next:".into(), next.into()),
    ];
    let mut text = String::new();
    for (title, lines) in sections {
        section(&mut text, &title, lines.iter().map(|line| item(line)));
    }
    writeln!(std::io::stdout(), "{}", text.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

/// Lists the files that were written. A release's files are only counted.
fn written(draft: &Draft) -> Vec<String> {
    let mut lines = Vec::new();
    let mut counts = BTreeMap::<_, usize>::new();
    for path in draft.files.keys() {
        match path.rsplit_once('/') {
            Some((folder, _)) if path.starts_with("templates/upstream/") => {
                *counts.entry(folder).or_default() += 1;
            }
            _ => lines.push(path.clone()),
        }
    }
    for (folder, count) in counts {
        lines.push(format!("{folder}/: {}", counted(count, "object")));
    }
    if !draft.chart.is_empty() {
        lines.push(format!("{CHART}/: {}", counted(draft.chart.len(), "file")));
    }
    lines
}
