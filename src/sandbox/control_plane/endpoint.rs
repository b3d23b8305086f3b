//! Where the API server, or a proxy for it, listens.

use std::sync::Arc;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

pub(super) struct Authority {
    pub pem: String,
    pub der: Vec<u8>,
}

#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    pub(super) authority: Arc<Authority>,
}

impl Endpoint {
    /// The HTTPS address, which is always on loopback.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The CA certificate that a client has to trust, as PEM.
    pub fn ca_pem(&self) -> &str {
        &self.authority.pem
    }

    /// The text of a kubeconfig file.
    pub fn kubeconfig(&self, token: &str, namespace: &str) -> String {
        let authority = BASE64_STANDARD.encode(self.ca_pem());
        crate::yaml::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{
                "name": "sandbox",
                "cluster": {"server": self.url(), "certificate-authority-data": authority},
            }],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{
                "name": "sandbox",
                "context": {"cluster": "sandbox", "user": "sandbox", "namespace": namespace},
            }],
        }))
    }

    /// A client that never retries. Without a token, requests bring their own.
    pub fn client(&self, token: Option<&str>) -> Result<kube::Client> {
        let mut config = kube::Config::new(self.url().parse()?);
        config.root_cert = Some(vec![self.authority.der.clone()]);
        config.auth_info.token = token.map(Into::into);
        config.default_retry = false;
        Ok(config.try_into()?)
    }
}
