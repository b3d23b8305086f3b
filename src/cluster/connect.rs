//! Where credentials come from.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::{
    Client, Config,
    client::ConfigExt,
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tower::{BoxError, ServiceBuilder};

use super::Cluster;

const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

impl Cluster {
    /// Connects with `KUBECONFIG` if that is set, and otherwise as the pod's service account.
    pub async fn from_pod() -> Result<Self> {
        let config = if env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty()) {
            Config::from_kubeconfig(&KubeConfigOptions::default())
                .await
                .context("cannot use KUBECONFIG")?
        } else {
            in_cluster().context("cannot use the pod's service account")?
        };
        Self::new(&config)
    }

    /// Connects as kubectl would: by a kubeconfig, or failing any, as the pod's service account.
    pub async fn from_kubeconfig(path: Option<&Path>, context: Option<String>) -> Result<Self> {
        let is_in_pod = context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let kubeconfig = match read_kubeconfig(path) {
            Err(_) if path.is_none() && is_in_pod => return Self::from_pod().await,
            read => read?,
        };
        Self::new(&config_of(kubeconfig, context).await?)
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// kube's default client retries for minutes, and leaves Nagle's algorithm on, which delays the
    /// first request on every connection by 40 ms. This one also uses no proxy: a model's is for the
    /// internet, and its default exceptions do not cover the API server.
    fn new(config: &Config) -> Result<Self> {
        prefer_fast_key_exchange();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = config
            .rustls_https_connector_with_connector(tcp)
            .context("cannot set up TLS")?;
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer().context("cannot use the credentials")?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(legacy::Client::builder(TokioExecutor::new()).build(tls));
        let client = Client::new(service, &config.default_namespace);
        Ok(Self {
            client,
            discovery: Default::default(),
            strikes: Default::default(),
            deadline: None,
            reader: None,
        })
    }
}

pub fn read_kubeconfig(path: Option<&Path>) -> Result<Kubeconfig> {
    let read = match path {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    };
    read.context("cannot read the kubeconfig")
}

/// The settings of `context`, or else of the current one.
pub async fn config_of(kubeconfig: Kubeconfig, context: Option<String>) -> Result<Config> {
    let proxies: Vec<_> = kubeconfig
        .clusters
        .iter()
        .filter_map(|named| named.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok())
        .collect();
    let options = KubeConfigOptions {
        context,
        ..KubeConfigOptions::default()
    };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .context("cannot use the kubeconfig")?;
    let needs_proxy = config
        .proxy_url
        .as_ref()
        .is_some_and(|proxy| proxies.contains(proxy));
    ensure!(
        !needs_proxy,
        "the kubeconfig's cluster has a proxy-url, which kubecharm does not support"
    );
    config.proxy_url = None;
    Ok(config)
}

/// As `Config::incluster`, but the folder can be moved, which lets a sandbox stand in for a pod.
fn in_cluster() -> Result<Config> {
    let variable =
        |name: &'static str| env::var(name).with_context(|| format!("{name} is not set"));
    let host = variable("KUBERNETES_SERVICE_HOST")?;
    let port = variable("KUBERNETES_SERVICE_PORT")?;
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    let folder = env::var_os("KUBECHARM_SERVICE_ACCOUNT_DIR")
        .map_or(SERVICE_ACCOUNT_DIR.into(), PathBuf::from);
    let mut config = Config::new(format!("https://{host}:{port}").parse()?);
    // The file is what counts. Without this, kube would load the system's certificates as well.
    config.root_cert = Some(Vec::new());
    config.root_cert_file = Some(folder.join("ca.crt"));
    if let Ok(namespace) = std::fs::read_to_string(folder.join("namespace")) {
        config.default_namespace = namespace.trim().to_owned();
    }
    config.auth_info.token_file = Some(folder.join("token").display().to_string());
    Ok(config)
}

/// rustls offers P-384 first, which costs each connection about 4 ms. With X25519 it is a tenth of that.
#[expect(
    deprecated,
    reason = "it warns that ring has no post-quantum key exchange; kube would choose ring anyway"
)]
fn prefer_fast_key_exchange() {
    let kx_groups = vec![
        ring::kx_group::X25519,
        ring::kx_group::SECP256R1,
        ring::kx_group::SECP384R1,
    ];
    // It only fails if an earlier connection has done the same.
    let _ = CryptoProvider {
        kx_groups,
        ..ring::default_provider()
    }
    .install_default();
}
