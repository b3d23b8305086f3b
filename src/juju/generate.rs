//! The stage that gets the charm's generated values: the leader makes them, and the others read them.

use serde_json::{Map, Value};

use super::{hook::Hook, leader_wait::LeaderWait, relations, snapshot::Snapshot};
use crate::{
    charm::Charm,
    engine::{Cause, GenerateMode, Problem},
    render::Inputs,
};

/// The generated values by name. `None` if the charm has none, or if this unit has no use for them.
pub async fn values(
    hook: &Hook,
    snapshot: &Snapshot,
    charm: &Charm,
    inputs: &Inputs,
) -> Result<Option<Map<String, Value>>, Problem> {
    if charm.spec.generated.is_empty() || snapshot.facts.is_none() {
        return Ok(None);
    }
    let engine = hook.engine().await?;
    if snapshot.is_leader() {
        let mode = if snapshot.is_complete {
            GenerateMode::Make
        } else {
            GenerateMode::MakeUnseeded
        };
        let generate = async || engine.generate(charm, inputs, mode).await;
        let values = hook
            .once_trusted(generate, |made| made.as_mut().err())
            .await?;
        if charm.spec.has_workloads()
            && let Err(error) =
                relations::announce_generated(charm, &hook.context.app, &values.version)
        {
            tracing::warn!("cannot tell the other units of the generated values: {error}");
        }
        return Ok(Some(values.by_name));
    }
    let mut wait = LeaderWait::new(&hook.context.event);
    loop {
        match engine.generate(charm, inputs, GenerateMode::Read).await {
            Err(problem) if problem.cause == Cause::Pending && wait.goes_on().await => {}
            read => return Ok(Some(read?.by_name)),
        }
    }
}
