//! Emptying the bags that an earlier revision published in, and this one does not.
//!
//! Only the unit's own record tells those from the bags of a replaced charm, which the other side may rely on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::shared;
use crate::{
    charm::{Endpoint, Spec},
    interfaces::{self, Bag, GENERATED, JUJUS_KEYS},
    juju::{
        context::Context,
        tools::{self, ToolError, unless_gone},
    },
};

/// The key of the unit's state, which outlives the pod.
const STATE: &str = "kubecharm-published";

/// The endpoints on which the charm has published, by bag.
#[derive(Default, PartialEq, Deserialize, Serialize)]
struct Record {
    application: BTreeSet<String>,
    unit: BTreeSet<String>,
}

/// Withdraws what this unit may, and records what the charm publishes on now.
pub fn withdraw(context: &Context, spec: &Spec, is_leader: bool) -> Result<(), ToolError> {
    if spec.endpoints().next().is_none() {
        return Ok(());
    }
    let those_with = |has_data: fn(&Endpoint) -> bool| -> BTreeSet<_> {
        let publishing = spec
            .relations
            .iter()
            .filter(|(_, endpoint)| has_data(endpoint));
        publishing.map(|(name, _)| name.clone()).collect()
    };
    let mut now = Record {
        application: those_with(|each| {
            each.has_app_data() || !interfaces::versions(each).is_empty()
        }),
        unit: those_with(Endpoint::has_unit_data),
    };
    let before: Record = serde_json::from_str(&tools::state_get(STATE)?).unwrap_or_default();
    let is_declared = |name: &&String| spec.endpoints().any(|endpoint| endpoint == *name);
    for endpoint in before.unit.difference(&now.unit).filter(is_declared) {
        empty(endpoint, &context.unit)?;
    }
    if is_leader {
        for endpoint in before
            .application
            .difference(&now.application)
            .filter(is_declared)
        {
            empty(endpoint, &context.app)?;
            shared::remove_secrets(|of, _| of == endpoint)?;
        }
    } else {
        // It may come to lead before the leader has done this.
        now.application.extend(before.application.iter().cloned());
    }
    if now != before {
        tools::state_set(STATE, &serde_json::json!(now).to_string())?;
    }
    Ok(())
}

/// Empties the bag of `owner` on every relation of an endpoint.
fn empty(endpoint: &str, owner: &str) -> Result<(), ToolError> {
    for id in tools::relation_ids(endpoint)? {
        let published = unless_gone(tools::relation_get(&id, owner))?.unwrap_or_default();
        let ours = published
            .into_keys()
            .filter(|key| !JUJUS_KEYS.contains(&key.as_str()) && key != GENERATED);
        let changes: Bag = ours.map(|key| (key, String::new())).collect();
        if !changes.is_empty() {
            unless_gone(tools::relation_set(&id, owner, &changes))?;
        }
    }
    Ok(())
}
