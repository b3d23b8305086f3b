//! `kubecharm up`.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;

use super::{
    report::{self, Output, Subject},
    session::{self, Access, Target},
};
use crate::{
    charm::Charm,
    engine::{Options, Wait},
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
    /// Go ahead although Juju manages the application
    #[arg(long)]
    even_under_juju: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(target: Target, arguments: &Arguments) -> Result<ExitCode> {
    let charm = Charm::load(target.charm_dir)?;
    session::run(async |display| {
        let engine = target
            .engine(
                Access::Write {
                    even_under_juju: arguments.even_under_juju,
                },
                display,
            )
            .await?;
        let inputs = target
            .application
            .complete_inputs(&charm, &engine.owner().namespace)?;
        let wait = Wait::EachStep(arguments.timeout);
        let options = Options {
            wait,
            cleanup_on_failure: arguments.cleanup_on_failure,
            force_prune: arguments.force_prune,
            with_warnings: true,
            ..Options::default()
        };
        let mut report = engine.install(&charm, &inputs, options).await;
        display.finish();
        arguments
            .output
            .print(&mut report, |report| report::tables(report, Subject::Run))?;
        Ok(session::conclude(&report))
    })
}
