//! What the tool `goal-state` prints.
//!
//! It is no list of relations: it omits peers and every relation through an offer of ours, and may show
//! one endpoint's members under another. Each call asks the controller.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The units that the application is meant to have.
#[derive(Deserialize)]
pub struct GoalState {
    units: BTreeMap<String, Goal>,
    /// By endpoint, the related applications and their units.
    relations: Option<BTreeMap<String, BTreeMap<String, Goal>>>,
}

#[derive(Deserialize)]
struct Goal {
    status: String,
}

impl GoalState {
    /// Whether `unit` is dying or dead. A unit that is dead is no longer listed.
    pub fn is_dying(&self, unit: &str) -> bool {
        self.units
            .get(unit)
            .is_none_or(|goal| goal.status == "dying")
    }

    /// Whether no unit is meant to stay. That is so both on removal and on scaling to zero: no hook can
    /// tell which.
    pub fn are_all_dying(&self) -> bool {
        self.units.keys().all(|unit| self.is_dying(unit))
    }

    /// Whether the application has another unit than `unit` that is not dying.
    pub fn has_units_besides(&self, unit: &str) -> bool {
        let mut units = self.units.keys();
        units.any(|other| other != unit && !self.is_dying(other))
    }

    /// Whether a relation on `endpoint` is joining or joined.
    pub fn has_relation_on(&self, endpoint: &str) -> bool {
        self.members(endpoint)
            .any(|(name, goal)| app_of(name).is_none() && goal.status.starts_with("join"))
    }

    /// How many units `app` is meant to have, as far as `endpoint` shows any.
    pub fn units_of(&self, endpoint: &str, app: &str) -> usize {
        self.members(endpoint)
            .filter(|(name, goal)| app_of(name) == Some(app) && goal.status != "dying")
            .count()
    }

    /// Whether `app`, which is related on `endpoint`, stands for an offer of another model. Juju 3 lists
    /// such a one by its URL, and one that uses an offer of ours not at all.
    pub fn is_consumed_offer(&self, endpoint: &str, app: &str) -> bool {
        let is_listed = self.members(endpoint).any(|(name, _)| name == app);
        let is_url = |name: &str| name.contains('/') && app_of(name).is_none();
        let has_offers = self.members(endpoint).any(|(name, _)| is_url(name));
        let token = app.strip_prefix("remote-").unwrap_or_default();
        let uses_our_offer = token.len() == 32 && token.bytes().all(|c| c.is_ascii_hexdigit());
        has_offers && !is_listed && !uses_our_offer
    }

    fn members(&self, endpoint: &str) -> impl Iterator<Item = (&String, &Goal)> {
        let members = self
            .relations
            .as_ref()
            .and_then(|relations| relations.get(endpoint));
        members.into_iter().flatten()
    }
}

/// The application of a unit. An application's own name has none, nor has an offer's URL.
fn app_of(name: &str) -> Option<&str> {
    let (app, number) = name.rsplit_once('/')?;
    number.parse::<u32>().is_ok().then_some(app)
}
