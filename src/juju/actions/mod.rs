//! Juju's actions.
//!
//! [`run`] finds the action among the charm's own, or else the `built_in` ones. Both answer through `results`.
//!
//! An action that fails says why, and never puts the unit in error.

mod built_in;
mod results;

use std::sync::Arc;

use anyhow::{Result, bail};

use super::{hook::Hook, pod::Pod, snapshot::Snapshot, status::Status, tools};
use crate::{
    charm::Action,
    engine::{Cause, Problem},
    text,
};

/// Performs the action `name`, and reports its error as the action's failure. Fails only if that fails.
pub async fn run(hook: &Hook, name: &str) -> Result<()> {
    let Err(error) = perform(hook, name).await else {
        return Ok(());
    };
    match error.downcast_ref::<Problem>() {
        Some(problem) if problem.cause == Cause::Forbidden => {
            results::fail(&Status::after(Some(problem), &hook.context.app).message)
        }
        _ => results::fail(&format!("{error:#}")),
    }
}

async fn perform(hook: &Hook, name: &str) -> Result<()> {
    if let Ok(charm) = &hook.charm
        && let Some(action) = charm.spec.actions.get(name)
    {
        let inputs = Snapshot::inputs_so_far(&hook.context, charm, action.runs_something())?;
        let pod = Pod::new(&hook.context, charm, false, None);
        let engine = hook.engine().await?.with_containers(Arc::new(pod));
        return results::set(
            &engine
                .act(charm, &inputs, action, tools::action_get()?)
                .await?,
        );
    }
    let Some(action) = Action::named(name) else {
        // It may be one of the charm's own.
        hook.charm.clone()?;
        bail!(
            "kubecharm has no action `{name}`{}",
            text::did_you_mean(name, Action::names())
        );
    };
    built_in::run(hook, action, name).await
}
