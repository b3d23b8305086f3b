//! `kubecharm operate`.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::Result;
use tracing::Level;
use tracing_subscriber::prelude::*;

use super::{
    messages::{LogWriter, log_level},
    session::{Destination, interruption},
};
use crate::{
    charm::Charm,
    controller::{self, Settings},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Send every probe here, when running outside the cluster
    #[arg(long, value_name = "ADDRESS")]
    probe_address: Option<SocketAddr>,
}

/// Runs the charm's controllers until Ctrl-C or SIGTERM, and logs to stderr.
pub fn run(
    target: Destination,
    &Arguments {
        listen,
        probe_address,
    }: &Arguments,
) -> Result<ExitCode> {
    let charm = Charm::load(target.charm_dir)?;
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(|| LogWriter);
    tracing_subscriber::registry()
        .with(log_level(Level::INFO))
        .with(lines)
        .init();
    // The work queue runs on this thread. The other keeps the caches and the lease current, and answers health checks.
    // Passes run on its threads, and need as much stack as a run on the main thread.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(8 << 20)
        .worker_threads(1)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let stop = interruption()?;
        let cluster = target.connection.open().await?;
        let inputs = target
            .application
            .complete_inputs(&charm, cluster.default_namespace())?;
        controller::operate(
            cluster,
            charm,
            inputs,
            Settings {
                listen,
                probe_address,
            },
            stop,
        )
        .await
    });
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}
