//! How long to wait.

use std::{sync::LazyLock, time::Duration};

/// A time limit, multiplied by `KUBECHARM_TIMEOUT_SCALE` so that tests of timeouts end soon.
pub fn scaled(limit: Duration) -> Duration {
    static SCALE: LazyLock<Option<f64>> = LazyLock::new(|| {
        std::env::var("KUBECHARM_TIMEOUT_SCALE")
            .ok()?
            .parse()
            .ok()
            .filter(|scale| (0.001..=100.0).contains(scale))
    });
    SCALE.map_or(bounded(limit), |scale| bounded(limit).mul_f64(scale))
}

/// A time limit that can be added to the clock without overflowing it. That leaves more than a century.
pub fn bounded(limit: Duration) -> Duration {
    limit.min(Duration::from_secs(u32::MAX.into()))
}

/// Pauses that double up to a limit, with jitter.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// Starts at `first` milliseconds, and doubles up to `longest`.
    pub fn from_millis(first: u64, longest: u64) -> Self {
        Self {
            next: Duration::from_millis(first),
            longest: Duration::from_millis(longest),
        }
    }

    /// Returns the next pause, shortened at random by up to a quarter, and doubles the one after.
    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = self.longest.min(pause * 2);
        pause.mul_f64(0.75 + fastrand::f64() / 4.0)
    }

    /// Sleeps for the next pause.
    pub async fn sleep(&mut self) {
        tokio::time::sleep(self.pause()).await;
    }
}
