//! Arguments and terminal output.

mod application;
mod diff;
mod down;
mod pack;
mod progress;
mod render;
mod report;
mod session;
mod status;
mod try_scenario;
mod up;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};

use application::Application;
use session::{Connection, Target};

/// Runs Juju charms that are only YAML and templates.
#[derive(Parser)]
#[command(name = "kubecharm", version)]
struct Arguments {
    /// The charm's folder
    #[arg(short = 'C', long = "charm", value_name = "CHARM_DIR", default_value = ".", global = true)]
    charm_dir: PathBuf,
    #[command(flatten)]
    application: Application,
    #[command(flatten)]
    connection: Connection,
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
    /// Show what `up` would change; exits 1 if anything, and 2 on an error
    Diff(report::Output),
    /// Apply every step, wait until it is healthy, and prune
    Up(up::Arguments),
    /// Delete the application's objects, keeping users' data
    Down(down::Arguments),
    /// Show each object's health and drift; needs no templates
    Status(report::Output),
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let arguments = Arguments::parse();
    let failure = if matches!(arguments.command, Command::Diff(_)) { diff::FAILED.into() } else { ExitCode::FAILURE };
    execute(arguments).unwrap_or_else(|error| {
        // `kubecharm render | head` is no failure.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("{} {error:#}", console::style("error:").for_stderr().red().bold());
        failure
    })
}

fn execute(Arguments { charm_dir, application, connection, command }: Arguments) -> Result<ExitCode> {
    let target = Target { charm_dir: &charm_dir, application: &application, connection: &connection };
    match command {
        Command::Diff(output) => diff::run(target, output),
        Command::Up(arguments) => up::run(target, &arguments),
        Command::Down(arguments) => down::run(target, &arguments),
        Command::Status(output) => status::run(target, output),
        Command::Pack(arguments) => pack::run(&charm_dir, arguments),
        Command::Try(arguments) => try_scenario::run(&charm_dir, &application, &arguments),
        Command::Render(arguments) => render::run(&charm_dir, &application, &arguments),
    }
}
