//! Everything that Juju knows and a hook may use, read once at its start.

use super::{
    context::{Context, Event},
    relations::{self, Relations},
    secrets,
    tools::{self, GoalState, ToolError},
};
use crate::{
    charm::{Charm, Config},
    engine::Problem,
    interfaces::Data,
    render::Inputs,
};

pub struct Snapshot {
    pub role: Role,
    /// A dying unit sees its relations end although they live on, so it must not act on anything.
    pub is_leaving: bool,
    /// With the content of each secret in place of its URI.
    pub config: Result<Config, Problem>,
    /// Those that may be published on.
    pub relations: Relations,
    /// The value of `relations` in templates.
    remotes: Data,
    /// What the charm needs before its steps can be rendered, and does not have.
    pub lack: Option<Problem>,
    /// Whether some remote unit has yet to join this one, as all have when this unit is new.
    pub awaits_units: bool,
}

pub enum Role {
    Leader,
    Follower,
    Unknown(Problem),
}

impl Snapshot {
    /// Calls no tool whose answer this unit has no use for. `charm` is absent if it does not load.
    pub fn take(context: &Context, charm: Option<&Charm>) -> Self {
        let event = &context.event;
        let has_relations = charm.is_some_and(|charm| !charm.spec.relations.is_empty());
        let read_goal = || {
            if has_relations || event.ends_a_relation() {
                tools::goal_state().ok()
            } else {
                None
            }
        };
        let (goal, (is_leader, config)) = tools::both(read_goal, || {
            tools::both(tools::is_leader, tools::config_get)
        });

        let role = match is_leader {
            Ok(true) => Role::Leader,
            Ok(false) => Role::Follower,
            Err(error) => Role::Unknown(error.into()),
        };
        let mut snapshot = Self::new(role, config);
        snapshot.is_leaving = match &goal {
            _ if matches!(event, Event::Action(_)) => false,
            Some(goal) => goal.is_dying(&context.unit),
            None => event.ends_a_relation(),
        };
        if let Some(charm) = charm
            && !snapshot.is_leaving
        {
            let has_work = match snapshot.role {
                Role::Leader => true,
                Role::Follower => relations::has_unit_data(context, charm, goal.as_ref()),
                Role::Unknown(_) => false,
            };
            if has_work {
                snapshot.read_sources(context, charm, goal.as_ref());
            }
        }
        snapshot
    }

    /// What templates would see if the options were `config`, on any unit.
    pub fn inputs_with(
        context: &Context,
        charm: &Charm,
        config: Config,
    ) -> Result<Inputs, Problem> {
        let mut snapshot = Self::new(Role::Follower, Ok(config));
        snapshot.read_sources(context, charm, tools::goal_state().ok().as_ref());
        match (&snapshot.config, &snapshot.lack) {
            (Err(problem), _) | (_, Some(problem)) => Err(problem.clone()),
            (Ok(config), None) => Ok(snapshot.inputs(context, config)),
        }
    }

    pub fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader)
    }

    pub fn inputs(&self, context: &Context, config: &Config) -> Inputs {
        Inputs {
            relations: self.remotes.clone(),
            ..context.inputs(config.clone())
        }
    }

    fn new(role: Role, config: Result<Config, ToolError>) -> Self {
        Self {
            role,
            is_leaving: false,
            config: config.map_err(Problem::from),
            relations: Relations::default(),
            remotes: Data::new(),
            lack: None,
            awaits_units: false,
        }
    }

    /// Reads the secrets and relations that the charm names.
    fn read_sources(&mut self, context: &Context, charm: &Charm, goal: Option<&GoalState>) {
        let Ok(config) = &mut self.config else {
            return;
        };
        // Expressions would take a secret that cannot be read for one that is unset, so with no
        // relations to go by, nothing is published either.
        if let Err(problem) = secrets::resolve(charm, &context.app, config) {
            self.lack = Some(problem);
        } else if let Err(error) = self.read_relations(context, charm, goal) {
            self.lack = Some(error.into());
        }
    }

    fn read_relations(
        &mut self,
        context: &Context,
        charm: &Charm,
        goal: Option<&GoalState>,
    ) -> Result<(), ToolError> {
        let relations = Relations::find(context, charm, goal)?;
        let remotes = relations::read(&relations, charm, &context.app)?;
        self.awaits_units = goal.is_some_and(|goal| remotes.await_units(goal));
        self.remotes = remotes.to_json();
        self.lack = remotes.lack;
        self.relations = relations;
        Ok(())
    }
}
