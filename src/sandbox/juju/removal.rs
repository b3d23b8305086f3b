//! How units, applications and models go.
//!
//! Juju 3.6 ends an application's relations first, and then retires its units in turn. It waits for
//! every hook. Juju 4.0 deletes a dying unit as soon as it is in no relation. A unit stays in a peer
//! relation to its end, unless its agent has restarted since it joined.

use anyhow::Result;

use super::{
    Model,
    state::{Event, RemoveHook, State, Task},
};
use crate::sandbox::{Effect, Fault};

impl Model {
    /// Stands for `juju remove-application`. With `force` no hook runs: the worst that Juju allows itself.
    pub async fn remove(&self, app: &str, force: bool) -> Result<()> {
        self.state.with(|state| {
            state.end_application(app)?;
            if force {
                state.app(app)?.units.clear();
            }
            anyhow::Ok(())
        })?;
        self.settle(app).await
    }

    /// Removes every application, then the namespace and all that has the model's labels.
    pub async fn destroy(&self) -> Result<()> {
        let apps: Vec<_> = self
            .state
            .with(|state| state.apps.keys().cloned().collect());
        for app in &apps {
            self.remove(app, false).await?;
        }
        // A hook that failed holds the model up as well.
        if self.state.with(|state| state.apps.is_empty()) {
            self.sweep_model().await?;
        }
        Ok(())
    }

    /// Deletes what Juju deletes once an application's last unit is gone.
    pub(super) async fn bury_application(&self, app: &str) -> Result<()> {
        self.sweep(app).await?;
        self.delete_own_objects(app).await?;
        self.state.with(|state| {
            state.apps.remove(app);
            for relation in &mut state.relations {
                relation.dying |= relation.app == app;
            }
        });
        Ok(())
    }

    /// Runs `remove` on a unit that the controller has forgotten, and kills it after its first write.
    pub(super) async fn run_remove_cut_short(&self, app: &str, unit: u32) -> Result<()> {
        self.state
            .with(|state| state.app(app)?.unit(unit).map(|unit| unit.is_dead = true))?;
        let kill = Fault {
            effect: Effect::KillAfter,
            method: None,
            path: None,
            skip: 0,
            times: None,
            duration: None,
            retry_after: None,
        };
        let remove = Event::named("remove");
        let hook = self.run(app, unit, &remove);
        self.proxy.with_fault(kill, hook).await?;
        Ok(())
    }
}

impl State {
    /// Marks as dying every unit numbered `first` or higher.
    pub(super) fn retire_units(&mut self, app: &str, first: u32) -> Result<()> {
        for number in self.live_unit_numbers(app, first)? {
            self.queue_leaving(app, number)?;
            self.retire(app, number)?;
        }
        Ok(())
    }

    fn end_application(&mut self, app: &str) -> Result<()> {
        if std::mem::replace(&mut self.app(app)?.dying, true) {
            return Ok(());
        }
        for number in self.live_unit_numbers(app, 0)? {
            let is_4 = self.version.is_4();
            let awaits_removal = self.version.awaits_removal();
            let unit = self.app(app)?.unit(number)?;
            let is_stuck = matches!(unit.shown_status().name.as_str(), "blocked" | "error");
            if is_stuck && !awaits_removal {
                // It is put out of its relations without a word.
                unit.failed = false;
                unit.queue.clear();
                unit.scope.clear();
            } else {
                self.queue_leaving(app, number)?;
            }
            if is_4 {
                self.retire(app, number)?;
            } else {
                self.app(app)?.unit(number)?.queue.push_back(Task::Retire);
            }
        }
        for relation in &mut self.relations {
            relation.dying |= relation.app == app && !relation.is_peer();
        }
        Ok(())
    }

    /// Marks one unit as dying, and queues its last hooks.
    pub(super) fn retire(&mut self, app: &str, number: u32) -> Result<()> {
        let peers = self.live_relations(app).filter(|(_, each)| each.is_peer());
        let peers: Vec<_> = peers.map(|(id, _)| id).collect();
        // Juju 4's agent may crash as the unit's storage goes, and the unit then ends without its last hooks.
        let may_crash = !self.app(app)?.charm.section("storage").is_empty();
        let unit = self.app(app)?.unit(number)?;
        let is_held =
            !may_crash && !unit.has_restarted && peers.iter().any(|id| unit.scope.contains_key(id));
        let remove_hook = if self.version.awaits_removal() || is_held {
            RemoveHook::Runs
        } else {
            self.quirks.remove_hook.unwrap_or_default()
        };
        let unit = self.app(app)?.unit(number)?;
        unit.dying = true;
        unit.queue.extend(match remove_hook {
            RemoveHook::Skipped => vec![],
            RemoveHook::CutShort => vec![Task::hook("stop"), Task::RemoveCutShort],
            RemoveHook::Runs => vec![Task::hook("stop"), Task::hook("remove")],
        });
        unit.queue.push_back(Task::Die);
        Ok(())
    }

    /// Takes a unit out of the model, and tells its peers.
    pub(super) fn bury(&mut self, app: &str, number: u32) -> Result<()> {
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
        if application.leader == Some(number) {
            application.leader = None;
        }
        if application.dying {
            return Ok(());
        }
        application.broadcast(&farewells);
        if application.leader.is_none()
            && let Some((&heir, _)) = application.units.iter().find(|(_, unit)| !unit.dying)
        {
            application.elect(heir);
        }
        Ok(())
    }

    /// Queues the hooks with which a unit leaves its storage and its relations, those with its peers last.
    fn queue_leaving(&mut self, app: &str, number: u32) -> Result<()> {
        let name = format!("{app}/{number}");
        let has_restarted = self.app(app)?.unit(number)?.has_restarted;
        let mut relations: Vec<_> = self.live_relations(app).collect();
        relations.sort_by_key(|(_, relation)| relation.is_peer());
        let mut tasks = Vec::new();
        for storage in self.apps[app].charm.section("storage").keys() {
            tasks.push(Task::Run(Event::of_storage(storage, number, "detaching")));
        }
        for (id, relation) in relations {
            tasks.extend(relation.leaving(id, Some(&name), has_restarted || !relation.is_peer()));
        }
        self.app(app)?.unit(number)?.queue.extend(tasks);
        Ok(())
    }

    fn live_unit_numbers(&mut self, app: &str, first: u32) -> Result<Vec<u32>> {
        let units = self.app(app)?.units.range(first..);
        let live = units.filter(|(_, unit)| !unit.dying);
        Ok(live.map(|(number, _)| *number).collect())
    }
}
