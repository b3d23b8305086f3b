//! `kubecharm down`.

use std::{io::IsTerminal, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};

use super::{
    report::{self, Output, Subject},
    session::{self, Access, Target},
};
use crate::engine::{Outcome, RemovalPolicy, Report, Teardown};

#[derive(clap::Args)]
pub struct Arguments {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// What to keep [default: keep-data, or keep-all if that was the last policy given]
    #[arg(long, value_name = "POLICY")]
    removal_policy: Option<RemovalPolicy>,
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
        let plan = engine.preview_teardown(arguments.removal_policy).await;
        if plan.steps.is_empty() {
            plan.problem.clone().map_or(Ok(()), Err)?;
            eprintln!("The application {} has no objects.", engine.owner());
        } else {
            eprint!("{}", describe_plan(&plan));
            let is_harmless =
                plan.problem.is_none() && !plan.objects().any(|object| object.outcome.is_change());
            if !arguments.yes
                && !is_harmless
                && !confirm(format!("Take down {}?", engine.owner())).await?
            {
                eprintln!("Nothing was deleted.");
                return Ok(ExitCode::FAILURE);
            }
        }
        let options = Teardown {
            policy: arguments.removal_policy,
            timeout: arguments.timeout,
            may_proceed: &|| true,
        };
        let report = engine.teardown(&options).await;
        display.finish();
        arguments
            .output
            .print(&report, |report| report::tables(report, Subject::Run))?;
        Ok(session::conclude(&report))
    })
}

fn describe_plan(plan: &Report) -> String {
    let list = |title: &str, is_deleted: bool| {
        let chosen = plan
            .objects()
            .filter(|object| (object.outcome == Outcome::Deleted) == is_deleted);
        let lines = chosen.map(|object| match object.note.as_deref().or(object.ailment()) {
            Some(why) => format!("  {:#} ({why})\n", object.id),
            None => format!("  {:#}\n", object.id),
        });
        Some(lines.collect::<String>())
            .filter(|lines| !lines.is_empty())
            .map(|lines| format!("{title}\n{lines}\n"))
    };
    [list("To delete:", true), list("To keep:", false)]
        .into_iter()
        .flatten()
        .collect()
}

async fn confirm(question: String) -> Result<bool> {
    ensure!(
        std::io::stdin().is_terminal(),
        "there is no terminal to ask on; pass --yes"
    );
    eprint!("{question} [y/N] ");
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next())
        .await?
        .transpose()?;
    Ok(answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}
