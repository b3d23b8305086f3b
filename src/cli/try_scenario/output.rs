//! What `try` says besides its transcript.

use std::{io, io::Write, process::ExitCode};

use crate::cli::messages;

/// Prints a line on stdout. A closed pipe does not stop the scenario, whose exit code still counts.
pub(super) fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

/// Says that nothing was changed, and gives the exit code for a user who declined.
pub(super) fn declined() -> ExitCode {
    messages::say("Nothing was changed.\n");
    ExitCode::FAILURE
}

/// Says what a clean-up has left, as the commands that finish it. Returns whether that is nothing.
pub(super) fn report_leftovers(commands: &[String]) -> bool {
    if !commands.is_empty() {
        let list = commands.join("\n  ");
        messages::error(
            "error:",
            &format!("not everything is gone. To finish:\n  {list}"),
        );
    }
    commands.is_empty()
}
