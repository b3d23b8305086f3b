//! `tracing` output in `juju debug-log`, at the right levels and without a process for each line.
//!
//! Juju logs a hook's stdout at DEBUG and its stderr at WARNING. The other levels take a call of
//! `juju-log`, so their lines are collected and sent together.

use std::{
    fmt::Debug,
    io::Write,
    sync::{Arc, Mutex, PoisonError},
};

use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

use super::tools::{self, MOST_BYTES_PER_CALL};
use crate::{
    engine::{Outcome, Report},
    redact,
};

/// The lines that are yet to be sent.
#[derive(Clone, Default)]
pub struct Log {
    lines: Arc<Mutex<Vec<(Level, String)>>>,
    /// An action's stdout and stderr become its results, so nothing is logged through them.
    is_action: bool,
}

/// Routes our own events to Juju. Those of libraries stay out, as they can quote requests.
pub fn install(is_action: bool) -> Log {
    let log = Log {
        is_action,
        ..Log::default()
    };
    tracing_subscriber::registry()
        .with(Targets::new().with_target("kubecharm", Level::DEBUG))
        .with(log.clone())
        .init();
    log
}

impl Log {
    /// Sends the collected lines to `juju-log`, in batches by level. A batch that fails goes to stderr.
    pub fn flush(&self) {
        let mut lines =
            std::mem::take(&mut *self.lines.lock().unwrap_or_else(PoisonError::into_inner));
        lines.sort_by_key(|(level, _)| *level != Level::DEBUG);
        let mut batches: Vec<(Level, String)> = Vec::new();
        for (level, line) in lines {
            let line = &line[..line.floor_char_boundary(MOST_BYTES_PER_CALL)];
            match batches.last_mut() {
                Some((same, batch))
                    if *same == level && batch.len() + line.len() < MOST_BYTES_PER_CALL =>
                {
                    batch.extend(["\n", line]);
                }
                _ => batches.push((level, line.to_owned())),
            }
        }
        for (level, batch) in batches {
            let level = if level == Level::WARN {
                "WARNING"
            } else {
                level.as_str()
            };
            if tools::juju_log(level, &batch).is_err() {
                let _ = writeln!(std::io::stderr(), "{batch}");
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| line.push_str(&format!("{value:?}")));
        let line = redact::hide(&line);
        match *event.metadata().level() {
            Level::DEBUG if !self.is_action => drop(writeln!(std::io::stdout(), "{line}")),
            Level::WARN if !self.is_action => drop(writeln!(std::io::stderr(), "{line}")),
            level => self
                .lines
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((level, line)),
        }
    }
}

/// Logs what happened. Unless the report `has_news`, what was kept has been said before.
pub fn report(report: &Report, has_news: bool) {
    for object in report.objects() {
        let id = &object.id;
        let note = match &object.note {
            Some(note) => format!(": {note}"),
            None => String::new(),
        };
        match (object.outcome, &object.problem) {
            (Outcome::Unchanged, None) => {}
            (Outcome::Held, Some(problem)) => tracing::debug!("{problem}"),
            (Outcome::Unchanged | Outcome::Failed, Some(problem)) => tracing::warn!("{problem}"),
            (Outcome::Left, Some(problem)) if problem.is_the_servers() => {
                tracing::warn!("left {id:#}: {problem}")
            }
            (Outcome::Left, Some(problem)) => tracing::warn!("left {problem}"),
            (Outcome::Left, None) => tracing::warn!("left {id:#}{note}"),
            (outcome, _) if has_news => tracing::info!("{outcome} {id:#}{note}"),
            (outcome, _) => tracing::debug!("{outcome} {id:#}{note}"),
        }
    }
    match &report.problem {
        Some(problem) if problem.needs_a_person() => tracing::error!("{problem}"),
        Some(problem) => tracing::warn!("{problem}"),
        None => {}
    }
}
