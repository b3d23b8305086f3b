//! A throw-away Kubernetes control plane, with stand-ins for a node and for Juju.
//!
//! It serves `kubecharm try`, the tests and the benchmark, and is not a stable interface.

mod cluster;
mod control_plane;
mod difference;
mod juju;
mod node;
mod object_ref;
mod poll;
mod proxy;
mod reaper;
mod scenario;
mod settings;
mod shared;

use std::{path::Path, process::ExitCode};

pub use cluster::{Cluster, PatchKind};
pub use control_plane::{ControlPlane, Endpoint};
pub use juju::{Change, Exit, HookRun, LogLine, Model, Remote, Status, ToolCall, Verb};
pub use node::PodBehaviour;
pub use object_ref::ObjectRef;
pub use proxy::{ApiRequest, Effect, Fault, Proxy, Session};
pub use scenario::{Player, Scenario};
pub use settings::{Credentials, JujuVersion, Settings};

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
