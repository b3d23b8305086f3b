//! Everything that Juju knows and a hook may use, read once at its start.

use std::sync::Arc;

use super::{
    context::{Context, Event},
    facts::UnitFacts,
    notes::Notes,
    relations::{
        Grants, Relations, {self},
    },
    secrets,
    tools::{
        ToolError, {self},
    },
};
use crate::{
    charm::{Charm, Config, Endpoint, RunOn},
    engine::Problem,
    interfaces::Data,
    render::Inputs,
};

pub struct Snapshot {
    pub role: Role,
    pub notes: Notes,
    /// Present if this unit has work to do, and has read what that needs or has tried to.
    pub facts: Option<Arc<UnitFacts>>,
    /// Whether every secret and relation that the charm names could be read.
    pub is_complete: bool,
    /// With the content of each secret in place of its URI.
    pub config: Result<Config, Problem>,
    /// Those that may be published on.
    pub relations: Relations,
    /// Whether they could be listed.
    pub knows_relations: bool,
    pub grants: Grants,
    /// The value of `relations` in templates.
    remotes: Data,
    /// What the charm needs before its steps can be rendered, and does not have.
    pub lack: Option<Problem>,
}

pub enum Role {
    Leader,
    Follower,
    Unknown(Problem),
}

impl Snapshot {
    /// Calls no tool whose answer this unit has no use for. `charm` is absent if it does not load.
    ///
    /// `None` for a unit that is leaving. It sees its relations end although they may live on, so it
    /// must not act on anything.
    pub fn take(context: &Context, charm: Option<&Arc<Charm>>) -> Option<Self> {
        let event = &context.event;
        let mut notes = Notes::read(&context.charm_dir);
        if *event == Event::Install {
            notes = Notes::default();
            notes.is_starting = charm.is_some_and(|charm| relations::reads_any(charm));
        }
        if *event == Event::UpgradeCharm {
            notes.are_ports_due = true;
            notes.has_shielded = false;
        }
        if !matches!(event, Event::Action(_)) && is_leaving(context, &mut notes) {
            notes.write(&context.charm_dir);
            return None;
        }

        let (is_leader, config) = tools::both(tools::is_leader, tools::config_get);
        let role = match is_leader {
            Ok(true) => Role::Leader,
            Ok(false) => Role::Follower,
            Err(error) => Role::Unknown(error.into()),
        };
        let mut snapshot = Self::new(role, config, notes);
        if let Some(charm) = charm {
            let has_work = match snapshot.role {
                Role::Leader => true,
                // It may come to lead, and then has to know which relations were there before it.
                Role::Follower
                    if snapshot.notes.is_starting
                        && matches!(event, Event::Install | Event::Start) =>
                {
                    true
                }
                Role::Follower => {
                    let spec = &charm.spec;
                    spec.workloads().any(|(_, each)| each.run_on == RunOn::All)
                        || !spec.ports.is_empty()
                        || spec.relations.values().any(Endpoint::has_unit_data)
                }
                Role::Unknown(_) => false,
            };
            if has_work {
                snapshot.read_sources(context, charm);
            }
        }
        // A unit that never joins must not hold up pruning for good.
        if *event == Event::UpdateStatus {
            snapshot.notes.unjoined.clear();
        }
        snapshot.notes.is_starting &= !matches!(event, Event::Start | Event::UpdateStatus);
        snapshot.notes.write(&context.charm_dir);
        Some(snapshot)
    }

    /// What templates would see if the options were `config`, on any unit.
    pub fn inputs_with(
        context: &Context,
        charm: &Arc<Charm>,
        config: Config,
    ) -> Result<Inputs, Problem> {
        let mut snapshot = Self::new(Role::Follower, Ok(config), Notes::default());
        snapshot.read_sources(context, charm);
        match (&snapshot.config, &snapshot.lack) {
            (Err(problem), _) | (_, Some(problem)) => Err(problem.clone()),
            (Ok(config), None) => Ok(snapshot.inputs(context, config)),
        }
    }

    /// The same under the present config, even if a required relation is missing. What is there and cannot
    /// be read is left out too, unless it `must_be_true`.
    pub fn inputs_so_far(
        context: &Context,
        charm: &Arc<Charm>,
        must_be_true: bool,
    ) -> Result<Inputs, Problem> {
        let mut snapshot = Self::new(Role::Follower, tools::config_get(), Notes::default());
        snapshot.read_sources(context, charm);
        if must_be_true
            && !snapshot.is_complete
            && let Some(lack) = snapshot.lack
        {
            return Err(lack);
        }
        Ok(snapshot.inputs(context, snapshot.config.as_ref().map_err(Problem::clone)?))
    }

    pub fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader)
    }

    pub fn inputs(&self, context: &Context, config: &Config) -> Inputs {
        let mut inputs = context.inputs(config.clone());
        inputs.relations.clone_from(&self.remotes);
        if let Some(facts) = &self.facts {
            inputs.facts = facts.clone();
        }
        inputs
    }

    fn new(role: Role, config: Result<Config, ToolError>, mut notes: Notes) -> Self {
        let last_grants = std::mem::take(&mut notes.grants);
        Self {
            role,
            notes,
            facts: None,
            is_complete: false,
            config: config.map_err(Problem::from),
            relations: Relations::default(),
            knows_relations: false,
            grants: Grants::after(last_grants),
            remotes: Data::new(),
            lack: None,
        }
    }

    /// Reads the secrets and relations that the charm names.
    fn read_sources(&mut self, context: &Context, charm: &Arc<Charm>) {
        self.facts = Some(Arc::new(UnitFacts::new(context, charm)));
        let Ok(config) = &mut self.config else {
            return;
        };
        // Expressions would take a secret that cannot be read for one that is unset, so with no
        // relations to go by, nothing is published either.
        if let Err(problem) = secrets::resolve(charm, &context.app, config) {
            self.lack = Some(problem);
        } else if let Err(error) = self.read_relations(context, charm) {
            self.lack = Some(error.into());
        }
    }

    fn read_relations(&mut self, context: &Context, charm: &Charm) -> Result<(), ToolError> {
        let mut relations = Relations::find(context, charm)?;
        if self.notes.is_starting {
            self.notes.has_fellows |= relations.has_fellows;
            self.notes.unjoined = relations.read_by(charm, self.notes.has_fellows);
        }
        let remotes = relations::read(&mut relations, charm, context);
        self.notes.unjoined = remotes.unjoined_among(&self.notes.unjoined);
        self.remotes = remotes.to_json();
        self.lack = remotes.lack;
        self.relations = relations;
        self.knows_relations = true;
        self.is_complete = context.event != Event::Install && !remotes.has_gaps;
        Ok(())
    }
}

/// When the application is removed, Juju ends its relations before it marks its units as dying. Only
/// `relation-departed` then says who is going, so that is noted for the hooks that follow.
fn is_leaving(context: &Context, notes: &mut Notes) -> bool {
    let Some(relation) = context.event.relation() else {
        return notes.is_leaving;
    };
    notes.is_leaving |= relation.departing_unit == context.unit;
    if notes.is_leaving || !context.event.ends_a_relation() {
        return notes.is_leaving;
    }
    match tools::goal_state() {
        Ok(goal) => {
            notes.is_leaving = goal.is_dying(&context.unit);
            notes.is_leaving
        }
        // The next hook does what this one leaves undone.
        Err(_) => true,
    }
}
