//! What the tool `goal-state` prints.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The units that the application is meant to have.
#[derive(Default, Deserialize)]
pub struct GoalState {
    units: BTreeMap<String, Goal>,
    /// By endpoint, the related applications and their units. Peers are not listed.
    relations: Option<BTreeMap<String, BTreeMap<String, Goal>>>,
}

#[derive(Deserialize)]
struct Goal {
    status: String,
}

impl GoalState {
    /// A unit that is dead is no longer listed.
    pub fn is_dying(&self, unit: &str) -> bool {
        self.units
            .get(unit)
            .is_none_or(|goal| goal.status == "dying")
    }

    /// True both when the application is removed and when it is scaled to zero: no hook can tell which.
    pub fn are_all_dying(&self) -> bool {
        !self.units.is_empty() && self.units.keys().all(|unit| self.is_dying(unit))
    }

    /// Whether any application is listed on `endpoint`.
    pub fn lists(&self, endpoint: &str) -> bool {
        self.members(endpoint).any(|(name, _)| !is_unit(name))
    }

    /// How many relations on `endpoint` are joining or joined.
    pub fn established_on(&self, endpoint: &str) -> usize {
        let members = self.members(endpoint);
        members
            .filter(|(name, goal)| !is_unit(name) && goal.status.starts_with("join"))
            .count()
    }

    /// How many units the other sides of `endpoint` are meant to have.
    pub fn remote_units_on(&self, endpoint: &str) -> usize {
        let members = self.members(endpoint);
        members
            .filter(|(name, goal)| is_unit(name) && goal.status != "dying")
            .count()
    }

    fn members(&self, endpoint: &str) -> impl Iterator<Item = (&String, &Goal)> {
        let members = self
            .relations
            .as_ref()
            .and_then(|relations| relations.get(endpoint));
        members.into_iter().flatten()
    }
}

fn is_unit(name: &str) -> bool {
    name.rsplit_once('/')
        .is_some_and(|(_, number)| number.parse::<u32>().is_ok())
}
