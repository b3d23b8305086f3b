//! Starting a command from what the application was given before.

use anyhow::{Result, ensure};

use super::Application;
use crate::{
    charm::Charm,
    engine::{Engine, Memory, Options, Problem, Recalled, Report},
    render::Inputs,
    text::did_you_mean,
    time::Backoff,
};

/// How often a reconcile starts, while other runs get there first.
const ATTEMPTS: usize = 6;

/// An engine that will remember the flags, and the inputs that they come to on top of what is remembered.
pub async fn recall(
    engine: &Engine,
    application: &Application,
    charm: &Charm,
) -> Result<(Engine, Inputs)> {
    let namespace = &engine.owner().namespace;
    let (flags, resets) = (application.given(charm)?, application.resets(charm)?);
    let Some(Recalled {
        stored,
        recovered,
        mut lost,
    }) = engine.recall().await?
    else {
        return Ok((
            engine.clone(),
            application.inputs_from(&flags, charm, namespace)?,
        ));
    };
    let mut given = stored.clone();
    given.extend(recovered);
    for name in &resets {
        let known = names_in(charm);
        ensure!(
            given.has(name) || lost.contains(name) || known.contains(&name.as_str()),
            "--reset: the application has no option, resource or stand-in `{name}`{}",
            did_you_mean(name, known)
        );
        given.reset(name);
    }
    given.extend(flags);
    lost.retain(|name| {
        !given.has(name) && !resets.contains(name) && names_in(charm).contains(&name.as_str())
    });
    ensure!(
        lost.is_empty(),
        "{} was given `{}`, and has no record of the value; give it again, or pass --reset {}",
        engine.owner(),
        lost.join("`, `"),
        lost.join(" --reset ")
    );
    let inputs = application.inputs_from(&given, charm, namespace)?;
    let memory = Memory {
        before: stored,
        after: given,
    };
    Ok((engine.clone().with_memory(memory), inputs))
}

/// Generates and reconciles. If another run gets there first, it starts over from what that one gave.
pub async fn install(
    (mut engine, mut inputs): (Engine, Inputs),
    application: &Application,
    charm: &Charm,
    options: Options,
) -> Result<Report> {
    let mut report = engine.install(charm, &inputs, options).await;
    let mut backoff = Backoff::from_millis(20, 1000);
    for _ in 1..ATTEMPTS {
        if !report.problem.as_ref().is_some_and(Problem::is_race) {
            break;
        }
        // Two runs that pause alike would go on meeting.
        tokio::time::sleep(backoff.pause().mul_f64(2.0 * fastrand::f64())).await;
        (engine, inputs) = recall(&engine, application, charm).await?;
        let earlier = report;
        report = engine.install(charm, &inputs, options).await;
        report.follow(earlier);
    }
    Ok(report)
}

/// The names of all that the charm can be given.
fn names_in(charm: &Charm) -> Vec<&str> {
    let spec = &charm.spec;
    let lookups = spec.steps.iter().flat_map(|step| step.lookups.keys());
    let resources = spec.resources.iter().flatten().map(|(name, _)| name);
    let others = resources.chain(lookups).chain(spec.relations.keys());
    let options = charm.options.iter().map(|(name, _)| name);
    options.chain(others.map(String::as_str)).collect()
}
