//! `kubecharm try`: plays a scenario in the sandbox, on the user's cluster, or on their Juju.
//!
//! The `trial` is read first, so that a mistake in it waits for no server. Then `simulated` or `real`
//! gives it a model, and removes that whatever has happened. `against` plays it with an old charm too.

mod against;
mod arguments;
mod output;
mod real;
mod simulated;
mod trial;

use std::{pin::pin, process::ExitCode};

use anyhow::Result;
pub use arguments::Arguments;
use tokio::signal::unix::{SignalKind, signal};

use self::trial::Trial;
use super::session::{Destination, interruption};

/// Plays the scenario where the flags say, until it ends or a signal stops it, and then cleans up.
pub fn run(target: Destination, arguments: &Arguments) -> Result<ExitCode> {
    let trial = Trial::new(target, arguments)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let code = runtime.block_on(async {
        let stop = pin!(interruption_or_hang_up()?);
        if let Some(old) = &arguments.against {
            against::run(target, &trial, old, stop).await
        } else if arguments.juju {
            real::run(target, &trial, arguments, stop).await
        } else {
            simulated::run(target, &trial, arguments, stop).await
        }
    });
    // Neither an installation of the control plane nor a question may hold up the exit.
    runtime.shutdown_background();
    code
}

/// Ends on Ctrl-C, SIGTERM or SIGHUP, as a closed terminal must not leave a scenario's objects on a cluster.
fn interruption_or_hang_up() -> Result<impl Future<Output = ()>> {
    let interruption = interruption()?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! { () = interruption => {}, _ = hang_up.recv() => {} }
    })
}
