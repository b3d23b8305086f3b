//! A run's closing report, on stdout.

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    io::{ErrorKind, Write as _},
};

use anyhow::Result;
use comfy_table::{Table, presets};
use console::{Style, style};

use crate::{
    engine::{ObjectReport, Outcome, Report},
    text,
};

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Text, or the same report as JSON
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        default_value = "text"
    )]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

const UNHEALTHY: &str = "unhealthy";

/// What a report is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// What was done to each object.
    Run,
    /// How each object was found.
    State,
}

impl Subject {
    fn word_for(self, object: &ObjectReport) -> String {
        match (self, object.outcome, &object.problem) {
            (Self::State, Outcome::Unchanged, None) => "healthy".into(),
            (Self::State, Outcome::Unchanged, Some(_)) => UNHEALTHY.into(),
            (_, outcome, _) => outcome.to_string(),
        }
    }
}

impl Output {
    pub fn is_text(self) -> bool {
        self.format == Format::Text
    }

    /// Prints `report` as JSON, or else the text that `describe` makes of it.
    pub fn print(
        self,
        report: &mut Report,
        describe: impl FnOnce(&Report) -> String,
    ) -> Result<()> {
        report.redact();
        let text = if self.is_text() {
            describe(report)
        } else {
            serde_json::to_string_pretty(report)? + "\n"
        };
        match std::io::stdout().write_all(text.as_bytes()) {
            // The exit code of `kubecharm up | head` still has to say how the run went.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            written => written?,
        }
        Ok(())
    }
}

/// A table for each step, then what ails each object, the cluster's warnings, and a count of outcomes.
pub fn tables(report: &Report, subject: Subject) -> String {
    let mut out = steps(report, subject);
    let problems = report
        .objects()
        .filter_map(|object| Some(format!("{:#}: {}", object.id, object.ailment()?)));
    section(&mut out, "Problems", problems);
    let warnings = report.warnings.iter().map(|warning| {
        format!(
            "{}: {}: {}",
            warning.object,
            warning.reason,
            text::one_line(&warning.message, 500)
        )
    });
    section(&mut out, "Warning events", warnings);
    let awaiting = report.awaiting_prune.iter().map(|id| format!("{id:#}"));
    section(
        &mut out,
        "Not pruned until every step is healthy (or with --force-prune)",
        awaiting,
    );
    section(
        &mut out,
        "Notes",
        report
            .notes
            .iter()
            .cloned()
            .chain(report.describe_postponed_prune()),
    );
    out + &summary(report, subject)
}

pub fn summary(report: &Report, subject: Subject) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for object in report.objects() {
        *counts
            .entry((object.outcome, subject.word_for(object)))
            .or_default() += 1;
    }
    let counts: Vec<_> = counts
        .iter()
        .map(|((_, word), count)| format!("{count} {word}"))
        .collect();
    if counts.is_empty() {
        String::new()
    } else {
        format!("{}\n", counts.join(", "))
    }
}

fn section(out: &mut String, title: &str, lines: impl Iterator<Item = String>) {
    let lines: String = lines.map(|line| format!("  {line}\n")).collect();
    if !lines.is_empty() {
        let _ = writeln!(out, "{}\n{lines}", style(title).bold());
    }
}

/// The columns line up from step to step.
fn steps(report: &Report, subject: Subject) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(match subject {
            Subject::Run => &["OBJECT", "NAMESPACE", "OUTCOME", "TIME"][..],
            Subject::State => &["OBJECT", "NAMESPACE", "STATE"],
        });
    table.add_rows(report.objects().map(|object| row(object, subject)));
    let text = table.trim_fmt();
    let mut lines = text.lines();
    let header = style(lines.next().unwrap_or_default()).dim();
    let mut out = String::new();
    for step in report.steps.iter().filter(|step| !step.objects.is_empty()) {
        let _ = writeln!(
            out,
            "{}\n {header}",
            style(format!("Step {}", step.name)).bold()
        );
        for (object, line) in step.objects.iter().zip(&mut lines) {
            let _ = writeln!(out, " {}", colour(object).apply_to(line));
        }
        out.push('\n');
    }
    out
}

fn row(object: &ObjectReport, subject: Subject) -> Vec<String> {
    let word = subject.word_for(object);
    let says_why = matches!(
        object.outcome,
        Outcome::Failed | Outcome::Left | Outcome::Missing | Outcome::Held
    );
    let is_unhealthy = object.problem.is_some() && !says_why && word != UNHEALTHY;
    let note = if is_unhealthy {
        UNHEALTHY
    } else {
        object.note.as_deref().unwrap_or_default()
    };
    let mut cells = vec![
        object.id.to_string(),
        object.id.namespace.clone().unwrap_or("-".into()),
        word,
    ];
    cells
        .extend((subject == Subject::Run).then(|| format!("{:.2}s", object.elapsed.as_secs_f64())));
    cells.push(note.to_owned());
    // A name that the server refused may hold anything.
    cells.iter().map(|cell| text::one_line(cell, 300)).collect()
}

fn colour(object: &ObjectReport) -> Style {
    match object.outcome {
        _ if object.problem.is_some() => Style::new().red(),
        Outcome::Unchanged => Style::new(),
        outcome if outcome.is_change() => Style::new().green(),
        _ => Style::new().yellow(),
    }
}
