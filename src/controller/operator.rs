//! What all of a controller's work shares.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::{
    memory::Memories,
    metrics::Metrics,
    queue::{ParentKey, Queue, Work},
};
use crate::{
    charm::{Charm, Controller},
    cluster::{Cache, Cluster, Collection, Resource},
    engine::RemovalPolicy,
    render::{Inputs, Renderer},
    time::{Backoff, scaled},
};

/// How often to look for kinds that were not served before.
const REDISCOVERY: Duration = Duration::from_secs(30);

pub struct Operator<'a> {
    pub cluster: Cluster,
    pub cache: Arc<Cache>,
    pub renderer: Renderer<'a>,
    /// The application's own namespace.
    pub namespace: &'a str,
    pub policy: RemovalPolicy,
    pub settings: &'a Settings,
    pub controllers: Vec<Watched<'a>>,
    pub queue: Queue,
    pub memories: Memories,
    pub metrics: Arc<Metrics>,
}

/// A running controller.
pub struct Watched<'a> {
    pub spec: &'a Controller,
    pub resource: Resource,
    pub(super) parents: Collection,
}

impl<'a> Operator<'a> {
    /// An operator that watches nothing yet. Fails if the removal policy or the inputs are invalid.
    pub fn new(
        cluster: &Cluster,
        charm: &'a Charm,
        inputs: &'a Inputs,
        settings: &'a Settings,
        queue: Queue,
    ) -> Result<Self> {
        RemovalPolicy::check(&inputs.config)?;
        Ok(Self {
            cluster: cluster.clone(),
            cache: cluster.new_cache(&inputs.namespace),
            renderer: Renderer::new(charm, inputs)?,
            namespace: &inputs.namespace,
            policy: RemovalPolicy::from_config(&inputs.config).unwrap_or_default(),
            settings,
            controllers: Vec::new(),
            queue,
            memories: Memories::default(),
            metrics: Arc::new(Metrics::new(&charm.spec.controllers)),
        })
    }

    /// Waits for each parent kind to be served and listed. A CRD or a role may be a moment behind us.
    pub async fn watch_parents(&mut self) -> Result<()> {
        for spec in &self.renderer.charm.spec.controllers {
            let place = || format!("charm.yaml: `watch` of controller `{}`", spec.name);
            let scope = self.renderer.scope();
            if !self
                .renderer
                .holds_in(scope, spec.watch.when.as_ref())
                .with_context(place)?
            {
                continue;
            }
            let namespace = match &spec.watch.namespace {
                Some(name) => Some(self.renderer.text_in(scope, name).with_context(place)?),
                None => None,
            };
            let watched = self.watch(spec, namespace.as_deref()).await?;
            self.controllers.push(watched);
        }
        Ok(())
    }

    async fn watch(&self, spec: &'a Controller, namespace: Option<&str>) -> Result<Watched<'a>> {
        let watch = &spec.watch;
        let find_kind = async || {
            let discovery = self.cluster.rediscover().await?;
            let resource = discovery.resolve(&watch.api_version, &watch.kind).cloned();
            resource
                .with_context(|| format!("{} of {} is not served", watch.kind, watch.api_version))
        };
        let resource = persist(&spec.name, find_kind).await;
        ensure!(
            spec.components.is_none() || !resource.namespaced,
            "controller `{}`: only a cluster-scoped parent may have components",
            spec.name
        );
        let controller = self.controllers.len();
        let queue = self.queue.clone();
        let on_change = move |namespace: Option<&str>, name: &str| {
            queue.add(Work::Pass(ParentKey {
                controller,
                namespace: namespace.map(Into::into),
                name: name.into(),
            }));
        };
        let parents = self
            .cache
            .follow(&resource, namespace, &watch.selector, on_change);
        persist(&spec.name, async || Ok(parents.ready().await?)).await;
        Ok(Watched {
            spec,
            resource,
            parents,
        })
    }

    /// Forgets everything and queues a pass for every parent, as another process may have led meanwhile.
    pub fn start_afresh(&self) {
        self.memories.clear();
        self.metrics.set_leader(true);
        for (controller, watched) in self.controllers.iter().enumerate() {
            for (namespace, name) in watched.parents.keys() {
                self.queue.add(Work::Pass(ParentKey {
                    controller,
                    namespace,
                    name,
                }));
            }
        }
    }

    /// Polls discovery for good, and queues every parent when the kinds change: no watch tells of a new kind.
    pub async fn keep_discovering(&self) {
        let mut known = self.cluster.discovery().await.unwrap_or_default();
        loop {
            sleep(scaled(REDISCOVERY)).await;
            let Ok(discovery) = self.cluster.rediscover().await else {
                continue;
            };
            if !discovery.has_the_kinds_of(&known) {
                known = discovery;
                for key in self.memories.parents() {
                    self.queue.add(Work::Pass(key));
                }
            }
        }
    }
}

/// Tries until it succeeds, saying once for each reason why it has not.
async fn persist<T>(controller: &str, attempt: impl AsyncFn() -> Result<T>) -> T {
    let mut backoff = Backoff::from_millis(100, 3000);
    let mut last = String::new();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) if error.to_string() != last => {
                last = error.to_string();
                tracing::warn!("controller {controller} cannot start yet: {last}");
            }
            Err(_) => {}
        }
        backoff.sleep().await;
    }
}

pub struct Settings {
    /// Where to serve metrics and health.
    pub listen: SocketAddr,
    /// Where to send every probe, when Services cannot be reached by their names.
    pub probe_address: Option<SocketAddr>,
}
