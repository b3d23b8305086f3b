//! Running one of the charm's own actions.
//!
//! [`act`] goes through its steps: it reads the lookups, waits, checks, and then runs a `job` or does an
//! `exec`. The first failure ends it. Nothing that it does is recorded, and nothing is done twice.

mod exec;
mod job;

use std::time::Duration;

use anyhow::Context;
use indexmap::IndexMap;
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::{
    inventory::{Store, learn_secrets},
    model::{Application, Problem, Result},
    plan::Lookups,
};
use crate::{
    charm::{DeclaredAction, Step},
    redact,
    render::{
        Renderer, Scope,
        steps::{Rendered, StepRenderer},
        uses_what_ran,
    },
    text,
    time::{Backoff, bounded, scaled},
};

const STEP_TIMEOUT: Duration = Duration::from_secs(600);

/// Runs the action's steps in order, and returns those of its results that are not null.
pub async fn act(
    app: &Application,
    renderer: &Renderer<'_>,
    action: &DeclaredAction,
    parameters: Map<String, Value>,
) -> Result<IndexMap<String, String>> {
    // Each step has a deadline of its own, which may be later than a hook's.
    let app = &Application {
        cluster: app.cluster.until(None),
        ..app.clone()
    };
    // A charm that needs no trust has no Secrets either.
    if action.runs_something() && renderer.charm.spec.needs_the_cluster() {
        learn_secrets(app, &Store::load(app).await?.inventory).await?;
    }
    let renderer = &renderer.for_action(&action.steps, parameters);
    let mut scope = renderer.scope().clone();
    let mut ran = Map::new();
    for step in &action.steps {
        let deadline = Instant::now() + step.timeout.map_or(scaled(STEP_TIMEOUT), bounded);
        scope = await_turn(app, renderer, &scope, step, deadline).await?;
        if !renderer
            .holds_in(&scope, step.when.as_ref())
            .map_err(Problem::in_charm)?
        {
            continue;
        }
        let outcome = match (&step.job, &step.exec) {
            (Some(template), _) => job::run(app, renderer, &scope, template, deadline).await,
            (_, Some(exec)) => exec::run(app, renderer, &scope, exec, deadline).await,
            _ => continue,
        };
        let outcome = outcome.map_err(|problem| problem.about(format!("step `{}`", step.name)))?;
        ran.insert(step.name.clone(), outcome);
        scope.define_json([("ran", ran.clone().into())]);
    }

    let mut results = IndexMap::new();
    for (key, expression) in &action.results {
        let value = renderer.optional_value_in(&scope, expression);
        let value = value.with_context(|| format!("charm.yaml: the result `{key}`"));
        let value = value.map_err(Problem::in_charm)?;
        if !value.is_null() {
            let mut result = text::of_value(&value);
            // A result that names a secret asks for it. A program may print one unasked.
            if uses_what_ran(renderer, expression) {
                result = redact::hide(&result);
            }
            results.insert(key.clone(), result);
        }
    }
    Ok(results)
}

/// Waits until the step's `wait-for` holds and its checks pass, and returns the scope with its names.
async fn await_turn(
    app: &Application,
    renderer: &Renderer<'_>,
    before: &Scope,
    step: &Step,
    deadline: Instant,
) -> Result<Scope> {
    let lookups = Lookups {
        cluster: &app.cluster,
        renderer,
        uses_stand_ins: false,
    };
    let mut backoff = Backoff::from_millis(100, 2000);
    loop {
        let found = lookups.of_step(before, step).await?;
        let mut scope = before.clone();
        let step_renderer = StepRenderer {
            renderer,
            step,
            scope: &mut scope,
        };
        match step_renderer.render(found) {
            Ok(Rendered::Files(_)) => return Ok(scope),
            Ok(Rendered::Waiting(why)) if Instant::now() >= deadline => {
                return Err(Problem::pending(format!("time is up: {why}")));
            }
            Ok(Rendered::Waiting(_)) => backoff.sleep().await,
            Err(failure) => return Err(Problem::in_charm(failure.error)),
        }
    }
}
