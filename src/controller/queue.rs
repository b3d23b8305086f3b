//! The work queue. The same work is never queued twice, and never runs twice at once.

use std::{collections::HashSet, pin::pin, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
    stream::FuturesUnordered,
};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::time::Instant;

use super::heavy;
use crate::cluster::Subscriber;

/// For each sort of work, so that no slow sort holds up ordinary passes.
const MOST_AT_ONCE: [usize; 4] = [24, heavy::MOST_AT_ONCE, 24, 24];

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
    pub fn new() -> (Self, Inbox) {
        let (sender, receiver) = mpsc::unbounded();
        (Self(sender), Inbox(receiver))
    }

    pub fn add(&self, work: Work) {
        self.add_after(work, Duration::ZERO);
    }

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
    pub async fn discard(&mut self) {
        while self.0.next().await.is_some() {}
    }

    /// Does each piece of work as it falls due, until the queue closes.
    pub async fn serve(&mut self, perform: impl AsyncFn(&Work)) {
        let perform = &perform;
        let mut due = pin!(scheduler(&mut self.0));
        let mut running = FuturesUnordered::new();
        let mut busy = HashSet::new();
        let mut counts = [0; MOST_AT_ONCE.len()];
        loop {
            let may_start = |work: &Work| {
                counts[work.sort()] < MOST_AT_ONCE[work.sort()] && !busy.contains(&work.subject())
            };
            let mut startable = due.as_mut().hold_unless(may_start);
            let turn = tokio::select! {
                biased;
                Some(work) = running.next() => Turn::Finished(work),
                work = startable.next() => match work {
                    Some(work) => Turn::Due(work),
                    None => return,
                },
            };
            match turn {
                Turn::Finished(work) => {
                    counts[work.sort()] -= 1;
                    busy.remove(&work.subject());
                }
                Turn::Due(work) => {
                    counts[work.sort()] += 1;
                    busy.insert(work.subject());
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
