//! A real etcd, kube-apiserver and kube-controller-manager, on loopback.
//!
//! [`ControlPlane::start`] finds or installs the `binaries`, makes `keys`, and starts the `servers` in turn.
//!
//! Ports are free ones and credentials random, so any number can run side by side.

mod binaries;
mod endpoint;
mod keys;
mod servers;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use tokio::sync::Mutex;
use tokio_rustls::TlsAcceptor;

pub use self::endpoint::Endpoint;
use self::{
    binaries::Binaries,
    keys::Keys,
    servers::{API_SERVER, CONTROLLER_MANAGER, ETCD, Launcher, Ports},
};
use super::{
    Cluster,
    node::Node,
    poll::{PATIENCE, until_ok},
    reaper::{Process, Reaper},
};

/// Any number of models can share one. Its processes and files go when it is dropped, or when
/// this process ends, whichever is first.
pub struct ControlPlane {
    node: Node,
    api_server: Mutex<Option<Process>>,
    controller_manager: Mutex<Process>,
    _etcd: Process,
    launcher: Launcher,
    keys: Keys,
    endpoint: Endpoint,
    cluster: Cluster,
    executable: PathBuf,
}

impl ControlPlane {
    /// `executable` is kubecharm, which serves as `dispatch`, the hook tools and the reaper.
    pub async fn start(executable: &Path, webhook_admission: bool) -> Result<Arc<Self>> {
        let executable = std::path::absolute(executable)?;
        let binaries = Arc::new(tokio::task::spawn_blocking(Binaries::find_or_install).await??);
        let mut retries = 3;
        loop {
            let reaper = Reaper::start(&executable)?;
            let binaries = binaries.clone();
            let ports = Ports::free()?;
            let launcher = Launcher {
                reaper,
                binaries,
                ports,
                webhook_admission,
            };
            match Self::launch(launcher, &executable).await {
                Err(error) if retries > 0 && format!("{error}").contains("already in use") => {
                    retries -= 1;
                }
                outcome => return outcome.map(Arc::new),
            }
        }
    }

    async fn launch(launcher: Launcher, executable: &Path) -> Result<Self> {
        let dir = launcher.reaper.dir();
        let keys = Keys::generate(dir)?;
        let port = launcher.ports.api_server;
        let endpoint = Endpoint {
            port,
            authority: keys.authority.clone(),
        };
        fs::write(
            dir.join("kubeconfig"),
            endpoint.kubeconfig(&keys.admin_token, "default"),
        )?;
        let cluster = Cluster::new(endpoint.client(Some(&keys.admin_token))?);

        let mut etcd = launcher.etcd()?;
        let api_server = tokio::select! {
            started = start_api_server(&launcher, &cluster) => started?,
            _ = etcd.wait() => bail!("{ETCD} ended:\n{}", launcher.last_words(ETCD)),
        };
        let controller_manager = start_controller_manager(&launcher, &cluster).await?;
        Ok(Self {
            node: Node::start(cluster.clone()).await?,
            api_server: Mutex::new(Some(api_server)),
            controller_manager: Mutex::new(controller_manager),
            _etcd: etcd,
            launcher,
            keys,
            endpoint,
            cluster,
            executable: executable.into(),
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn admin_token(&self) -> &str {
        &self.keys.admin_token
    }

    pub fn has_webhook_admission(&self) -> bool {
        self.launcher.webhook_admission
    }

    /// Kills the API server, for every model on this control plane.
    pub async fn stop_api_server(&self) -> Result<()> {
        if let Some(process) = self.api_server.lock().await.take() {
            process.kill().await?;
        }
        Ok(())
    }

    pub async fn start_api_server(&self) -> Result<()> {
        let mut api_server = self.api_server.lock().await;
        if api_server.is_none() {
            *api_server = Some(start_api_server(&self.launcher, &self.cluster).await?);
            // The old one's watches would back off for up to half a minute.
            let mut controller_manager = self.controller_manager.lock().await;
            *controller_manager = start_controller_manager(&self.launcher, &self.cluster).await?;
        }
        Ok(())
    }

    pub(super) fn node(&self) -> &Node {
        &self.node
    }

    pub(super) fn reaper(&self) -> &Arc<Reaper> {
        &self.launcher.reaper
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.keys.acceptor.clone()
    }

    pub(super) fn executable(&self) -> &Path {
        &self.executable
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
