//! Controller mode: a loop that runs the engine for each parent object, as soon as anything changes.

mod components;
mod events;
mod finalizer;
mod lease;
mod memory;
mod metrics;
mod outcome;
mod pass;
mod probe;
mod queue;
mod server;
mod status;

use std::{
    cell::RefCell,
    collections::HashMap,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use lease::Lease;
use memory::Memory;
use metrics::Metrics;
use queue::{ParentKey, Queue, Work};

use crate::{
    charm::{Charm, Controller},
    cluster::{Backoff, Cache, Cluster, Collection, Resource},
    engine::RemovalPolicy,
    render::{Inputs, Renderer},
};

/// How often to look for kinds that were not served before.
const REDISCOVERY: Duration = Duration::from_secs(30);

pub struct Settings {
    /// Where to serve metrics and health.
    pub listen: SocketAddr,
    /// Where to send every probe, when Services cannot be reached by their names.
    pub probe_address: Option<SocketAddr>,
}

/// A running controller.
struct Watched<'a> {
    spec: &'a Controller,
    resource: Resource,
    parents: Collection,
}

/// What all work shares. It lives on one thread.
struct Operator<'a> {
    cluster: Cluster,
    cache: Arc<Cache>,
    renderer: Renderer<'a>,
    inputs: &'a Inputs,
    policy: RemovalPolicy,
    settings: &'a Settings,
    controllers: Vec<Watched<'a>>,
    queue: Queue,
    memory: RefCell<HashMap<ParentKey, Memory>>,
    metrics: Arc<Metrics>,
}

/// Runs the charm's controllers until `stop`.
pub async fn operate(
    cluster: Cluster,
    charm: &Charm,
    inputs: &Inputs,
    settings: &Settings,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    ensure!(
        !charm.spec.controllers.is_empty(),
        "charm.yaml has no `controllers`"
    );
    RemovalPolicy::check(&inputs.config)?;
    let renderer = Renderer::new(charm, inputs)?;
    let (metrics, is_ready) = (
        Arc::new(Metrics::new(&charm.spec.controllers)),
        Arc::new(AtomicBool::new(false)),
    );
    server::start(settings.listen, metrics.clone(), is_ready.clone()).await?;
    let (queue, mut inbox) = Queue::new();
    let mut operator = Operator {
        cache: Cache::new(&cluster, &inputs.namespace),
        cluster: cluster.clone(),
        renderer,
        inputs,
        policy: RemovalPolicy::from_config(&inputs.config).unwrap_or_default(),
        settings,
        controllers: Vec::new(),
        queue,
        memory: RefCell::default(),
        metrics,
    };
    let mut lease = Lease::new(&cluster, &inputs.namespace, &inputs.app);

    let run = async {
        operator.watch_parents().await?;
        is_ready.store(true, Ordering::Relaxed);
        loop {
            // Whoever stands by only has to keep its queue from growing.
            tokio::select! {
                () = lease.acquire() => {}
                () = inbox.discard() => {}
            }
            tracing::info!("leading");
            operator.start_afresh();
            tokio::select! {
                () = lease.hold() => tracing::warn!("lost the lease; standing by"),
                () = inbox.serve(&operator) => {}
                () = operator.keep_discovering() => {}
            }
            operator.metrics.set_leader(false);
        }
    };
    // Every write is safe to cut short, so stopping is just dropping the work.
    let outcome = tokio::select! {
        failure = run => failure,
        () = pin!(stop) => Ok(()),
    };
    lease.release().await;
    outcome
}

impl<'a> Operator<'a> {
    /// Waits for each parent kind to be served and listed. A CRD or a role may be a moment behind us.
    async fn watch_parents(&mut self) -> Result<()> {
        for spec in &self.renderer.charm.spec.controllers {
            let place = || format!("charm.yaml: `watch` of controller `{}`", spec.name);
            if !self
                .renderer
                .holds_in(self.renderer.scope(), spec.watch.when.as_ref())
                .with_context(place)?
            {
                continue;
            }
            let namespace = spec
                .watch
                .namespace
                .as_ref()
                .map(|name| self.renderer.text_in(self.renderer.scope(), name));
            let namespace = namespace.transpose().with_context(place)?;
            let resource = persist(&spec.name, async || {
                let discovery = self.cluster.rediscover().await?;
                let resource = discovery
                    .resolve(&spec.watch.api_version, &spec.watch.kind)
                    .cloned();
                resource.with_context(|| {
                    format!(
                        "{} of {} is not served",
                        spec.watch.kind, spec.watch.api_version
                    )
                })
            });
            let resource = resource.await;
            ensure!(
                spec.components.is_none() || !resource.namespaced,
                "controller `{}`: only a cluster-scoped parent may have components",
                spec.name
            );
            let (controller, queue) = (self.controllers.len(), self.queue.clone());
            let parents = self.cache.follow(
                &resource,
                namespace.as_deref(),
                &spec.watch.selector,
                move |namespace, name| {
                    queue.add(Work::Pass(ParentKey {
                        controller,
                        namespace: namespace.map(Into::into),
                        name: name.into(),
                    }));
                },
            );
            persist(&spec.name, async || Ok(parents.ready().await?)).await;
            self.controllers.push(Watched {
                spec,
                resource,
                parents,
            });
        }
        Ok(())
    }

    /// Another process may have led meanwhile, so nothing that we remember counts.
    fn start_afresh(&self) {
        self.memory.borrow_mut().clear();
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

    /// No watch can tell of the objects of a kind that was not served, so every parent gets a pass.
    async fn keep_discovering(&self) {
        let mut known = self
            .cluster
            .discovery()
            .await
            .ok()
            .map(|discovery| discovery.stored_kinds().count());
        loop {
            sleep(crate::cluster::scaled(REDISCOVERY)).await;
            let Ok(kinds) = self
                .cluster
                .rediscover()
                .await
                .map(|discovery| discovery.stored_kinds().count())
            else {
                continue;
            };
            if known.replace(kinds) != Some(kinds) {
                self.memory
                    .borrow()
                    .keys()
                    .for_each(|key| self.queue.add(Work::Pass(key.clone())));
            }
        }
    }
}

/// Tries until it succeeds, saying once for each reason why it has not.
async fn persist<T>(controller: &str, attempt: impl AsyncFn() -> Result<T>) -> T {
    let (mut backoff, mut last) = (Backoff::from_millis(100, 3000), String::new());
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
