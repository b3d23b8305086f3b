//! Shared caches of live objects, kept current by watches, for a process that runs for long.
//!
//! A cache starts with the first read that needs it. It is narrowed to the label keys of that read's
//! selector, so that `app=a` and `app=b` share one that holds only objects labelled `app`.

mod selector;
mod watch_cache;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use selector::Selector;
use watch_cache::Shelf;

use super::{Cluster, Live, Query, Resource, Result, View};

/// Past this many caches, reads go to the server. Selectors could come from tenants.
const MOST_SHELVES: usize = 128;

/// Called when something that was read for it changes. It is then forgotten until it reads again.
pub type Subscriber = Arc<dyn Fn() + Send + Sync>;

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
}

impl Pick<'_> {
    fn query(self) -> Query {
        match self {
            Self::Named(_) => Query::default(),
            Self::Labelled(labels) => Query::labels(labels),
            Self::Narrowed { labels, fields } => Query {
                labels: labels.into(),
                fields: fields.into(),
            },
        }
    }
}

pub struct Cache {
    cluster: Cluster,
    /// Reads in this namespace get a cache of just that namespace, which needs no cluster-wide rights.
    home: String,
    shelves: Mutex<HashMap<ShelfKey, Arc<Shelf>>>,
}

/// A kind, a namespace or all, and the selectors.
type ShelfKey = (Resource, Option<String>, Query);

/// The parents of a controller.
pub struct Collection(Arc<Shelf>);

impl Collection {
    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<Live> {
        self.0.named(namespace, name, None).pop()
    }

    /// Every object's namespace and name.
    pub fn keys(&self) -> Vec<(Option<String>, String)> {
        self.0.keys()
    }

    pub async fn ready(&self) -> Result<()> {
        self.0.ready().await
    }
}

impl Cache {
    pub fn new(cluster: &Cluster, home: &str) -> Arc<Self> {
        Arc::new(Self {
            cluster: cluster.clone(),
            home: home.to_owned(),
            shelves: Mutex::default(),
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
        let shelf = self.shelf((
            resource.clone(),
            namespace.map(str::to_owned),
            Query::labels(selector),
        ));
        shelf.follow(Box::new(on_change));
        Collection(shelf)
    }

    fn shelves(&self) -> std::sync::MutexGuard<'_, HashMap<ShelfKey, Arc<Shelf>>> {
        self.shelves.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn shelf(&self, key: ShelfKey) -> Arc<Shelf> {
        self.shelves()
            .entry(key)
            .or_insert_with_key(|key| Shelf::start(&self.cluster, key))
            .clone()
    }

    /// `None` if no cache can answer.
    async fn read(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        pick: Pick<'_>,
        subscriber: &Subscriber,
    ) -> Option<Result<Vec<Live>>> {
        let Query { labels, fields } = pick.query();
        let selector = Selector::parse(&labels)?;
        let key = (
            resource.clone(),
            namespace
                .filter(|name| *name == self.home)
                .map(str::to_owned),
            Query {
                labels: selector.required_keys(),
                fields,
            },
        );
        let is_full = {
            let shelves = self.shelves();
            shelves.len() >= MOST_SHELVES && !shelves.contains_key(&key)
        };
        let shelf = (!is_full).then(|| self.shelf(key))?;
        Some(shelf.ready().await.map(|()| match pick {
            Pick::Named(name) => shelf.named(namespace, name, Some(subscriber)),
            _ => shelf.labelled(namespace, &selector, subscriber),
        }))
    }
}

impl Cluster {
    /// The same connection, on which [`Cluster::find`] uses `cache` and tells `subscriber` of changes.
    pub fn through(&self, cache: &Arc<Cache>, subscriber: &Subscriber) -> Self {
        Self {
            reader: Some((cache.clone(), subscriber.clone())),
            ..self.clone()
        }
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
            Pick::Named(name) => api.get(name).await.map(Vec::from_iter),
            _ => api.list(&pick.query()).await,
        }
    }

    /// Puts a whole object that we have just written into the cache, ahead of its watch.
    pub fn remember(&self, group_kind: (&str, &str), live: &Live) {
        let Some((cache, _)) = &self.reader else {
            return;
        };
        // Only the server can tell whether an object matches a field selector.
        for ((resource, ..), shelf) in cache
            .shelves()
            .iter()
            .filter(|((.., query), _)| query.fields.is_empty())
        {
            let version = live["apiVersion"]
                .as_str()
                .and_then(|version| version.rsplit('/').next());
            if (&*resource.group, &*resource.kind) == group_kind
                && version == Some(&resource.version)
            {
                shelf.remember(live);
            }
        }
    }
}
