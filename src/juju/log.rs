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

use super::tools;

/// Linux refuses an argument of 128 KiB.
const MOST_BYTES_PER_CALL: usize = 100_000;

/// The lines that are yet to be sent.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<(Level, String)>>>);

/// Routes our own events to Juju. Those of libraries stay out, as they can quote requests.
pub fn install() -> Log {
    let log = Log::default();
    tracing_subscriber::registry().with(Targets::new().with_target("kubecharm", Level::DEBUG)).with(log.clone()).init();
    log
}

impl Log {
    pub fn flush(&self) {
        let lines = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let mut batches: Vec<(Level, String)> = Vec::new();
        for (level, line) in lines {
            let line = &line[..line.floor_char_boundary(MOST_BYTES_PER_CALL)];
            match batches.last_mut() {
                Some((same, batch)) if *same == level && batch.len() + line.len() < MOST_BYTES_PER_CALL => {
                    batch.extend(["\n", line]);
                }
                _ => batches.push((level, line.to_owned())),
            }
        }
        for (level, batch) in batches {
            if tools::juju_log(level.as_str(), &batch).is_err() {
                let _ = writeln!(std::io::stderr(), "{batch}");
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| line.push_str(&format!("{value:?}")));
        match *event.metadata().level() {
            Level::DEBUG => drop(writeln!(std::io::stdout(), "{line}")),
            Level::WARN => drop(writeln!(std::io::stderr(), "{line}")),
            level => self.0.lock().unwrap_or_else(PoisonError::into_inner).push((level, line)),
        }
    }
}
