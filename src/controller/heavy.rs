//! Passes that would hold up the others. Rendering cannot be interrupted, so they get threads of their own.

use std::{future::poll_fn, pin::pin, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use tokio::{runtime::Handle, sync::oneshot, task::spawn_blocking};

/// A parent of this size is heavy before it has had a pass.
pub const BYTES: usize = 32 << 10;
/// A parent whose pass has once used this much of the processor is heavy from then on.
pub const WORK: Duration = Duration::from_millis(250);
pub const MOST_AT_ONCE: usize = 2;

/// Runs `work` on another thread. Dropping the future ends it, as it would on this one.
pub async fn aside<T: Send + 'static>(work: impl AsyncFnOnce() -> T + Send + 'static) -> Option<T> {
    let (mut sender, receiver) = oneshot::channel();
    let runtime = Handle::current();
    spawn_blocking(move || {
        let output = runtime.block_on(async {
            tokio::select! {
                biased;
                () = sender.closed() => None,
                output = work() => Some(output),
            }
        });
        let _ = sender.send(output);
    });
    receiver.await.ok().flatten()
}

/// Also returns the processor time that `work` used, without that of the work around it.
pub async fn metered<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let mut work = pin!(work);
    let mut used = Duration::ZERO;
    let output = poll_fn(|context| {
        let start = now();
        let polled = work.as_mut().poll(context);
        used += now().saturating_sub(start);
        polled
    })
    .await;
    (output, used)
}
