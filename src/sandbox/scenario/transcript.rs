//! How a scenario looks while it plays.

use std::{fmt::Write, time::Duration};

use console::{Style, style, truncate_str};
use serde_json::json;

use super::step::Step;
use crate::{
    redact,
    sandbox::{Change, Exit, HookRun, Verb, tidy},
    text, yaml,
};

/// More changes than this in one hook are only counted.
const LISTED: usize = 30;
const WIDTH: usize = 110;

/// The heading of a step: an empty line, and its title in bold.
pub(super) fn step(step: &Step) -> String {
    format!(
        "\n{}",
        style(truncate_str(&redact::hide(&step.title), WIDTH, "…")).bold()
    )
}

/// The line with a tick for an expectation that was met.
pub(super) fn met(step: &Step) -> String {
    let title = redact::hide(step.title.trim_start_matches("expect").trim_start());
    format!(
        "  {} {}",
        style("✓").green(),
        style(truncate_str(&title, WIDTH - 4, "…")).dim()
    )
}

/// The line for something that the author should know, but that does not fail the scenario.
pub(super) fn warning(text: &str) -> String {
    format!("  {} {text}", style("warning:").yellow().bold())
}

/// A hook's line with its unit, time and status, and below it what it changed, published, warned of and returned.
pub(super) fn hook(run: &HookRun) -> String {
    let (outcome, colour) = match (run.exit, run.status.name.as_str()) {
        (Exit::Killed, _) => ("killed".into(), Style::new().red()),
        _ if run.statuses.is_empty() && !run.failed() => (String::new(), Style::new()),
        (_, "active") => (run.status.to_string(), Style::new().green()),
        (_, "blocked" | "error") => (run.status.to_string(), Style::new().red()),
        _ => (run.status.to_string(), Style::new().yellow()),
    };
    let unit = style(&run.unit).dim();
    let time = duration(run.duration);
    let mut text = format!("  {unit}  {:<24} {time:>8}", run.hook);
    if !outcome.is_empty() {
        let _ = write!(text, "  {}", colour.apply_to(outcome));
    }
    for detail in details(run) {
        let _ = write!(text, "\n      {detail}");
    }
    text
}

/// The lines for what several hooks changed together, as a real Juju cannot tell theirs apart.
pub(super) fn changes(changes: &[Change]) -> String {
    format!("      {}", lines_of(changes).join("\n      "))
}

/// The line that says what a slow step on a real Juju is waiting for.
pub(super) fn waiting(what: &str) -> String {
    format!("  {}", style(format!("waiting for {what}")).dim())
}

fn lines_of(changes: &[Change]) -> Vec<String> {
    let mut lines = Vec::new();
    for change in changes.iter().take(LISTED) {
        let verb = match change.verb {
            Verb::Created => style("created  ").green(),
            Verb::Changed => style("changed  ").yellow(),
            Verb::Recreated => style("recreated").yellow(),
            Verb::Deleted => style("deleted  ").red(),
            Verb::Unchanged => style("unchanged").dim(),
        };
        lines.push(format!("{verb} {}", change.object));
    }
    if changes.len() > LISTED {
        lines.push(format!("and {} more", changes.len() - LISTED));
    }
    lines
}

fn details(run: &HookRun) -> Vec<String> {
    let mut lines = lines_of(&run.changes);
    for (endpoint, changes) in &run.published {
        let values = redact::for_display(&tidy::bag(changes).into());
        for (key, value) in values.as_object().into_iter().flatten() {
            let line = match text::of_value(value) {
                value if value.is_empty() => {
                    format!("{} {endpoint}: {key}", style("withdrew ").red())
                }
                value => format!("{} {endpoint}: {key}={value}", style("published").green()),
            };
            lines.push(truncate_str(&line, 2 * WIDTH, "…").into());
        }
    }
    let faults = run
        .requests
        .iter()
        .filter(|request| request.fault.is_some())
        .count();
    if faults > 0 {
        let requests = run.requests.len();
        lines.push(format!(
            "{}   {faults} of {requests} requests",
            style("spoiled").magenta()
        ));
    }
    for line in run
        .log
        .iter()
        .filter(|line| !matches!(&*line.level, "TRACE" | "DEBUG" | "INFO"))
    {
        let level = style(format!("{:<9}", line.level.to_lowercase())).yellow();
        lines.extend(
            line.message
                .lines()
                .map(|message| format!("{level} {message}")),
        );
    }
    lines.extend(
        run.stderr
            .lines()
            .map(|line| format!("{}    {line}", style("stderr").yellow())),
    );
    if !run.results.is_empty() {
        lines.extend(
            yaml::to_string(&json!(run.results))
                .lines()
                .map(String::from),
        );
    }
    lines.extend(
        run.failure
            .iter()
            .map(|why| format!("{}    {why}", style("failed").red())),
    );
    lines
}

fn duration(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.2} s", duration.as_secs_f64()),
    }
}
