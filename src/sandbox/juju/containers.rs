//! The workload containers of each unit's pod, and the hooks that Juju runs for their Pebble events.

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, Result, bail};

use super::{
    Change, Model, Verb,
    state::{Event, State, Task, Unit},
};
use crate::sandbox::{
    ObjectRef,
    pebble::{Daemon, Pebble, PebbleSettings},
    shared::Shared,
};

impl Model {
    /// Adds a scenario's Pebble rule, for running containers too. One about a check runs the hooks it causes.
    pub(in crate::sandbox) async fn set_pebble(&self, settings: PebbleSettings) -> Result<()> {
        let daemons = self.state.with(State::daemons);
        for daemon in &daemons {
            daemon.with(Daemon::catch_up);
        }
        self.pebble_rules
            .with(|rules| rules.add(settings.clone()))?;
        for daemon in &daemons {
            daemon.with(|daemon| {
                if settings.is_about(&daemon.image.name) {
                    daemon.obey(&settings);
                }
            });
        }
        if settings.check.is_some() {
            self.settle_all().await?;
        }
        Ok(())
    }

    /// Restarts a container and runs its `pebble-ready` hook. Its plan is lost, as are its files outside
    /// storage. `name` may be left out if there is only one.
    pub async fn restart_container(&self, app: &str, unit: u32, name: Option<&str>) -> Result<()> {
        self.state.with(|state| {
            let unit = state.app(app)?.unit(unit)?;
            let name = unit.container_named(name)?;
            unit.queue.extend(starting(&name));
            anyhow::Ok(())
        })?;
        self.settle(app).await
    }

    /// Each service that a hook has started in the unit's containers from `start` on, as often as it did.
    pub fn starts_since(&self, app: &str, unit: u32, start: Instant) -> Result<Vec<String>> {
        self.state.with(|state| {
            let mut names = Vec::new();
            for pebble in state.app(app)?.unit(unit)?.containers.values() {
                names.extend(pebble.daemon.with(|daemon| daemon.starts_since(start)));
            }
            Ok(names)
        })
    }

    /// A container's Pebble as it is now.
    pub(in crate::sandbox) fn daemon(
        &self,
        app: &str,
        unit: u32,
        name: Option<&str>,
    ) -> Result<Shared<Daemon>> {
        let daemon = self.state.with(|state| {
            let unit = state.app(app)?.unit(unit)?;
            anyhow::Ok(unit.containers[&unit.container_named(name)?].daemon.clone())
        })?;
        daemon.with(Daemon::catch_up);
        Ok(daemon)
    }

    /// The unit's stand-in for `/charm/containers`: a folder for each container, with its Pebble's socket.
    pub fn containers_dir(&self, app: &str, unit: u32) -> PathBuf {
        self.dir().join(format!("{app}-{unit}"))
    }

    /// Gives a new pod the containers of its charm. None is up yet.
    pub(super) fn create_containers(&self, app: &str, number: u32) -> Result<()> {
        let scale = self
            .settings
            .timeout_scale
            .unwrap_or(1.0)
            .clamp(0.001, 100.0);
        self.state.with(|state| {
            let images = state.app(app)?.charm.containers();
            let containers = &mut state.app(app)?.unit(number)?.containers;
            containers.retain(|name, _| images.iter().any(|image| image.name == *name));
            for image in images {
                let folder = self.containers_dir(app, number).join(&image.name);
                let daemon = Daemon::new(image.clone(), self.pebble_rules.clone(), scale);
                let pebble = containers
                    .entry(image.name.clone())
                    .or_insert(Pebble::new(&folder, daemon));
                pebble.stop();
                pebble.daemon.with(|daemon| daemon.image = image);
            }
            Ok(())
        })
    }

    /// Boots a container's Pebble anew, without running a hook. Does nothing if the container is gone.
    pub(super) fn start_container(&self, app: &str, unit: u32, name: &str) -> Result<()> {
        self.state.with(
            |state| match state.app(app)?.unit(unit)?.containers.get_mut(name) {
                Some(pebble) => pebble.start(),
                // A later refresh has dropped it.
                None => Ok(()),
            },
        )
    }

    /// The unit's containers that have been written to since `start`.
    pub(super) fn containers_changed(
        &self,
        app: &str,
        unit: u32,
        start: Instant,
    ) -> Result<Vec<Change>> {
        self.state.with(|state| {
            let mut changes = Vec::new();
            for (name, pebble) in &state.app(app)?.unit(unit)?.containers {
                if pebble
                    .daemon
                    .with(|daemon| daemon.last_write >= Some(start))
                {
                    let object: ObjectRef = format!("Container/{name}").parse()?;
                    changes.push(Change {
                        verb: Verb::Changed,
                        object,
                    });
                }
            }
            Ok(changes)
        })
    }
}

/// The two tasks that start a container and then run its `pebble-ready` hook.
pub(super) fn starting(name: &str) -> [Task; 2] {
    [
        Task::StartContainer(name.to_owned()),
        Task::Run(Event::of_container(name, "ready")),
    ]
}

impl State {
    fn daemons(&mut self) -> Vec<Shared<Daemon>> {
        let units = self.apps.values().flat_map(|app| app.units.values());
        let pebbles = units.flat_map(|unit| unit.containers.values());
        pebbles.map(|pebble| pebble.daemon.clone()).collect()
    }
}

impl Unit {
    /// Queues a hook for each check that has gone down or come back, and the restart of a Pebble that has ended.
    pub(super) fn hear_notices(&mut self) {
        for (name, pebble) in &self.containers {
            if pebble
                .daemon
                .with(|daemon| std::mem::take(&mut daemon.has_shut_down))
            {
                self.queue.extend(starting(name));
            }
            let notices = pebble.daemon.with(|daemon| {
                daemon.catch_up();
                let notices = std::mem::take(&mut daemon.notices);
                if daemon.is_up { notices } else { Vec::new() }
            });
            for (check, is_up) in notices {
                let kind = if is_up {
                    "check-recovered"
                } else {
                    "check-failed"
                };
                let mut event = Event::of_container(name, kind);
                event.variables.push(("JUJU_PEBBLE_CHECK_NAME", check));
                self.queue.push_back(Task::Run(event));
            }
        }
    }

    fn container_named(&self, name: Option<&str>) -> Result<String> {
        let mut names = self.containers.keys();
        match name {
            Some(name) => names
                .find(|known| *known == name)
                .with_context(|| format!("there is no container {name:?}"))
                .cloned(),
            None if names.len() > 1 => bail!("there are several containers; give one's `name`"),
            None => names.next().context("the charm has no containers").cloned(),
        }
    }
}
