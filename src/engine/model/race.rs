//! Trying again when another writer got there first.

use super::Result;

/// How often something is tried in all.
pub const ATTEMPTS: usize = 4;

/// Runs `attempt` until it does not lose a race, or has lost too many. It has to read afresh each time.
pub async fn retry_races<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(problem) if problem.is_race() => {}
            outcome => return outcome,
        }
    }
    attempt().await
}
