//! Juju's actions.
//!
//! [`run`] finds the action among the `built_in` ones, which answer through `results`.
//!
//! An action that fails says why, and never puts the unit in error. Only the leader's change the cluster.

mod built_in;
mod results;

use anyhow::Result;

use super::{hook::Hook, status::Status};
use crate::{
    charm::Action,
    engine::{Cause, Problem},
    text,
};

pub async fn run(hook: &Hook, name: &str) -> Result<()> {
    let Some(action) = Action::named(name) else {
        let hint = text::did_you_mean(name, Action::names());
        return results::fail(&format!("kubecharm has no action `{name}`{hint}"));
    };
    let Err(error) = built_in::run(hook, action, name).await else {
        return Ok(());
    };
    match error.downcast_ref::<Problem>() {
        Some(problem) if problem.cause == Cause::Forbidden => {
            results::fail(&Status::after(Some(problem), &hook.context.app).message)
        }
        _ => results::fail(&format!("{error:#}")),
    }
}
