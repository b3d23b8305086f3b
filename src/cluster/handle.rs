//! A cluster as the rest of kubecharm uses it: the way to its kinds and their objects.

use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

use super::{
    Live, Login, Query, View,
    api::Api,
    cache::{Cache, Pick, Subscriber},
    discovery::Discovery,
    error::Result,
    kinds,
    kinds::{GroupKind, Resource},
    transport::{Connection, Request},
};

/// A connection to an API server. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    pub(super) connection: Connection,
    /// What a person knows it by: the kubeconfig's context, or else its address.
    pub name: Arc<str>,
    pub address: Arc<str>,
    pub login: Arc<Login>,
    pub(super) discovery: Arc<Mutex<Option<Arc<Discovery>>>>,
    pub(super) reader: Option<(Arc<Cache>, Subscriber)>,
}

impl Cluster {
    /// The same connection, on which no request outlives `deadline`.
    pub fn until(&self, deadline: Option<Instant>) -> Self {
        let mut cluster = self.clone();
        cluster.connection.deadline = deadline;
        cluster
    }

    /// The kinds that the server serves, read once.
    pub async fn discovery(&self) -> Result<Arc<Discovery>> {
        let mut known = self.discovery.lock().await;
        if let Some(discovery) = &*known {
            return Ok(discovery.clone());
        }
        let discovery = Arc::new(Discovery::read(&self.connection, None).await?);
        *known = Some(discovery.clone());
        Ok(discovery)
    }

    /// The kinds that the server serves now.
    pub async fn rediscover(&self) -> Result<Arc<Discovery>> {
        let earlier = self.discovery.lock().await.clone();
        let fresh = Arc::new(Discovery::read(&self.connection, earlier.as_deref()).await?);
        *self.discovery.lock().await = Some(fresh.clone());
        Ok(fresh)
    }

    /// The version of Kubernetes, such as `v1.34.1`.
    pub async fn version(&self) -> Result<String> {
        let request = Request::new(Method::GET, "/version".to_owned());
        let reply: Value = self.connection.send(&request).await?.json()?;
        Ok(reply["gitVersion"].as_str().unwrap_or_default().to_owned())
    }

    /// The objects of one kind, in a namespace or else in all.
    pub fn api(&self, resource: &Resource, namespace: Option<&str>) -> Api {
        Api::new(self.connection.clone(), resource, namespace)
    }

    /// The objects of one of the [`kinds`] that every server has, without waiting for discovery.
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
            .connection
            .send(&Request::new(Method::POST, path).body("application/json", &review))
            .await?;
        Ok(reply.json::<Value>()?["status"]["allowed"] == true)
    }

    /// An empty cache. Reads in the namespace `home` need no rights outside it.
    pub fn new_cache(&self, home: &str) -> Arc<Cache> {
        Cache::new(&self.connection, home)
    }

    /// The same connection, on which [`Cluster::find`] uses `cache` and tells `subscriber` of changes.
    pub fn through(&self, cache: &Arc<Cache>, subscriber: &Subscriber) -> Self {
        Self {
            reader: Some((cache.clone(), subscriber.clone())),
            ..self.clone()
        }
    }

    /// Whether [`Cluster::find`] has a cache of our own to read from.
    pub fn has_cache(&self) -> bool {
        self.reader.is_some()
    }

    /// Whole objects, from the cache if there is one. No deletion may rest on this.
    pub async fn find(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        pick: Pick<'_>,
    ) -> Result<Vec<Live>> {
        let namespace = namespace.filter(|_| resource.namespaced);
        if let Some((cache, subscriber)) = &self.reader
            && let Some(found) = cache.read(resource, namespace, pick, subscriber).await
        {
            return found;
        }
        let api = self.api(resource, namespace).view(View::Whole);
        match pick {
            Pick::Named(name) if resource.namespaced && namespace.is_none() => {
                api.list(&Query::named(name)).await
            }
            Pick::Named(name) => api.get(name).await.map(Vec::from_iter),
            Pick::About { name, fields } => {
                let fields = format!("involvedObject.name={name},{fields}");
                api.list(&Query::fields(fields.trim_end_matches(','))).await
            }
            _ => api.list(&pick.query()).await,
        }
    }

    /// Puts a whole object that we have just written into the cache, ahead of its watch.
    pub fn remember(&self, group_kind: GroupKind, live: &Live) {
        if let Some((cache, _)) = &self.reader {
            cache.remember(group_kind, live);
        }
    }
}
