//! One request, with a deadline, retried while the server is unavailable.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode, header};
use kube::client::Body;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Class, Error, Result, clock};
use crate::time::{Backoff, scaled};

const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// An admission webhook may take 30 seconds, and the server's own error says more than ours.
const WRITE_TIMEOUT: Duration = Duration::from_secs(35);
const RETRY_WINDOW: Duration = Duration::from_secs(12);

pub struct Request {
    method: Method,
    path: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
}

impl Request {
    /// A request without a body that accepts JSON. `path` includes the query.
    pub fn new(method: Method, path: String) -> Self {
        Self {
            method,
            path,
            accept: "application/json",
            body: None,
        }
    }

    /// Sets the `Accept` header.
    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// Sets the body, as JSON escaped for YAML: the server reads an apply so, and would alter some characters.
    pub fn body(self, content_type: &'static str, body: &serde_json::Value) -> Self {
        Self {
            body: Some((content_type, crate::yaml::to_flow(body).into())),
            ..self
        }
    }
}

pub struct Reply {
    pub status: StatusCode,
    /// What the server warns of, such as a deprecated version.
    pub warnings: Vec<String>,
    body: Bytes,
}

impl Reply {
    /// The body as text, with invalid UTF-8 replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Decodes the body. A malformed one counts as the server being unavailable.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // Only the position: serde's message could quote a Secret.
        crate::json::decode(&self.body).map_err(|error| {
            Error::unavailable(format!("its reply is malformed at byte {}", error.column()))
        })
    }
}

/// The way to an API server. Clones share it.
#[derive(Clone)]
pub(super) struct Connection {
    pub client: kube::Client,
    /// Requests that gave up since the server last answered properly.
    pub strikes: Arc<AtomicU32>,
    /// No request outlives this.
    pub deadline: Option<Instant>,
}

impl Connection {
    /// Sends `request`, retrying through a short outage. Ours are safe to repeat, even after success.
    pub(super) async fn send(&self, request: &Request) -> Result<Reply> {
        // Once one request has waited out an outage, the rest of the run should not do so again.
        let is_patient = self.strikes.load(Ordering::Relaxed) == 0;
        let mut give_up = None;
        let mut backoff = Backoff::from_millis(50, 2000);
        loop {
            let error = match self.attempt(request).await {
                Err(error) if error.class == Class::Unavailable => error,
                answer => {
                    self.strikes.store(0, Ordering::Relaxed);
                    return answer;
                }
            };
            let pause = error.retry_after.unwrap_or_else(|| backoff.pause());
            if !is_patient
                || Instant::now() + pause
                    > *give_up.get_or_insert_with(|| self.within(RETRY_WINDOW))
            {
                self.strikes.fetch_add(1, Ordering::Relaxed);
                return Err(error);
            }
            tracing::debug!(
                "{} {}: retrying in {pause:.0?}",
                request.method,
                request.path
            );
            sleep(pause).await;
        }
    }

    /// Sends `request` once and reads the whole reply, within the time limit of a read or a write.
    pub(super) async fn attempt(&self, request: &Request) -> Result<Reply> {
        let exchange = async {
            let (head, body) = self.open(request).await?.into_parts();
            Ok(Reply {
                status: head.status,
                warnings: warnings_in(&head.headers),
                body: body.collect_bytes().await?,
            })
        };
        let limit = if request.method == Method::GET {
            READ_TIMEOUT
        } else {
            WRITE_TIMEOUT
        };
        timeout_at(self.within(limit), exchange)
            .await
            .unwrap_or_else(|_| Err(Error::unavailable("no answer in time")))
    }

    /// Sends `request` once, and returns a successful reply with its body unread.
    pub(super) async fn open(&self, request: &Request) -> Result<Response<Body>> {
        let head = http::Request::builder()
            .method(&request.method)
            .uri(&request.path)
            .header(header::ACCEPT, request.accept)
            .header(
                header::USER_AGENT,
                concat!("kubecharm/", env!("CARGO_PKG_VERSION")),
            );
        let built = match &request.body {
            Some((content_type, body)) => head
                .header(header::CONTENT_TYPE, *content_type)
                .body(body.clone().into()),
            None => head.body(Body::empty()),
        };
        let response = self
            .client
            .send(built.map_err(|error| Error::new(Class::Invalid, error))?)
            .await?;
        tracing::debug!(
            "{} {}: {}",
            request.method,
            request.path,
            response.status().as_u16()
        );
        clock::set_by(response.headers());
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let mut error = Error::from_reply(head.status.as_u16(), &body.collect_bytes().await?);
        let seconds = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse::<u16>().ok());
        error.retry_after = seconds
            .filter(|seconds| *seconds > 0)
            .map(|seconds| Duration::from_secs(seconds.into()));
        Err(error)
    }

    /// When `limit`, scaled, runs out from now, or the connection's deadline if that is sooner.
    pub(super) fn within(&self, limit: Duration) -> Instant {
        let own = Instant::now() + scaled(limit);
        self.deadline.map_or(own, |deadline| deadline.min(own))
    }
}

/// Each is written `299 - "text"`.
fn warnings_in(headers: &HeaderMap) -> Vec<String> {
    let mut warnings = Vec::new();
    for value in headers.get_all(header::WARNING) {
        let value = String::from_utf8_lossy(value.as_bytes());
        let quoted = value.trim_start_matches("299 - ");
        warnings.push(serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned()));
    }
    warnings
}
