//! A real etcd, kube-apiserver and kube-controller-manager, on loopback.
//!
//! [`ControlPlane::start`] finds or installs the `binaries`, makes `keys`, and starts the `servers` in turn.
//!
//! Ports are free ones and credentials random, so any number can run side by side.
//! [`ControlPlane::attach`] uses a user's own cluster in their place.

mod binaries;
mod endpoint;
mod keys;
mod servers;
mod throw_away;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, bail};
use tokio_rustls::TlsAcceptor;

pub use self::endpoint::Endpoint;
use self::{
    binaries::Binaries,
    keys::Keys,
    servers::{Launcher, Ports},
    throw_away::ThrowAway,
};
use super::{Cluster, cluster_cleanup, node::Node, reaper::Reaper};

/// The cluster that models run on; any number can share one. Its processes and files go when it is
/// dropped, or when this process ends, whichever is first.
pub struct ControlPlane {
    place: Place,
    reaper: Arc<Reaper>,
    keys: Keys,
    endpoint: Endpoint,
    cluster: Cluster,
    executable: PathBuf,
}

enum Place {
    ThrowAway(Box<ThrowAway>),
    /// With a client that has no credentials.
    UsersCluster(kube::Client),
}

impl ControlPlane {
    /// Starts a throw-away control plane, and returns once it is ready.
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

        Ok(Self {
            reaper: launcher.reaper.clone(),
            place: Place::ThrowAway(Box::new(ThrowAway::start(launcher, &cluster).await?)),
            keys,
            endpoint,
            cluster,
            executable: executable.into(),
        })
    }

    /// Uses a user's cluster, on which nothing can then be changed that is there already. Hooks reach
    /// it only through a [`super::Proxy`]. [`ControlPlane::clean_up`] has to follow.
    pub(crate) fn attach(
        executable: &Path,
        administrator: kube::Client,
        anonymous: kube::Client,
    ) -> Result<Arc<Self>> {
        let executable = std::path::absolute(executable)?;
        let reaper = Reaper::start(&executable)?;
        let keys = Keys::generate(reaper.dir())?;
        let cluster = Cluster::new(administrator).fenced();
        Ok(Arc::new(Self {
            place: Place::UsersCluster(anonymous),
            reaper,
            endpoint: Endpoint {
                port: 0,
                authority: keys.authority.clone(),
            },
            keys,
            cluster,
            executable,
        }))
    }

    /// Removes what was made on a user's cluster.
    pub(crate) async fn clean_up(&self) {
        if let Some(fence) = self.cluster.fence() {
            cluster_cleanup::clean_up(fence).await;
        }
    }

    /// What was made on a user's cluster and may still be there, as kubectl names it.
    pub(crate) fn leftovers(&self) -> Vec<String> {
        let made = self.cluster.fence().map(|fence| fence.made());
        made.iter()
            .flatten()
            .map(|made| made.target.to_string())
            .collect()
    }

    /// Whether this is a user's own cluster rather than a throw-away one.
    pub(crate) fn is_users(&self) -> bool {
        matches!(self.place, Place::UsersCluster(_))
    }

    /// The administrator's view of the cluster, which is fenced if the cluster is a user's.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Where the throw-away API server listens. On a user's cluster the port is 0, and only the CA is of use.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// A bearer token in `system:masters`, which only the throw-away API server accepts.
    pub fn admin_token(&self) -> &str {
        &self.keys.admin_token
    }

    /// Whether the API server calls admission webhooks, as a user's cluster always does.
    pub fn has_webhook_admission(&self) -> bool {
        match &self.place {
            Place::ThrowAway(own) => own.launcher.webhook_admission,
            Place::UsersCluster(_) => true,
        }
    }

    /// Kills the API server, for every model on this control plane.
    pub async fn stop_api_server(&self) -> Result<()> {
        self.throw_away()?.stop_api_server().await
    }

    /// Undoes [`ControlPlane::stop_api_server`], and returns once it is ready. Fails on a user's cluster.
    pub async fn start_api_server(&self) -> Result<()> {
        self.throw_away()?.start_api_server(&self.cluster).await
    }

    /// The simulated node. Fails on a user's cluster, which has none.
    pub(super) fn node(&self) -> Result<&Node> {
        Ok(&self.throw_away()?.node)
    }

    fn throw_away(&self) -> Result<&ThrowAway> {
        match &self.place {
            Place::ThrowAway(own) => Ok(own),
            Place::UsersCluster(_) => bail!("this needs the throw-away control plane"),
        }
    }

    /// A client whose requests bring their own credentials.
    pub(super) fn anonymous_client(&self) -> Result<kube::Client> {
        match &self.place {
            Place::ThrowAway(_) => self.endpoint.client(None),
            Place::UsersCluster(client) => Ok(client.clone()),
        }
    }

    /// The reaper through which to start any process that must end with the sandbox.
    pub(super) fn reaper(&self) -> &Arc<Reaper> {
        &self.reaper
    }

    /// Accepts TLS with a certificate that the endpoint's CA has signed, so a proxy can pass for the server.
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.keys.acceptor.clone()
    }

    /// The absolute path of the kubecharm that serves as `dispatch`, the hook tools and the reaper.
    pub(super) fn executable(&self) -> &Path {
        &self.executable
    }
}
