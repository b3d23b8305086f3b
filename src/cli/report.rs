//! A run's closing report, on stdout.

use std::{collections::BTreeMap, fmt::Write as _, io::Write as _};

use anyhow::Result;
use comfy_table::{Table, presets};
use console::{Style, style};

use crate::{
    engine::{ObjectReport, Outcome, Report, StepReport},
    text,
};

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Tables, or the same as JSON
    #[arg(short, long = "output", value_name = "FORMAT", default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    /// Prints `report` as JSON, or else the text that `describe` makes of it.
    pub fn print(self, report: &Report, describe: impl FnOnce(&Report) -> String) -> Result<()> {
        let text =
            if self.format == Format::Json { serde_json::to_string_pretty(report)? + "\n" } else { describe(report) };
        std::io::stdout().write_all(text.as_bytes())?;
        if let Some(problem) = &report.problem {
            let label = if problem.cause == crate::engine::Cause::Pending { "not finished:" } else { "error:" };
            eprintln!("{} {problem}", style(label).for_stderr().red().bold());
        }
        Ok(())
    }
}

/// A table for each step, then what ails each object, the cluster's warnings, and a count of outcomes.
pub fn tables(report: &Report, with_times: bool) -> String {
    let mut out: String =
        report.steps.iter().filter(|step| !step.objects.is_empty()).map(|step| table(step, with_times)).collect();
    let problems = report.objects().filter_map(|object| Some(format!("{:#}: {}", object.id, object.ailment()?)));
    section(&mut out, "Problems", problems);
    let warnings = report
        .warnings
        .iter()
        .map(|warning| format!("{}: {}: {}", warning.object, warning.reason, text::one_line(&warning.message, 500)));
    section(&mut out, "Warning events", warnings);
    section(&mut out, "Notes", report.notes.iter().cloned());
    out + &summary(report)
}

pub fn summary(report: &Report) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    report.objects().for_each(|object| *counts.entry(object.outcome).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
    if counts.is_empty() { String::new() } else { format!("{}\n", counts.join(", ")) }
}

fn section(out: &mut String, title: &str, lines: impl Iterator<Item = String>) {
    let lines: String = lines.map(|line| format!("  {line}\n")).collect();
    if !lines.is_empty() {
        let _ = writeln!(out, "{}\n{lines}", style(title).bold());
    }
}

fn table(step: &StepReport, with_times: bool) -> String {
    let mut table = Table::new();
    let row = |mut cells: Vec<String>| {
        if !with_times {
            cells.remove(3);
        }
        cells
    };
    table
        .load_style(presets::NOTHING)
        .set_header(row(["OBJECT", "NAMESPACE", "OUTCOME", "TIME", "NOTE"].map(String::from).into()));
    for object in &step.objects {
        let is_unhealthy =
            object.problem.is_some() && !matches!(object.outcome, Outcome::Failed | Outcome::Left | Outcome::Missing);
        table.add_row(row(vec![
            object.id.to_string(),
            object.id.namespace.clone().unwrap_or("-".into()),
            object.outcome.to_string(),
            format!("{:.2}s", object.elapsed.as_secs_f64()),
            if is_unhealthy { "unhealthy".into() } else { object.note.clone().unwrap_or_default() },
        ]));
    }
    let styles = std::iter::once(Style::new().dim()).chain(step.objects.iter().map(colour));
    let lines: String =
        table.trim_fmt().lines().zip(styles).map(|(line, look)| format!(" {}\n", look.apply_to(line))).collect();
    format!("{}\n{lines}\n", style(format!("Step {}", step.name)).bold())
}

fn colour(object: &ObjectReport) -> Style {
    match object.outcome {
        _ if object.problem.is_some() => Style::new().red(),
        Outcome::Unchanged => Style::new(),
        outcome if outcome.is_change() => Style::new().green(),
        _ => Style::new().yellow(),
    }
}
