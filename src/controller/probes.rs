//! Periodic HTTP requests to a parent's own Services. They run apart from passes, which only see results.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use anyhow::{Result, anyhow, ensure};
use http::{Request, header, uri::PathAndQuery};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

use super::evaluator::Evaluator;
use crate::{
    charm::Probe,
    cluster::kinds::SERVICE,
    engine::{Child, Problem},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;
/// A tenant chooses the reply, and as a tree each value takes about a hundred bytes in every pass.
const MOST_VALUES: usize = 10_000;

/// The probes that are running for one parent, by name.
#[derive(Default)]
pub struct Probes(BTreeMap<String, Probing>);

#[derive(Clone)]
pub(super) struct Probing {
    pub(super) target: ProbeTarget,
    /// Tells a result of this probe from one of an earlier probe to the same target.
    pub(super) serial: u64,
    result: Option<Value>,
}

impl Probes {
    /// The probe of this name, while it is to run.
    pub(super) fn wanted(&self, name: &str) -> Option<Probing> {
        self.0.get(name).cloned()
    }

    /// The value of `probes` in templates: the last result of each probe that has one.
    pub fn results(&self) -> Value {
        self.0
            .iter()
            .filter_map(|(name, probing)| Some((name, probing.result.clone()?)))
            .collect()
    }

    /// Changes a probe's target, or with none stops it. Returns whether it has to be started.
    pub fn aim(&mut self, name: &str, target: Option<ProbeTarget>) -> bool {
        let Some(target) = target else {
            self.0.remove(name);
            return false;
        };
        if self.0.get(name).is_some_and(|known| known.target == target) {
            return false;
        }
        self.0.insert(
            name.to_owned(),
            Probing {
                target,
                serial: fastrand::u64(..),
                result: None,
            },
        );
        true
    }

    /// Stops every probe, and drops its last result.
    pub fn stop_all(&mut self) {
        self.0.clear();
    }

    /// Stores the result if the probe with this `serial` is still running, and returns whether it is.
    pub(super) fn record(&mut self, name: &str, serial: u64, result: Value) -> bool {
        match self.0.get_mut(name) {
            Some(probing) if probing.serial == serial => {
                probing.result = Some(result);
                true
            }
            _ => false,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct ProbeTarget {
    host: String,
    port: u16,
    path: PathAndQuery,
    pub(super) every: Duration,
    pub(super) timeout: Duration,
}

impl ProbeTarget {
    /// Evaluates where and how often to probe. `None` if it is off, or its Service is not among `children`.
    pub fn of(
        name: &str,
        probe: &Probe,
        evaluator: &Evaluator,
        children: &[Child],
    ) -> Result<Option<Self>, Problem> {
        if !evaluator.holds(probe.when.as_ref(), "probes")? {
            return Ok(None);
        }
        let Some(host) = host_of(&evaluator.text(&probe.service, "probes")?, children) else {
            return Ok(None);
        };
        let path = evaluator
            .text(&probe.path, "probes")?
            .parse::<PathAndQuery>();
        let every = evaluator.value(&probe.every, "probes")?.as_f64();
        match (path, every) {
            (Ok(path), Some(seconds)) if path.as_str().starts_with('/') => Ok(Some(Self {
                host,
                port: probe.port,
                path,
                every: Duration::from_secs_f64(seconds.clamp(0.1, 86_400.0)),
                timeout: probe.timeout.unwrap_or(TIMEOUT),
            })),
            _ => Err(evaluator.blame(
                "probes",
                format!("`{name}` needs a URL's path and a number of seconds"),
            )),
        }
    }
}

/// Only a Service with a selector may be probed. Any other could lead anywhere.
fn host_of(service: &str, children: &[Child]) -> Option<String> {
    for Child { kind, live } in children {
        let name = &live.metadata.name;
        let namespace = live.metadata.namespace.as_deref().unwrap_or_default();
        let host = format!("{name}.{namespace}.svc");
        let is_named = service == name || service == format!("{name}.{namespace}");
        let leads_to_pods =
            live["spec"]["type"] != "ExternalName" && live["spec"]["selector"].is_object();
        if kind.group_kind() == SERVICE && is_named && leads_to_pods {
            return Some(host);
        }
    }
    None
}

/// The body of a successful reply, as JSON if it is that, and else as text.
pub(super) async fn fetch(target: &ProbeTarget, instead: Option<SocketAddr>) -> Result<Value> {
    let stream = match instead {
        Some(address) => TcpStream::connect(address).await?,
        None => TcpStream::connect((target.host.as_str(), target.port)).await?,
    };
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let request = Request::get(target.path.clone())
        .header(header::HOST, &target.host)
        .header(header::CONNECTION, "close");
    let exchange = async move {
        let response = sender.send_request(request.body(String::new())?).await?;
        ensure!(response.status().is_success(), "HTTP {}", response.status());
        let body = Limited::new(response.into_body(), MOST_BYTES)
            .collect()
            .await
            .map_err(|error| anyhow!("cannot read the reply: {error}"))?
            .to_bytes();
        let values = body
            .iter()
            .filter(|byte| matches!(byte, b',' | b'[' | b'{'))
            .count();
        ensure!(
            values <= MOST_VALUES,
            "the reply passes the limit of 10,000 values"
        );
        Ok(serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into()))
    };
    let driven = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        reply = exchange => reply,
        never = driven => never,
    }
}
