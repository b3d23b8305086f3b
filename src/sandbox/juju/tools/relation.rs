//! The `relation-*` tools.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    HookContext,
    arguments::{Arguments, Usage},
    pick,
};
use crate::sandbox::{
    JujuVersion,
    juju::{record::Bag, state::State},
};

impl HookContext {
    /// Answers `relation-ids` with the endpoint's relations that this unit's hooks have been told of.
    pub(super) fn relation_ids(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let endpoint = match self.event.relation {
            Some(id) if args.words.is_empty() => state.relations[id].endpoint.clone(),
            _ => args.word(0, "endpoint name")?.into(),
        };
        let scope = state.app(&self.app)?.unit(self.unit)?.scope.clone();
        let mut ids = Vec::new();
        for (id, members) in scope {
            let relation = &state.relations[id];
            // A dying relation drops out with its last remote unit.
            if relation.endpoint == endpoint && !(relation.dying && members.is_empty()) {
                ids.push(format!("{endpoint}:{id}"));
            }
        }
        Ok(json!(ids))
    }

    /// Answers `relation-list` with the remote units that this unit has seen join, or with `--app` their app.
    pub(super) fn relation_list(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let id = self.relation(args, state)?;
        if args.flag("app") {
            return Ok(json!(state.relations[id].remote_app));
        }
        let members = state.app(&self.app)?.unit(self.unit)?.scope.get(&id);
        Ok(json!(members.cloned().unwrap_or_default()))
    }

    /// Answers `relation-get`, with this hook's own writes included. Fails for a bag the unit may not read.
    pub(super) fn relation_get(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let id = self.relation(args, state)?;
        let is_leader = self.is_leader(state)?;
        let relation = &state.relations[id];
        let mut owner = match &self.event.remote_unit {
            _ if args.words.len() > 1 => args.words[1],
            _ if args.flag("app") => &relation.remote_app,
            Some(unit) => unit,
            None => args.word(1, "unit or application")?,
        };
        let owners_app = owner.split('/').next().unwrap_or(owner);
        if args.flag("app") {
            owner = owners_app;
        } else {
            ensure!(
                owner != owners_app,
                Usage(format!("expected unit name, got {owner:?}"))
            );
        }
        let ours = owner == self.unit_name() || (owner == self.app && is_leader);
        ensure!(
            (ours || owners_app == relation.remote_app) && !relation.has_vanished,
            "permission denied"
        );

        let mut bag = jujus_keys(owner, state.version);
        bag.extend(relation.bags.get(owner).cloned().unwrap_or_default());
        bag.extend(
            self.relation_writes
                .get(&(id, owner.into()))
                .cloned()
                .unwrap_or_default(),
        );
        bag.retain(|_, value| !value.is_empty());
        Ok(pick(json!(bag), args.words.first()))
    }

    /// Answers `relation-set`, which takes effect if the hook succeeds. Only the leader may give `--app`.
    pub(super) fn relation_set(&mut self, args: &Arguments, state: &mut State) -> Result<()> {
        let id = self.relation(args, state)?;
        let owner = if args.flag("app") {
            ensure!(self.is_leader(state)?, "cannot write relation settings");
            self.app.clone()
        } else {
            self.unit_name()
        };
        self.relation_writes
            .entry((id, owner))
            .or_default()
            .extend(args.pairs()?);
        Ok(())
    }

    /// The relation that `-r` names, or else the hook's own.
    pub(super) fn relation(&self, args: &Arguments, state: &mut State) -> Result<usize> {
        let Some(text) = args.value("relation") else {
            return Ok(self
                .event
                .relation
                .ok_or_else(|| Usage("no relation id specified".into()))?);
        };
        let scope = &state.app(&self.app)?.unit(self.unit)?.scope;
        let id = text
            .rsplit(':')
            .next()
            .and_then(|number| number.parse().ok());
        let id = id.filter(|id| scope.contains_key(id) || self.event.relation == Some(*id));
        let unknown = || {
            Usage(format!(
                "invalid value {text:?} for option -r: relation not found"
            ))
        };
        Ok(id.ok_or_else(unknown)?)
    }
}

/// What Juju itself puts in a unit's bag. On Kubernetes the address is that of the application's Service.
fn jujus_keys(owner: &str, version: JujuVersion) -> Bag {
    const SERVICE_ADDRESS: &str = "127.64.0.10";
    let mut bag = Bag::new();
    // Scenarios for older versions compare whole bags, so those versions get none of these keys.
    if !owner.contains('/') || version < JujuVersion(3, 6, 26) {
        return bag;
    }
    bag.insert("ingress-address".into(), SERVICE_ADDRESS.into());
    bag.insert("egress-subnets".into(), format!("{SERVICE_ADDRESS}/32"));
    if !version.is_4() {
        bag.insert("private-address".into(), SERVICE_ADDRESS.into());
    }
    bag
}
