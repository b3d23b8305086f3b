//! Simulates the Pebble of one container. It runs no command, and writes no file of the host.
//!
//! The `api` answers on a socket, from a `daemon` that holds the `plan`, `services`, `checks` and `files`.
//! What a service or an `exec` does is scripted by a scenario's `rules`. Time is worked out when someone asks.
//!
//! It has the real one's traps: nothing leaves a plan, the plan is respelled, replan restarts a service
//! that was just disabled, a failed change answers 200, and a check is up before it has run.

mod api;
mod checks;
mod daemon;
mod duration;
mod exec;
mod files;
mod plan;
mod rules;
mod services;
mod state;
mod view;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use tokio::{net::UnixListener, sync::Notify, task::JoinSet};
pub(super) use view::ContainerView;

pub(super) use self::{
    daemon::{Daemon, Image},
    rules::{PebbleSettings, Rules},
};
use super::shared::Shared;

/// One container, through all its restarts.
pub(super) struct Pebble {
    pub daemon: Shared<Daemon>,
    socket: PathBuf,
    server: JoinSet<()>,
}

impl Pebble {
    /// Makes a Pebble whose socket will be in `folder`. It is not up until it is started.
    pub fn new(folder: &Path, daemon: Daemon) -> Self {
        Self {
            daemon: Shared::new(daemon),
            socket: folder.join("pebble.socket"),
            server: JoinSet::new(),
        }
    }

    /// Starts it anew. All that it had is lost, but for the files on its volumes. Needs a Tokio runtime.
    pub fn start(&mut self) -> Result<()> {
        self.stop();
        self.daemon.with(Daemon::boot)?;
        fs::create_dir_all(self.socket.parent().unwrap_or(&self.socket))?;
        let _ = fs::remove_file(&self.socket);
        let listener = UnixListener::bind(&self.socket)
            .context("cannot make a socket for Pebble; is TMPDIR a very long path?")?;
        let ending = Arc::new(Notify::new());
        self.server
            .spawn(api::serve(listener, self.daemon.clone(), ending));
        Ok(())
    }

    /// Kills it, which leaves its socket behind.
    pub fn stop(&mut self) {
        self.server = JoinSet::new();
        self.daemon.with(|daemon| daemon.is_up = false);
    }
}
