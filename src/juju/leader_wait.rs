//! A new follower's wait for its leader.

use std::time::Duration;

use tokio::time::Instant;

use super::context::Event;
use crate::time::{Backoff, scaled};

/// A new follower's wait for what the leader is doing at the same time. No hook would tell it of that.
pub struct LeaderWait {
    until: Instant,
    backoff: Backoff,
}

impl LeaderWait {
    const LONGEST: Duration = Duration::from_secs(15);

    /// Starts a wait of 15 seconds in `start` and the pod's hooks. In any other hook, time is up at once.
    pub fn new(event: &Event) -> Self {
        let is_last_of_its_start = matches!(event, Event::Start | Event::Pod);
        let patience = if is_last_of_its_start {
            scaled(Self::LONGEST)
        } else {
            Duration::ZERO
        };
        Self {
            until: Instant::now() + patience,
            backoff: Backoff::from_millis(200, 1000),
        }
    }

    /// Pauses before the next try and returns true, or returns false if time is up.
    pub async fn goes_on(&mut self) -> bool {
        if Instant::now() >= self.until {
            return false;
        }
        self.backoff.sleep().await;
        true
    }
}
