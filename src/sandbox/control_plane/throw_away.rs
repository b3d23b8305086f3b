//! The servers and the simulated node of a throw-away control plane.

use anyhow::{Context, Result, bail};
use tokio::sync::Mutex;

use super::servers::{API_SERVER, CONTROLLER_MANAGER, ETCD, Launcher};
use crate::sandbox::{
    Cluster,
    node::Node,
    poll::{PATIENCE, until_ok},
    reaper::Process,
};

pub(super) struct ThrowAway {
    pub node: Node,
    api_server: Mutex<Option<Process>>,
    controller_manager: Mutex<Process>,
    _etcd: Process,
    pub launcher: Launcher,
}

impl ThrowAway {
    /// Starts the three servers and the node, and waits for them. A failure quotes the server's log.
    pub async fn start(launcher: Launcher, cluster: &Cluster) -> Result<Self> {
        let mut etcd = launcher.etcd()?;
        let api_server = tokio::select! {
            started = start_api_server(&launcher, cluster) => started?,
            _ = etcd.wait() => bail!("{ETCD} ended:\n{}", launcher.last_words(ETCD)),
        };
        let controller_manager = start_controller_manager(&launcher, cluster).await?;
        Ok(Self {
            node: Node::start(cluster.clone()).await?,
            api_server: Mutex::new(Some(api_server)),
            controller_manager: Mutex::new(controller_manager),
            _etcd: etcd,
            launcher,
        })
    }

    /// Kills the API server if it runs. etcd keeps the data.
    pub async fn stop_api_server(&self) -> Result<()> {
        if let Some(process) = self.api_server.lock().await.take() {
            process.kill().await?;
        }
        Ok(())
    }

    /// Starts a stopped API server again, with a new controller manager. Does nothing if it runs.
    pub async fn start_api_server(&self, cluster: &Cluster) -> Result<()> {
        let mut api_server = self.api_server.lock().await;
        if api_server.is_none() {
            *api_server = Some(start_api_server(&self.launcher, cluster).await?);
            // The old one's watches would back off for up to half a minute.
            let mut controller_manager = self.controller_manager.lock().await;
            *controller_manager = start_controller_manager(&self.launcher, cluster).await?;
        }
        Ok(())
    }
}

async fn start_api_server(launcher: &Launcher, cluster: &Cluster) -> Result<Process> {
    let ready = until_ok(PATIENCE * 2, || async {
        let request = http::Request::get("/readyz").body(Vec::new())?;
        cluster.client().request_text(request).await?;
        cluster
            .read("/api/v1/namespaces/default")
            .await?
            .context("no default namespace")
    });
    supervise(launcher, API_SERVER, launcher.api_server()?, ready).await
}

async fn start_controller_manager(launcher: &Launcher, cluster: &Cluster) -> Result<Process> {
    let ready = until_ok(PATIENCE * 2, || async {
        let account = cluster
            .read("/api/v1/namespaces/default/serviceaccounts/default")
            .await?;
        account.context("no default service account")
    });
    supervise(
        launcher,
        CONTROLLER_MANAGER,
        launcher.controller_manager()?,
        ready,
    )
    .await
}

async fn supervise<T>(
    launcher: &Launcher,
    name: &str,
    mut process: Process,
    ready: impl Future<Output = Result<T>>,
) -> Result<Process> {
    tokio::select! {
        ready = ready => {
            ready.with_context(|| format!("{name} is not ready:\n{}", launcher.last_words(name)))?;
            Ok(process)
        }
        _ = process.wait() => bail!("{name} ended:\n{}", launcher.last_words(name)),
    }
}
