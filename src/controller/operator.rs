//! What all of a controller's work shares.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep};

use super::{
    Settings, components,
    memory::Memories,
    metrics::Metrics,
    pass::Pass,
    probes,
    queue::{ParentKey, Queue, Work},
    threads,
};
use crate::{
    charm::{Charm, Controller},
    cluster::{Backoff, Cache, Cluster, Collection, Resource, scaled},
    engine::{Problem, RemovalPolicy},
    redact,
    render::{Inputs, Renderer},
};

/// How often to look for kinds that were not served before.
const REDISCOVERY: Duration = Duration::from_secs(30);
/// A parent is heavy if it is larger than this, or if its last pass used more of the processor.
const HEAVY_BYTES: usize = 32 << 10;
const HEAVY_WORK: Duration = Duration::from_millis(250);

pub struct Operator<'a> {
    pub cluster: Cluster,
    pub cache: Arc<Cache>,
    pub renderer: Renderer<'a>,
    /// The application's own.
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
    parents: Collection,
}

impl<'a> Operator<'a> {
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
            cache: Cache::new(cluster, &inputs.namespace),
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

    /// Another process may have led meanwhile, so nothing that we remember counts.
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

    /// No watch can tell of the objects of a kind that was not served, so every parent gets a pass.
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

    pub async fn work(&'static self, work: &Work) {
        match work {
            Work::Pass(parent) if self.is_heavy(parent) => {
                self.queue.add(Work::HeavyPass(parent.clone()));
            }
            Work::Pass(parent) => {
                self.pass_aside(parent.clone()).await;
            }
            Work::HeavyPass(parent) => {
                let used = self.pass_aside(parent.clone()).await;
                // With this rest, a namespace's heavy parents get half a processor at most.
                sleep(used).await;
            }
            Work::Probe(parent, name) => probes::run(self, parent, name).await,
            Work::Component(parent, component) => {
                redact::apart(components::run(self, parent, component)).await
            }
        }
    }

    fn is_heavy(&self, key: &ParentKey) -> bool {
        let parents = &self.controllers[key.controller].parents;
        parents.bytes_of(key.namespace.as_deref(), &key.name) > HEAVY_BYTES
            || self.memories.recall(key, |memory| memory.is_heavy) == Some(true)
    }

    /// Returns the processor time that it used.
    async fn pass_aside(&'static self, key: ParentKey) -> Duration {
        let pass = threads::aside(async move || {
            let start = threads::processor_time();
            redact::apart(self.pass(&key)).await;
            let used = threads::processor_time().saturating_sub(start);
            self.memories
                .recall(&key, |memory| memory.is_heavy = used > HEAVY_WORK);
            used
        });
        pass.await.unwrap_or_default()
    }

    async fn pass(&self, key: &ParentKey) {
        let start = Instant::now();
        let watched = &self.controllers[key.controller];
        let Some(parent) = watched.parents.get(key.namespace.as_deref(), &key.name) else {
            self.memories.forget(key);
            self.metrics.forget(key);
            return;
        };
        self.memories.meet(key, &parent.metadata, &self.queue);
        if let Some(Some(pause)) = self.memories.recall(key, |memory| memory.throttle.pause()) {
            self.queue.add_after(Work::Pass(key.clone()), pause);
            return;
        }
        let problem = match Pass::new(self, key, parent).await {
            Ok(pass) => pass.run().await.err(),
            Err(problem) => Some(problem),
        };

        self.metrics
            .count_pass(&watched.spec.name, problem.as_ref(), start.elapsed());
        if let Some(problem) = &problem {
            log_problem(&watched.resource, key, problem);
        }
        let has_raced = problem.as_ref().is_some_and(Problem::is_race);
        let fixed_pause = if has_raced { None } else { watched.spec.retry };
        let retry = self.memories.recall(key, |memory| {
            memory.retries.next(problem.is_some(), fixed_pause)
        });
        if let Some(Some(pause)) = retry {
            self.queue.add_after(Work::Pass(key.clone()), pause);
        }
    }
}

fn log_problem(resource: &Resource, key: &ParentKey, problem: &Problem) {
    let namespace = key.namespace.as_deref().unwrap_or_default();
    let line = format!("{} {namespace}/{}: {problem}", resource.kind, key.name);
    if problem.needs_a_person() || problem.is_the_servers() {
        tracing::warn!("{line}");
    } else {
        tracing::debug!("{line}");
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
