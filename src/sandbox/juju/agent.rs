//! Works through the units' queues, as their agents would.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;

use super::{
    Exit, HookRun, Model,
    state::{Event, State, Task},
};

const MOST_ROUNDS: usize = 100;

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
        self.settle_one(app).await?;
        self.settle_stirred().await
    }

    /// Runs the hooks that one application's doings have given another, until none is left.
    pub(super) async fn settle_stirred(&self) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            let next = self.state.with(|state| {
                state.mirror_charm_relations();
                state.answer_requests()?;
                state.stirred.retain(|app| state.apps.contains_key(app));
                anyhow::Ok(state.stirred.first().cloned())
            })?;
            match next {
                Some(app) => self.settle_one(&app).await?,
                None => return Ok(()),
            }
        }
        bail!("the applications keep changing each other's data")
    }

    async fn settle_one(&self, app: &str) -> Result<()> {
        let mut killed = BTreeSet::new();
        while let Some((unit, task)) = self.state.with(|state| state.next_task(app, &killed))? {
            let exit = match &task {
                Task::Run(event) => self.run(app, unit, event).await?.exit,
                Task::NewPod => self.start_pod(app, unit).await.map(|()| Exit::Code(0))?,
                Task::StartContainer(name) => {
                    self.start_container(app, unit, name)?;
                    Exit::Code(0)
                }
                Task::RemoveCutShort => {
                    self.run_remove_cut_short(app, unit).await?;
                    Exit::Code(0)
                }
                Task::Retire => {
                    self.state.with(|state| {
                        state.app(app)?.unit(unit)?.queue.clear();
                        state.retire(app, unit)
                    })?;
                    continue;
                }
                Task::Die => {
                    self.state.with(|state| state.bury(app, unit))?;
                    continue;
                }
            };
            let is_last_hook = matches!(&task, Task::Run(event) if event.name == "remove");
            let is_last_try = is_last_hook && !self.settings.juju_version.awaits_removal();
            self.state.with(|state| {
                let agent = state.app(app)?.unit(unit)?;
                match exit {
                    Exit::Code(0) => {
                        agent.queue.pop_front();
                    }
                    _ if is_last_try => {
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
            state.stirred.remove(app);
            state
                .app(app)
                .map(|application| (application.dying, application.units.len()))
        })?;
        if dying && units == 0 {
            self.bury_application(app).await?;
        } else {
            self.set_replicas(app, units).await;
        }
        Ok(())
    }

    /// Runs what is queued for every application, and all the hooks that follow from that.
    pub(super) async fn settle_all(&self) -> Result<()> {
        let apps: Vec<_> = self
            .state
            .with(|state| state.apps.keys().cloned().collect());
        for app in apps {
            self.settle_one(&app).await?;
        }
        self.settle_stirred().await
    }

    /// Where a unit's charm is unpacked.
    pub fn charm_dir(&self, app: &str, unit: u32) -> PathBuf {
        self.dir().join(format!("unit-{app}-{unit}/charm"))
    }

    async fn start_pod(&self, app: &str, unit: u32) -> Result<()> {
        let charm = self
            .state
            .with(|state| state.app(app).map(|app| app.charm.clone()))?;
        self.create_containers(app, unit)?;
        let dir = self.charm_dir(app, unit);
        let shared = self.control_plane.reaper().dir().to_owned();
        tokio::task::spawn_blocking(move || charm.unpack(&dir, &shared)).await?
    }
}

impl State {
    /// Picks the task to run next. The leader goes first, except that units leave from the highest down.
    /// None is retired while another has anything else to do.
    fn next_task(&mut self, app: &str, killed: &BTreeSet<u32>) -> Result<Option<(u32, Task)>> {
        let application = self.app(app)?;
        for unit in application.live_units() {
            unit.hear_notices();
        }
        let runnable = application.units.iter().filter_map(|(&number, unit)| {
            let task = unit
                .queue
                .front()
                .filter(|_| !unit.failed && !unit.is_lost && !killed.contains(&number))?;
            let rank = match i64::from(number) {
                number if matches!(task, Task::Retire) => i64::MAX - number,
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

    fn named_event(&self, app: &str, name: &str) -> Result<Event> {
        let Some((endpoint, kind)) = name.rsplit_once("-relation-") else {
            return Ok(Event::named(name));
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
