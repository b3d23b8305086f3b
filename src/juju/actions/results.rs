//! What an action tells the operator who ran it.

use anyhow::Result;

use crate::{
    actions::Results,
    juju::tools::{self, MOST_BYTES_PER_CALL},
    redact, text,
};

/// Fails the action with `message`, which is redacted and cut to one line.
pub fn fail(message: &str) -> Result<()> {
    // A character takes up to four bytes.
    let message = text::one_line(&redact::hide(message), MOST_BYTES_PER_CALL / 4);
    Ok(tools::action_fail(&message)?)
}

/// Sets every result as it is, without redacting it.
pub fn set(results: &Results) -> Result<()> {
    results
        .iter()
        .try_for_each(|(key, text)| set_data(key, text))
}

/// Sets one result unredacted, as what a script reads has to stay as it is. A result is one argument of
/// a process, so long text goes on under `KEY-2`, `KEY-3` and so on.
pub fn set_data(key: &str, mut text: &str) -> Result<()> {
    let mut part = 1;
    while !text.is_empty() {
        let room = text.floor_char_boundary(MOST_BYTES_PER_CALL);
        let last_break = text[..room].rfind('\n').filter(|_| room < text.len());
        let end = last_break.map_or(room, |line_end| line_end + 1);
        let name = if part == 1 {
            key.to_owned()
        } else {
            format!("{key}-{part}")
        };
        tools::action_set(&name, &text[..end])?;
        text = &text[end..];
        part += 1;
    }
    Ok(())
}
