//! The relations that `charm.yaml` declares: finding them, reading them and publishing on them.

mod grafana;
mod prometheus;
mod publish;
mod pyyaml;
mod read;

use std::env;

use anyhow::Result;
use indexmap::IndexMap;

use super::tools::{self, GoalState};
use crate::charm::Charm;

/// The ids of the relations on each endpoint that has any.
pub struct Relations {
    ids: IndexMap<String, Vec<String>>,
    /// An endpoint with a relation that this new unit has not been told of yet.
    unseen: Option<String>,
}

impl Relations {
    /// One call of `goal-state` rules out most endpoints, which then cost nothing more.
    pub fn may_be_related(charm: &Charm, endpoint: &str, goal: Option<&GoalState>) -> bool {
        goal.is_none_or(|goal| goal.relations_on(endpoint).next().is_some())
            || charm
                .spec
                .peers
                .as_ref()
                .is_some_and(|peers| peers.contains_key(endpoint))
            || env::var("JUJU_RELATION").is_ok_and(|of_hook| of_hook == endpoint)
    }

    pub fn find(charm: &Charm, goal: Option<&GoalState>) -> Result<Self> {
        let hook = env::var("JUJU_HOOK_NAME").unwrap_or_default();
        let broken = env::var("JUJU_RELATION_ID")
            .ok()
            .filter(|_| hook.ends_with("-relation-broken"));
        let is_starting = hook == "install" || hook.ends_with("-relation-created");
        let mut relations = Self {
            ids: IndexMap::new(),
            unseen: None,
        };
        for (name, endpoint) in &charm.spec.relations {
            if !endpoint.is_required() && !Self::may_be_related(charm, name, goal) {
                continue;
            }
            let mut ids = tools::relation_ids(name)?;
            // Some versions of Juju still list a relation during its last hook.
            ids.retain(|id| Some(id) != broken.as_ref());
            let established = goal.map_or(0, |goal| {
                goal.relations_on(name)
                    .filter(|status| status.starts_with("join"))
                    .count()
            });
            if is_starting && endpoint.is_read() && ids.len() < established {
                relations.unseen = Some(name.clone());
            }
            if !ids.is_empty() {
                relations.ids.insert(name.clone(), ids);
            }
        }
        Ok(relations)
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}

/// `None` if the relation vanished while the hook ran.
fn unless_vanished<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if tools::is_absent(&error) => Ok(None),
        result => result.map(Some),
    }
}
