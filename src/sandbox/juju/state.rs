//! What a controller would hold in its database.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Status, archive::Archive, authority::Authority, record::Bag, secret::Secret,
    tool_fault::ToolFault,
};
use crate::sandbox::{JujuVersion, pebble::Pebble};

pub(super) struct State {
    pub version: JujuVersion,
    pub quirks: Quirks,
    pub apps: BTreeMap<String, Application>,
    /// Every relation, indexed by its id. Removed ones stay, as `dying`.
    pub relations: Vec<Relation>,
    pub secrets: Vec<Secret>,
    /// The applications that were given hooks by what another did, and have yet to run them.
    pub stirred: BTreeSet<String>,
    pub tool_faults: Vec<ToolFault>,
}

pub(super) struct Application {
    pub name: String,
    pub charm: Arc<Archive>,
    /// Such as `ubuntu@24.04`. A refresh keeps it unless it is told otherwise.
    pub base: String,
    /// Only what the operator has set.
    pub config: Map<String, Value>,
    pub resources: Resources,
    pub token: String,
    pub is_trusted: bool,
    pub units: BTreeMap<u32, Unit>,
    pub leader: Option<u32>,
    pub status: Status,
    pub workload_version: String,
    pub dying: bool,
}

#[derive(Default)]
pub(super) struct Unit {
    pub queue: VecDeque<Task>,
    /// The first task is a hook that failed, and holds up the rest.
    pub failed: bool,
    pub dying: bool,
    /// The controller has forgotten it, although its pod still runs.
    pub is_dead: bool,
    /// Its pod is gone, and Juju does not bring it back.
    pub is_lost: bool,
    /// Whether its agent has restarted, after which it is told when a peer relation breaks.
    pub has_restarted: bool,
    pub status: Status,
    pub stored: Bag,
    /// Such as `80/tcp`.
    pub ports: BTreeSet<String>,
    /// The storage that it has been told of.
    pub storage: BTreeSet<String>,
    pub containers: BTreeMap<String, Pebble>,
    /// The relations that its hooks have been told of, with their remote units.
    pub scope: BTreeMap<usize, BTreeSet<String>>,
    /// The revision that it reads of each secret, by URI.
    pub secret_revisions: BTreeMap<String, usize>,
    /// The URI of each secret that it reads under a label of its own.
    pub secret_labels: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(super) enum Task {
    /// Starts a pod, whose charm folder is freshly unpacked.
    NewPod,
    StartContainer(String),
    Run(Event),
    /// Marks the unit as dying, and queues its last hooks.
    Retire,
    /// Runs `remove` on a unit that is dead already, until its pod goes.
    RemoveCutShort,
    /// Takes the unit out of the model.
    Die,
}

#[derive(Clone, Default)]
pub(super) struct Event {
    pub name: String,
    pub relation: Option<usize>,
    pub remote_unit: Option<String>,
    pub departing_unit: Option<String>,
    pub secret: Option<String>,
    /// What else its hook finds in its environment.
    pub variables: Vec<(&'static str, String)>,
    /// Present for an action.
    pub params: Option<Map<String, Value>>,
}

#[derive(Default)]
pub(super) struct Relation {
    pub app: String,
    pub endpoint: String,
    /// The same as `app` in a peer relation.
    pub remote_app: String,
    /// The other side's name for its own endpoint, if a scenario gave one.
    pub remote_endpoint: Option<String>,
    pub offer: Option<Offer>,
    /// The id of the other side's copy of this relation, if that side is a deployed charm.
    pub other_side: Option<usize>,
    pub authority: Option<Authority>,
    pub remote_units: BTreeSet<String>,
    /// The data bags, by the name of the application or unit that writes each.
    pub bags: BTreeMap<String, Bag>,
    pub dying: bool,
    /// It was removed by force. The controller has forgotten it, although an agent may not have.
    pub has_vanished: bool,
}

impl State {
    pub fn new(version: JujuVersion) -> Self {
        Self {
            version,
            quirks: Quirks::default(),
            apps: BTreeMap::new(),
            relations: Vec::new(),
            secrets: Vec::new(),
            stirred: BTreeSet::new(),
            tool_faults: Vec::new(),
        }
    }

    /// Looks up an application, and fails as Juju does if there is none.
    pub fn app(&mut self, name: &str) -> Result<&mut Application> {
        self.apps
            .get_mut(name)
            .with_context(|| format!("application {name:?} not found"))
    }

    /// The application's relations that are not dying, each with its id.
    pub fn live_relations(&self, app: &str) -> impl Iterator<Item = (usize, &Relation)> {
        let relations = self.relations.iter().enumerate();
        relations.filter(move |(_, relation)| relation.app == app && !relation.dying)
    }
}

impl Application {
    /// Looks up a unit, dying or not, and fails as Juju does if there is none.
    pub fn unit(&mut self, number: u32) -> Result<&mut Unit> {
        let name = &self.name;
        self.units
            .get_mut(&number)
            .with_context(|| format!("unit {name}/{number} not found"))
    }

    /// The units that are not dying, from the lowest number up.
    pub fn live_units(&mut self) -> impl Iterator<Item = &mut Unit> {
        self.units.values_mut().filter(|unit| !unit.dying)
    }

    /// Queues the tasks on every unit that is not dying.
    pub fn broadcast(&mut self, tasks: &[Task]) {
        for unit in self.live_units() {
            unit.queue.extend(tasks.iter().cloned());
        }
    }
}

impl Unit {
    /// The status that the charm set, unless the agent is lost or a failed hook has put the unit in error.
    pub fn shown_status(&self) -> Status {
        match self.queue.iter().find_map(Task::event) {
            _ if self.is_lost => Status {
                message: "agent lost".into(),
                ..Status::default()
            },
            Some(event) if self.failed => Status::hook_failed(&event.name),
            _ => self.status.clone(),
        }
    }

    /// Brings the unit's view of a relation up to the event that is about to run.
    pub fn observe(&mut self, event: &Event) {
        if let Some(storage) = event.name.strip_suffix("-storage-attached") {
            self.storage.insert(storage.to_owned());
        }
        let Some(id) = event.relation else { return };
        let members = self.scope.entry(id).or_default();
        match (event.name.rsplit('-').next(), &event.remote_unit) {
            (Some("joined"), Some(unit)) => {
                members.insert(unit.clone());
            }
            (Some("departed"), Some(unit)) => {
                members.remove(unit);
            }
            (Some("broken"), _) => {
                self.scope.remove(&id);
            }
            _ => {}
        }
    }
}

impl Task {
    /// The task of running a hook that needs nothing but its name, such as `install`.
    pub fn hook(name: &str) -> Self {
        Self::Run(Event::named(name))
    }

    fn event(&self) -> Option<&Event> {
        match self {
            Self::Run(event) => Some(event),
            _ => None,
        }
    }
}

impl Event {
    /// An event that is about no relation, secret, container or storage.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// The event `NAME-pebble-KIND` of a workload container, where `kind` is such as `ready`.
    pub fn of_container(name: &str, kind: &str) -> Self {
        Self {
            variables: vec![("JUJU_WORKLOAD_NAME", name.to_owned())],
            ..Self::named(&format!("{name}-pebble-{kind}"))
        }
    }

    /// The event `NAME-storage-KIND` of a unit's storage, where `kind` is `attached` or `detaching`.
    pub fn of_storage(name: &str, unit: u32, kind: &str) -> Self {
        Self {
            variables: vec![("JUJU_STORAGE_ID", format!("{name}/{unit}"))],
            ..Self::named(&format!("{name}-storage-{kind}"))
        }
    }
}

impl Relation {
    /// Whether it relates the application to itself.
    pub fn is_peer(&self) -> bool {
        self.app == self.remote_app
    }

    /// The event `ENDPOINT-relation-KIND` of this relation, whose index in the state is `id`.
    pub fn event(&self, id: usize, kind: &str, remote_unit: Option<&String>) -> Event {
        Event {
            name: format!("{}-relation-{kind}", self.endpoint),
            relation: Some(id),
            remote_unit: remote_unit.cloned(),
            ..Event::default()
        }
    }

    /// The hooks that tell of remote units arriving.
    pub fn joining<'a>(&self, id: usize, units: impl IntoIterator<Item = &'a String>) -> Vec<Task> {
        let events = |unit| ["joined", "changed"].map(|kind| self.event(id, kind, Some(unit)));
        units.into_iter().flat_map(events).map(Task::Run).collect()
    }

    /// The hooks with which a unit leaves, because the relation or else `dying_unit` is going.
    pub fn leaving(&self, id: usize, dying_unit: Option<&String>, breaks: bool) -> Vec<Task> {
        let others = self
            .remote_units
            .iter()
            .filter(|unit| Some(*unit) != dying_unit);
        let departed = others.map(|unit| Event {
            departing_unit: Some(dying_unit.unwrap_or(unit).clone()),
            ..self.event(id, "departed", Some(unit))
        });
        let broken = breaks.then(|| self.event(id, "broken", None));
        departed.chain(broken).map(Task::Run).collect()
    }
}

/// What a scenario's step `model` may choose. A key that it leaves out stays as it was.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(in crate::sandbox) struct Quirks {
    /// Whether it was made before Juju labelled namespaces with the model's id.
    pub(super) older: Option<bool>,
    pub(super) remove_hook: Option<RemoveHook>,
}

/// What becomes of `stop` and `remove` under a Juju that does not wait for them.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(super) enum RemoveHook {
    #[default]
    Skipped,
    /// The pod goes after the hook's first write.
    CutShort,
    Runs,
}

/// Whose offer a relation between two models goes through.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Offer {
    Ours,
    Theirs,
}

/// What `resource-get` gives for each resource, by its name: a file's name and its content.
pub(super) type Resources = BTreeMap<String, (String, Vec<u8>)>;
