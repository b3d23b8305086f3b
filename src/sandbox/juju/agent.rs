//! Works through the units' queues, as their agents would.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result};
use futures::future::try_join_all;

use super::{
    Exit, HookRun, Model,
    state::{Event, State, Task},
};

impl Model {
    /// Runs hooks outside Juju's order, all at the same time. Each is `(application, unit, name)`.
    ///
    /// They commit as usual, but a failure does not put the unit in error.
    pub async fn run_hooks(&self, hooks: &[(&str, u32, &str)]) -> Result<Vec<HookRun>> {
        try_join_all(hooks.iter().map(|&(app, unit, name)| async move {
            let event = self.state.with(|state| state.named_event(app, name))?;
            self.run(app, unit, &event).await
        }))
        .await
    }

    /// Runs what is queued. A killed hook stays queued until the next call, so that a test can
    /// look at what it left behind.
    pub(super) async fn settle(&self, app: &str) -> Result<()> {
        let mut killed = BTreeSet::new();
        while let Some((unit, task)) = self.state.with(|state| state.next_task(app, &killed))? {
            let exit = match &task {
                Task::Run(event) => self.run(app, unit, event).await?.exit,
                Task::NewPod => self.start_pod(app, unit).await.map(|()| Exit::Code(0))?,
                Task::Die => {
                    self.state.with(|state| state.bury(app, unit))?;
                    continue;
                }
            };
            self.state.with(|state| {
                let agent = state.app(app)?.unit(unit)?;
                match exit {
                    Exit::Code(0) => {
                        agent.queue.pop_front();
                    }
                    Exit::Code(_) => agent.failed = true,
                    Exit::Killed => {
                        killed.insert(unit);
                    }
                }
                anyhow::Ok(())
            })?;
        }

        let (dying, units) = self.state.with(|state| {
            state
                .app(app)
                .map(|application| (application.dying, application.units.len()))
        })?;
        if dying && units == 0 {
            self.sweep(app).await?;
            self.delete_own_objects(app).await?;
            self.state.with(|state| {
                state.apps.remove(app);
                for relation in &mut state.relations {
                    relation.dying |= relation.app == app;
                }
            });
        } else {
            self.set_replicas(app, units).await;
        }
        Ok(())
    }

    pub(super) fn charm_dir(&self, app: &str, unit: u32) -> PathBuf {
        self.dir().join(format!("unit-{app}-{unit}/charm"))
    }

    async fn start_pod(&self, app: &str, unit: u32) -> Result<()> {
        let charm = self
            .state
            .with(|state| state.app(app).map(|app| app.charm.clone()))?;
        let dir = self.charm_dir(app, unit);
        let shared = self.control_plane.reaper().dir().to_owned();
        tokio::task::spawn_blocking(move || charm.unpack(&dir, &shared)).await?
    }
}

impl State {
    /// The leader goes first, except that dying units leave from the highest down.
    fn next_task(&mut self, app: &str, killed: &BTreeSet<u32>) -> Result<Option<(u32, Task)>> {
        let application = self.app(app)?;
        let runnable = application.units.iter().filter_map(|(&number, unit)| {
            let task = unit
                .queue
                .front()
                .filter(|_| !unit.failed && !killed.contains(&number))?;
            let rank = match i64::from(number) {
                number if unit.dying => -2 - number,
                _ if application.leader == Some(number) => -1,
                number => number,
            };
            Some((rank, number, task))
        });
        Ok(runnable
            .min_by_key(|(rank, ..)| *rank)
            .map(|(_, number, task)| (number, task.clone())))
    }

    fn bury(&mut self, app: &str, number: u32) -> Result<()> {
        let name = format!("{app}/{number}");
        let mut farewells = Vec::new();
        for (id, relation) in self.relations.iter_mut().enumerate() {
            if relation.app == app {
                relation.bags.remove(&name);
                if relation.remote_units.remove(&name) && !relation.dying {
                    let departed = relation.event(id, "departed", Some(&name));
                    farewells.push(Task::Run(Event {
                        departing_unit: Some(name.clone()),
                        ..departed
                    }));
                }
            }
        }
        let application = self.app(app)?;
        application.units.remove(&number);
        application.broadcast(&farewells);
        if application.leader == Some(number) {
            application.leader = None;
            if let Some((&heir, _)) = application.units.iter().find(|(_, unit)| !unit.dying) {
                application.elect(heir);
            }
        }
        Ok(())
    }

    fn named_event(&self, app: &str, name: &str) -> Result<Event> {
        let Some((endpoint, kind)) = name.rsplit_once("-relation-") else {
            return Ok(Event {
                name: name.into(),
                ..Event::default()
            });
        };
        let related = self
            .live_relations(app)
            .find(|(_, relation)| relation.endpoint == endpoint);
        let (id, relation) = related.with_context(|| format!("{app}:{endpoint} is not related"))?;
        let remote_unit = relation.remote_units.first();
        Ok(relation.event(
            id,
            kind,
            remote_unit.filter(|_| !matches!(kind, "created" | "broken")),
        ))
    }
}
