//! Following a kind's objects as they change.
//!
//! Unlike `kube::runtime::watcher`, this can start from a version that the caller has just written,
//! which saves a list, and it ends on an error that retrying will not cure.

use std::time::Duration;

use bytes::BytesMut;
use futures::{Stream, stream};
use http::Method;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::{Api, Live, Query, Result};
use crate::time::Backoff;

/// A watch is renewed this often, because a dead connection looks just like a quiet one.
const LIFETIME: Duration = Duration::from_secs(30);

pub enum Change {
    /// Everything that exists now. Whatever it lacks is gone.
    Snapshot(Vec<Live>),
    Updated(Live),
    Deleted(Live),
}

impl Api {
    /// The changes after the resource version `since`, or a snapshot and the changes after that.
    pub fn watch(
        &self,
        query: Query,
        since: Option<String>,
    ) -> impl Stream<Item = Result<Change>> + Send + use<> {
        let watch = Watch {
            api: self.clone(),
            query,
            since,
            open: None,
            backoff: None,
        };
        stream::try_unfold(watch, |mut watch| async move {
            Ok(Some((watch.next().await?, watch)))
        })
    }
}

struct Watch {
    api: Api,
    query: Query,
    since: Option<String>,
    open: Option<Events>,
    backoff: Option<Backoff>,
}

impl Watch {
    async fn next(&mut self) -> Result<Change> {
        if let Some(since) = self.since.take() {
            self.open = Events::open(&self.api, &self.query, &since).await;
        }
        if let Some(events) = &mut self.open
            && let Ok(Some(change)) = timeout_at(events.expiry, events.next()).await
        {
            return Ok(change);
        }
        // However the watch ended, a list recovers from it or gives the real error.
        self.open = None;
        match &mut self.backoff {
            Some(backoff) => backoff.sleep().await,
            None => self.backoff = Some(Backoff::from_millis(50, 1000)),
        }
        let (objects, version) = self.api.list_with_version(&self.query).await?;
        self.since = Some(version);
        Ok(Change::Snapshot(objects))
    }
}

struct Events {
    body: Body,
    buffer: BytesMut,
    expiry: Instant,
}

impl Events {
    async fn open(api: &Api, query: &Query, since: &str) -> Option<Self> {
        let parameters = [
            ("watch", "true"),
            ("resourceVersion", since),
            ("labelSelector", &query.labels),
            ("fieldSelector", &query.fields),
        ];
        let expiry = api.connection.within(LIFETIME);
        let request = api.request(Method::GET, None, &parameters);
        let response = timeout_at(expiry, api.connection.open(&request))
            .await
            .ok()?
            .ok()?;
        Some(Self {
            body: response.into_body(),
            buffer: BytesMut::new(),
            expiry,
        })
    }

    async fn next(&mut self) -> Option<Change> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            object: &'a RawValue,
        }
        let end = loop {
            match self.buffer.iter().position(|&byte| byte == b'\n') {
                Some(end) => break end,
                None => self
                    .buffer
                    .extend_from_slice(self.body.frame().await?.ok()?.data_ref()?),
            }
        };
        let line = self.buffer.split_to(end + 1);
        let event: Event = serde_json::from_slice(&line).ok()?;
        let change = match event.r#type {
            "ADDED" | "MODIFIED" => Change::Updated,
            "DELETED" => Change::Deleted,
            _ => return None,
        };
        crate::json::decode(event.object.get().as_bytes())
            .ok()
            .map(change)
    }
}
