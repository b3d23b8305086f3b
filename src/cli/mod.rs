//! Arguments and terminal output.

mod application;
mod pack;
mod render;
mod try_scenario;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};

use application::Application;

/// Runs Juju charms that are only YAML and templates.
#[derive(Parser)]
#[command(name = "kubecharm", version)]
struct Arguments {
    /// The charm's folder
    #[arg(short = 'C', long = "charm", value_name = "CHARM_DIR", default_value = ".", global = true)]
    charm_dir: PathBuf,
    #[command(flatten)]
    application: Application,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a .charm for `juju deploy`, with this executable as its dispatch
    Pack(pack::Arguments),
    /// Run the packed charm through a scenario on a throw-away control plane
    Try(try_scenario::Arguments),
    /// Print the objects that the templates give; needs no cluster
    Render(render::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    execute(Arguments::parse()).unwrap_or_else(|error| {
        // `kubecharm render | head` is no failure.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("{} {error:#}", console::style("error:").for_stderr().red().bold());
        ExitCode::FAILURE
    })
}

fn execute(Arguments { charm_dir, application, command }: Arguments) -> Result<ExitCode> {
    match command {
        Command::Pack(arguments) => pack::run(&charm_dir, arguments),
        Command::Try(arguments) => try_scenario::run(&charm_dir, &application, &arguments),
        Command::Render(arguments) => render::run(&charm_dir, &application, &arguments),
    }
}
