//! A TLS proxy in front of the API server, which records requests and injects faults.
//!
//! Each client gets a `session` with a port, whose `relay` notes a `request` and passes it on, unless
//! a `fault` strikes it with its `effect`. On a user's cluster, every write has to pass the fence too.
//!
//! It never answers in the server's place but with an error, so no test rests on a mock.

mod effect;
mod fault;
mod relay;
mod request;
mod session;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
pub use effect::Effect;
use tokio::{sync::watch, time::Instant};
use tokio_rustls::TlsAcceptor;

use self::fault::Armed;
pub(super) use self::request::RequestTarget;
pub use self::{fault::Fault, request::ApiRequest, session::Session};
use super::{ControlPlane, Endpoint, fence::Fence, shared::Shared};

/// Holds the faults. Each client gets a [`Session`] with a port of its own, which keeps apart the
/// records of hooks that run at the same time.
#[derive(Clone)]
pub struct Proxy {
    server: Endpoint,
    upstream: kube::Client,
    acceptor: TlsAcceptor,
    fence: Option<Fence>,
    faults: Shared<Vec<Armed>>,
    outage: Arc<watch::Sender<Outage>>,
    /// Paths of the cluster-scoped objects created through it, for cleaning up.
    created: Shared<BTreeSet<String>>,
}

#[derive(Clone, Copy)]
enum Outage {
    None,
    Until(Instant),
    UntilCleared,
}

impl Proxy {
    /// Makes a proxy with no faults. Nothing listens until [`Proxy::open`] is called.
    pub fn new(control_plane: &ControlPlane) -> Result<Self> {
        Ok(Self {
            server: control_plane.endpoint().clone(),
            upstream: control_plane.anonymous_client()?,
            fence: control_plane.cluster().fence().cloned(),
            acceptor: control_plane.acceptor(),
            faults: Shared::default(),
            outage: Arc::new(watch::Sender::new(Outage::None)),
            created: Shared::default(),
        })
    }

    /// Puts a fault in force for every session. An unconditional `refuse` begins its outage at once.
    pub fn inject(&self, fault: Fault) {
        if fault.needs_no_request() {
            self.refuse(&fault);
        }
        self.faults.with(|faults| faults.push(Armed::new(fault)));
    }

    /// Has one more fault in force for as long as `work` takes.
    pub(super) async fn with_fault<T>(&self, fault: Fault, work: impl Future<Output = T>) -> T {
        let others = self.faults.with(|faults| faults.len());
        self.inject(fault);
        let outcome = work.await;
        self.faults.with(|faults| faults.truncate(others));
        outcome
    }

    /// The faults injected since they were last cleared, spent ones too, each with whether it has struck.
    pub(super) fn faults_in_force(&self) -> Vec<Armed> {
        self.faults.with(|faults| faults.clone())
    }

    /// Removes every fault, and ends any outage.
    pub fn clear_faults(&self) {
        self.faults.with(Vec::clear);
        self.outage.send_replace(Outage::None);
    }

    /// Returns and forgets the paths of the cluster-scoped objects that were created through the proxy.
    pub(super) fn take_created(&self) -> BTreeSet<String> {
        self.created.with(std::mem::take)
    }

    fn refuse(&self, fault: &Fault) {
        let end = fault
            .duration
            .and_then(|duration| Instant::now().checked_add(duration));
        self.outage
            .send_replace(end.map_or(Outage::UntilCleared, Outage::Until));
    }
}

impl Outage {
    fn is_on(&self) -> bool {
        match self {
            Self::None => false,
            Self::Until(end) => Instant::now() < *end,
            Self::UntilCleared => true,
        }
    }
}
