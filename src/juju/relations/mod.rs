//! The relations that `charm.yaml` declares.
//!
//! [`Relations::find`] lists them, [`read`] fetches the other sides' data for templates, and a
//! [`Publisher`] writes ours. The formats are in `interfaces`.
//!
//! A relation may vanish at any moment of a hook, which is no error. Only what changed is written,
//! and a value that cannot be worked out yet leaves what is published as it is.

mod publish;
mod read;

use indexmap::IndexMap;

pub use publish::Publisher;
pub use read::read;

use super::{
    context::{Context, Event, RelationChange},
    tools::{self, GoalState, ToolError},
};
use crate::{charm::Charm, interfaces};

/// What Juju itself puts in every unit's bag.
const JUJUS_KEYS: [&str; 3] = ["egress-subnets", "ingress-address", "private-address"];

#[derive(Default)]
pub struct Relations {
    /// The ids of the relations on each endpoint that has any.
    ids: IndexMap<String, Vec<String>>,
    /// An endpoint with a relation that this new unit has not been told of yet.
    unseen: Option<String>,
}

impl Relations {
    pub fn find(
        context: &Context,
        charm: &Charm,
        goal: Option<&GoalState>,
    ) -> Result<Self, ToolError> {
        let event = &context.event;
        let is_starting =
            *event == Event::Install || event.relation_change() == Some(RelationChange::Created);
        let mut relations = Self::default();
        for (name, endpoint) in &charm.spec.relations {
            if !endpoint.is_required() && !may_be_related(context, charm, name, goal) {
                continue;
            }
            let mut ids = tools::relation_ids(name)?;
            // Some versions of Juju still list a relation during its last hook.
            if let Some(relation) = event.relation()
                && relation.change == RelationChange::Broken
            {
                ids.retain(|id| *id != relation.id);
            }
            let established = goal.map_or(0, |goal| goal.established_on(name));
            if is_starting && interfaces::is_read(endpoint) && ids.len() < established {
                relations.unseen = Some(name.clone());
            }
            if !ids.is_empty() {
                relations.ids.insert(name.clone(), ids);
            }
        }
        Ok(relations)
    }
}

/// Whether an endpoint that may be related has data for each unit to publish. It calls no tool.
pub fn has_unit_data(context: &Context, charm: &Charm, goal: Option<&GoalState>) -> bool {
    let topology = context.topology();
    charm.spec.relations.iter().any(|(name, endpoint)| {
        let has_data = !endpoint.publish_unit.is_empty()
            || interfaces::used_by(endpoint)
                .any(|interface| interface.publish_unit(&topology).is_some());
        has_data && may_be_related(context, charm, name, goal)
    })
}

/// One call of `goal-state` rules out most endpoints, which then cost nothing more.
fn may_be_related(
    context: &Context,
    charm: &Charm,
    endpoint: &str,
    goal: Option<&GoalState>,
) -> bool {
    let Some(goal) = goal else {
        return true;
    };
    let is_peer = charm
        .spec
        .peers
        .as_ref()
        .is_some_and(|peers| peers.contains_key(endpoint));
    let is_of_hook = context
        .event
        .relation()
        .is_some_and(|relation| relation.endpoint == endpoint);
    goal.lists(endpoint) || is_peer || is_of_hook
}

/// `None` if the relation vanished while the hook ran.
fn unless_gone<T>(result: Result<T, ToolError>) -> Result<Option<T>, ToolError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(ToolError::Gone(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
