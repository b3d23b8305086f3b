//! `kubecharm down`.

use std::{collections::HashSet, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};

use super::{
    messages::say,
    report::{Output, Subject, Wording, place_of},
    session::{self, Access, Destination, Writing},
};
use crate::engine::{Engine, ObjectId, ObjectReport, Outcome, RemovalPolicy, Report, Teardown};

#[derive(clap::Args)]
pub struct Arguments {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// What to keep [default: keep-data, or keep-all if that was the last policy given]
    #[arg(long, value_name = "POLICY")]
    removal_policy: Option<RemovalPolicy>,
    /// Delete nothing, and give every field to this manager, such as `lightkube`
    #[arg(long, value_name = "MANAGER", conflicts_with = "removal_policy")]
    hand_over: Option<String>,
    /// How long to wait, in all, for objects to go
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

/// Tears the application down or hands it over, after asking. Exits with 1 if the user declines.
pub fn run(target: Destination, arguments: &Arguments) -> Result<ExitCode> {
    ensure!(
        !target.application.config.is_given(),
        "`down` reads no config; to choose what it keeps, pass --removal-policy"
    );
    session::run(async |display| {
        let engine = target
            .engine(Access::Write(arguments.writing), display)
            .await?;
        let mut shown = HashSet::new();
        let report = match &arguments.hand_over {
            Some(manager) => hand_over(&engine, manager, arguments).await?,
            None => tear_down(&engine, arguments, &mut shown).await?,
        };
        let Some(mut report) = report else {
            return Ok(ExitCode::FAILURE);
        };
        display.finish();
        let wording = Wording::new(&engine, Subject::Run);
        let is_news = |object: &ObjectReport| {
            object.problem.is_some() || !shown.contains(&(object.id.clone(), object.outcome))
        };
        arguments.output.print(&mut report, |report| {
            wording.details(report, is_news) + &wording.summary(report)
        })?;
        Ok(session::conclude(&report))
    })
}

/// Shows the plan, asks, and tears down. `None` if the user declines. What it lists is added to `shown`.
async fn tear_down(
    engine: &Engine,
    arguments: &Arguments,
    shown: &mut HashSet<(ObjectId, Outcome)>,
) -> Result<Option<Report>> {
    let mut plan = engine.preview_teardown(arguments.removal_policy).await;
    if plan.steps.is_empty()
        && let Some(problem) = plan.problem
    {
        return Err(problem.into());
    }
    let is_harmless = plan.problem.is_none() && !plan.has_changes();
    if !arguments.yes && !is_harmless {
        plan.redact();
        say(&Wording::new(engine, Subject::Plan).all(&plan));
        shown.extend(plan.objects().map(|each| (each.id.clone(), each.outcome)));
        if !session::confirm(format!("Take down {}?", place_of(engine))).await? {
            say("Nothing was deleted.\n");
            return Ok(None);
        }
    }
    let options = Teardown {
        policy: arguments.removal_policy,
        timeout: arguments.timeout,
        may_proceed: &|| true,
    };
    Ok(Some(engine.teardown(&options).await))
}

/// Asks, and leaves the objects to `manager`. `None` if the user declines.
async fn hand_over(
    engine: &Engine,
    manager: &str,
    arguments: &Arguments,
) -> Result<Option<Report>> {
    ensure!(!manager.is_empty(), "--hand-over needs a manager's name");
    let question = format!("Leave the objects of {} to {manager}?", place_of(engine));
    if !arguments.yes && !session::confirm(question).await? {
        say("Nothing was changed.\n");
        return Ok(None);
    }
    Ok(Some(engine.hand_over(manager).await))
}
