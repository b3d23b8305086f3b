//! One executable that runs Juju charms made only of YAML and templates.
//!
//! The library exists for the `kubecharm` executable, which is [`run`]. The module `sandbox` is public
//! too, for our own tests and benchmarks. Neither is a stable interface.

mod actions;
mod charm;
mod cli;
mod cluster;
mod conda;
mod controller;
mod engine;
mod helm;
mod interfaces;
mod json;
mod juju;
mod lint;
mod pack;
mod pebble;
mod pod_template;
mod redact;
mod render;
#[doc(hidden)]
pub mod sandbox;
mod scaffold;
mod state_file;
mod text;
mod time;
mod x509;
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
