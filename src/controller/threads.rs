//! Rendering cannot be interrupted, so each pass gets a thread, where it holds up no other.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::{runtime::Handle, sync::oneshot, task::spawn_blocking};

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

/// The processor time that this thread has used.
pub fn processor_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
