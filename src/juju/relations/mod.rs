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
    tools::{self, ToolError},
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
    /// Only `relation-ids` says whether an endpoint is related.
    pub fn find(context: &Context, charm: &Charm) -> Result<Self, ToolError> {
        let mut relations = Self::default();
        if context.event == Event::Install {
            relations.unseen = unseen_endpoint(charm);
            return Ok(relations);
        }
        let names: Vec<_> = charm.spec.relations.keys().collect();
        let listed = tools::each(&names, |name| tools::relation_ids(name));
        for (name, ids) in names.into_iter().zip(listed) {
            let mut ids = ids?;
            // Some versions of Juju still list a relation during its last hook.
            if let Some(relation) = context.event.relation()
                && relation.change == RelationChange::Broken
            {
                ids.retain(|id| *id != relation.id);
            }
            if !ids.is_empty() {
                relations.ids.insert(name.clone(), ids);
            }
        }
        Ok(relations)
    }

    /// The ids of the relations with other applications whose data templates see.
    pub fn read_by(&self, charm: &Charm) -> Vec<String> {
        let mut read = Vec::new();
        for (name, ids) in &self.ids {
            let is_peer = charm
                .spec
                .peers
                .iter()
                .any(|peers| peers.contains_key(name));
            if !is_peer && interfaces::is_read(&charm.spec.relations[name]) {
                read.extend(ids.iter().cloned());
            }
        }
        read
    }
}

/// Whether templates see the data of any endpoint.
pub fn reads_any(charm: &Charm) -> bool {
    charm.spec.relations.values().any(interfaces::is_read)
}

/// Whether an endpoint has data for each unit to publish. It calls no tool.
pub fn has_unit_data(context: &Context, charm: &Charm) -> bool {
    let topology = context.topology();
    charm.spec.relations.values().any(|endpoint| {
        !endpoint.publish_unit.is_empty()
            || interfaces::used_by(endpoint)
                .any(|interface| interface.publish_unit(&topology).is_some())
    })
}

/// `install` is told of no relation. One that is on its way would change what is applied a moment later.
fn unseen_endpoint(charm: &Charm) -> Option<String> {
    if !reads_any(charm) {
        return None;
    }
    let goal = tools::goal_state().ok()?;
    let mut endpoints = charm.spec.relations.iter();
    let (name, _) = endpoints
        .find(|(name, endpoint)| interfaces::is_read(endpoint) && goal.has_relation_on(name))?;
    Some(name.clone())
}

/// `None` if the relation vanished while the hook ran.
fn unless_gone<T>(result: Result<T, ToolError>) -> Result<Option<T>, ToolError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(ToolError::Gone(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
