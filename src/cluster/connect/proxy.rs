//! Reaching the API server directly, or through an HTTP or SOCKS proxy.

use std::{
    net::IpAddr,
    task::{Context, Poll},
};

use anyhow::{Context as _, Result};
use futures::{FutureExt, future::BoxFuture};
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::net::TcpStream;
use tokio_rustls::rustls::ClientConfig;
use tower::{BoxError, Service, ServiceExt};

#[derive(Clone)]
pub struct Proxy(Intercept);

impl Proxy {
    /// The proxy for `server`, if any: the kubeconfig's own, or else that of `HTTPS_PROXY` and `NO_PROXY`.
    pub fn for_server(server: &Uri, proxy_url: Option<&str>) -> Result<Option<Self>> {
        if let Some(url) = proxy_url {
            let found = Matcher::builder().all(url).build().intercept(server);
            let found =
                found.context("the kubeconfig's proxy-url is no http, https or socks5 URL")?;
            return Ok(Some(Self(found)));
        }
        let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost"
            || host
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback())
        {
            return Ok(None);
        }
        // kubectl reads no `ALL_PROXY`.
        let variable = |name: &str| {
            let mut values = [name.to_uppercase(), name.to_owned()]
                .into_iter()
                .filter_map(|name| std::env::var(name).ok());
            values.find(|value| !value.is_empty()).unwrap_or_default()
        };
        let matcher = Matcher::builder()
            .http(variable("http_proxy"))
            .https(variable("https_proxy"))
            .no(variable("no_proxy"));
        Ok(matcher.build().intercept(server).map(Self))
    }
}

/// Opens the stream over which TLS to the server then runs.
#[derive(Clone)]
pub struct Connector {
    /// TLS here is that of an `https` proxy.
    first_hop: HttpsConnector<HttpConnector>,
    proxy: Option<Proxy>,
    tcp: HttpConnector,
}

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

impl Connector {
    /// Connects through `proxy`, or else directly. `tls` is only for reaching an `https` proxy.
    pub fn new(proxy: Option<&Proxy>, tls: &ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        // Nagle's algorithm would delay the first request on every connection by 40 ms.
        tcp.set_nodelay(true);
        Self {
            first_hop: (tcp.clone(), tls.clone()).into(),
            proxy: proxy.cloned(),
            tcp,
        }
    }

    async fn connect(self, server: Uri) -> Result<Stream, BoxError> {
        let Some(Proxy(proxy)) = self.proxy else {
            return Ok(self.tcp.oneshot(server).await?.into());
        };
        let address = proxy.uri().clone();
        let blame = |error: BoxError| {
            let error = anyhow::Error::from_boxed(error);
            format!("the proxy {address}: {}", error.root_cause())
        };
        if address
            .scheme_str()
            .is_some_and(|scheme| scheme.starts_with("socks"))
        {
            let mut socks = SocksV5::new(address.clone(), self.tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            return Ok(socks
                .oneshot(server)
                .await
                .map_err(|error| blame(error.into()))?
                .into());
        }
        let mut tunnel = Tunnel::new(address.clone(), self.first_hop);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(tunnel
            .oneshot(server)
            .await
            .map_err(|error| blame(error.into()))?)
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        self.clone().connect(server).boxed()
    }
}
