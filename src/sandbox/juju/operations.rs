//! What an operator can do to an application, and the hooks that follow.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::{
    Model, Status,
    archive::Archive,
    containers,
    resources::{self},
    state::{Application, Event, Relation, Resources, State, Task, Unit},
};

/// What `juju deploy` is given beside the charm.
pub(in crate::sandbox) struct Deployment<'a> {
    /// By default the charm's name.
    pub app: Option<&'a str>,
    pub config: Map<String, Value>,
    pub resources: Map<String, Value>,
    pub trust: bool,
    pub units: u32,
}

impl Model {
    /// Deploys a `.charm`, by default under its own name, and returns the application's name.
    pub async fn deploy(
        &self,
        charm: &Path,
        app: Option<&str>,
        config: &Map<String, Value>,
        trust: bool,
        units: u32,
    ) -> Result<String> {
        let app = self
            .add_application(charm, app, config, trust, &Map::new())
            .await?;
        self.scale(&app, units).await?;
        Ok(app)
    }

    /// Does the part of `juju deploy` that comes before any unit, and returns the application's name.
    pub(in crate::sandbox) async fn add_application(
        &self,
        charm: &Path,
        app: Option<&str>,
        config: &Map<String, Value>,
        trust: bool,
        given: &Map<String, Value>,
    ) -> Result<String> {
        let charm = Arc::new(Archive::open(charm)?);
        let mut resources = Resources::new();
        resources::attach(&mut resources, &charm, given)?;
        let app = app.unwrap_or(charm.name()).to_owned();
        ensure!(
            is_application_name(&app),
            "invalid application name {app:?}"
        );
        let config = self.state.with(|state| {
            ensure!(
                !state.apps.contains_key(&app),
                "application {app:?} already exists"
            );
            charm.configure(&Map::new(), config, &state.secrets)
        })?;
        let token = self
            .create_own_objects(&app, &charm.containers(), trust)
            .await?;
        self.start_labelling(&app, &token).await?;
        self.state.with(|state| {
            let application = Application {
                name: app.clone(),
                base: charm.bases[0].clone(),
                is_trusted: trust,
                charm,
                config,
                resources,
                token,
                units: BTreeMap::new(),
                leader: None,
                status: Status::default(),
                workload_version: String::new(),
                dying: false,
            };
            state.apps.insert(app.clone(), application);
            state.add_peer_relations(&app)
        })?;
        Ok(app)
    }

    /// Sets options, or with null resets them. No hook runs if nothing changes.
    pub async fn configure(&self, app: &str, changes: &Map<String, Value>) -> Result<()> {
        self.state.with(|state| {
            let charm = state.app(app)?.charm.clone();
            let before = state.app(app)?.config.clone();
            let after = charm.configure(&before, changes, &state.secrets)?;
            let application = state.app(app)?;
            if charm.effective_config(&before) != charm.effective_config(&after) {
                application.broadcast(&[Task::hook("config-changed")]);
            }
            application.config = after;
            anyhow::Ok(())
        })?;
        self.settle(app).await
    }

    /// Stands for `juju trust`: grants or withdraws full access to the cluster, and runs `config-changed`.
    pub async fn trust(&self, app: &str, trusted: bool) -> Result<()> {
        self.state
            .with(|state| state.app(app).map(|app| app.is_trusted = trusted))?;
        self.set_permissions(app, trusted).await?;
        self.broadcast(app, "config-changed").await
    }

    /// Runs `update-status` on every unit, after `secret-expired` for any secret that has expired.
    pub async fn update_status(&self, app: &str) -> Result<()> {
        self.state.with(State::announce_expired_revisions);
        self.broadcast(app, "update-status").await
    }

    /// Simulates the deletion of a unit's pod, and the hooks of the new one. After a `crash` no `stop` runs.
    pub async fn replace_pod(&self, app: &str, unit: u32, crash: bool) -> Result<()> {
        self.state.with(|state| {
            let application = state.app(app)?;
            let charm = application.charm.clone();
            application
                .unit(unit)
                .map(|unit| unit.replace_pod(crash, &charm))
        })?;
        self.settle(app).await
    }

    /// Stands for `juju scale-application`: adds the units numbered below `units`, and removes the rest.
    pub async fn scale(&self, app: &str, units: u32) -> Result<()> {
        self.state.with(|state| {
            ensure!(
                !state.app(app)?.dying,
                "application {app:?} is being removed"
            );
            (0..units).try_for_each(|number| state.add_unit(app, number))?;
            state.retire_units(app, units)
        })?;
        self.settle(app).await
    }

    /// Makes a unit the leader, which runs `leader-elected`. The unit that ceases to lead is told nothing.
    pub async fn elect(&self, app: &str, unit: u32) -> Result<()> {
        self.state.with(|state| {
            let application = state.app(app)?;
            ensure!(!application.unit(unit)?.dying, "unit {app}/{unit} is dying");
            application.elect(unit);
            anyhow::Ok(())
        })?;
        self.settle(app).await
    }

    /// Retries each hook that failed or was killed, or with `retry` off, skips it.
    pub async fn resolve(&self, app: &str, retry: bool) -> Result<()> {
        self.state.with(|state| {
            for unit in state.app(app)?.units.values_mut() {
                unit.failed = false;
                let stalled = unit
                    .queue
                    .iter()
                    .position(|task| matches!(task, Task::Run(_)));
                if let Some(position) = stalled.filter(|_| !retry) {
                    unit.queue.remove(position);
                }
            }
            anyhow::Ok(())
        })?;
        self.settle(app).await
    }

    async fn broadcast(&self, app: &str, hook: &str) -> Result<()> {
        self.state
            .with(|state| state.app(app).map(|app| app.broadcast(&[Task::hook(hook)])))?;
        self.settle(app).await
    }
}

impl State {
    fn add_unit(&mut self, app: &str, number: u32) -> Result<()> {
        let name = format!("{app}/{number}");
        if let Some(unit) = self.app(app)?.units.get(&number) {
            ensure!(!unit.dying, "unit {name} is still being removed");
            return Ok(());
        }
        let leads = *self.app(app)?.leader.get_or_insert(number) == number;
        let mut unit = Unit::default();
        unit.queue.extend([Task::NewPod, Task::hook("install")]);
        let created = self
            .live_relations(app)
            .map(|(id, r)| r.event(id, "created", None));
        unit.queue.extend(created.map(Task::Run));
        unit.queue
            .extend(leads.then(|| Task::hook("leader-elected")));
        unit.queue
            .extend(["config-changed", "start"].map(Task::hook));
        // Juju may send these earlier. A charm that can do without them for this long can do with them sooner.
        let charm = self.app(app)?.charm.clone();
        for storage in charm.section("storage").keys() {
            unit.queue
                .push_back(Task::Run(Event::of_storage(storage, number, "attached")));
        }
        unit.start_containers(&charm);
        unit.queue.extend(
            self.live_relations(app)
                .flat_map(|(id, r)| r.joining(id, &r.remote_units)),
        );

        let peers = self
            .live_relations(app)
            .filter(|(_, relation)| relation.is_peer());
        let greetings: Vec<_> = peers.flat_map(|(id, r)| r.joining(id, [&name])).collect();
        for relation in self
            .relations
            .iter_mut()
            .filter(|r| r.app == app && r.is_peer())
        {
            relation.remote_units.insert(name.clone());
        }
        let application = self.app(app)?;
        application.broadcast(&greetings);
        application.units.insert(number, unit);
        Ok(())
    }

    /// Creates the relation of each peer endpoint that has none, and queues its `relation-created`.
    pub(super) fn add_peer_relations(&mut self, app: &str) -> Result<()> {
        let charm = self.app(app)?.charm.clone();
        for endpoint in charm.peers() {
            if self
                .live_relations(app)
                .any(|(_, relation)| relation.endpoint == *endpoint)
            {
                continue;
            }
            let relation = Relation {
                app: app.into(),
                endpoint: endpoint.clone(),
                remote_app: app.into(),
                ..Relation::default()
            };
            let created = relation.event(self.relations.len(), "created", None);
            self.app(app)?.broadcast(&[Task::Run(created)]);
            self.relations.push(relation);
        }
        Ok(())
    }
}

impl Application {
    /// Makes a unit the leader and queues `leader-elected`, unless it leads already or does not exist.
    pub(super) fn elect(&mut self, number: u32) {
        if let Some(unit) = self.units.get_mut(&number)
            && self.leader.replace(number) != Some(number)
        {
            unit.queue.push_back(Task::hook("leader-elected"));
        }
    }
}

impl Unit {
    /// Queues a new pod and its hooks. `stop` comes first only if the unit is idle and did not crash.
    pub(super) fn replace_pod(&mut self, crash: bool, charm: &Archive) {
        self.has_restarted = true;
        if self.queue.is_empty() && !crash {
            self.queue.extend([Task::hook("stop"), Task::NewPod]);
        } else {
            // Whatever the old pod had not finished, the new one runs.
            self.queue.push_front(Task::NewPod);
        }
        self.queue
            .extend(["upgrade-charm", "config-changed", "start"].map(Task::hook));
        self.start_containers(charm);
    }

    fn start_containers(&mut self, charm: &Archive) {
        for image in charm.containers() {
            self.queue.extend(containers::starting(&image.name));
        }
    }
}

fn is_application_name(name: &str) -> bool {
    let is_segment = |segment: &str| {
        segment
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
            && segment.bytes().any(|byte| byte.is_ascii_lowercase())
    };
    name.starts_with(|first: char| first.is_ascii_lowercase()) && name.split('-').all(is_segment)
}
