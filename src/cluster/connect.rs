//! Where credentials come from.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use kube::{Client, Config, config::KubeConfigOptions};

use super::Cluster;

const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

impl Cluster {
    /// Connects with `KUBECONFIG` if that is set, and otherwise as the pod's service account.
    pub async fn from_pod() -> Result<Self> {
        let mut config = if env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty()) {
            Config::from_kubeconfig(&KubeConfigOptions::default()).await.context("cannot use KUBECONFIG")?
        } else {
            in_cluster().context("cannot use the pod's service account")?
        };
        // A model's proxy is for the internet, and its default exceptions do not cover the API server.
        config.proxy_url = None;
        Self::new(config)
    }

    fn new(mut config: Config) -> Result<Self> {
        // kube would retry for minutes, and not after a lost connection.
        config.default_retry = false;
        let client = Client::try_from(config).context("cannot set up the Kubernetes client")?;
        Ok(Self { client, discovery: Default::default(), strikes: Default::default(), deadline: None })
    }
}

/// As `Config::incluster`, but the folder can be moved, which lets a sandbox stand in for a pod.
fn in_cluster() -> Result<Config> {
    let variable = |name: &'static str| env::var(name).with_context(|| format!("{name} is not set"));
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let folder = env::var_os("KUBECHARM_SERVICE_ACCOUNT_DIR").map_or(SERVICE_ACCOUNT_DIR.into(), PathBuf::from);
    let mut config = Config::new(format!("https://{host}:{port}").parse()?);
    config.root_cert_file = Some(folder.join("ca.crt"));
    config.auth_info.token_file = Some(folder.join("token").display().to_string());
    Ok(config)
}
