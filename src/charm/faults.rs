//! Lists of mistakes, for checks that go on after the first.

use anyhow::Result;

/// Each mistake in a file, with the key that it is at.
pub(super) type Faults = Vec<(String, anyhow::Error)>;

pub(super) fn failures(checks: impl IntoIterator<Item = (String, Result<()>)>) -> Faults {
    checks
        .into_iter()
        .filter_map(|(key, outcome)| Some((key, outcome.err()?)))
        .collect()
}

pub(super) fn first(faults: Faults) -> Result<()> {
    match faults.into_iter().next() {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

/// Like `ensure!`, but it does not return.
pub(super) fn require(holds: bool, otherwise: String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(anyhow::Error::msg(otherwise))
    }
}
