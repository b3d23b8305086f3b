//! Shared caches of live objects, kept current by watches, for a process that runs for long.
//!
//! A cache starts with the first read that needs it. It is narrowed to the label keys of that read's
//! selector, so that `app=a` and `app=b` share one that holds only objects labelled `app`.
//!
//! Whoever reads through a cache is told of the next change to what they read. A cache may lag, but
//! never goes back behind a write of our own.

mod selector;
mod stored;
mod watch_cache;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use selector::Selector;
pub use watch_cache::Subscriber;
use watch_cache::{WatchCache, Watched};

use super::{GroupKind, Live, Query, Resource, Result, transport::Connection, version_of};

/// Past this many caches, reads go to the server. Selectors could come from tenants.
const MOST_WATCHES: usize = 128;

/// Which objects of a kind to read.
#[derive(Clone, Copy)]
pub enum Pick<'a> {
    Named(&'a str),
    /// A label selector, which may be empty.
    Labelled(&'a str),
    /// With a field selector too. Each different one costs a watch.
    Narrowed {
        labels: &'a str,
        fields: &'a str,
    },
    /// The events about objects of this name. All with the same `fields` share a watch.
    About {
        name: &'a str,
        fields: &'a str,
    },
}

impl Pick<'_> {
    /// The selectors to list or watch by. A name gives none, so the caller has to pick it out.
    pub(super) fn query(self) -> Query {
        match self {
            Self::Named(_) => Query::default(),
            Self::Labelled(labels) => Query::labels(labels),
            Self::About { fields, .. } => Query::fields(fields),
            Self::Narrowed { labels, fields } => Query {
                labels: labels.into(),
                fields: fields.into(),
            },
        }
    }
}

pub struct Cache {
    connection: Connection,
    /// Reads in this namespace get a cache of just that namespace, which needs no cluster-wide rights.
    home: String,
    watches: Mutex<HashMap<Watched, Arc<WatchCache>>>,
}

/// The parents of a controller.
pub struct Collection(Arc<WatchCache>);

impl Collection {
    /// Decodes the cached object, without a request. `None` if the cache lacks it.
    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<Live> {
        self.0.stored(namespace, name)?.live()
    }

    /// The size of an object, which costs no decoding. One that is gone has none.
    pub fn bytes_of(&self, namespace: Option<&str>, name: &str) -> usize {
        let stored = self.0.stored(namespace, name);
        stored.map_or(0, |stored| stored.bytes())
    }

    /// How many objects there are.
    pub fn count(&self) -> usize {
        self.0.count()
    }

    /// Every object's namespace and name.
    pub fn keys(&self) -> Vec<(Option<String>, String)> {
        self.0.keys()
    }

    /// Waits up to 30 seconds for the first list, and fails if that has not succeeded.
    pub async fn ready(&self) -> Result<()> {
        self.0.ready().await
    }
}

impl Cache {
    /// A cache with no watches yet.
    pub(super) fn new(connection: &Connection, home: &str) -> Arc<Self> {
        Arc::new(Self {
            connection: connection.clone(),
            home: home.to_owned(),
            watches: Mutex::default(),
        })
    }

    /// Watches a kind, and calls `on_change` with the namespace and name of whatever changes.
    pub fn follow(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        selector: &str,
        on_change: impl Fn(Option<&str>, &str) + Send + Sync + 'static,
    ) -> Collection {
        let watch_cache = self.watch_cache(Watched {
            resource: resource.clone(),
            namespace: namespace.map(str::to_owned),
            query: Query::labels(selector),
        });
        watch_cache.follow(Box::new(on_change));
        Collection(watch_cache)
    }

    fn watches(&self) -> std::sync::MutexGuard<'_, HashMap<Watched, Arc<WatchCache>>> {
        self.watches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch_cache(&self, key: Watched) -> Arc<WatchCache> {
        self.watches()
            .entry(key)
            .or_insert_with_key(|key| WatchCache::start(&self.connection, key))
            .clone()
    }

    /// Reads through a cache, starting its watch if need be. `None` if no cache can answer.
    pub(super) async fn read(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        pick: Pick<'_>,
        subscriber: &Subscriber,
    ) -> Option<Result<Vec<Live>>> {
        let Query { labels, fields } = pick.query();
        let selector = Selector::parse(&labels)?;
        let is_at_home = namespace == Some(&self.home);
        let key = Watched {
            resource: resource.clone(),
            namespace: is_at_home.then(|| self.home.clone()),
            query: Query {
                labels: selector.required_keys(),
                fields,
            },
        };
        if !self.has_room_for(&key) {
            return None;
        }
        let watch_cache = self.watch_cache(key);
        if let Err(error) = watch_cache.ready().await {
            return Some(Err(error));
        }
        Some(match pick {
            Pick::Named(name) => watch_cache.named(namespace, name, subscriber),
            Pick::About { name, .. } => watch_cache.about(namespace, name, subscriber),
            _ => watch_cache.labelled(namespace, &selector, subscriber),
        })
    }

    /// Puts an object into each cache that may hold it.
    pub(super) fn remember(&self, group_kind: GroupKind, live: &Live) {
        let version = version_of(live["apiVersion"].as_str().unwrap_or_default());
        for (watched, watch_cache) in self.watches().iter() {
            let resource = &watched.resource;
            let is_of_kind = resource.group_kind() == group_kind && resource.version == version;
            // Only the server can tell whether an object matches a field selector.
            if is_of_kind && watched.query.fields.is_empty() {
                watch_cache.remember(live);
            }
        }
    }

    fn has_room_for(&self, key: &Watched) -> bool {
        let watches = self.watches();
        watches.len() < MOST_WATCHES || watches.contains_key(key)
    }
}
