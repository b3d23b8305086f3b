//! The record of one request to the API server.

use std::{
    fmt,
    time::{Duration, Instant},
};

use super::Effect;

#[derive(Clone, Debug)]
pub struct ApiRequest {
    pub method: String,
    pub path: String,
    pub query: String,
    pub accept: String,
    pub body: bytes::Bytes,
    pub started: Instant,
    /// The time until the answer's headers came, or for a write its whole body.
    pub duration: Option<Duration>,
    /// The server's status code, even if the reply was then lost, or else a fault's.
    pub status: Option<u16>,
    pub fault: Option<Effect>,
    /// The resourceVersion of the object that a write returned.
    pub resource_version: Option<u64>,
}

/// The object that a request is about.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::sandbox) struct RequestTarget {
    pub group: String,
    pub plural: String,
    pub namespace: Option<String>,
    pub name: String,
}

/// Stands for the name in a request about a whole collection, or with `generateName`.
const UNNAMED: &str = "*";

impl RequestTarget {
    /// Whether the request names no object: it is about a whole collection, or uses `generateName`.
    pub fn is_unnamed(&self) -> bool {
        self.name == UNNAMED
    }

    /// Whether the object is itself a Namespace.
    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.plural == "namespaces"
    }
}

impl fmt::Display for RequestTarget {
    /// As kubectl takes it, such as `configmaps/a -n shop`.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let resource = format!("{}.{}", self.plural, self.group);
        write!(f, "{}/{}", resource.trim_end_matches('.'), self.name)?;
        match &self.namespace {
            Some(namespace) => write!(f, " -n {namespace}"),
            None => Ok(()),
        }
    }
}

impl ApiRequest {
    /// Starts the record of a request that is yet to be sent.
    pub(in crate::sandbox) fn new(
        method: &http::Method,
        uri: &http::Uri,
        body: bytes::Bytes,
    ) -> Self {
        Self {
            method: method.to_string(),
            path: uri.path().into(),
            query: uri.query().unwrap_or_default().into(),
            accept: String::new(),
            body,
            started: Instant::now(),
            duration: None,
            status: None,
            fault: None,
            resource_version: None,
        }
    }

    /// Whether it asks for a lasting change. Dry runs and access reviews do not.
    pub fn is_write(&self) -> bool {
        let is_review = [
            "/apis/authorization.k8s.io/",
            "/apis/authentication.k8s.io/",
        ]
        .iter()
        .any(|prefix| self.path.starts_with(prefix));
        !matches!(self.method.as_str(), "GET" | "HEAD") && !is_review && !self.is_dry_run()
    }

    /// Whether it sets `dryRun`, in its query or in a deletion's body.
    pub fn is_dry_run(&self) -> bool {
        // A deletion carries its options in the body.
        self.parameter("dryRun").is_some()
            || (self.method == "DELETE" && self.json()["dryRun"][0].is_string())
    }

    /// Whether its query asks for a watch.
    pub fn is_watch(&self) -> bool {
        matches!(self.parameter("watch").as_deref(), Some("true" | "1"))
    }

    /// Whether its status is 2xx. False while there is no answer.
    pub fn succeeded(&self) -> bool {
        matches!(self.status, Some(200..300))
    }

    /// The first value of a query parameter, decoded.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.query.as_bytes());
        pairs
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The path of its target, without any subresource.
    pub(in crate::sandbox) fn path_of(&self, target: &RequestTarget) -> String {
        let mut depth = if target.group.is_empty() { 3 } else { 4 };
        if target.namespace.is_some() {
            depth += 2;
        }
        let mut segments: Vec<_> = self.path.split('/').take(depth + 2).collect();
        if segments.len() == depth + 1 {
            segments.push(&target.name);
        }
        segments.join("/")
    }

    /// The object that its path names, or for a creation its body. `None` for a path such as discovery's.
    pub(in crate::sandbox) fn target(&self) -> Option<RequestTarget> {
        let segments: Vec<_> = self.path.split('/').skip(1).collect();
        let (group, rest) = match &segments[..] {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => (None, rest),
            ["namespaces", namespace, rest @ ..] => (Some((*namespace).to_owned()), rest),
            _ => (None, rest),
        };
        let name = match rest.get(1) {
            Some(name) => form_urlencoded::parse(name.as_bytes())
                .next()?
                .0
                .into_owned(),
            None => self.json()["metadata"]["name"]
                .as_str()
                .unwrap_or(UNNAMED)
                .into(),
        };
        Some(RequestTarget {
            group: group.into(),
            plural: (*rest.first()?).into(),
            namespace,
            name,
        })
    }
}
