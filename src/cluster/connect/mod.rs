//! Connecting wherever kubectl connects, or as a pod's service account.
//!
//! An [`Access`] comes from a `kubeconfig`, whose credentials may need `renewal`. Its client goes
//! through `tls`, and perhaps a `proxy`. A fault in any of these is reported at once, and as no outage.

mod kubeconfig;
mod proxy;
mod renewal;
mod tls;

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use http::Request;
use hyper_util::{client::legacy, rt::TokioExecutor};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::AuthInfo,
};
use tower::{BoxError, ServiceBuilder};

use self::{proxy::Connector, renewal::Renewal};
use super::{Cluster, Credentials, Login, transport::Connection};

const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The way to an API server, and the credentials for it.
#[derive(Clone)]
pub struct Access {
    /// The name of the kubeconfig's context.
    pub context: String,
    credentials: Credentials,
    config: Config,
    proxy: Option<proxy::Proxy>,
    renewal: Option<Arc<Renewal>>,
}

/// The namespace of the pod whose service account [`Cluster::from_pod`] uses, if it uses one.
pub fn pods_namespace() -> Option<String> {
    if names_a_kubeconfig() {
        return None;
    }
    let namespace = std::fs::read_to_string(service_account_dir().join("namespace")).ok()?;
    Some(namespace.trim().to_owned())
}

fn names_a_kubeconfig() -> bool {
    env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty())
}

fn service_account_dir() -> PathBuf {
    env::var_os("KUBECHARM_SERVICE_ACCOUNT_DIR").map_or(SERVICE_ACCOUNT_DIR.into(), PathBuf::from)
}

impl Cluster {
    /// Connects with `KUBECONFIG` if that is set, and otherwise as the pod's service account. It uses
    /// no proxy: a model's is for the internet, and its default exceptions do not cover the API server.
    pub async fn from_pod() -> Result<Self> {
        let mut access = if names_a_kubeconfig() {
            Access::from_kubeconfig(None, None)
                .await
                .context("cannot use KUBECONFIG")?
        } else {
            Access::in_cluster().context("cannot use the pod's service account")?
        };
        access.proxy = None;
        Self::new(&access)
    }

    /// Connects as kubectl would: by a kubeconfig, or failing any, as the pod's service account.
    pub async fn from_kubeconfig(path: Option<&Path>, context: Option<String>) -> Result<Self> {
        let is_in_pod = context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        if is_in_pod && path.is_none() && kubeconfig::default_files().is_empty() {
            return Self::new(
                &Access::in_cluster().context("cannot use the pod's service account")?,
            );
        }
        Self::new(&Access::from_kubeconfig(path, context).await?)
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.connection.client.default_namespace()
    }

    fn new(access: &Access) -> Result<Self> {
        let address = access.url().to_string();
        let address = address.trim_end_matches('/');
        let has_context = !access.context.is_empty();
        Ok(Self {
            connection: Connection {
                client: access.client()?,
                strikes: Default::default(),
                deadline: None,
            },
            name: if has_context {
                &access.context
            } else {
                address
            }
            .into(),
            address: address.into(),
            login: Arc::new(Login {
                credentials: access.credentials.clone(),
                is_direct: access.proxy.is_none(),
            }),
            discovery: Default::default(),
            reader: None,
        })
    }
}

impl Access {
    /// Reads a kubeconfig's `context`, or else its current one. This may run a credential plugin.
    pub async fn from_kubeconfig(path: Option<&Path>, context: Option<String>) -> Result<Self> {
        let kubeconfig::Chosen {
            context,
            mut config,
            proxy_url,
        } = kubeconfig::choose(path, context).await?;
        let proxy = proxy::Proxy::for_server(&config.cluster_url, proxy_url.as_deref())?;
        let renewal = Renewal::start(&mut config.auth_info)?.map(Arc::new);
        Ok(Self {
            credentials: Credentials::Kubeconfig {
                path: path.map(Path::to_owned),
                context: context.clone(),
            },
            context,
            config,
            proxy,
            renewal,
        })
    }

    /// As `Config::incluster`, but the folder can be moved, which lets a sandbox stand in for a pod.
    fn in_cluster() -> Result<Self> {
        let variable =
            |name: &'static str| env::var(name).with_context(|| format!("{name} is not set"));
        let host = variable("KUBERNETES_SERVICE_HOST")?;
        let port = variable("KUBERNETES_SERVICE_PORT")?;
        let host = if host.contains(':') {
            format!("[{host}]")
        } else {
            host
        };
        let folder = service_account_dir();
        let server = format!("https://{host}:{port}");
        let mut config = Config::new(server.parse()?);
        // The file is what counts. Without this, kube would load the system's certificates as well.
        config.root_cert = Some(Vec::new());
        config.root_cert_file = Some(folder.join("ca.crt"));
        if let Some(namespace) = pods_namespace() {
            config.default_namespace = namespace;
        }
        config.auth_info.token_file = Some(folder.join("token").display().to_string());
        Ok(Self {
            context: String::new(),
            credentials: Credentials::ServiceAccount { server, folder },
            config,
            proxy: None,
            renewal: None,
        })
    }

    /// The API server's address, even if a proxy lies between.
    pub fn url(&self) -> &http::Uri {
        &self.config.cluster_url
    }

    /// The same server and proxy without credentials, for requests that bring their own.
    pub fn anonymous(&self) -> Self {
        let mut access = Self {
            renewal: None,
            ..self.clone()
        };
        access.config.auth_info = AuthInfo::default();
        access
    }

    /// Builds a client which, unlike kube's default one, never retries.
    pub fn client(&self) -> Result<Client> {
        let config = &self.config;
        let tls = tls::settings(config)?;
        let way = Connector::new(self.proxy.as_ref(), &tls);
        let connector = tls::around(way, tls, config.tls_server_name.as_deref())?;
        let renewal = self.renewal.clone();
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer().context("cannot use the credentials")?)
            .layer(config.extra_headers_layer()?)
            .map_request(move |mut request: Request<Body>| {
                if let Some(renewal) = &renewal {
                    renewal.authorize(request.headers_mut());
                }
                request
            })
            .map_err(BoxError::from)
            .service(legacy::Client::builder(TokioExecutor::new()).build(connector));
        Ok(Client::new(service, &config.default_namespace))
    }
}
