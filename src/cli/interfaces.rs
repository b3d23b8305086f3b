//! `kubecharm interfaces`

use std::{io::Write, process::ExitCode};

use anyhow::Result;
use comfy_table::{Table, presets};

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
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(["USE", "UNDER", "INTERFACE", "WHAT IT DOES"]);
    for (name, text) in SHIPPED {
        let interface: Interface = yaml::from_str(text)?;
        let role = interface.role.map_or("", Role::name);
        table.add_row([name, role, &interface.interface, &interface.summary]);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    Ok(table.trim_fmt() + "\n")
}
