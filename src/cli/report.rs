//! A run's closing report, on stdout.

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    io::{ErrorKind, Write as _},
    time::Duration,
};

use anyhow::Result;
use console::{Style, style};

use crate::{
    engine::{Engine, ObjectId, ObjectReport, Outcome, Report},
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

/// Where the name of an object starts, after its outcome.
const NAME_COLUMN: usize = 13;
/// A shorter time is not worth showing.
const NOTABLE: Duration = Duration::from_secs(1);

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

/// What a report is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// What was done to each object.
    Run,
    /// What would be done.
    Plan,
    /// How each object was found.
    State,
}

/// Words a report for a person. Each object has one entry, and a run's unchanged ones have none.
pub struct Wording {
    subject: Subject,
    /// The application's, which is left out of names.
    namespace: String,
    /// Such as `shop in prod on east`.
    place: String,
}

impl Wording {
    /// Wording for the engine's application, in the tense that suits `subject`.
    pub fn new(engine: &Engine, subject: Subject) -> Self {
        Self {
            subject,
            namespace: engine.owner().namespace.clone(),
            place: place_of(engine),
        }
    }

    /// The whole report as text: the details, and then the summary.
    pub fn all(&self, report: &Report) -> String {
        self.details(report, |_| true) + &self.summary(report)
    }

    /// The objects that are `wanted`, step by step, then the cluster's warnings and the notes.
    pub fn details(&self, report: &Report, wanted: impl Fn(&ObjectReport) -> bool) -> String {
        let mut out = String::new();
        for step in &report.steps {
            let shown = step
                .objects
                .iter()
                .filter(|object| wanted(object) && self.shows(object));
            let entries = shown.map(|object| self.entry(object));
            section(&mut out, &format!("Step {}", step.name), entries);
        }
        let warnings = report.warnings.iter().map(|warning| {
            let message = text::one_line(&warning.message, 500);
            item(&format!(
                "{}: {}: {message}",
                warning.object, warning.reason
            ))
        });
        section(&mut out, "Warning events", warnings);
        let awaiting = report.awaiting_prune.iter().map(|id| item(&self.name(id)));
        let title = "Not pruned until every step is healthy (or with --force-prune)";
        section(&mut out, title, awaiting);
        let notes = report.notes.iter().cloned();
        let notes = notes.chain(report.describe_postponed_prune());
        section(&mut out, "Notes", notes.map(|note| item(&note)));
        out
    }

    /// The application, its cluster, and a count of outcomes.
    pub fn summary(&self, report: &Report) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for object in report.objects() {
            *counts
                .entry((object.outcome, self.word_for(object)))
                .or_default() += 1;
        }
        let mut parts = Vec::new();
        for ((outcome, word), count) in counts {
            parts.push(match self.verb_for(outcome) {
                Some(_) => format!("{count} to {word}"),
                None => format!("{count} {word}"),
            });
        }
        let counts = match (parts.is_empty(), &report.problem) {
            (true, Some(_)) => return String::new(),
            (true, None) => "no objects".into(),
            (false, _) => parts.join(", "),
        };
        text::wrap("", &format!("{}: {counts}", self.place), 2)
    }

    fn shows(&self, object: &ObjectReport) -> bool {
        let is_news = object.outcome != Outcome::Unchanged || object.problem.is_some();
        is_news || self.subject == Subject::State
    }

    fn word_for(&self, object: &ObjectReport) -> String {
        match (self.subject, object.outcome, &object.problem) {
            (Subject::State, Outcome::Unchanged, None) => "healthy".into(),
            (Subject::State, Outcome::Unchanged, Some(_)) => "unhealthy".into(),
            (_, outcome, _) => self
                .verb_for(outcome)
                .map_or(outcome.to_string(), Into::into),
        }
    }

    /// The verb for an outcome in a plan, which must not read as if it had been carried out.
    fn verb_for(&self, outcome: Outcome) -> Option<&'static str> {
        match outcome {
            _ if self.subject != Subject::Plan => None,
            Outcome::Created => Some("create"),
            Outcome::Adopted => Some("adopt"),
            Outcome::Updated => Some("update"),
            Outcome::Recreated => Some("recreate"),
            Outcome::Deleted => Some("delete"),
            Outcome::Kept => Some("keep"),
            Outcome::Released => Some("release"),
            _ => None,
        }
    }

    /// An object's name on one line, as a name that the server refused may hold anything.
    fn name(&self, id: &ObjectId) -> String {
        let is_at_home = id.namespace.as_ref() == Some(&self.namespace);
        let name = if is_at_home {
            id.to_string()
        } else {
            format!("{id:#}")
        };
        // The whole of this kind's name would leave no room for its long names.
        text::one_line(&name, 300).replacen("CustomResourceDefinition/", "CRD/", 1)
    }

    fn entry(&self, object: &ObjectReport) -> String {
        let mut name = self.name(&object.id);
        if object.elapsed >= NOTABLE {
            name += &format!(" ({:.1}s)", object.elapsed.as_secs_f64());
        }
        let lead = format!("  {:<11}", self.word_for(object));
        let mut entry = text::wrap(&lead, &name, NAME_COLUMN);
        if let Some(why) = object.ailment().or(object.note.as_deref()) {
            let indent = NAME_COLUMN + 2;
            entry += &text::wrap(&" ".repeat(indent), &text::one_line(why, 2000), indent);
        }
        format!("{}\n", colour(object).apply_to(entry.trim_end()))
    }
}

/// The application, its namespace and its cluster, such as `shop in prod on east`.
pub fn place_of(engine: &Engine) -> String {
    format!("{} on {}", engine.owner(), engine.cluster().name)
}

/// One line of a section.
pub fn item(text: &str) -> String {
    text::wrap("  ", text, 4)
}

/// Appends a bold title and its `items` to `out`, or nothing if there are none.
pub fn section(out: &mut String, title: &str, items: impl IntoIterator<Item = String>) {
    let items: String = items.into_iter().collect();
    if !items.is_empty() {
        let _ = writeln!(out, "{}\n{items}", style(title).bold());
    }
}

fn colour(object: &ObjectReport) -> Style {
    match object.outcome {
        _ if object.problem.is_some() => Style::new().red(),
        Outcome::Unchanged => Style::new(),
        outcome if outcome.is_change() => Style::new().green(),
        _ => Style::new().yellow(),
    }
}
