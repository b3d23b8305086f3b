//! One cache: the objects of one watch, and who wants to hear of their changes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    api::{ApiResource, GroupVersionKind},
    runtime::watcher::{self, Event, watcher},
};
use tokio::sync::watch;

use super::{
    Selector,
    stored::{Arrival, Stored},
};
use crate::{
    cluster::{Class, Error, Live, Query, Resource, Result, transport::Connection},
    time::{Backoff, scaled},
};

const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_BYTES_PER_READ: usize = 32 << 20;

/// An object's namespace, or nothing, and its name.
type Key = (String, String);
type Follower = Box<dyn Fn(Option<&str>, &str) + Send + Sync>;

pub struct WatchCache {
    namespace: Option<String>,
    selector: Option<Selector>,
    /// `None` until the first list has succeeded or failed.
    readiness: watch::Sender<Option<Result<()>>>,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    objects: BTreeMap<Key, Entry>,
    by_topic: HashMap<String, BTreeSet<Key>>,
    /// By namespace, or nothing for all, and by topic: `/name`, `key=value`, `@name`, or nothing for all.
    subscribers: HashMap<Key, Vec<Weak<dyn Fn() + Send + Sync>>>,
    followers: Vec<Follower>,
    /// The newest revision that the watch has reported.
    revision: u64,
}

struct Entry {
    /// Shared, so that a reader decodes it without holding up the others.
    stored: Arc<Stored>,
    /// Its `key=value` for each key of the cache's selector. An event has the `@name` that it is about.
    topics: Vec<String>,
}

impl WatchCache {
    /// Spawns the task that lists and watches for good, and returns the cache while it is still empty.
    pub fn start(connection: &Connection, watched: &Watched) -> Arc<Self> {
        let Watched {
            resource,
            namespace,
            query,
        } = watched;
        let kind = GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
        let kind = ApiResource::from_gvk_with_plural(&kind, &resource.plural);
        let api = match namespace.as_ref().filter(|_| resource.namespaced) {
            Some(namespace) => {
                kube::Api::namespaced_with(connection.client.clone(), namespace, &kind)
            }
            None => kube::Api::all_with(connection.client.clone(), &kind),
        };
        // Small pages keep the first list from setting the process's peak memory.
        let events = watcher(
            api,
            watcher::Config::default()
                .labels(&query.labels)
                .fields(&query.fields)
                .page_size(100),
        );
        let watch_cache = Arc::new(Self {
            namespace: namespace.clone(),
            selector: Selector::parse(&query.labels),
            readiness: watch::Sender::new(None),
            contents: Mutex::default(),
        });
        tokio::spawn(watch_cache.clone().keep_current(kind.plural, events));
        watch_cache
    }

    async fn keep_current(
        self: Arc<Self>,
        plural: String,
        events: impl futures::Stream<Item = watcher::Result<Event<Arrival>>>,
    ) {
        let new_backoff = || Backoff::from_millis(100, 3000);
        let mut backoff = new_backoff();
        let mut listed = BTreeSet::new();
        let mut events = pin!(events);
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    listed.insert(self.observe(object, true));
                }
                Ok(Event::InitDone) => {
                    self.keep_only(&std::mem::take(&mut listed));
                    backoff = new_backoff();
                    self.readiness.send_replace(Some(Ok(())));
                }
                Ok(Event::Apply(object)) => {
                    self.observe(object, true);
                }
                Ok(Event::Delete(object)) => {
                    self.observe(object, false);
                }
                Err(error) => {
                    let error = Error::from(error);
                    tracing::debug!("watching {plural}: {error}");
                    // Once it has been filled, an outage only makes it lag.
                    let was_filled = matches!(*self.readiness.borrow(), Some(Ok(())));
                    if !was_filled {
                        self.readiness.send_replace(Some(Err(error)));
                    }
                    backoff.sleep().await;
                }
            }
        }
    }

    fn keep_only(&self, listed: &BTreeSet<Key>) {
        let mut contents = self.contents();
        let gone: Vec<_> = contents
            .objects
            .keys()
            .filter(|key| !listed.contains(*key))
            .cloned()
            .collect();
        for key in &gone {
            contents.replace(key, None, true);
        }
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn entry(&self, stored: Arc<Stored>, labels: &BTreeMap<String, String>) -> Entry {
        let keys = self.selector.iter().flat_map(Selector::keys);
        let labels = keys.filter_map(|key| Some(format!("{key}={}", labels.get(key)?)));
        Entry {
            stored,
            topics: labels.collect(),
        }
    }

    fn observe(
        &self,
        Arrival {
            meta,
            about,
            stored,
        }: Arrival,
        exists: bool,
    ) -> Key {
        let key = (
            meta.namespace.unwrap_or_default(),
            meta.name.unwrap_or_default(),
        );
        let revision = stored.revision;
        let mut entry = self.entry(stored, &meta.labels.unwrap_or_default());
        entry.topics.extend(about.map(|name| format!("@{name}")));
        let mut contents = self.contents();
        contents.revision = contents.revision.max(revision);
        // What we remembered of our own write may be newer, and its event is still to come.
        if contents
            .objects
            .get(&key)
            .is_none_or(|known| known.stored.revision <= revision)
        {
            contents.replace(&key, exists.then_some(entry), true);
        }
        key
    }

    /// Stores our own write ahead of its event, if it belongs in this cache. No subscriber is woken.
    pub fn remember(&self, live: &Live) {
        let belongs = self
            .selector
            .as_ref()
            .is_some_and(|selector| selector.matches(&live.metadata.labels))
            && (self.namespace.is_none() || self.namespace == live.metadata.namespace);
        if !belongs {
            return;
        }
        let metadata = &live.metadata;
        let key = (
            metadata.namespace.clone().unwrap_or_default(),
            metadata.name.clone(),
        );
        let entry = self.entry(Arc::new(Stored::of(live)), &metadata.labels);
        let mut contents = self.contents();
        // Once the watch is past it, the watch knows better: the object may be gone again.
        if metadata.revision() > contents.revision {
            contents.replace(&key, Some(entry), false);
        }
    }

    /// Waits up to 30 seconds for the first list, and fails if that has not succeeded.
    pub async fn ready(&self) -> Result<()> {
        let mut readiness = self.readiness.subscribe();
        let settled = tokio::time::timeout(
            scaled(FIRST_LIST_TIMEOUT),
            readiness.wait_for(Option::is_some),
        )
        .await;
        match settled {
            Ok(Ok(state)) => state.clone().unwrap_or(Ok(())),
            _ => Err(Error::unavailable("no answer in time")),
        }
    }

    /// Has `follower` called for each change from now on, while the cache is locked.
    pub fn follow(&self, follower: Follower) {
        self.contents().followers.push(follower);
    }

    /// The namespace and name of every cached object.
    pub fn keys(&self) -> Vec<(Option<String>, String)> {
        self.contents()
            .objects
            .keys()
            .map(|(namespace, name)| {
                (
                    Some(namespace.clone()).filter(|name| !name.is_empty()),
                    name.clone(),
                )
            })
            .collect()
    }

    /// How many objects it holds.
    pub fn count(&self) -> usize {
        self.contents().objects.len()
    }

    /// The cached object, undecoded and without subscribing to it.
    pub fn stored(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Stored>> {
        let key = (namespace.unwrap_or_default().to_owned(), name.to_owned());
        Some(self.contents().objects.get(&key)?.stored.clone())
    }

    /// Reads the object of this name, or without a namespace those in any, and subscribes to changes.
    pub fn named(
        &self,
        namespace: Option<&str>,
        name: &str,
        subscriber: &Subscriber,
    ) -> Result<Vec<Live>> {
        let topic = (namespace.unwrap_or_default().to_owned(), format!("/{name}"));
        self.contents().subscribe(topic, subscriber);
        let mut found = Vec::from_iter(self.stored(namespace, name));
        if namespace.is_none() && found.is_empty() {
            let contents = self.contents();
            let namesakes = contents.objects.iter().filter(|((_, own), _)| own == name);
            found.extend(namesakes.map(|(_, entry)| entry.stored.clone()));
        }
        decode_all(&found)
    }

    /// Reads the objects that match, and subscribes to changes. Fails if the candidates pass 32 MiB.
    pub fn labelled(
        &self,
        namespace: Option<&str>,
        selector: &Selector,
        subscriber: &Subscriber,
    ) -> Result<Vec<Live>> {
        let mut found = self.on_topic(namespace, selector.required_label(), subscriber)?;
        found.retain(|live| selector.matches(&live.metadata.labels));
        Ok(found)
    }

    /// Reads the events about objects of this name, and subscribes to changes.
    pub fn about(
        &self,
        namespace: Option<&str>,
        name: &str,
        subscriber: &Subscriber,
    ) -> Result<Vec<Live>> {
        self.on_topic(namespace, Some(format!("@{name}")), subscriber)
    }

    /// Decodes only the objects that have the topic, or without one all.
    fn on_topic(
        &self,
        namespace: Option<&str>,
        topic: Option<String>,
        subscriber: &Subscriber,
    ) -> Result<Vec<Live>> {
        let mut contents = self.contents();
        contents.subscribe(
            (
                namespace.unwrap_or_default().to_owned(),
                topic.clone().unwrap_or_default(),
            ),
            subscriber,
        );
        let candidates: Vec<_> = match topic {
            Some(topic) => contents
                .by_topic
                .get(&topic)
                .into_iter()
                .flatten()
                .collect(),
            None => contents.objects.keys().collect(),
        };
        let nearby = candidates
            .into_iter()
            .filter(|(home, _)| namespace.is_none_or(|namespace| namespace == home));
        let found: Vec<_> = nearby
            .filter_map(|key| Some(contents.objects.get(key)?.stored.clone()))
            .collect();
        drop(contents);
        decode_all(&found)
    }
}

/// Decodes up to 32 MiB, as a tenant can give any number of large objects the label that a read goes by.
fn decode_all(found: &[Arc<Stored>]) -> Result<Vec<Live>> {
    if found.iter().map(|stored| stored.bytes()).sum::<usize>() > MOST_BYTES_PER_READ {
        return Err(Error::new(
            Class::Invalid,
            "the objects that match pass the limit of 32 MiB",
        ));
    }
    Ok(found.iter().filter_map(|stored| stored.live()).collect())
}

impl Contents {
    fn subscribe(&mut self, topic: Key, subscriber: &Subscriber) {
        // Topics that never fire would otherwise keep their dead subscribers for ever.
        if self.subscribers.len() == self.subscribers.capacity() {
            self.subscribers
                .retain(|_, known| known.iter().any(|subscriber| subscriber.strong_count() > 0));
        }
        let known = self.subscribers.entry(topic).or_default();
        let subscriber = Arc::downgrade(subscriber);
        known.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&subscriber));
        known.push(subscriber);
    }

    fn replace(&mut self, key: &Key, new: Option<Entry>, is_news: bool) {
        let mut topics = self
            .objects
            .remove(key)
            .map(|old| old.topics)
            .unwrap_or_default();
        for topic in &topics {
            if self
                .by_topic
                .get_mut(topic)
                .is_some_and(|keys| keys.remove(key) && keys.is_empty())
            {
                self.by_topic.remove(topic);
            }
        }
        if let Some(new) = new {
            for topic in &new.topics {
                self.by_topic
                    .entry(topic.clone())
                    .or_default()
                    .insert(key.clone());
            }
            topics.extend(new.topics.iter().cloned());
            self.objects.insert(key.clone(), new);
        }
        if !is_news {
            return;
        }
        let (namespace, name) = key;
        for topic in topics
            .into_iter()
            .chain([format!("/{name}"), String::new()])
        {
            for place in [namespace.clone(), String::new()] {
                let subscribers = self
                    .subscribers
                    .remove(&(place, topic.clone()))
                    .unwrap_or_default();
                for wake in subscribers.iter().filter_map(Weak::upgrade) {
                    wake();
                }
            }
        }
        let namespace = if namespace.is_empty() {
            None
        } else {
            Some(namespace.as_str())
        };
        for follower in &self.followers {
            follower(namespace, name);
        }
    }
}

/// Called when something that was read for it changes. It is then forgotten until it reads again.
pub type Subscriber = Arc<dyn Fn() + Send + Sync>;

/// What one cache holds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Watched {
    pub(super) resource: Resource,
    /// `None` for all.
    pub(super) namespace: Option<String>,
    pub(super) query: Query,
}
