//! One executable that runs Juju charms made only of YAML and templates.
//!
//! The library exists for the `kubecharm` executable, which is [`run`]. The module `sandbox` is public
//! too, for our own tests and benchmarks. Neither is a stable interface.
//!
//! Each module uses only those above it, and no files use each other in a circle.
//!
//! | Module | Job |
//! |---|---|
//! | `text` | Decoding files, wording messages |
//! | `json` | Decoding JSON of any depth |
//! | `yaml` | The only user of serde_yaml |
//! | `redact` | Knows the confidential values, and hides them |
//! | `time` | Deadlines, and pauses between tries |
//! | `pod_template` | Where each workload describes its pods |
//! | `state_file` | Small files in which one hook leaves word for the next |
//! | `x509` | Certificate requests, and what a certificate says |
//! | `conda` | Installs Helm and the sandbox's servers, once |
//! | `charm` | The format: load and validate a folder, type the config. It has the shipped interfaces |
//! | `cluster` | Client, discovery, deadlines, retries, error classes, caches |
//! | `helm` | Finds Helm, and runs `helm template` within limits |
//! | `pack` | Write a `.charm` or an image |
//! | `render` | Names, Jinja and YAML to objects; overrides; a controller's rights. No network |
//! | `engine` | Reconcile, teardown, preview, inspect |
//! | `actions` | What the built-in actions do and answer, under every driver |
//! | `pebble` | Pebble's client, and bringing one container to what is declared |
//! | `interfaces` | Reads and writes relation data by an interface. No hook tools |
//! | `juju` | A hook: its environment, tools, relations, secrets, actions, status and log |
//! | `controller` | Work queue, lease, passes, status, events, metrics, probes, components, sample parents |
//! | `lint` | Find mistakes without a cluster |
//! | `scaffold` | Write a new charm for `init`, and swap its release for `import` |
//! | `sandbox` | A control plane, with a simulated node, Juju and Pebble, for scenarios. It runs a charm only as a packed `dispatch` |
//! | `cli` | Arguments and terminal output |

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
