//! `kubecharm down`.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, ensure};

use super::{
    messages::say,
    report::{self, Output, Subject},
    session::{self, Access, Target},
};
use crate::engine::{Engine, Outcome, RemovalPolicy, Report, Teardown};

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
    /// Go ahead although Juju manages the application
    #[arg(long)]
    even_under_juju: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(target: Target, arguments: &Arguments) -> Result<ExitCode> {
    let is_configured = !target.application.set.is_empty() || target.application.config.is_some();
    ensure!(
        !is_configured,
        "`down` reads no config; to choose what it keeps, pass --removal-policy"
    );
    session::run(async |display| {
        let engine = target
            .engine(
                Access::Write {
                    even_under_juju: arguments.even_under_juju,
                },
                display,
            )
            .await?;
        let report = match &arguments.hand_over {
            Some(manager) => hand_over(&engine, manager, arguments).await?,
            None => tear_down(&engine, arguments).await?,
        };
        let Some(mut report) = report else {
            return Ok(ExitCode::FAILURE);
        };
        display.finish();
        arguments
            .output
            .print(&mut report, |report| report::tables(report, Subject::Run))?;
        Ok(session::conclude(&report))
    })
}

/// `None` if the user declines.
async fn tear_down(engine: &Engine, arguments: &Arguments) -> Result<Option<Report>> {
    let plan = engine.preview_teardown(arguments.removal_policy).await;
    if plan.steps.is_empty() {
        if let Some(problem) = plan.problem {
            return Err(problem.into());
        }
        say(&format!(
            "The application {} has no objects.\n",
            engine.owner()
        ));
    } else {
        say(&describe_plan(&plan));
        let is_harmless = plan.problem.is_none() && !plan.has_changes();
        if !arguments.yes
            && !is_harmless
            && !session::confirm(format!("Take down {}?", engine.owner())).await?
        {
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

/// `None` if the user declines.
async fn hand_over(
    engine: &Engine,
    manager: &str,
    arguments: &Arguments,
) -> Result<Option<Report>> {
    ensure!(!manager.is_empty(), "--hand-over needs a manager's name");
    let question = format!("Leave the objects of {} to {manager}?", engine.owner());
    if !arguments.yes && !session::confirm(question).await? {
        say("Nothing was changed.\n");
        return Ok(None);
    }
    Ok(Some(engine.hand_over(manager).await))
}

fn describe_plan(plan: &Report) -> String {
    let mut to_delete = String::new();
    let mut to_keep = String::new();
    for object in plan.objects() {
        let list = if object.outcome == Outcome::Deleted {
            &mut to_delete
        } else {
            &mut to_keep
        };
        *list += &match object.note.as_deref().or(object.ailment()) {
            Some(why) => format!("  {:#} ({why})\n", object.id),
            None => format!("  {:#}\n", object.id),
        };
    }
    let mut text = String::new();
    for (title, list) in [("To delete:", to_delete), ("To keep:", to_keep)] {
        if !list.is_empty() {
            text += &format!("{title}\n{list}\n");
        }
    }
    text
}
