//! `kubecharm interfaces`

use std::{io::Write, process::ExitCode};

use anyhow::Result;

use crate::{
    charm::{Interface, Role, SHIPPED, shipped_text},
    yaml,
};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubecharm interfaces
  kubecharm interfaces s3 > interfaces/my-s3.yaml   Start one of your own")]
pub struct Arguments {
    /// The one to print; without it, all are listed
    name: Option<String>,
}

/// Prints the YAML of one shipped interface, or a table of them all.
pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let text = match &arguments.name {
        Some(name) => shipped_text(name)?.to_owned(),
        None => list()?,
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn list() -> Result<String> {
    let line = |name, role, interface: &str, summary: &str| {
        format!("{name:<27}{role:<10}{interface:<22}{summary}\n")
    };
    let mut lines = line("USE", "UNDER", "INTERFACE", "WHAT IT DOES");
    for (name, text) in SHIPPED {
        let interface: Interface = yaml::from_str(text)?;
        let role = interface.role.map_or("", Role::name);
        lines += &line(name, role, &interface.interface, &interface.summary);
    }
    Ok(lines)
}
