//! Messages on stderr. Each passes through [`say`], which hides confidential values.

use std::io::{self, IsTerminal, Write};

use console::style;
use tracing::Level;
use tracing_subscriber::filter::Targets;

use crate::{charm::Charm, redact, render::ASSUMED_OF_A_CHART, text};

/// Writes redacted text to stderr. A closed stderr stops no command.
pub fn say(text: &str) {
    let _ = io::stderr().write_all(redact::hide(text).as_bytes());
}

/// Prints a line on stderr that starts with `label` in red.
pub fn error(label: &str, message: &str) {
    let label = style(label).for_stderr().red().bold();
    say(&line(&format!("{label} {message}")));
}

/// The message as a line for stderr: wrapped for a terminal, and whole for a log, so that it can be searched.
pub fn line(message: &str) -> String {
    if io::stderr().is_terminal() {
        // Before a line break can part a confidential value.
        text::wrap("", &redact::hide(message), 2)
    } else {
        format!("{message}\n")
    }
}

/// Says how a command without a cluster renders the charm's chart, if it has one.
pub fn say_what_is_assumed(charm: &Charm) {
    if charm.spec.chart().is_some() {
        say(&line(&format!("note: {ASSUMED_OF_A_CHART}")));
    }
}

/// The level that `KUBECHARM_LOG` names, such as `debug`.
pub fn log_level(default: Level) -> Targets {
    let named = std::env::var("KUBECHARM_LOG").unwrap_or_default();
    Targets::new().with_target("kubecharm", named.parse().unwrap_or(default))
}

/// Passes a log through [`say`]. The log must write each line in one piece.
pub struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        say(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
