//! The Kubernetes API: connecting, discovery, deadlines, retries and error classes.
//!
//! A [`Cluster`] gives an [`Api`] for a kind, whose verbs go through `transport`. A failure comes back
//! as an [`Error`] with a [`Class`], which goes by the server's words and not by its code alone.
//!
//! Every request has a deadline and is safe to repeat. Every read is consistent, but for
//! [`Api::get_cached`] and for [`Cluster::find`] in a controller; no deletion may rest on those.

mod api;
mod cache;
mod clock;
mod concurrency;
mod connect;
mod discovery;
mod error;
mod exec;
pub mod kinds;
mod live;
mod patience;
mod transport;
mod watch;

use std::sync::{Arc, atomic::AtomicU32};

pub use api::{Api, ApplyOptions, ApplyReply, Page, Query, View};
pub use cache::{Cache, Collection, Pick, Subscriber};
pub use clock::server_time;
pub use concurrency::{concurrently, concurrently_up_to};
pub use connect::{Access, pods_namespace};
pub use discovery::{Discovery, Resource};
pub use error::{Class, Error, Result, manager_named_by};
use http::Method;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
pub use kinds::{GroupKind, group_of, version_of};
pub use live::{FieldsEntry, Live, Metadata};
pub use patience::{Backoff, scaled};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};
use transport::Request;
pub use watch::Change;

/// A connection to an API server. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    /// What a person knows it by: the kubeconfig's context, or else its address.
    pub name: Arc<str>,
    pub address: Arc<str>,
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
        if let Some(discovery) = &*known {
            return Ok(discovery.clone());
        }
        let discovery = Arc::new(Discovery::read(self, None).await?);
        *known = Some(discovery.clone());
        Ok(discovery)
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

    /// The same for one of the [`kinds`] that every server has.
    pub fn api_of(&self, kind: GroupKind, namespace: Option<&str>) -> Api {
        self.api(&kinds::resource(kind), namespace)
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
