//! Lists of mistakes, for checks that go on after the first.

use anyhow::Result;

/// Each mistake in a file, with the key that it is at.
pub(super) type Faults = Vec<(String, anyhow::Error)>;

/// Keeps the checks that failed, each with its key.
pub(super) fn failures(checks: impl IntoIterator<Item = (String, Result<()>)>) -> Faults {
    checks
        .into_iter()
        .filter_map(|(key, outcome)| Some((key, outcome.err()?)))
        .collect()
}

/// Fails with the first fault, if there is one, and drops the others.
pub(super) fn first(faults: Faults) -> Result<()> {
    match faults.into_iter().next() {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

/// An error with the message `otherwise`, unless the condition `holds`. Unlike `ensure!`, it is a value.
pub(super) fn require(holds: bool, otherwise: String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(anyhow::Error::msg(otherwise))
    }
}
