//! One executable that runs Juju charms made only of YAML and templates.
//!
//! The library exists for the `kubecharm` executable, and [`run`] is its whole public interface.

mod charm;
mod cli;
mod render;
mod text;
mod yaml;

use std::process::ExitCode;

/// Does what the process's arguments and environment ask for.
pub fn run() -> ExitCode {
    cli::run()
}
