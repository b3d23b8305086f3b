//! How long a run may wait.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::Wait;
use crate::{engine::inventory::Inventory, time::scaled};

pub struct Patience {
    wait: Wait,
    /// When the run's allowance for waiting is spent. It starts with the first wait.
    ends: Option<Instant>,
}

impl Patience {
    pub fn new(wait: Wait) -> Self {
        Self { wait, ends: None }
    }

    /// Whether the run may wait at all, rather than look once.
    pub fn may_wait(&self) -> bool {
        self.wait != Wait::No
    }

    /// Until when a wait that began at `start` may go on. `timeout` is the step's own.
    pub fn deadline(
        &mut self,
        timeout: Option<Duration>,
        start: Instant,
        inventory: &Inventory,
    ) -> Instant {
        let limit = match self.wait {
            Wait::No => return start,
            Wait::EachStep(default) => return start + scaled(timeout.unwrap_or(default)),
            Wait::AfterChange(limit) => limit,
        };
        let now = Instant::now();
        let allowed = scaled(timeout.unwrap_or(limit).min(limit));
        let remaining = allowed.saturating_sub(time_since_last_change(inventory));
        let ends = *self.ends.get_or_insert(now + scaled(limit));
        ends.min(now + remaining)
    }

    /// Until when to wait for deleted objects to go.
    pub fn deadline_for_deletions(&self) -> Instant {
        match self.wait {
            Wait::No => Instant::now(),
            Wait::AfterChange(limit) | Wait::EachStep(limit) => {
                self.ends.unwrap_or_else(|| Instant::now() + scaled(limit))
            }
        }
    }
}

fn time_since_last_change(inventory: &Inventory) -> Duration {
    let Some(changed) = inventory.changed else {
        return Duration::ZERO;
    };
    Duration::try_from(Timestamp::now().duration_since(changed)).unwrap_or_default()
}
