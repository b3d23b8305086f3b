//! How each of the three servers is started.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use tokio::process::Command;

use super::binaries::Binaries;
use crate::sandbox::reaper::{Process, Reaper};

pub(super) const ETCD: &str = "etcd";
pub(super) const API_SERVER: &str = "kube-apiserver";
pub(super) const CONTROLLER_MANAGER: &str = "kube-controller-manager";

#[derive(Clone, Copy)]
pub(super) struct Ports {
    etcd: u16,
    etcd_peer: u16,
    pub api_server: u16,
}

impl Ports {
    /// Picks three loopback ports that are free now, though another process may take one before its server.
    pub fn free() -> io::Result<Self> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let etcd = bind()?;
        let etcd_peer = bind()?;
        let api_server = bind()?;
        Ok(Self {
            etcd: etcd.local_addr()?.port(),
            etcd_peer: etcd_peer.local_addr()?.port(),
            api_server: api_server.local_addr()?.port(),
        })
    }
}

/// Starts the servers. They run in the reaper's folder, where their flags find the keys.
pub(super) struct Launcher {
    pub reaper: Arc<Reaper>,
    pub binaries: Arc<Binaries>,
    pub ports: Ports,
    pub webhook_admission: bool,
}

impl Launcher {
    /// Starts a single etcd member that never syncs to disk, without waiting until it is ready.
    pub fn etcd(&self) -> Result<Process> {
        let client = format!("http://127.0.0.1:{}", self.ports.etcd);
        let peer = format!("http://127.0.0.1:{}", self.ports.etcd_peer);
        let flags = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            // A lone member need not wait a second to elect itself.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            &format!("--listen-client-urls={client}"),
            &format!("--advertise-client-urls={client}"),
            &format!("--listen-peer-urls={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster=default={peer}"),
        ];
        self.launch(ETCD, &self.binaries.etcd, &flags)
    }

    /// Starts kube-apiserver with RBAC and token authentication, without waiting until it is ready.
    pub fn api_server(&self) -> Result<Process> {
        // Nothing would lift the taint that new nodes get.
        let mut disabled = String::from("--disable-admission-plugins=TaintNodesByCondition");
        if !self.webhook_admission {
            disabled += ",MutatingAdmissionWebhook,ValidatingAdmissionWebhook";
        }
        let flags = [
            &format!("--etcd-servers=http://127.0.0.1:{}", self.ports.etcd),
            &format!("--secure-port={}", self.ports.api_server),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.64.0.0/16",
            // A webhook without endpoints then fails at once, instead of dialling.
            "--enable-aggregator-routing=true",
            "--cert-dir=.",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-accounts.pub",
            "--service-account-signing-key-file=service-accounts.key",
            "--allow-privileged=true",
            // Stands in for Juju's labelling webhook.
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
            &disabled,
        ];
        self.launch(API_SERVER, &self.binaries.api_server, &flags)
    }

    /// Starts kube-controller-manager as the administrator, without waiting until it is ready.
    pub fn controller_manager(&self) -> Result<Process> {
        let flags = [
            "--kubeconfig=kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            // The simulated node sends no heartbeats.
            "--controllers=*,-node-lifecycle-controller",
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=service-accounts.key",
            "--flex-volume-plugin-dir=volume-plugins",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            "--pvclaimbinder-sync-period=1s",
        ];
        self.launch(
            CONTROLLER_MANAGER,
            &self.binaries.controller_manager,
            &flags,
        )
    }

    /// The end of a server's log, to explain why it did not start.
    pub fn last_words(&self, name: &str) -> String {
        let log = fs::read_to_string(self.reaper.dir().join(format!("{name}.log")));
        let log = log.unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(8)..].join("\n")
    }

    fn launch(&self, name: &str, program: &Path, flags: &[&str]) -> Result<Process> {
        let log = File::create(self.reaper.dir().join(format!("{name}.log")))?;
        let mut command = Command::new(program);
        // Proxy settings and `ETCD_*` variables must not reach the servers.
        command
            .args(flags)
            .env_clear()
            // Go's collector takes a fifth of the servers' time at its default, and they are small.
            .env("GOGC", "300")
            .current_dir(self.reaper.dir());
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command.stdout(log.try_clone()?).stderr(log);
        self.reaper
            .spawn(&mut command)
            .with_context(|| format!("cannot run {}", program.display()))
    }
}
