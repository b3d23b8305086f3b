//! Controller mode: a loop that runs the engine for each parent object, as soon as anything changes.
//!
//! [`operate`] starts the `operator`, which watches the parents and, while it holds the `lease`, does the
//! `work` in a `queue`. A `pass` over one parent applies its children, steers its `probes` and `components`,
//! and writes its `status`, `metrics` and `events`. Probes and components are work of their own, so that a slow
//! one holds up no pass; they leave their results in `memory`. Passes have `threads` of their own. A `sample`
//! is a pass without a cluster.
//!
//! Only the holder of the lease writes. Every write is safe to cut short, and losing all memory costs
//! only time. A parent comes from a tenant, so what it says is never trusted.

mod components;
mod definition;
mod evaluator;
mod events;
mod lease;
mod limits;
mod memory;
mod metrics;
mod operator;
mod outcome;
mod pacing;
mod parent;
mod pass;
mod probes;
mod queue;
mod sample;
mod server;
mod status;
mod threads;
mod work;

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, ensure};
pub use definition::Definition;
use lease::Lease;
use operator::Operator;
pub use operator::Settings;
use queue::Queue;
pub use sample::Sample;
use tokio::{sync::Mutex, task::JoinSet};

use crate::{
    charm::Charm,
    cluster::Cluster,
    render::{Inputs, watchdog},
};

/// Runs the charm's controllers until `stop`.
pub async fn operate(
    cluster: Cluster,
    charm: Charm,
    inputs: Inputs,
    settings: Settings,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    ensure!(
        !charm.spec.controllers.is_empty(),
        "charm.yaml has no `controllers`"
    );
    // A tenant must not be able to end the process, and a slow pass holds up no other.
    watchdog::expect_company();
    // Several threads use these for as long as the process lives.
    let (charm, inputs, settings) = &*Box::leak(Box::new((charm, inputs, settings)));
    let (queue, mut inbox) = Queue::new();
    let mut operator = Operator::new(&cluster, charm, inputs, settings, queue)?;
    let is_ready = Arc::new(AtomicBool::new(false));
    server::start(settings.listen, operator.metrics.clone(), is_ready.clone()).await?;
    let lease = Lease::new(&cluster, &inputs.namespace, &inputs.app);
    let lease = Arc::new(Mutex::new(lease));

    let run = async {
        operator.watch_parents().await?;
        let operator = &*Box::leak(Box::new(operator));
        is_ready.store(true, Ordering::Relaxed);
        loop {
            // Whoever stands by only has to keep its queue from growing.
            tokio::select! {
                () = async { lease.lock().await.acquire().await } => {}
                () = inbox.discard() => {}
            }
            tracing::info!("leading");
            operator.start_afresh();
            // In a task of its own, so that no work on this thread can keep it from being renewed.
            let mut holding = JoinSet::new();
            let mut held = lease.clone().lock_owned().await;
            holding.spawn(async move { held.hold().await });
            tokio::select! {
                biased;
                _ = holding.join_next() => tracing::warn!("lost the lease; standing by"),
                () = inbox.serve(async |work| operator.work(work).await) => {}
                () = operator.keep_discovering() => {}
            }
            operator.metrics.set_leader(false);
        }
    };
    // Every write is safe to cut short, so stopping is just dropping the work.
    let outcome = tokio::select! {
        failure = run => failure,
        () = pin!(stop) => Ok(()),
    };
    lease.lock().await.release().await;
    outcome
}
