//! The charm's `dispatch`: from a Juju event to a run of the engine, and from its report to a status.

mod actions;
mod context;
mod event;
mod hook;
mod log;
mod relations;
mod snapshot;
mod status;
mod tools;

use std::{panic, process::ExitCode};

use context::Unit;
use event::Event;
use hook::Hook;

/// Whether Juju started this process.
pub fn is_dispatch() -> bool {
    std::env::args_os().len() == 1 && std::env::var_os("JUJU_DISPATCH_PATH").is_some()
}

/// Handles the event. A failed hook would block every later one, removal included, so only a hook
/// that could not even tell Juju its status fails.
pub fn dispatch() -> ExitCode {
    let event = Event::from_env();
    let log = log::install(matches!(event, Event::Action(_)));
    let handled = panic::catch_unwind(|| {
        // One thread renders and calls hook tools, while the other talks to the API server.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let handled = runtime.block_on(Hook::new(Unit::from_env()?, log.clone()).handle(&event));
        // A name lookup that hangs must not hold the hook up.
        runtime.shutdown_background();
        handled
    });
    let handled = handled.unwrap_or_else(|_| {
        status::Status::blocked("kubecharm crashed; see `juju debug-log`").set_on_unit()
    });
    if let Err(error) = &handled {
        tracing::error!("{error:#}");
    }
    log.flush();
    if handled.is_ok() || event == Event::Remove {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
