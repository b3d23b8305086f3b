//! The stage that gets the charm's generated values: the leader makes them, and the others read them.

use super::{
    context::Context, hook::Hook, leader_wait::LeaderWait, notes::Notes, relations,
    snapshot::Snapshot,
};
use crate::{
    charm::Charm,
    engine::{Cause, GenerateMode, Problem, Values},
    render::Inputs,
};

/// The generated values. `None` if the charm has none, or if this unit has no use for them.
pub async fn values(
    hook: &Hook,
    snapshot: &Snapshot,
    charm: &Charm,
    inputs: &Inputs,
) -> Result<Option<Values>, Problem> {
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
        announce(hook, snapshot, charm, &values.version);
        return Ok(Some(values));
    }
    let mut wait = LeaderWait::new(&hook.context.event);
    loop {
        match engine.generate(charm, inputs, GenerateMode::Read).await {
            Err(problem) if problem.cause == Cause::Pending && wait.goes_on().await => {}
            read => return Ok(Some(read?)),
        }
    }
}

/// Gives the other units a hook, if they have a use for the values and this `version` of them is news.
pub fn announce(hook: &Hook, snapshot: &Snapshot, charm: &Charm, version: &str) {
    let Context { app, charm_dir, .. } = &hook.context;
    if !charm.spec.has_generated_for_units() || snapshot.notes.announced == version {
        return;
    }
    match relations::announce_generated(charm, app, version) {
        Ok(()) => Notes::change(charm_dir, |notes| notes.announced = version.into()),
        Err(error) => {
            tracing::warn!("cannot tell the other units of the generated values: {error}")
        }
    }
}
