//! The Kubernetes API: connecting, discovery, deadlines, retries and error classes.

mod api;
mod cache;
mod connect;
mod discovery;
mod error;
mod live;
mod patience;
mod transport;
mod watch;

use std::sync::{Arc, atomic::AtomicU32};

use http::Method;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

pub use api::{Api, ApplyOptions, Page, Query, View};
pub use cache::{Cache, Collection, Pick, Subscriber};
pub use discovery::{Discovery, Resource};
pub use error::{Class, Error, Result};
pub use live::{FieldsEntry, Live, Metadata};
pub use patience::{Backoff, scaled};
use transport::Request;
pub use watch::Change;

/// How many requests a run has in flight at most.
pub const CONCURRENCY: usize = 16;

/// A connection to an API server. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    discovery: Arc<Mutex<Option<Arc<Discovery>>>>,
    /// Requests that gave up since the server last answered properly.
    strikes: Arc<AtomicU32>,
    deadline: Option<Instant>,
    reader: Option<(Arc<Cache>, Subscriber)>,
}

impl Cluster {
    /// The same connection, on which no request outlives `deadline`.
    pub fn until(&self, deadline: Option<Instant>) -> Self {
        Self {
            deadline,
            ..self.clone()
        }
    }

    /// The kinds that the server serves, read once.
    pub async fn discovery(&self) -> Result<Arc<Discovery>> {
        let mut known = self.discovery.lock().await;
        match &*known {
            Some(discovery) => Ok(discovery.clone()),
            None => Ok(known
                .insert(Arc::new(Discovery::read(self, None).await?))
                .clone()),
        }
    }

    /// The kinds that the server serves now.
    pub async fn rediscover(&self) -> Result<Arc<Discovery>> {
        let earlier = self.discovery.lock().await.clone();
        let fresh = Arc::new(Discovery::read(self, earlier.as_deref()).await?);
        *self.discovery.lock().await = Some(fresh.clone());
        Ok(fresh)
    }

    /// The objects of one kind, in a namespace or else in all.
    pub fn api(&self, resource: &Resource, namespace: Option<&str>) -> Api {
        Api::new(self.clone(), resource, namespace)
    }

    /// Whether these credentials may do everything, as those of a trusted charm may.
    pub async fn is_all_allowed(&self) -> Result<bool> {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {"group": "*", "resource": "*", "verb": "*"}},
        });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".to_owned();
        let reply = self
            .send(&Request::new(Method::POST, path).body("application/json", &review))
            .await?;
        Ok(reply.json::<Value>()?["status"]["allowed"] == true)
    }
}
