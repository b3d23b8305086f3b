//! Periodic HTTP requests to a parent's own Services. They run apart from passes, which only see results.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use http::{Request, header, uri::PathAndQuery};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{net::TcpStream, time::timeout};

use super::{
    Operator,
    pass::Pass,
    queue::{ParentKey, Work},
};
use crate::{
    cluster::{Live, Resource},
    engine::Problem,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;
/// A tenant chooses the reply, and as a tree each value takes about a hundred bytes in every pass.
const MOST_VALUES: usize = 10_000;

/// A probe that is running for one parent.
pub struct Probing {
    target: Target,
    /// Tells a result of this probe from one of an earlier probe to the same target.
    serial: u64,
    result: Value,
}

#[derive(Clone, PartialEq)]
struct Target {
    host: String,
    port: u16,
    path: PathAndQuery,
    every: Duration,
    timeout: Duration,
}

/// The value of `probes` in templates: the last result of each probe that has one.
pub fn results(probes: &BTreeMap<String, Probing>) -> Value {
    probes
        .iter()
        .filter(|(_, probing)| !probing.result.is_null())
        .map(|(name, probing)| (name, probing.result.clone()))
        .collect()
}

/// The Services that may be probed. One without a selector could lead anywhere.
pub fn services(children: &[(&Resource, Live)]) -> Vec<String> {
    let services = children
        .iter()
        .filter(|(kind, _)| kind.group.is_empty() && kind.kind == "Service")
        .map(|(_, live)| live);
    let own = services.filter(|live| {
        live["spec"]["type"] != "ExternalName" && live["spec"]["selector"].is_object()
    });
    own.map(|live| {
        format!(
            "{}.{}.svc",
            live.metadata.name,
            live.metadata.namespace.as_deref().unwrap_or_default()
        )
    })
    .collect()
}

impl Pass<'_> {
    /// Starts, changes or stops each probe.
    pub fn steer_probes(&self, services: &[String]) -> Result<(), Problem> {
        for (name, probe) in &self.spec.probes {
            let target = || {
                let service = format!("{}.", self.text(&probe.service, "probes")?);
                let Some(host) = services.iter().find(|host| host.starts_with(&service)) else {
                    return Ok(None);
                };
                let path = self
                    .text(&probe.path, "probes")?
                    .parse()
                    .ok()
                    .filter(|path: &PathAndQuery| path.as_str().starts_with('/'));
                let every = self
                    .value(&probe.every, "probes")?
                    .as_f64()
                    .map(|seconds| Duration::from_secs_f64(seconds.clamp(0.1, 86_400.0)));
                let (path, every) = path.zip(every).with_context(|| {
                    format!(
                        "{}: `{name}` needs a URL's path and a number of seconds",
                        self.place("probes")
                    )
                })?;
                Ok::<_, Problem>(Some(Target {
                    host: host.clone(),
                    port: probe.port,
                    path,
                    every,
                    timeout: probe.timeout.unwrap_or(TIMEOUT),
                }))
            };
            let target = self
                .holds(probe.when.as_ref(), "probes")?
                .then(target)
                .transpose()?
                .flatten();
            self.operator.recall(self.key, |memory| match target {
                None => _ = memory.probes.remove(name),
                Some(target)
                    if memory
                        .probes
                        .get(name)
                        .is_none_or(|known| known.target != target) =>
                {
                    memory.probes.insert(
                        name.clone(),
                        Probing {
                            target,
                            serial: fastrand::u64(..),
                            result: Value::Null,
                        },
                    );
                    self.operator
                        .queue
                        .add(Work::Probe(self.key.clone(), name.clone()));
                }
                Some(_) => {}
            });
        }
        Ok(())
    }
}

impl Operator<'_> {
    pub async fn probe(&self, key: &ParentKey, name: &str) {
        let wanted = self.recall(key, |memory| {
            memory
                .probes
                .get(name)
                .map(|probing| (probing.target.clone(), probing.serial))
        });
        let Some((target, serial)) = wanted.flatten() else {
            return;
        };
        let at = Timestamp::now().as_second();
        let reply = timeout(target.timeout, fetch(&target, self.settings.probe_address)).await;
        let result = match reply.unwrap_or_else(|_| Err(anyhow!("no answer in time"))) {
            Ok(body) => json!({"ok": true, "at": at, "body": body, "error": null}),
            Err(error) => {
                json!({"ok": false, "at": at, "body": null, "error": format!("{error:#}")})
            }
        };
        self.recall(key, |memory| {
            if let Some(probing) = memory
                .probes
                .get_mut(name)
                .filter(|probing| probing.serial == serial)
            {
                probing.result = result;
                self.queue.add(Work::Pass(key.clone()));
                self.queue
                    .add_after(Work::Probe(key.clone(), name.to_owned()), target.every);
            }
        });
    }
}

/// The body of a successful reply, as JSON if it is that, and else as text.
async fn fetch(target: &Target, instead: Option<SocketAddr>) -> Result<Value> {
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
