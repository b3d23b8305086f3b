//! `kubecharm try`: plays a scenario in the sandbox, on the user's cluster, or on their Juju.
//!
//! The `trial` is read first, so that a mistake in it waits for no server. Then `simulated` or `real`
//! gives it a model, and removes that whatever has happened.

mod real;
mod simulated;
mod trial;

use std::{
    io::{
        Write, {self},
    },
    path::PathBuf,
    pin::pin,
    process::ExitCode,
};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use self::trial::Trial;
use super::{
    messages,
    session::{Target, interruption},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario file [default: the charm's scenarios/default.yaml, else deploy, refresh, remove]
    scenario: Option<PathBuf>,
    /// Play it on the kubeconfig's cluster, where containers really run, in a new namespace
    #[arg(long, group = "elsewhere")]
    cluster: bool,
    /// Play it in a new model of the controller that `juju` points at
    #[arg(long, group = "elsewhere")]
    juju: bool,
    /// Do not ask before using the cluster or the controller
    #[arg(short, long, requires = "elsewhere")]
    yes: bool,
    /// Leave everything running afterwards, until Ctrl-C
    #[arg(long)]
    keep: bool,
}

pub fn run(target: Target, arguments: &Arguments) -> Result<ExitCode> {
    let trial = Trial::new(target, arguments.scenario.as_deref())?;
    let runtime = tokio::runtime::Runtime::new()?;
    let code = runtime.block_on(async {
        let stop = pin!(interruption_or_hang_up()?);
        if arguments.juju {
            real::run(target, &trial, arguments, stop).await
        } else {
            simulated::run(target, &trial, arguments, stop).await
        }
    });
    // Neither an installation of the control plane nor a question may hold up the exit.
    runtime.shutdown_background();
    code
}

/// Says what a clean-up has left, as the commands that finish it. Returns whether that is nothing.
fn report_leftovers(commands: &[String]) -> bool {
    if !commands.is_empty() {
        let list = commands.join("\n  ");
        messages::error(
            "error:",
            &format!("not everything is gone. To finish:\n  {list}"),
        );
    }
    commands.is_empty()
}

fn declined() -> ExitCode {
    messages::say("Nothing was changed.\n");
    ExitCode::FAILURE
}

/// A closed terminal must not leave a scenario's objects on a user's cluster.
fn interruption_or_hang_up() -> Result<impl Future<Output = ()>> {
    let interruption = interruption()?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! { () = interruption => {}, _ = hang_up.recv() => {} }
    })
}

/// A closed pipe does not stop the scenario, whose exit code still counts.
fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}
