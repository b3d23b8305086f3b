//! What is remembered of a parent from pass to pass. Losing it costs only time.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use serde_json::{Map, Value};
use tokio::time::Instant;

use super::{
    Operator,
    components::Tracked,
    events::Notice,
    probe::Probing,
    queue::{ComponentKey, ParentKey, Work},
};
use crate::cluster::{Backoff, Metadata, Subscriber};

pub struct Memory {
    uid: String,
    generation: Option<i64>,
    pub subscriber: Subscriber,
    pub retries: Retries,
    pub throttle: Throttle,
    /// The results of lookups with a `pin`, for this generation of the parent.
    pub pinned: Map<String, Value>,
    /// The events that held in the last pass, if there was one.
    pub notices: Option<HashSet<Notice>>,
    pub probes: BTreeMap<String, Probing>,
    pub components: BTreeMap<ComponentKey, Tracked>,
}

/// The pauses between tries at something that has a problem.
#[derive(Default)]
pub struct Retries(Option<Backoff>);

impl Retries {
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

impl Operator<'_> {
    /// Starts remembering a parent, forgetting a namesake before it.
    pub fn meet(&self, key: &ParentKey, parent: &Metadata) {
        let mut all = self.memory.borrow_mut();
        if let Some(memory) = all.get_mut(key).filter(|memory| memory.uid == parent.uid) {
            if std::mem::replace(&mut memory.generation, parent.generation) != parent.generation {
                (memory.pinned, memory.retries, memory.throttle) = Default::default();
            }
            return;
        }
        let memory = Memory {
            uid: parent.uid.clone(),
            generation: parent.generation,
            subscriber: self.queue.subscriber(Work::Pass(key.clone())),
            retries: Retries::default(),
            throttle: Throttle::default(),
            pinned: Map::new(),
            notices: None,
            probes: BTreeMap::new(),
            components: BTreeMap::new(),
        };
        all.insert(key.clone(), memory);
    }

    pub fn forget(&self, key: &ParentKey) {
        self.memory.borrow_mut().remove(key);
        self.metrics.forget(key);
    }

    /// `None` if the parent is gone.
    pub fn recall<T>(&self, key: &ParentKey, with: impl FnOnce(&mut Memory) -> T) -> Option<T> {
        self.memory.borrow_mut().get_mut(key).map(with)
    }
}
