//! The charm's `dispatch`: from a Juju event to a run of the engine, and from its report to a status.
//!
//! [`dispatch`] parses the environment once into a `Context`, and makes the `Hook` that all stages share.
//! An action goes to `actions`, `remove` to `removal`, and any other event with news through `stages`.
//! Only `tools` starts a hook tool, and only `tool_error` says what its failure means. `answers` spares asking twice.
//!
//! A failed hook blocks every later one, removal included. So expected trouble is a status, and only
//! a hook that could not even set that fails. Text leaves through `status`, `log` and an action's
//! `results`. Messages hide confidential values; an action's data is passed on as it is.

mod actions;
mod answers;
mod context;
mod facts;
mod generate;
mod goal_state;
mod hook;
mod last_had;
mod leader_wait;
mod limits;
mod log;
mod notes;
mod pod;
mod pod_labels;
mod ports;
mod relations;
mod removal;
mod rollout;
mod secrets;
mod snapshot;
mod stages;
mod status;
mod steps;
mod tool_error;
mod tools;

use std::{panic, process::ExitCode};

use anyhow::Result;
pub use context::is_dispatch;
use context::{Context, Event, News, Revision};
use hook::Hook;
use log::Log;
use status::Status;

use crate::render::watchdog;

/// Handles the event that Juju started this process for.
pub fn dispatch() -> ExitCode {
    let event = Event::from_env();
    let is_action = matches!(event, Event::Action(_));
    let log = log::install(is_action);
    let watchdogs_log = log.clone();
    watchdog::start(move |message| {
        tracing::error!("{message}");
        watchdogs_log.flush();
        let has_failed = is_action
            || Status::blocked(message)
                .set_on_unit_and_application()
                .is_err();
        std::process::exit(has_failed.into());
    });
    let handled = match panic::catch_unwind(|| handle(event.clone(), log.clone())) {
        Ok(handled) => handled,
        Err(_) => {
            Status::blocked("kubecharm crashed; see `juju debug-log`").set_on_unit_and_application()
        }
    };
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

fn handle(event: Event, log: Log) -> Result<()> {
    let hook = Hook::new(Context::from_env(event)?, log);
    answers::begin(&hook.context.charm_dir, &News::from_env());
    // One thread renders and calls hook tools, while the other talks to the API server.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let handled = runtime.block_on(async {
        match &hook.context.event {
            Event::Other => Ok(()),
            Event::Pod if !hook.has_use_for_its_pod() => Ok(()),
            Event::LeadersNews if !hook.heeds_its_leader() || tools::is_leader() == Ok(true) => {
                Ok(())
            }
            Event::Action(name) => actions::run(&hook, name).await,
            Event::SecretRemove(revision) => {
                remove_revision(revision);
                Ok(())
            }
            Event::SecretExpired(revision) => {
                remove_revision(revision);
                // If that secret is still shared, a new one takes its place.
                hook.on_change().await
            }
            Event::Remove => hook.on_remove().await,
            _ => hook.on_change().await,
        }
    });
    // A name lookup that hangs must not hold the hook up.
    runtime.shutdown_background();
    if handled.is_ok() {
        answers::end(&hook.context.charm_dir);
    }
    handled
}

/// Removes a revision of our secret, and only warns on failure, as a revision that stays does no harm.
fn remove_revision(Revision { uri, number }: &Revision) {
    if let Err(error) = tools::secret_remove_revision(uri, number) {
        tracing::warn!("{error}");
    }
}
