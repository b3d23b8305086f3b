//! Everything that Juju knows and a hook may use, read once at its start.

use std::sync::Arc;

use serde_json::Value;

use super::{
    context::{Context, Event},
    facts::UnitFacts,
    notes::Notes,
    relations::{self, Grants, Relations},
    secrets,
    tools::{self, ToolError},
};
use crate::{
    charm::{Charm, Config, Endpoint, RunOn, Spec},
    engine::{Problem, digest},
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
    /// The config, with the content of each secret in place of its URI.
    pub config: Result<Config, Problem>,
    /// The relations that may be published on.
    pub relations: Relations,
    /// Whether the relations could be listed.
    pub knows_relations: bool,
    pub grants: Grants,
    /// The value of `relations` in templates.
    remotes: Data,
    /// What the charm needs before its steps can be rendered, and does not have.
    pub lack: Option<Problem>,
    /// An optional relation has bad data. Templates see its last good data, or else it is left out.
    pub bad_data: Option<Problem>,
    /// Whether the charm is known to be without a relation that it requires.
    pub misses_a_relation: bool,
    /// A digest of the options, which is the same on every unit.
    pub options_version: String,
}

pub enum Role {
    Leader,
    Follower,
    Unknown(Problem),
}

impl Snapshot {
    /// Asks Juju for leadership and config, and for secrets and relations if this unit has a use for them.
    /// `charm` is absent if it does not load. It changes nothing: the `notes` are for the caller to write.
    pub fn take(context: &Context, charm: Option<&Arc<Charm>>, notes: Notes) -> Self {
        let event = &context.event;
        let (is_leader, config) = tools::both(tools::is_leader, tools::config_get);
        let role = match is_leader {
            Ok(true) => Role::Leader,
            Ok(false) => Role::Follower,
            Err(error) => Role::Unknown(error.into()),
        };
        let mut snapshot = Self::new(role, config, notes);
        if let Some(charm) = charm
            && snapshot.has_work(event, &charm.spec)
        {
            snapshot.read_sources(context, charm);
        }
        snapshot.notes.is_starting &= !matches!(event, Event::Start | Event::UpdateStatus);
        snapshot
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

    /// What templates see under the present config, even if a required relation is missing. What is there
    /// and cannot be read is left out too, unless the inputs `must_be_true`, in which case it fails.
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

    /// Whether this unit led when the snapshot was taken. False if Juju could not say.
    pub fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader)
    }

    /// What templates see under `config`, with this snapshot's relations and facts. It calls no tool.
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
            bad_data: None,
            misses_a_relation: false,
            options_version: options_version(&config),
            config: config.map_err(Problem::from),
            relations: Relations::default(),
            knows_relations: false,
            grants: Grants::after(last_grants),
            remotes: Data::new(),
            lack: None,
        }
    }

    /// Whether this unit has a use for secrets and relations in this hook.
    fn has_work(&self, event: &Event, spec: &Spec) -> bool {
        match self.role {
            Role::Leader => true,
            Role::Unknown(_) => false,
            Role::Follower => {
                // It may come to lead, and then has to know which relations were there before it.
                let is_new =
                    self.notes.is_starting && matches!(event, Event::Install | Event::Start);
                is_new
                    || spec.workloads().any(|(_, each)| each.run_on == RunOn::All)
                    || !spec.ports.is_empty()
                    || spec.relations.values().any(Endpoint::has_unit_data)
            }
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
            self.misses_a_relation =
                Relations::find(context, charm).is_ok_and(|found| found.miss_one(context, charm));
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
        let remotes = relations::read(
            &mut relations,
            charm,
            context,
            self.config.as_ref().unwrap_or(&Config::new()),
        );
        // An application without units must not hold up pruning for good.
        let may_guess = context.event != Event::UpdateStatus;
        self.notes.unjoined = remotes.unjoined_among(&self.notes.unjoined, may_guess);
        self.remotes = remotes.to_json();
        self.lack = remotes.lack;
        self.bad_data = remotes.bad_data;
        self.misses_a_relation = relations.miss_one(context, charm);
        self.relations = relations;
        self.knows_relations = true;
        self.is_complete = context.event != Event::Install && !remotes.has_gaps;
        Ok(())
    }
}

fn options_version(config: &Result<Config, ToolError>) -> String {
    let mut options = config.as_ref().cloned().unwrap_or_default();
    options.sort_keys();
    digest([Value::from(options).to_string().as_bytes()])
}
