//! `kubecharm up`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, bail, ensure};

use super::{
    application::require_relations,
    diff, memory,
    messages::say,
    report::{Output, Subject, Wording, place_of},
    session::{self, Access, Destination, Writing},
};
use crate::{
    charm::Charm,
    engine::{Engine, GenerateMode, Options, Wait},
    render::Inputs,
    text::counted,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// How long to wait for a step that sets no timeout of its own
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// If a step fails, delete what this run created in it
    #[arg(long)]
    cleanup_on_failure: bool,
    /// Prune first, without waiting for what replaces the old objects to be healthy
    #[arg(long)]
    force_prune: bool,
    /// Take over objects and data that are someone else's
    #[arg(long)]
    adopt: bool,
    /// Show what would be created, changed and pruned, and ask first
    #[arg(long)]
    ask: bool,
    /// Go ahead although none of the installed objects would stay
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

/// Reconciles the application, waiting for each step, and prints the report. Exits with 3 if unfinished.
pub fn run(target: Destination, arguments: &Arguments) -> Result<ExitCode> {
    let charm = Charm::load(target.charm_dir)?;
    session::run(async |display| {
        let engine = target
            .engine(Access::Write(arguments.writing), display)
            .await?;
        let (engine, inputs) = memory::recall(&engine, target.application, &charm).await?;
        let inputs = require_relations(&charm, inputs)?;
        let is_wanted = if arguments.ask {
            ask(&engine, &charm, &inputs).await?
        } else {
            arguments.replace || may_displace(&engine, &charm, &inputs).await?
        };
        if !is_wanted {
            say("Nothing was changed.\n");
            return Ok(ExitCode::FAILURE);
        }
        let wait = Wait::EachStep(arguments.timeout);
        let options = Options {
            wait,
            cleanup_on_failure: arguments.cleanup_on_failure,
            force_prune: arguments.force_prune,
            adopt: arguments.adopt,
            with_warnings: true,
            ..Options::default()
        };
        let mut report = memory::install(
            (engine.clone(), inputs),
            target.application,
            &charm,
            options,
        )
        .await?;
        display.finish();
        let wording = Wording::new(&engine, Subject::Run);
        arguments
            .output
            .print(&mut report, |report| wording.all(report))?;
        Ok(session::conclude(&report))
    })
}

async fn ask(engine: &Engine, charm: &Charm, inputs: &Inputs) -> Result<bool> {
    ensure!(
        io::stdin().is_terminal(),
        "--ask needs a terminal to ask on"
    );
    let mut plan = diff::preview(engine, charm, inputs).await;
    if plan.problem.is_none() && !plan.has_changes() && plan.notes.is_empty() {
        return Ok(true);
    }
    plan.redact();
    say(&Wording::new(engine, Subject::Plan).all(&plan));
    if let Some(problem) = plan.problem {
        return Err(problem.into());
    }
    session::confirm("Go ahead?".into()).await
}

/// Whether a run may go ahead, in case it would prune every installed object. That is an error for another
/// charm. For the same charm the user is asked, if there is someone to ask.
pub async fn may_displace(engine: &Engine, charm: &Charm, inputs: &Inputs) -> Result<bool> {
    // Whatever fails here fails the run too, which reports it properly.
    let Ok(Some(installed)) = engine.installed().await else {
        return Ok(true);
    };
    let other_charm = installed.charm().filter(|name| *name != charm.spec.name);
    let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
    if other_charm.is_none() && !can_ask {
        return Ok(true);
    }
    let Ok(renderer) = engine.renderer(charm, inputs, GenerateMode::Pretend).await else {
        return Ok(true);
    };
    match engine.would_displace(&renderer, &installed).await {
        Ok(true) => {}
        // A second look might get further, and would then prune.
        Err(problem) if other_charm.is_some() => return Err(problem.into()),
        _ => return Ok(true),
    }
    let objects = counted(installed.count(), "object");
    let place = place_of(engine);
    if let Some(other) = other_charm {
        bail!(
            "{place} is the charm {other}, and {} would prune all it has: {objects}. \
             Choose another --app, or run `up --replace`",
            charm.spec.name
        );
    }
    session::confirm(format!(
        "This prunes all that {place} has: {objects}. Go ahead?"
    ))
    .await
}
