//! Watches that note when things happen. Polling a thousand objects would load the server.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use crate::table::Sample;

const PATIENCE: Duration = Duration::from_secs(300);

/// Since when something has held, by the name of its notebook.
pub type Times = HashMap<String, Instant>;

#[derive(Default)]
pub struct Seen {
    listed_kinds: usize,
    stateful_sets: Times,
    pub services: Times,
    pub ready_stateful_sets: Times,
    pub ready_notebooks: Times,
}

impl Seen {
    fn note(&mut self, kind: &str, object: &DynamicObject, exists: bool) {
        let set = |times: &mut Times, holds: bool| {
            let name = object.metadata.name.clone().unwrap_or_default();
            if holds {
                times.entry(name).or_insert_with(Instant::now);
            } else {
                times.remove(&name);
            }
        };
        let status = &object.data["status"];
        let is_ready = exists && status["readyReplicas"] == 1;
        match kind {
            "Service" => set(&mut self.services, exists),
            "StatefulSet" => {
                set(&mut self.stateful_sets, exists);
                set(&mut self.ready_stateful_sets, is_ready);
            }
            _ => set(
                &mut self.ready_notebooks,
                is_ready && status["conditions"][0]["type"] == "Running",
            ),
        }
    }
}

pub struct Observer {
    size: usize,
    seen: watch::Receiver<Seen>,
    _watches: JoinSet<()>,
}

impl Observer {
    pub async fn start(client: Client, size: usize) -> Result<Self> {
        let ((sender, seen), mut watches) = (watch::channel(Seen::default()), JoinSet::new());
        let kinds = [
            ("", "Service"),
            ("apps", "StatefulSet"),
            ("kubeflow.org", "Notebook"),
        ];
        for (group, kind) in kinds {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
            let (api, sender) = (
                Api::<DynamicObject>::all_with(client.clone(), &resource),
                sender.clone(),
            );
            let config = watcher::Config::default().fields("metadata.namespace!=default");
            watches.spawn(
                watcher::watcher(api, config)
                    .default_backoff()
                    .for_each(move |event| {
                        sender.send_modify(|seen| match event {
                            Ok(Event::Apply(object) | Event::InitApply(object)) => {
                                seen.note(kind, &object, true)
                            }
                            Ok(Event::Delete(object)) => seen.note(kind, &object, false),
                            Ok(Event::InitDone) => seen.listed_kinds += 1,
                            Ok(Event::Init) => {}
                            Err(error) => eprintln!(
                                "warning: the watch of {kind} failed, so times may be late: {error}"
                            ),
                        });
                        async {}
                    }),
            );
        }
        let observer = Self {
            size,
            seen,
            _watches: watches,
        };
        observer
            .until(|seen| (seen.listed_kinds >= kinds.len()).then_some(()))
            .await?;
        Ok(observer)
    }

    pub async fn until<T>(&self, found: impl Fn(&Seen) -> Option<T>) -> Result<T> {
        let mut seen = self.seen.clone();
        let seen = timeout(PATIENCE, seen.wait_for(|seen| found(seen).is_some())).await;
        found(&*seen.context("the cluster did not converge")??).context("the cluster changed again")
    }

    /// Waits until every child exists, and `ready` has every notebook.
    pub async fn convergence(&self, start: Instant, ready: fn(&Seen) -> &Times) -> Result<Sample> {
        self.until(|seen| {
            let is_complete = |times: &&Times| times.len() == self.size;
            [&seen.stateful_sets, &seen.services, ready(seen)]
                .iter()
                .all(is_complete)
                .then(|| {
                    let children = || {
                        seen.stateful_sets
                            .values()
                            .chain(seen.services.values())
                            .map(|at| *at - start)
                    };
                    let ready = ready(seen).values().map(|at| *at - start).max();
                    Sample {
                        first_child: children().min(),
                        children: children().max(),
                        ready,
                        ..Sample::default()
                    }
                })
        })
        .await
    }
}
