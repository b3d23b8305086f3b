//! One executable that runs Juju charms made only of YAML and templates.
//!
//! The library exists for the `kubecharm` executable, and [`run`] is its whole public interface.

mod charm;
mod cli;
mod cluster;
mod controller;
mod engine;
mod juju;
mod lint;
mod pack;
mod redact;
mod render;
#[doc(hidden)]
pub mod sandbox;
mod scaffold;
mod text;
mod yaml;

use std::process::ExitCode;

/// Does what the process's arguments and environment ask for.
pub fn run() -> ExitCode {
    if let Some(code) = sandbox::run_as_helper() {
        return code;
    }
    if juju::is_dispatch() {
        juju::dispatch()
    } else {
        cli::run()
    }
}
