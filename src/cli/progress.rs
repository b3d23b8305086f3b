//! What a run is doing, on stderr: one live line on a terminal, and plain lines elsewhere.

use std::{
    fmt::Debug,
    io::Write,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use console::style;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

use crate::{engine::Progress, text};

#[derive(Clone, Default)]
pub struct Display(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The live line, while there is one.
    spinner: Option<ProgressBar>,
    message: String,
}

/// The level that `KUBECHARM_LOG` names, such as `debug`.
pub fn log_level(default: Level) -> Targets {
    Targets::new().with_target(
        "kubecharm",
        std::env::var("KUBECHARM_LOG")
            .ok()
            .and_then(|name| name.parse().ok())
            .unwrap_or(default),
    )
}

impl Display {
    /// Also shows the engine's warnings, such as a forced conflict.
    pub fn install() -> Self {
        let display = Self::default();
        tracing_subscriber::registry()
            .with(log_level(Level::WARN))
            .with(display.clone())
            .init();
        display
    }

    pub fn show(&self, progress: &Progress) {
        let message = match progress {
            Progress::Applying { step, objects } => {
                format!("Applying {step}: {}", text::counted(*objects, "object"))
            }
            Progress::Waiting(what) => format!("Waiting for {what}"),
            Progress::Deleting => "Deleting".to_owned(),
            Progress::Done(object) if object.outcome.is_change() => {
                return self.print(&format!("  {} {:#}", object.outcome, object.id));
            }
            Progress::Done(_) => return,
        };
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !ProgressDrawTarget::stderr().is_hidden() {
            state
                .spinner
                .get_or_insert_with(spinner)
                .set_message(message);
        } else if state.message != message {
            let _ = writeln!(std::io::stderr(), "{message}");
            state.message = message;
        }
    }

    fn print(&self, line: &str) {
        match &self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .spinner
        {
            Some(spinner) => spinner.println(line),
            None => drop(writeln!(std::io::stderr(), "{line}")),
        }
    }

    /// Clears the live line, before anything else is printed.
    pub fn finish(&self) {
        if let Some(spinner) = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .spinner
            .take()
        {
            spinner.finish_and_clear();
        }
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
