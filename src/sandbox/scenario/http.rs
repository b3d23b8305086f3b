//! The expectation `http`: what a Service answers, asked through the API server's proxy.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Request;
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::Deserialize;

use super::one_or_many::one_or_many;
use crate::{sandbox::Cluster, text};

const TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_BODY: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HttpAnswer {
    service: String,
    namespace: Option<String>,
    /// By default the Service's first.
    port: Option<Port>,
    #[serde(default)]
    path: String,
    /// By default 200.
    status: Option<u16>,
    #[serde(default, deserialize_with = "one_or_many")]
    contains: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a port's number or name")]
enum Port {
    Number(u16),
    Name(String),
}

impl HttpAnswer {
    /// One line for each thing that is not as expected.
    pub async fn differences(&self, cluster: &Cluster, model: &str) -> Result<Vec<String>> {
        let name = &self.service;
        let namespace = self.namespace.as_deref().unwrap_or(model);
        let service = format!("/api/v1/namespaces/{namespace}/services/{name}");
        let Some(found) = cluster.read(&service).await? else {
            return Ok(vec![format!("http: there is no Service/{name}")]);
        };
        let port = match &self.port {
            Some(Port::Number(number)) => number.to_string(),
            Some(Port::Name(name)) => name.clone(),
            None => found["spec"]["ports"][0]["port"].to_string(),
        };
        let path = self.path.trim_start_matches('/');
        let label = format!("http {name}:{port}/{path}");
        let request = Request::get(format!("{service}:{port}/proxy/{path}"))
            .body(Body::empty())
            .with_context(|| format!("{label} is no valid address"))?;
        let (status, body) = match tokio::time::timeout(TIMEOUT, get(cluster, request)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => return Ok(vec![format!("{label}: {error:#}")]),
            Err(_) => return Ok(vec![format!("{label}: no answer within {TIMEOUT:?}")]),
        };

        let shown = text::one_line(&body, 300);
        let expected = self.status.unwrap_or(200);
        if status != expected {
            return Ok(vec![format!(
                "{label}: expected {expected}, found {status}: {shown}"
            )]);
        }
        let missing = self.contains.iter().filter(|part| !body.contains(*part));
        Ok(missing
            .map(|part| format!("{label}: expected {part:?}, found: {shown}"))
            .collect())
    }
}

async fn get(cluster: &Cluster, request: Request<Body>) -> Result<(u16, String)> {
    let (head, body) = cluster.client().send(request).await?.into_parts();
    let body = Limited::new(body, LONGEST_BODY).collect().await;
    let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
    Ok((head.status.as_u16(), String::from_utf8_lossy(&body).into()))
}
