//! The containers of Juju's own pod, which take their turn among the steps. Only a hook can reach them.

use std::time::Duration;

use futures::future::BoxFuture;

use super::{ObjectId, Outcome, Problem};
use crate::{cluster::Ended, render::Container};

pub trait Containers: Send + Sync {
    /// Brings one to what is declared, and says how it fares.
    fn converge<'a>(&'a self, container: &'a Container, turn: Turn) -> BoxFuture<'a, Converged>;

    /// Runs a program in one, for as long as `limit`.
    fn exec<'a>(
        &'a self,
        container: &'a str,
        words: &'a [String],
        limit: Duration,
    ) -> BoxFuture<'a, Result<Ended, Problem>>;
}

/// How far a container may be taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    /// As far as healthy, within the driver's time.
    Await,
    /// Only until it is started.
    Start,
    /// Something before it is not ready, so it gets only what it has had before.
    Repair,
}

pub struct Converged {
    pub outcome: Outcome,
    /// What was done.
    pub note: Option<String>,
    pub problem: Option<Problem>,
}

impl ObjectId {
    /// The identity under which a report shows a container, as one more object.
    pub fn of_container(name: &str) -> Self {
        Self::new(("", "Container"), None, name)
    }
}
