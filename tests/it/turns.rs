//! Keeps a few tests at work, however many are waiting for something that only one may have.
//!
//! The runner starts many threads. A test takes one of [`AT_ONCE`] places when it first makes a charm or
//! a model, and keeps it until it ends, except while it waits in [`take`].

use std::{
    cell::RefCell,
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures::executor::block_on;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Tests mostly wait for a control plane that they share, so this suits two cores and many alike.
const AT_ONCE: usize = 4;

static PLACES: Semaphore = Semaphore::const_new(AT_ONCE);

thread_local! {
    static PLACE: RefCell<Option<SemaphorePermit<'static>>> = const { RefCell::new(None) };
}

pub fn start_work() {
    // A thread that a test spawned has no name, and shares that test's place.
    if std::thread::current().name().is_some() {
        PLACE.with_borrow_mut(|place| {
            place.get_or_insert_with(|| block_on(PLACES.acquire()).unwrap());
        });
    }
}

/// Waits until no other test has `turn`.
pub fn take(turn: &'static Mutex<()>) -> MutexGuard<'static, ()> {
    PLACE.take();
    let guard = turn.lock().unwrap_or_else(PoisonError::into_inner);
    start_work();
    guard
}
