//! Waiting for what Kubernetes does in the background.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Long enough for a busy machine; only a failure waits it out.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `attempt` until it succeeds. After `limit`, returns its last error.
pub(super) async fn until_ok<T, F>(limit: Duration, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let start = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        match attempt().await {
            Err(_) if start.elapsed() < limit => tokio::time::sleep(pause).await,
            outcome => return outcome,
        }
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}
