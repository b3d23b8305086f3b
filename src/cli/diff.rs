//! `kubecharm diff`.

use std::process::ExitCode;

use anyhow::Result;
use console::Style;

use super::{
    report::{self, Output},
    session::{self, Access, Target},
};
use crate::{
    charm::Charm,
    engine::{Outcome, Report},
};

/// As kubectl's: 1 means differences, so an error is 2.
pub const FAILED: u8 = 2;

pub fn run(target: Target, output: Output) -> Result<ExitCode> {
    let charm = Charm::load(target.charm_dir)?;
    session::run(async |display| {
        let engine = target.engine(Access::Read, display).await?;
        let report =
            engine.preview(&charm, &target.application.complete_inputs(&charm, &engine.owner().namespace)?).await;
        display.finish();
        output.print(&report, describe)?;
        let differs = report.objects().any(|object| object.outcome.is_change()) || !report.notes.is_empty();
        Ok(if report.problem.is_some() { FAILED.into() } else { u8::from(differs).into() })
    })
}

/// Only the diff goes to stdout.
fn describe(report: &Report) -> String {
    for object in report.objects().filter(|object| object.outcome != Outcome::Unchanged) {
        if let Some(remark) = object.ailment().or(object.note.as_deref()) {
            eprintln!("{:#} would be {}: {remark}", object.id, object.outcome);
        }
    }
    report.notes.iter().for_each(|note| eprintln!("{note}"));
    if report.objects().any(|object| object.outcome.is_change()) {
        eprint!("Would be: {}", report::summary(report));
    }
    let lines = report.objects().filter_map(|object| object.diff.as_ref()).flat_map(|diff| diff.lines().enumerate());
    let coloured = lines.map(|(number, line)| {
        let look = match line.chars().next() {
            _ if number < 2 => Style::new().bold(),
            Some('+') => Style::new().green(),
            Some('-') => Style::new().red(),
            Some('@') => Style::new().cyan(),
            _ => Style::new(),
        };
        format!("{}\n", look.apply_to(line))
    });
    coloured.collect()
}
