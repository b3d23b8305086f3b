//! What a run is doing, on stderr: one live line on a terminal, and plain lines elsewhere.

use std::{
    fmt::Debug,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use console::style;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

use super::messages::{line, log_level, say};
use crate::{engine::Progress, redact, text};

#[derive(Clone, Default)]
pub struct Display(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The live line, while there is one.
    spinner: Option<ProgressBar>,
    message: String,
    /// What to say before the first activity. A run with nothing to do says nothing.
    opening: Option<String>,
}

impl Display {
    /// Makes a display the process's log, so that it also shows the engine's warnings, such as a forced
    /// conflict.
    pub fn install() -> Self {
        let display = Self::default();
        tracing_subscriber::registry()
            .with(log_level(Level::WARN))
            .with(display.clone())
            .init();
        display
    }

    /// Sets a line to print before the first activity. If there is none, it is never printed.
    pub fn open_with(&self, text: String) {
        self.state().opening = Some(text);
    }

    /// Shows what the engine is doing. The outcome of a single object is only logged, at the level `info`.
    pub fn show(&self, progress: &Progress) {
        match progress {
            Progress::Applying { step, objects } => {
                self.set_activity(format!(
                    "Applying {step}: {}",
                    text::counted(*objects, "object")
                ));
            }
            Progress::Waiting(what) => self.set_activity(format!("Waiting for {what}")),
            Progress::Deleting => self.set_activity("Deleting".to_owned()),
            Progress::Done { id, outcome } => tracing::info!("{outcome} {id:#}"),
        }
    }

    /// Clears the live line, before anything else is printed.
    pub fn finish(&self) {
        if let Some(spinner) = self.state().spinner.take() {
            spinner.finish_and_clear();
        }
    }

    fn set_activity(&self, message: String) {
        let mut state = self.state();
        if let Some(opening) = state.opening.take() {
            say(&line(&opening));
        }
        if !ProgressDrawTarget::stderr().is_hidden() {
            state
                .spinner
                .get_or_insert_with(spinner)
                .set_message(redact::hide(&message));
        } else if state.message != message {
            say(&line(&message));
            state.message = message;
        }
    }

    fn print(&self, text: &str) {
        let line = line(text);
        match &self.state().spinner {
            Some(spinner) => spinner.suspend(|| say(&line)),
            None => say(&line),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn spinner() -> ProgressBar {
    let look = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>3} {wide_msg}");
    let spinner = ProgressBar::new_spinner()
        .with_style(look.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

impl<S: Subscriber> Layer<S> for Display {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let label = if level == Level::WARN {
            "warning".to_owned()
        } else {
            level.as_str().to_lowercase()
        };
        let mut line = style(format!("{label}: "))
            .for_stderr()
            .yellow()
            .to_string();
        event.record(&mut |_: &Field, value: &dyn Debug| line.push_str(&format!("{value:?}")));
        self.print(&line);
    }
}
