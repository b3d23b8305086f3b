//! Leader election by a Lease, so that only one process writes.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    cluster::{self, Api, Class, Cluster, Live, View, kinds::LEASE},
    engine::marks::{PLAIN_MANAGER, lease_name},
    time::scaled,
};

/// A lease that has not changed for this long is free. We time that ourselves, as clocks differ.
const DURATION: Duration = Duration::from_secs(15);
/// A leader that cannot renew stops after this, well before anyone else may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);

pub struct Lease {
    api: Api,
    name: String,
    identity: String,
    /// The lease as last read or written, and when it first looked like that.
    seen: Option<(Live, Instant)>,
}

impl Lease {
    /// A candidate for the application's Lease, under the host's name and a random suffix.
    pub fn new(cluster: &Cluster, namespace: &str, app: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or("kubecharm".into());
        Self {
            api: cluster.api_of(LEASE, Some(namespace)).view(View::Whole),
            name: lease_name(app),
            identity: format!("{host}-{:016x}", fastrand::u64(..)),
            seen: None,
        }
    }

    /// Tries for the lease every two seconds, and returns once we hold it.
    pub async fn acquire(&mut self) {
        let mut last_error = String::new();
        loop {
            match self.claim().await {
                Ok(true) => return,
                Err(error) if error.message != last_error => {
                    tracing::warn!("cannot take the lease: {error}");
                    last_error = error.message;
                }
                _ => {}
            }
            sleep(scaled(PERIOD)).await;
        }
    }

    /// Renews the lease, and ends once we may no longer count on it.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self
                .seen
                .as_ref()
                .map_or_else(Instant::now, |(_, since)| *since)
                + scaled(RENEW_DEADLINE);
            let renewal = async {
                loop {
                    sleep(scaled(PERIOD)).await;
                    if let Ok(leads) = self.claim().await {
                        return leads;
                    }
                }
            };
            if timeout_at(deadline, renewal).await != Ok(true) {
                return;
            }
        }
    }

    /// Lets the next process lead at once. If this fails, it waits for the lease to run out.
    pub async fn release(&mut self) {
        if self.seen.is_some() {
            let _ = timeout(PERIOD, self.clear_holder()).await;
        }
    }

    async fn clear_holder(&self) -> cluster::Result<()> {
        if let Some(lease) = self.api.get(&self.name).await?
            && lease["spec"]["holderIdentity"] == self.identity
        {
            let patch = json!({
                "metadata": {"resourceVersion": lease.metadata.resource_version},
                "spec": {"holderIdentity": null},
            });
            self.api.merge(&self.name, &patch, PLAIN_MANAGER).await?;
        }
        Ok(())
    }

    /// Takes or renews the lease if we may. Returns whether we hold it.
    async fn claim(&mut self) -> cluster::Result<bool> {
        let start = Instant::now();
        let written = match self.api.get(&self.name).await? {
            None => {
                self.api
                    .create(&self.body(&Value::Null, None), PLAIN_MANAGER)
                    .await
            }
            Some(lease) => {
                let version = &lease.metadata.resource_version;
                let since = self
                    .seen
                    .as_ref()
                    .filter(|(seen, _)| seen.metadata.resource_version == *version)
                    .map_or_else(Instant::now, |(_, since)| *since);
                let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
                if !holder.is_empty()
                    && holder != self.identity
                    && since.elapsed() < scaled(DURATION)
                {
                    self.seen = Some((lease, since));
                    return Ok(false);
                }
                self.api
                    .replace(
                        &self.name,
                        &self.body(&lease["spec"], Some(version)),
                        PLAIN_MANAGER,
                    )
                    .await
            }
        };
        match written {
            Ok(lease) => {
                self.seen = Some((lease, start));
                Ok(true)
            }
            Err(error) if error.class == Class::Stale => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn body(&self, earlier: &Value, version: Option<&str>) -> Value {
        let now = format!("{:.6}", Timestamp::now());
        let is_renewal = earlier["holderIdentity"] == self.identity;
        let transitions = earlier["leaseTransitions"]
            .as_i64()
            .map_or(0, |count| count + i64::from(!is_renewal));
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self.name, "resourceVersion": version},
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": DURATION.as_secs(),
                "acquireTime": earlier["acquireTime"].as_str().filter(|_| is_renewal).unwrap_or(&now),
                "renewTime": now,
                "leaseTransitions": transitions,
            },
        })
    }
}
