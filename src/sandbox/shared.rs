//! State that several tasks touch briefly.

use std::sync::{Arc, Mutex, PoisonError};

/// A mutex whose guard cannot be held across an `await`.
#[derive(Debug, Default)]
pub(super) struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    /// Calls `access` with the lock held, even if it is poisoned. A nested call on the same value deadlocks.
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        // One test's panic must not fail the others on its control plane.
        access(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
