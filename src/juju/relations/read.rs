//! The other side's data, as templates see it.

use std::cell::LazyCell;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::{JUJUS_KEYS, Relations, unless_gone};
use crate::{
    charm::{Charm, Endpoint},
    engine::Problem,
    interfaces::{self, Bag, Data},
    juju::tools::{self, ToolError},
};

pub struct Remotes {
    by_endpoint: IndexMap<String, Vec<Remote>>,
    /// The reason not to render, if there is one.
    pub lack: Option<Problem>,
}

#[derive(Serialize)]
struct Remote {
    id: String,
    app: String,
    data: Data,
    /// Each unit's data, by the unit's name.
    units: IndexMap<String, Data>,
    /// Whether the other side has sent what the charm requires, or else anything at all.
    ready: bool,
}

/// One relation as Juju has it.
struct Bags {
    app: String,
    of_app: Bag,
    of_units: IndexMap<String, Bag>,
}

impl Remotes {
    /// The value of `relations` in templates.
    pub fn to_json(&self) -> Data {
        self.by_endpoint
            .iter()
            .map(|(name, remotes)| (name.clone(), json!(remotes)))
            .collect()
    }

    /// Those of `ids` on which some unit has yet to join this one.
    pub fn unjoined_among(&self, ids: &[String]) -> Vec<String> {
        let goal = LazyCell::new(|| tools::goal_state().ok());
        let mut unjoined = Vec::new();
        for (endpoint, remotes) in &self.by_endpoint {
            for remote in remotes.iter().filter(|remote| ids.contains(&remote.id)) {
                // Of a unit in another model, `goal-state` says nothing.
                let is_unjoined = remote.units.is_empty()
                    || goal.as_ref().is_some_and(|goal| {
                        goal.units_of(endpoint, &remote.app) > remote.units.len()
                    });
                if is_unjoined {
                    unjoined.push(remote.id.clone());
                }
            }
        }
        unjoined
    }
}

pub fn read(relations: &Relations, charm: &Charm, our_app: &str) -> Result<Remotes, ToolError> {
    let mut by_endpoint = IndexMap::new();
    let mut problems = Vec::new();
    if let Some(name) = &relations.unseen {
        problems.push(Problem::pending(format!(
            "the relation `{name}` is being set up"
        )));
    }
    for (name, endpoint) in &charm.spec.relations {
        if !interfaces::is_read(endpoint) {
            continue;
        }
        let mut remotes = Vec::new();
        let mut is_understood = relations.unseen.as_ref() != Some(name);
        for id in relations.ids.get(name).into_iter().flatten() {
            let Some(bags) = unless_gone(fetch(id))? else {
                continue;
            };
            match decode(id, &bags, endpoint) {
                Ok(remote) => remotes.push(remote),
                Err(error) => {
                    is_understood = false;
                    problems.push(Problem::blocked(format!(
                        "relation `{name}` with {}: {error:#}",
                        bags.app
                    )));
                }
            }
        }
        if endpoint.is_required() && is_understood {
            problems.extend(unmet(name, endpoint, &remotes, our_app));
        }
        // So that `relations.NAME[0]` of a required endpoint always has its data.
        remotes.sort_by_key(|remote| !remote.ready);
        by_endpoint.insert(name.clone(), remotes);
    }
    Ok(Remotes {
        by_endpoint,
        lack: Problem::worst(&problems),
    })
}

fn fetch(id: &str) -> Result<Bags, ToolError> {
    let app = tools::relation_app(id)?;
    let mut of_units = IndexMap::new();
    for unit in tools::relation_units(id)? {
        if let Some(bag) = unless_gone(tools::relation_get(id, &unit))? {
            of_units.insert(unit, bag);
        }
    }
    Ok(Bags {
        of_app: tools::relation_get(id, &app)?,
        app,
        of_units,
    })
}

fn decode(id: &str, bags: &Bags, endpoint: &Endpoint) -> anyhow::Result<Remote> {
    let data = interfaces::decode(endpoint, &bags.of_app, &bags.of_app)?;
    let mut units = IndexMap::new();
    for (unit, bag) in &bags.of_units {
        units.insert(
            unit.clone(),
            interfaces::decode(endpoint, bag, &bags.of_app)?,
        );
    }
    let ready = is_enough(&data, endpoint) || units.values().any(|data| is_enough(data, endpoint));
    Ok(Remote {
        id: id.to_owned(),
        app: bags.app.clone(),
        data,
        units,
        ready,
    })
}

fn is_enough(data: &Data, endpoint: &Endpoint) -> bool {
    match endpoint.required_keys() {
        [] => data.keys().any(|key| !JUJUS_KEYS.contains(&key.as_str())),
        keys => keys.iter().all(|key| data.contains_key(key)),
    }
}

fn unmet(name: &str, endpoint: &Endpoint, remotes: &[Remote], our_app: &str) -> Option<Problem> {
    let Some(first) = remotes.first() else {
        return Some(Problem::blocked(format!(
            "the relation `{name}` is missing; run `juju integrate {our_app}:{name} <application>`"
        )));
    };
    if remotes.iter().any(|remote| remote.ready) {
        return None;
    }
    let wanted = match endpoint.required_keys() {
        [] => "its data".to_owned(),
        keys => keys.join(", "),
    };
    Some(Problem::pending(format!(
        "{} has not sent {wanted} on the relation `{name}` yet",
        first.app
    )))
}
