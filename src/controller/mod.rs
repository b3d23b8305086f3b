//! Controller mode: a loop that runs the engine for each parent object, as soon as anything changes.
//!
//! [`operate`] starts the `operator`, which watches the parents and, while it holds the `lease`, works
//! through a `queue`. A `pass` over one parent applies its children, steers its `probes` and
//! `components`, and writes its `status`, `metrics` and `events`. Probes and components are work of
//! their own, so that a slow one holds up no pass; they leave their results in `memory`.
//!
//! Only the holder of the lease writes. Every write is safe to cut short, and losing all memory costs
//! only time. A parent comes from a tenant, so what it says is never trusted.

mod components;
mod evaluator;
mod events;
mod lease;
mod memory;
mod metrics;
mod operator;
mod outcome;
mod pacing;
mod parent;
mod pass;
mod probes;
mod queue;
mod server;
mod status;

use std::{
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, ensure};

use lease::Lease;
use operator::Operator;
use queue::Queue;

use crate::{charm::Charm, cluster::Cluster, render::Inputs};

pub struct Settings {
    /// Where to serve metrics and health.
    pub listen: SocketAddr,
    /// Where to send every probe, when Services cannot be reached by their names.
    pub probe_address: Option<SocketAddr>,
}

/// Runs the charm's controllers until `stop`.
pub async fn operate(
    cluster: Cluster,
    charm: &Charm,
    inputs: &Inputs,
    settings: &Settings,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    ensure!(
        !charm.spec.controllers.is_empty(),
        "charm.yaml has no `controllers`"
    );
    let (queue, mut inbox) = Queue::new();
    let mut operator = Operator::new(&cluster, charm, inputs, settings, queue)?;
    let is_ready = Arc::new(AtomicBool::new(false));
    server::start(settings.listen, operator.metrics.clone(), is_ready.clone()).await?;
    let mut lease = Lease::new(&cluster, &inputs.namespace, &inputs.app);

    let run = async {
        operator.watch_parents().await?;
        is_ready.store(true, Ordering::Relaxed);
        loop {
            // Whoever stands by only has to keep its queue from growing.
            tokio::select! {
                () = lease.acquire() => {}
                () = inbox.discard() => {}
            }
            tracing::info!("leading");
            operator.start_afresh();
            tokio::select! {
                () = lease.hold() => tracing::warn!("lost the lease; standing by"),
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
    lease.release().await;
    outcome
}
