//! A throw-away Kubernetes control plane, with a simulated node, Juju and Pebble.
//!
//! A [`ControlPlane`] holds any number of [`Model`]s. A [`Player`] plays a [`Scenario`] on one: it
//! packs the charm, the model runs its hooks as real processes behind a [`Proxy`], and each
//! expectation is checked against the [`Cluster`].
//!
//! It shares no client code with the engine, and runs a charm only as a packed `dispatch`. A throw-away
//! control plane stays on loopback, and ends with the process that started it. On a user's own cluster
//! a `fence` guards what was there before, and `cluster_cleanup` removes what the scenario made.
//! `real_juju` plays a scenario in a new model on the user's own controller instead, and a `comparison` plays it
//! with two charms.
//!
//! What is public here serves our own tests and benchmarks, and may change in any release.

mod cluster;
mod cluster_cleanup;
mod comparison;
mod control_plane;
mod difference;
mod exchange;
mod fence;
mod juju;
mod node;
mod object_ref;
mod pebble;
mod poll;
mod proxy;
mod real_juju;
mod reaper;
mod scenario;
mod settings;
mod shared;
mod tidy;

use std::{path::Path, process::ExitCode};

pub use cluster::{Cluster, PatchKind};
pub(crate) use comparison::Comparison;
pub use control_plane::{ControlPlane, Endpoint};
pub use juju::{Change, Exit, HookRun, LogLine, Model, RemoteData, Status, ToolCall, Verb};
pub use node::PodBehaviour;
pub use object_ref::ObjectRef;
pub use proxy::{ApiRequest, Effect, Fault, Proxy, Session};
pub(crate) use real_juju::{Controller, RealModel};
pub(crate) use scenario::default_scenario;
pub use scenario::{Player, Scenario};
pub use settings::{Credentials, JujuVersion, Settings};

pub use crate::helm::executable::of_user as helm;

/// Acts as a hook tool or as the reaper, if the sandbox started this process under such a name.
///
/// This comes before anything else, because hooks pay for every tool's start-up.
pub fn run_as_helper() -> Option<ExitCode> {
    let program = std::env::args_os().next()?;
    match Path::new(&program).file_name()?.to_str()? {
        reaper::PROGRAM => Some(reaper::main()),
        tool if juju::TOOLS.contains(&tool) => Some(juju::call_tool(tool)),
        _ => None,
    }
}
