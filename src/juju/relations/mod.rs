//! The relations that `charm.yaml` declares.
//!
//! [`Relations::find`] lists them, [`read`] fetches the other sides' data for templates, and a
//! [`Publisher`] writes ours. `shared` and `request` keep the Juju secrets that
//! go with it, and [`withdraw`] takes back what only an earlier revision published. The formats are in `interfaces`.
//!
//! A relation may vanish at any moment of a hook, which is no error. Only what changed is written,
//! and a value that cannot be worked out yet leaves what is published as it is. One relation's trouble
//! holds up only the values that rest on it.

mod publish;
mod read;
mod request;
mod shared;
mod withdraw;

use indexmap::IndexMap;
pub use publish::Publisher;
pub use read::read;
pub use shared::{Grants, unshare};
pub use withdraw::withdraw;

use super::{
    context::{Context, Event, RelationChange},
    tools::{self, GoalState, ToolError, unless_gone},
};
use crate::{
    charm::{Charm, Endpoint, OWN_PEERS},
    interfaces::{self, Bag, Data, GENERATED},
};

#[derive(Default)]
pub struct Relations {
    /// The ids of the relations on each endpoint that has any.
    ids: IndexMap<String, Vec<String>>,
    /// The ids of those that could not be read or understood.
    unread: Vec<String>,
    /// An endpoint with a relation that this new unit has not been told of yet.
    unseen: Option<String>,
    /// Whether the application has other units. Only `install` finds that out.
    pub has_fellows: bool,
}

impl Relations {
    /// Lists the relations with one `relation-ids` for each endpoint, as nothing else says whether one is
    /// related. `install` is told of none, so there it only asks `goal-state` what is on its way.
    pub fn find(context: &Context, charm: &Charm) -> Result<Self, ToolError> {
        let mut relations = Self::default();
        if context.event == Event::Install {
            if reads_any(charm)
                && let Ok(goal) = tools::goal_state()
            {
                relations.unseen = unseen_endpoint(charm, &goal);
                relations.has_fellows = goal.has_units_besides(&context.unit);
            }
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

    /// The ids of the relations whose data templates see.
    pub fn read_by(&self, charm: &Charm, with_peers: bool) -> Vec<String> {
        let mut read = Vec::new();
        for (name, ids) in &self.ids {
            let is_peer = charm.spec.is_peer(name);
            if (with_peers || !is_peer) && charm.spec.relations[name].is_read() {
                read.extend(ids.iter().cloned());
            }
        }
        read
    }

    /// Whether a relation that the charm requires is not among these. `install` is told of none, and cannot say.
    pub fn miss_one(&self, context: &Context, charm: &Charm) -> bool {
        let is_missing = |names: &Vec<&str>| {
            names
                .iter()
                .all(|name| self.ids.get(*name).is_none_or(Vec::is_empty))
        };
        context.event != Event::Install && charm.spec.needed_endpoints().iter().any(is_missing)
    }

    /// Whether templates lack a relation of this endpoint, as it could not be read.
    fn has_unread(&self, endpoint: &str) -> bool {
        let mut ids = self.ids.get(endpoint).into_iter().flatten();
        ids.any(|id| self.unread.contains(id))
    }
}

/// Whether templates see the data of any endpoint.
pub fn reads_any(charm: &Charm) -> bool {
    charm.spec.relations.values().any(Endpoint::is_read)
}

/// What the application's bag holds on the first relation of an endpoint where it holds anything.
/// `None` if this unit may not read it.
pub fn published(charm: &Charm, endpoint: &str, app: &str) -> Result<Option<Data>, ToolError> {
    for id in tools::relation_ids(endpoint)? {
        let bag = match unless_gone(tools::relation_get(&id, app))? {
            Some(bag) => bag,
            // Juju refuses a follower in the words that it has for a relation that has ended.
            None if !charm.spec.is_peer(endpoint) && !tools::is_leader()? => return Ok(None),
            None => continue,
        };
        let data = match charm.spec.relations.get(endpoint) {
            Some(declared) => interfaces::decode(declared, &bag, &bag)
                .map_err(|error| ToolError::CannotTell(format!("{error:#}")))?,
            None => bag
                .into_iter()
                .map(|(key, text)| (key, text.into()))
                .collect(),
        };
        if !data.is_empty() {
            return Ok(Some(data));
        }
    }
    Ok(Some(Data::new()))
}

/// Gives the other units a hook, as Juju does not tell a unit that it has ceased to lead.
pub fn announce_leader(context: &Context) -> Result<(), ToolError> {
    let news = Bag::from([("leader".into(), context.unit.clone())]);
    for id in tools::relation_ids(OWN_PEERS)? {
        unless_gone(tools::relation_set(&id, &context.app, &news))?;
    }
    Ok(())
}

/// Gives the other units a hook when the `version` of the generated values changes.
pub fn announce_generated(charm: &Charm, app: &str, version: &str) -> Result<(), ToolError> {
    let own = charm.spec.peers.iter().flatten().next();
    let endpoint = own.map_or(OWN_PEERS, |(endpoint, _)| endpoint);
    for id in tools::relation_ids(endpoint)? {
        if tools::relation_get(&id, app)?
            .get(GENERATED)
            .map(String::as_str)
            != Some(version)
        {
            tools::relation_set(&id, app, &Bag::from([(GENERATED.into(), version.into())]))?;
        }
    }
    Ok(())
}

/// An endpoint with a relation on its way, which would change what is applied a moment after `install`.
fn unseen_endpoint(charm: &Charm, goal: &GoalState) -> Option<String> {
    let mut endpoints = charm.spec.relations.iter();
    let (name, _) =
        endpoints.find(|(name, endpoint)| endpoint.is_read() && goal.has_relation_on(name))?;
    Some(name.clone())
}
