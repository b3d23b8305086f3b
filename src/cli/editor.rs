//! `kubecharm completions` and `kubecharm schema`, which are for shells and editors.

use std::{io::Write, process::ExitCode};

use anyhow::Result;

use crate::charm;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(kubecharm completions bash)
  kubecharm completions fish > ~/.config/fish/completions/kubecharm.fish")]
pub struct Completions {
    /// The shell to write them for
    shell: clap_complete::Shell,
}

/// Prints the completion script of `command` for the chosen shell.
pub fn completions(arguments: &Completions, mut command: clap::Command) -> Result<ExitCode> {
    // Writing straight to a closed pipe would panic.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "kubecharm", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the JSON Schema of `charm.yaml`.
pub fn schema() -> Result<ExitCode> {
    writeln!(std::io::stdout(), "{:#}", charm::schema())?;
    Ok(ExitCode::SUCCESS)
}
