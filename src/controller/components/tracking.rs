//! What a parent wants of its components, and how far each has got.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::ComponentSpec;
use crate::{
    cluster::Subscriber,
    controller::{
        pacing::{Retries, Throttle},
        queue::{ComponentKey, ParentKey, Queue, Work},
    },
    engine::{Label, Problem},
    time::scaled,
};

/// After a start, the status waits this long for every component's first result, so as not to flicker.
const FIRST_RESULT_GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Components(BTreeMap<ComponentKey, Tracked>);

pub struct Tracked {
    pub job: Job,
    pub state: State,
    pub message: String,
    /// When we first heard of it, until it has a result.
    pub unheard_since: Option<Instant>,
    pub retries: Retries,
    pub throttle: Throttle,
}

/// All that the work on a component starts from.
#[derive(Clone)]
pub struct Job {
    pub spec: ComponentSpec,
    /// The parent's mark, which goes on the component's inventory and objects.
    pub label: Label,
    pub subscriber: Subscriber,
    /// The groups and kinds of its objects.
    pub kinds: BTreeSet<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// There is no result yet for what is wanted.
    Unknown,
    Progressing,
    Ready,
    Failed,
    Removed,
}

impl Components {
    /// Queues work for each component whose spec is new. Whatever is installed or tracked, and is not
    /// among `wanted`, is to go.
    pub fn want(
        &mut self,
        wanted: Vec<ComponentSpec>,
        installed: &[ComponentKey],
        label: &Label,
        parent: &ParentKey,
        queue: &Queue,
    ) {
        let mut specs: BTreeMap<_, _> = wanted.into_iter().map(|spec| (spec.key(), spec)).collect();
        self.0
            .retain(|key, tracked| specs.contains_key(key) || tracked.state != State::Removed);
        for key in installed.iter().chain(self.0.keys()) {
            specs
                .entry(key.clone())
                .or_insert_with(|| ComponentSpec::disabled(key));
        }
        for (key, spec) in specs {
            let known = self.0.get(&key);
            if known.is_some_and(|known| known.job.spec == spec) {
                continue;
            }
            let has_work = spec.enabled
                || installed.contains(&key)
                || known.is_some_and(|known| known.state != State::Removed);
            let work = Work::Component(parent.clone(), key.clone());
            let tracked = Tracked {
                job: Job {
                    spec,
                    label: label.clone(),
                    subscriber: queue.subscriber(work.clone()),
                    kinds: BTreeSet::new(),
                },
                state: if has_work {
                    State::Unknown
                } else {
                    State::Removed
                },
                message: String::new(),
                unheard_since: (has_work && known.is_none()).then(Instant::now),
                retries: Retries::default(),
                throttle: Throttle::default(),
            };
            self.0.insert(key, tracked);
            if has_work {
                queue.add(work);
                queue.add_after(Work::Pass(parent.clone()), scaled(FIRST_RESULT_GRACE));
            }
        }
    }

    /// Stops tracking the components, and leaves them as they are in the cluster.
    pub fn let_go(&mut self) {
        self.0.clear();
    }

    /// The component's record, or `None` if it is no longer tracked.
    pub(super) fn get_mut(&mut self, key: &ComponentKey) -> Option<&mut Tracked> {
        self.0.get_mut(key)
    }

    /// Fails with what is left until every component is gone.
    pub fn check_removed(&self, installed: &[ComponentKey]) -> Result<(), Problem> {
        let being_removed =
            |name| Problem::pending(format!("the component {name} is being removed"));
        let mut problems = Vec::new();
        for (ComponentKey { name, .. }, tracked) in &self.0 {
            match tracked.state {
                State::Removed => {}
                State::Failed => problems.push(Problem::blocked(format!(
                    "cannot remove the component {name}: {}",
                    tracked.message
                ))),
                _ => problems.push(being_removed(name)),
            }
        }
        if let Some(problem) = Problem::worst(&problems) {
            return Err(problem);
        }
        match installed.first() {
            Some(key) => Err(being_removed(&key.name)),
            None => Ok(()),
        }
    }

    /// The value of `components` in templates, by name.
    pub fn states(&self) -> Value {
        let mut all: Vec<_> = self.0.values().collect();
        // While a component moves to another namespace, the new one speaks for it.
        all.sort_by_key(|tracked| tracked.job.spec.enabled);
        let mut states = Map::new();
        for Tracked {
            job,
            state,
            message,
            ..
        } in all
        {
            let described =
                json!({"enabled": job.spec.enabled, "state": state, "message": message});
            states.insert(job.spec.name.clone(), described);
        }
        states.into()
    }

    /// How much longer a first result is worth waiting for, if one is.
    pub fn grace_left(&self) -> Option<Duration> {
        let since = self
            .0
            .values()
            .filter_map(|tracked| tracked.unheard_since)
            .min()?;
        scaled(FIRST_RESULT_GRACE).checked_sub(since.elapsed())
    }
}
