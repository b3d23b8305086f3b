//! The command line: arguments and terminal output.
//!
//! [`run`] parses the arguments and calls the file of that command. Those that use a cluster share a
//! `session`, show their `progress` on stderr, and end with a `report` on stdout.
//!
//! No command decides what to apply or delete; that is the engine's. Every message leaves through
//! `messages` or `report`, which hide confidential values. `render` and `images` print data as it is.

mod action;
mod application;
mod config;
mod diff;
mod down;
mod editor;
mod images;
mod import;
mod init;
mod interfaces;
mod lint;
mod list;
mod memory;
mod messages;
mod operate;
mod pack;
mod progress;
mod render;
mod report;
mod session;
mod status;
mod try_scenario;
mod up;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use application::Application;
use clap::{CommandFactory, Parser, Subcommand};
use session::{Connection, Destination};
use tempfile::TempDir;

use crate::render::watchdog;

const EXAMPLES: &str = "\
Examples:
  kubecharm init shop && cd shop         Start a charm
  kubecharm lint                         Find its mistakes
  kubecharm try                          Run it on a throw-away cluster
  kubecharm up -n shop --set KEY=VALUE   Install it without Juju
  kubecharm pack                         Make a .charm for Juju";

/// Runs Juju charms that are only YAML and templates.
#[derive(Parser)]
#[command(name = "kubecharm", version, after_help = EXAMPLES)]
struct Arguments {
    /// The charm's folder, or a .charm
    #[arg(
        short = 'C',
        long = "charm",
        value_name = "CHARM_DIR",
        default_value = ".",
        global = true
    )]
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
    /// Write a new charm, or make one from a release, a Helm chart or a Python charm
    Init(init::Arguments),
    /// Replace the charm's upstream files with a newer release
    Import(import::Arguments),
    /// Report every mistake that can be found without a cluster
    Lint(lint::Arguments),
    /// Write a .charm for `juju deploy`, with this executable as its dispatch
    Pack(pack::Arguments),
    /// Run the packed charm through a scenario on a throw-away control plane, your cluster or your Juju
    Try(try_scenario::Arguments),
    /// Print the objects that the templates give; needs no cluster
    Render(render::Arguments),
    /// Show what `up` would change; exits 1 if anything, and 2 on an error
    Diff(diff::Arguments),
    /// Apply every step, wait until it is healthy, and prune
    Up(up::Arguments),
    /// Delete the application's objects, keeping users' data
    Down(down::Arguments),
    /// Show each object's health and drift; needs no templates
    Status(report::Output),
    /// List the applications on the cluster, and what removed ones left
    List(report::Output),
    /// Run one of the charm's actions, without Juju
    Run(action::Arguments),
    /// Run the charm's controllers until stopped
    Operate(operate::Arguments),
    /// List the container images that the templates name; needs no cluster
    Images(images::Arguments),
    /// List the interfaces that a relation can `use`, or print one
    Interfaces(interfaces::Arguments),
    /// Print the JSON Schema of charm.yaml, for editors
    #[command(after_help = "Example:\n  kubecharm schema > charm.schema.json")]
    Schema,
    /// Print a completion script for a shell
    Completions(editor::Completions),
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let arguments = Arguments::parse();
    let failure = if matches!(arguments.command, Command::Diff(_)) {
        diff::FAILED
    } else {
        1
    };
    watchdog::start(move |message| {
        messages::error("error:", message);
        std::process::exit(failure.into());
    });
    execute(arguments).unwrap_or_else(|error| {
        // `kubecharm render | head` is no failure.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        messages::error("error:", &format!("{error:#}"));
        failure.into()
    })
}

fn execute(
    Arguments {
        charm_dir,
        application,
        connection,
        command,
    }: Arguments,
) -> Result<ExitCode> {
    let writes_a_charm = matches!(command, Command::Init(_) | Command::Import(_));
    ensure!(
        !(writes_a_charm && application.config.is_given()),
        "this command takes no options; a chart's values go in a file"
    );
    let mut unpacked = None;
    if charm_dir.is_file() {
        ensure!(
            !writes_a_charm,
            "{} is a file; this command writes to a folder",
            charm_dir.display()
        );
        unpacked = Some(crate::pack::unpack(&charm_dir)?);
    }
    let archive = unpacked.is_some().then_some(&*charm_dir);
    let charm_dir = unpacked.as_ref().map_or(&*charm_dir, TempDir::path);
    let target = Destination {
        charm_dir,
        archive,
        application: &application,
        connection: &connection,
    };
    match command {
        Command::Diff(arguments) => diff::run(target, &arguments),
        Command::Operate(arguments) => operate::run(target, &arguments),
        Command::Up(arguments) => up::run(target, &arguments),
        Command::Down(arguments) => down::run(target, &arguments),
        Command::Status(output) => status::run(target, output),
        Command::Init(arguments) => init::run(charm_dir, &application, &arguments),
        Command::Import(arguments) => import::run(charm_dir, &arguments),
        Command::List(output) => list::run(target, output),
        Command::Lint(arguments) => lint::run(charm_dir, &application, &arguments),
        Command::Images(arguments) => images::run(charm_dir, &application, &arguments),
        Command::Run(arguments) => action::run(target, &arguments),
        Command::Interfaces(arguments) => interfaces::run(&arguments),
        Command::Schema => editor::schema(),
        Command::Completions(arguments) => editor::completions(&arguments, Arguments::command()),
        Command::Pack(arguments) => pack::run(charm_dir, &application, arguments),
        Command::Try(arguments) => try_scenario::run(target, &arguments),
        Command::Render(arguments) => render::run(charm_dir, &application, &arguments),
    }
}
