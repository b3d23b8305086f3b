//! The work queue. The same work is never queued twice, and never runs twice at once.

use std::{collections::HashSet, pin::pin, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
    stream::FuturesUnordered,
};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::time::Instant;

use super::Operator;
use crate::cluster::Subscriber;

/// For each sort of work, so that slow probes or components never hold up passes.
const MOST_AT_ONCE: usize = 24;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ParentKey {
    pub controller: usize,
    pub namespace: Option<String>,
    pub name: String,
}

/// A component's namespace and name.
pub type ComponentKey = (String, String);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Work {
    Pass(ParentKey),
    Probe(ParentKey, String),
    Component(ParentKey, ComponentKey),
}

impl Work {
    fn sort(&self) -> usize {
        match self {
            Self::Pass(_) => 0,
            Self::Probe(..) => 1,
            Self::Component(..) => 2,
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

    pub async fn serve(&mut self, operator: &Operator<'_>) {
        let mut due = pin!(scheduler(&mut self.0));
        let (mut running, mut busy, mut counts) = (FuturesUnordered::new(), HashSet::new(), [0; 3]);
        loop {
            let may_start =
                |work: &Work| counts[work.sort()] < MOST_AT_ONCE && !busy.contains(work);
            let mut startable = due.as_mut().hold_unless(may_start);
            let (started, finished) = tokio::select! {
                biased;
                Some(work) = running.next() => (None, Some(work)),
                work = startable.next() => (work, None),
            };
            if let Some(work) = finished {
                counts[Work::sort(&work)] -= 1;
                busy.remove(&work);
            } else if let Some(work) = started {
                counts[work.sort()] += 1;
                busy.insert(work.clone());
                running.push(async move {
                    match &work {
                        Work::Pass(parent) => operator.pass(parent).await,
                        Work::Probe(parent, name) => operator.probe(parent, name).await,
                        Work::Component(parent, component) => {
                            operator.converge_component(parent, component).await
                        }
                    }
                    work
                });
            } else {
                return;
            }
        }
    }
}
