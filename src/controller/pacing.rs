//! How soon a piece of work is done again.

use std::time::Duration;

use tokio::time::Instant;

use crate::time::Backoff;

/// The pauses between tries at something that has a problem.
#[derive(Default)]
pub struct Retries(Option<Backoff>);

impl Retries {
    /// The pause before the next try: `fixed`, or one that doubles. Without a problem it is `None`, and resets.
    pub fn next(&mut self, has_problem: bool, fixed: Option<Duration>) -> Option<Duration> {
        if !has_problem {
            self.0 = None;
            return None;
        }
        Some(fixed.unwrap_or_else(|| {
            self.0
                .get_or_insert(Backoff::from_millis(500, 120_000))
                .pause()
        }))
    }
}

/// Slows down work that keeps writing, as it does when another controller undoes each write.
#[derive(Default)]
pub struct Throttle {
    /// When the writes so far are paid for.
    paid_at: Option<Instant>,
}

impl Throttle {
    const PRICE: Duration = Duration::from_secs(5);
    const CREDIT: u32 = 40;

    /// Counts one round of writes. After a burst of 40, the work is held to one in five seconds.
    pub fn charge(&mut self) {
        let now = Instant::now();
        self.paid_at = Some(self.paid_at.map_or(now, |at| at.max(now)) + Self::PRICE);
    }

    /// How long the work has to wait, if it does.
    pub fn pause(&self) -> Option<Duration> {
        self.paid_at?
            .checked_duration_since(Instant::now() + Self::PRICE * Self::CREDIT)
    }
}
