//! `kubecharm diff`.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::Result;
use console::Style;

use super::{
    application::require_relations,
    memory, messages,
    report::{Output, Subject, Wording},
    session::{self, Access, Destination},
};
use crate::{
    charm::Charm,
    engine::{Engine, GenerateMode, Outcome, Report},
    render::Inputs,
};

/// The exit code for an error. As with kubectl, 1 means differences.
pub const FAILED: u8 = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// List what would be created, changed and pruned, in place of the diff
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    output: Output,
}

/// Prints what `up` would change, and exits with 1 if that is anything.
pub fn run(target: Destination, &Arguments { summary, output }: &Arguments) -> Result<ExitCode> {
    let charm = Charm::load(target.charm_dir)?;
    session::run(async |display| {
        let engine = target.engine(Access::Read, display).await?;
        let (engine, inputs) = memory::recall(&engine, target.application, &charm).await?;
        let inputs = require_relations(&charm, inputs)?;
        let mut report = preview(&engine, &charm, &inputs).await;
        display.finish();
        let wording = Wording::new(&engine, Subject::Plan);
        if summary {
            output.print(&mut report, |report| wording.all(report))?;
        } else {
            output.print(&mut report, coloured)?;
        }
        if output.is_text() && !summary {
            messages::say(&(remarks(&report) + &wording.summary(&report)));
        }
        if output.is_text() && charm.spec.has_workloads() {
            messages::say("Containers are not compared here; the action `diff` does that.\n");
        }
        if let Some(problem) = report.problem {
            return Err(problem.into());
        }
        let differs = report.has_changes() || !report.notes.is_empty();
        Ok(u8::from(differs).into())
    })
}

/// What a reconcile would do, without writing anything. A failure to render is the report's problem.
pub async fn preview(engine: &Engine, charm: &Charm, inputs: &Inputs) -> Report {
    match engine.renderer(charm, inputs, GenerateMode::Pretend).await {
        Ok(renderer) => engine.preview(&renderer).await,
        Err(problem) => problem.into(),
    }
}

/// What the diff does not show. It goes to stderr, so that stdout is only the diff.
fn remarks(report: &Report) -> String {
    let mut subjects = BTreeMap::<_, Vec<_>>::new();
    for object in report
        .objects()
        .filter(|object| object.outcome != Outcome::Unchanged)
    {
        if let Some(remark) = object.ailment().or(object.note.as_deref()) {
            subjects
                .entry((object.outcome, remark))
                .or_default()
                .push(&object.id);
        }
    }
    let lines = subjects.iter().map(|((outcome, remark), ids)| {
        let others = if ids.len() > 1 {
            format!(" and {} more", ids.len() - 1)
        } else {
            String::new()
        };
        let fate = if *outcome == Outcome::Failed {
            "fail".into()
        } else {
            format!("be {outcome}")
        };
        format!("{:#}{others} would {fate}: {remark}", ids[0])
    });
    let lines = lines.chain(report.notes.iter().cloned());
    lines.map(|line| messages::line(&line)).collect()
}

fn coloured(report: &Report) -> String {
    let lines = report
        .objects()
        .filter_map(|object| object.diff.as_ref())
        .flat_map(|diff| diff.lines().enumerate());
    let lines = lines.map(|(number, line)| {
        let look = match line.chars().next() {
            _ if number < 2 => Style::new().bold(),
            Some('+') => Style::new().green(),
            Some('-') => Style::new().red(),
            Some('@') => Style::new().cyan(),
            _ => Style::new(),
        };
        format!("{}\n", look.apply_to(line))
    });
    lines.collect()
}
