//! The one reconcile and the one teardown that every driver runs.

mod apply;
mod guard;
mod inspect;
mod inventory;
mod maintenance;
mod model;
mod observe;
mod plan;
mod preview;
mod reconcile;
mod remove;
mod report;
mod run;
mod teardown;

use apply::{adapt, adoption, applier, autoscaler, recreate, refusal};
use guard::{sharing, sweep};
use model::{body, digest, fields, id, owner, policy, problem};
use observe::{definitions, health, reads, tracker, warnings};
use plan::{planner, sources};
use remove::{aggregation, removal};
use run::step;

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

pub use body::READY_WHEN;
pub use id::ObjectId;
pub use inventory::children::Parent;
pub use owner::Owner;
pub use policy::RemovalPolicy;
pub use problem::{Cause, Problem};
pub use report::{ObjectReport, Outcome, Report, Standing};
pub use teardown::Teardown;

use crate::{cluster::Cluster, render::Redactor};

/// How often a run starts over when another writer got to the inventory first.
const ATTEMPTS: usize = 4;

/// One application's view of a cluster.
#[derive(Clone)]
pub struct Engine {
    cluster: Cluster,
    owner: Owner,
    /// Whether Juju runs the application, and so owns some names and may sweep objects up.
    under_juju: bool,
    /// The object that a controller reconciles for, if it is not a whole application.
    parent: Option<Arc<Parent>>,
    /// A label by which a controller finds the inventories of a parent's components.
    inventory_label: Option<(String, String)>,
    listener: Arc<dyn Fn(Progress) + Send + Sync>,
}

/// What a run is doing, for drivers that show it.
pub enum Progress<'a> {
    /// A step has this many objects to write.
    Applying { step: &'a str, objects: usize },
    /// The run is waiting, for what the text names.
    Waiting(&'a str),
    /// An object is about to be deleted.
    Deleting,
    /// An object has been dealt with.
    Done(&'a ObjectReport),
}

/// How to reconcile.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub wait: Wait,
    /// Whether to apply every object, even one that the inventory says needs nothing.
    pub everything: bool,
    /// Whether the inputs may be incomplete, so that what the templates do not give has to stay for now.
    pub postpones_pruning: bool,
    /// Whether an earlier run should have left an inventory, so that a missing one is lost.
    pub follows_install: bool,
    /// Whether to delete what the run created in a step that fails.
    pub cleanup_on_failure: bool,
    /// Whether to add the cluster's warning events to the report.
    pub with_warnings: bool,
}

/// How long a run waits for objects to turn healthy or to go.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Wait {
    /// Look once.
    #[default]
    No,
    /// This long in all, and never longer than this after the last change, whichever run made it.
    AfterChange(Duration),
    /// For each step its own timeout, or else this long.
    EachStep(Duration),
}

impl Engine {
    pub fn new(cluster: Cluster, owner: Owner) -> Self {
        Self {
            cluster,
            owner,
            under_juju: false,
            parent: None,
            inventory_label: None,
            listener: Arc::new(|_| {}),
        }
    }

    pub fn under_juju(self) -> Self {
        Self {
            under_juju: true,
            ..self
        }
    }

    pub fn labelling_inventory(self, label: (String, String)) -> Self {
        Self {
            inventory_label: Some(label),
            ..self
        }
    }

    /// Makes every run end soon after `deadline`, whatever the server does.
    pub fn until(self, deadline: Instant) -> Self {
        Self {
            cluster: self.cluster.until(Some(deadline)),
            ..self
        }
    }

    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self {
            listener: Arc::new(listener),
            ..self
        }
    }

    /// What it waits for may be a pod's own message, which can quote a Secret.
    fn redacting(&self, redactor: &Redactor) -> Self {
        let (listener, redactor) = (self.listener.clone(), redactor.clone());
        self.clone().on_progress(move |progress| match progress {
            Progress::Waiting(what) => listener(Progress::Waiting(&redactor.redact(what))),
            other => listener(other),
        })
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    fn announce(&self, progress: Progress) {
        (self.listener)(progress);
    }
}

/// Runs the futures a bounded number at a time, and returns their outputs in order.
async fn concurrently<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    concurrently_up_to(crate::cluster::CONCURRENCY, futures).await
}

async fn concurrently_up_to<F: Future>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
) -> Vec<F::Output> {
    use futures::StreamExt;
    let numbered: Vec<_> = futures
        .into_iter()
        .enumerate()
        .map(|(at, future)| async move { (at, future.await) })
        .collect();
    let mut outputs: Vec<_> = futures::stream::iter(numbered)
        .buffer_unordered(limit)
        .collect()
        .await;
    outputs.sort_unstable_by_key(|(at, _)| *at);
    outputs.into_iter().map(|(_, output)| output).collect()
}
