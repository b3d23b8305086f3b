//! `kubecharm init`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use crate::scaffold::{Draft, Source, Variable};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubecharm init shop
  kubecharm init shop --from ./manifests
  kubecharm init shop --from ../shop-operator")]
pub struct Arguments {
    /// The charm's name, and the folder to write it in
    name: String,
    /// Start from a folder of manifests, or from a Python charm's checkout
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
}

pub fn run(parent: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let draft = Draft::new(&arguments.name, arguments.from.as_deref())?;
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
    let sections: [(String, Vec<String>); 4] = [
        (
            format!("Wrote {}:", dir.display()),
            draft.files.keys().cloned().collect(),
        ),
        (
            "The templates need:".into(),
            draft.variables.iter().map(variable).collect(),
        ),
        ("Not carried over as it was:".into(), draft.remarks),
        (
            "Next:".into(),
            ["lint", "try"]
                .map(|command| format!("kubecharm -C {} {command}", dir.display()))
                .into(),
        ),
    ];
    let filled = sections.iter().filter(|(_, lines)| !lines.is_empty());
    let texts: Vec<_> = filled
        .map(|(title, lines)| format!("{title}\n  {}\n", lines.join("\n  ")))
        .collect();
    std::io::stdout().write_all(texts.join("\n").as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
