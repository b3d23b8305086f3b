//! A step's containers, which have their turn once its objects have had theirs.

use futures::future::join_all;
use tokio::time::Instant;

use crate::{
    charm::{Spec, Step},
    engine::{
        model::{Application, ObjectId, Problem, Result, Turn},
        report::ObjectReport,
    },
    render::Scope,
};

/// Fails if the charm has containers that this driver cannot reach.
pub fn check_reachable(app: &Application, spec: &Spec) -> Result<()> {
    let mut steps = spec.steps.iter();
    match steps.find(|step| !step.containers.is_empty()) {
        Some(step) if app.containers.is_none() && app.host.runs_the_charms_steps() => {
            Err(Problem::blocked(format!(
                "step `{}` has containers, which run in Juju's own pod; deploy this charm with Juju",
                step.name
            )))
        }
        _ => Ok(()),
    }
}

/// Converges the step's containers together. Unless `is_open`, something before is unready, so it only repairs.
pub async fn converge(
    app: &Application,
    scope: &Scope,
    step: &Step,
    is_open: bool,
) -> Vec<ObjectReport> {
    let Some(containers) = &app.containers else {
        return Vec::new();
    };
    let turn = match (is_open, step.wait) {
        (false, _) => Turn::Repair,
        (true, false) => Turn::Start,
        (true, true) => Turn::Await,
    };
    let of_step = scope
        .containers
        .iter()
        .filter(|each| each.step == step.name);
    join_all(of_step.map(async |container| {
        let start = Instant::now();
        let converged = containers.converge(container, turn).await;
        let id = ObjectId::of_container(&container.name);
        ObjectReport {
            note: converged.note,
            problem: converged.problem.map(|problem| problem.about(&id)),
            elapsed: start.elapsed(),
            ..ObjectReport::new(&id, converged.outcome)
        }
    }))
    .await
}
