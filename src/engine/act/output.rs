//! What a failed Job or command printed, as a message quotes it.

use crate::{redact, text};

/// `: ` and the last line of some output, which is where a program says why it ends.
pub(super) fn last_words(output: &str) -> String {
    let output = redact::hide_in_output(output);
    match output.trim().lines().next_back() {
        Some(line) => format!(": {}", text::one_line(line, 400)),
        None => String::new(),
    }
}
