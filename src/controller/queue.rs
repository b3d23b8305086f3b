//! The work queue. The same work is never queued twice, and never runs twice at once.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
    stream::FuturesUnordered,
};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::time::Instant;

use crate::cluster::Subscriber;

/// A number for each sort of work, so that no slow sort holds up ordinary passes.
type Counts = [usize; 4];
const MOST_AT_ONCE: Counts = [24, 2, 24, 24];
/// So that one tenant cannot take every turn.
const MOST_IN_A_NAMESPACE: Counts = [12, 1, 12, 24];

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ParentKey {
    pub controller: usize,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComponentKey {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Work {
    Pass(ParentKey),
    HeavyPass(ParentKey),
    Probe(ParentKey, String),
    Component(ParentKey, ComponentKey),
}

impl Work {
    fn sort(&self) -> usize {
        match self {
            Self::Pass(_) => 0,
            Self::HeavyPass(_) => 1,
            Self::Probe(..) => 2,
            Self::Component(..) => 3,
        }
    }

    fn namespace(&self) -> &Option<String> {
        let (Self::Pass(parent)
        | Self::HeavyPass(parent)
        | Self::Probe(parent, _)
        | Self::Component(parent, _)) = self;
        &parent.namespace
    }

    /// What it may not run at the same time as.
    fn subject(&self) -> Self {
        match self {
            Self::HeavyPass(parent) => Self::Pass(parent.clone()),
            other => other.clone(),
        }
    }
}

#[derive(Clone)]
pub struct Queue(UnboundedSender<ScheduleRequest<Work>>);

pub struct Inbox(UnboundedReceiver<ScheduleRequest<Work>>);

impl Queue {
    /// An empty queue: the end that adds work, and the one that hands it out.
    pub fn new() -> (Self, Inbox) {
        let (sender, receiver) = mpsc::unbounded();
        (Self(sender), Inbox(receiver))
    }

    /// Queues `work` to run as soon as there is room.
    pub fn add(&self, work: Work) {
        self.add_after(work, Duration::ZERO);
    }

    /// Queues work to run after `delay`. If it is queued already, the earlier time holds.
    pub fn add_after(&self, message: Work, delay: Duration) {
        // The inbox only closes as the process ends.
        let _ = self.0.unbounded_send(ScheduleRequest {
            message,
            run_at: Instant::now() + delay,
        });
    }

    /// Queues `work` whenever something that was read for it changes.
    pub fn subscriber(&self, work: Work) -> Subscriber {
        let queue = self.clone();
        Arc::new(move || queue.add(work.clone()))
    }
}

impl Inbox {
    /// Drops all work as it arrives, until the queue closes.
    pub async fn discard(&mut self) {
        while self.0.next().await.is_some() {}
    }

    /// Does each piece of work as it falls due, until the queue closes.
    pub async fn serve(&mut self, perform: impl AsyncFn(&Work)) {
        let perform = &perform;
        let mut due = pin!(scheduler(&mut self.0));
        let mut running = FuturesUnordered::new();
        let mut busy = Busy::default();
        loop {
            let mut startable = due.as_mut().hold_unless(|work| busy.has_room_for(work));
            let turn = tokio::select! {
                biased;
                Some(work) = running.next() => Turn::Finished(work),
                work = startable.next() => match work {
                    Some(work) => Turn::Due(work),
                    None => return,
                },
            };
            match turn {
                Turn::Finished(work) => busy.finish(&work),
                Turn::Due(work) => {
                    busy.start(&work);
                    running.push(async move {
                        perform(&work).await;
                        work
                    });
                }
            }
        }
    }
}

enum Turn {
    Due(Work),
    Finished(Work),
}

/// The work that is running.
#[derive(Default)]
struct Busy {
    subjects: HashSet<Work>,
    counts: Counts,
    by_namespace: HashMap<Option<String>, Counts>,
}

impl Busy {
    fn has_room_for(&self, work: &Work) -> bool {
        let sort = work.sort();
        let nearby = || {
            self.by_namespace
                .get(work.namespace())
                .map_or(0, |counts| counts[sort])
        };
        self.counts[sort] < MOST_AT_ONCE[sort]
            && nearby() < MOST_IN_A_NAMESPACE[sort]
            && !self.subjects.contains(&work.subject())
    }

    fn start(&mut self, work: &Work) {
        self.subjects.insert(work.subject());
        self.counts[work.sort()] += 1;
        self.by_namespace
            .entry(work.namespace().clone())
            .or_default()[work.sort()] += 1;
    }

    fn finish(&mut self, work: &Work) {
        self.subjects.remove(&work.subject());
        self.counts[work.sort()] -= 1;
        self.by_namespace
            .entry(work.namespace().clone())
            .or_default()[work.sort()] -= 1;
        self.by_namespace
            .retain(|_, counts| *counts != Counts::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_that_takes_all_it_can_leaves_room_for_another() {
        let key = |namespace: &str, number: usize| ParentKey {
            controller: 0,
            namespace: Some(namespace.into()),
            name: number.to_string(),
        };
        let mut busy = Busy::default();
        for sort in [Work::HeavyPass, Work::Pass] {
            for work in (0..100).map(|number| sort(key("greedy", number))) {
                if busy.has_room_for(&work) {
                    busy.start(&work);
                }
            }
            assert!(busy.has_room_for(&sort(key("other", 0))));
        }
        assert_eq!(busy.counts, [12, 1, 0, 0]);
        busy.finish(&Work::Pass(key("greedy", 1)));
        assert!(busy.has_room_for(&Work::Pass(key("greedy", 1))));
        assert!(!busy.has_room_for(&Work::Pass(key("greedy", 0))));
    }
}
