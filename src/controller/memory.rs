//! What is remembered of a parent from pass to pass. Losing it costs only time.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde_json::{Map, Value};

use super::{
    components::Components,
    events::Events,
    pacing::{Retries, Throttle},
    probes::Probes,
    queue::{ParentKey, Queue, Work},
};
use crate::cluster::{Metadata, Subscriber};

pub struct Memory {
    uid: String,
    generation: Option<i64>,
    pub subscriber: Subscriber,
    /// Whether its last pass was so much work that the next counts as heavy.
    pub is_heavy: bool,
    pub retries: Retries,
    pub throttle: Throttle,
    /// The results of lookups with a `pin`, for this generation of the parent.
    pub pinned: Map<String, Value>,
    pub events: Events,
    pub probes: Probes,
    pub components: Components,
}

#[derive(Default)]
pub struct Memories(Mutex<HashMap<ParentKey, Memory>>);

impl Memories {
    /// Starts remembering a parent, forgetting a namesake before it.
    pub fn meet(&self, key: &ParentKey, parent: &Metadata, queue: &Queue) {
        let mut all = self.all();
        if let Some(memory) = all.get_mut(key)
            && memory.uid == parent.uid
        {
            if memory.generation != parent.generation {
                memory.generation = parent.generation;
                memory.pinned.clear();
                memory.retries = Retries::default();
                memory.throttle = Throttle::default();
            }
            return;
        }
        let memory = Memory {
            uid: parent.uid.clone(),
            generation: parent.generation,
            subscriber: queue.subscriber(Work::Pass(key.clone())),
            is_heavy: false,
            retries: Retries::default(),
            throttle: Throttle::default(),
            pinned: Map::new(),
            events: Events::default(),
            probes: Probes::default(),
            components: Components::default(),
        };
        all.insert(key.clone(), memory);
    }

    /// Calls `with` on the parent's memory, under the lock that all share. `None` if the parent is gone.
    pub fn recall<T>(&self, key: &ParentKey, with: impl FnOnce(&mut Memory) -> T) -> Option<T> {
        self.all().get_mut(key).map(with)
    }

    /// Every parent that is remembered, in no order.
    pub fn parents(&self) -> Vec<ParentKey> {
        self.all().keys().cloned().collect()
    }

    /// How many parents are remembered.
    pub fn count(&self) -> usize {
        self.all().len()
    }

    /// Forgets a parent that is gone, which also ends its probes and the work on its components.
    pub fn forget(&self, key: &ParentKey) {
        self.all().remove(key);
    }

    /// Forgets every parent, as when another process may have led meanwhile.
    pub fn clear(&self) {
        self.all().clear();
    }

    fn all(&self) -> MutexGuard<'_, HashMap<ParentKey, Memory>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
