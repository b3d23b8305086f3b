//! What every stage of a hook shares: the event, the charm, and the connection to the cluster.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anyhow::Result;
use tokio::{sync::OnceCell, time::Instant};

use super::{context::Context, limits, log::Log, rollout, status::Status};
use crate::{
    charm::{Charm, RunOn},
    cluster::Cluster,
    engine::{Cause, Engine, Host, Owner, Problem},
    render::{Inputs, Renderer, ports},
    time::{Backoff, scaled},
};

/// How long a hook waits for health, or for objects to go.
pub const WAIT: Duration = Duration::from_secs(120);
/// No request outlives this, but for the one that records how far the hook got.
const DEADLINE: Duration = Duration::from_secs(300);
/// Juju can run a hook before the RBAC of `juju trust` is in place.
const TRUST_LAG: Duration = Duration::from_secs(8);

pub struct Hook {
    pub context: Context,
    pub charm: Result<Arc<Charm>, Problem>,
    log: Log,
    engine: OnceCell<Engine>,
    /// Whether this unit leads, once the stages have asked.
    pub(super) is_leader: Arc<OnceLock<bool>>,
}

/// How far the charm can be rendered.
pub enum Rendering<'a> {
    Ready(Renderer<'a>),
    /// It lacks something that its steps need, but can publish what it has.
    Partial(Renderer<'a>, Problem),
    /// It lacks only the data of an optional relation, which is bad. That holds objects back, and no container.
    WithGap(Renderer<'a>, Problem),
    Impossible(Problem),
}

impl<'a> Rendering<'a> {
    /// Binds the charm to `inputs` as far as that goes. `lack` is what it needs besides, and does not have.
    /// `gap` says which optional data the inputs leave out.
    pub fn new(
        charm: &'a Charm,
        inputs: &Inputs,
        lack: Option<Problem>,
        gap: Option<Problem>,
    ) -> Self {
        let (renderer, failure) = match Renderer::as_far_as_possible(charm, inputs) {
            Ok(rendered) => rendered,
            Err(error) => {
                return Self::Impossible(lack.or(gap).unwrap_or(Problem::in_charm(error)));
            }
        };
        let failure = failure
            .or_else(|| ports::wanted(&renderer).err())
            .map(Problem::in_charm);
        let failure = failure.or_else(|| limits::wanted(&renderer).err());
        match (lack, failure, gap) {
            (None, None, None) => Self::Ready(renderer),
            (None, None, Some(gap)) => Self::WithGap(renderer, gap),
            (Some(problem), ..) | (_, Some(_), Some(problem)) | (_, Some(problem), _) => {
                Self::Partial(renderer, problem)
            }
        }
    }

    /// The renderer, or the problem that keeps this unit's containers and ports from being rendered.
    pub fn for_the_pod(&self) -> Result<&Renderer<'a>, Problem> {
        match self {
            Self::WithGap(renderer, _) => Ok(renderer),
            _ => self.ready(),
        }
    }

    /// The renderer, or the problem that keeps the steps from being rendered.
    pub fn ready(&self) -> Result<&Renderer<'a>, Problem> {
        match self {
            Self::Ready(renderer) => Ok(renderer),
            Self::Partial(_, problem) | Self::WithGap(_, problem) | Self::Impossible(problem) => {
                Err(problem.clone())
            }
        }
    }
}

impl Hook {
    /// Loads the charm, and keeps a failure to do so as a problem. The cluster is not contacted yet.
    pub fn new(context: Context, log: Log) -> Self {
        Self {
            charm: Charm::load(&context.charm_dir)
                .map(Arc::new)
                .map_err(Problem::in_charm),
            context,
            log,
            engine: OnceCell::new(),
            is_leader: Arc::default(),
        }
    }

    /// Whether a container or a volume can be news to the charm.
    pub fn has_use_for_its_pod(&self) -> bool {
        let charm = self.charm.as_ref();
        charm.is_ok_and(|charm| charm.spec.has_workloads() || charm.spec.has_storage())
    }

    /// Whether a unit has anything to stop when it ceases to lead.
    pub fn has_leaders_work(&self) -> bool {
        let mut workloads = self.charm.iter().flat_map(|charm| charm.spec.workloads());
        workloads.any(|(_, each)| each.run_on == RunOn::Leader)
    }

    /// Whether a follower has anything to do when another unit comes to lead, or the leader has news.
    pub fn heeds_its_leader(&self) -> bool {
        self.has_leaders_work()
            || self.charm.as_ref().is_ok_and(|charm| {
                charm.spec.has_generated_for_units()
                    || !rollout::led_containers(&charm.spec).is_empty()
            })
    }

    /// Tries `work` again while its problem is a refusal that trust, which may be on its way, would cure.
    pub async fn once_trusted<T>(
        &self,
        work: impl AsyncFn() -> T,
        problem_of: impl Fn(&mut T) -> Option<&mut Problem>,
    ) -> T {
        let give_up = Instant::now() + scaled(TRUST_LAG);
        let mut backoff = Backoff::from_millis(100, 1000);
        loop {
            let mut outcome = work().await;
            let refusal =
                problem_of(&mut outcome).filter(|problem| problem.cause == Cause::Forbidden);
            let (Some(refusal), Some(engine)) = (refusal, self.engine.get()) else {
                return outcome;
            };
            let is_trusted = engine.cluster().is_all_allowed().await.unwrap_or(false);
            let may_pass = is_trusted || self.context.event.trust_may_lag();
            if !may_pass || Instant::now() >= give_up {
                // Trust is no cure for a refusal that a trusted application gets.
                if is_trusted {
                    refusal.cause = Cause::Blocked;
                }
                return outcome;
            }
            backoff.sleep().await;
        }
    }

    /// The hook's engine, which connects on first use and shows its progress as the unit's status.
    pub async fn engine(&self) -> Result<Engine, Problem> {
        Ok(self
            .engine
            .get_or_try_init(|| self.connect())
            .await?
            .clone())
    }

    async fn connect(&self) -> Result<Engine, Problem> {
        let cluster = Cluster::from_pod()
            .await
            .map_err(|error| Problem::pending(format!("{error:#}")))?;
        let cluster = cluster.until(Some(Instant::now() + scaled(DEADLINE)));
        let engine = Engine::new(
            cluster,
            Owner::new(&self.context.namespace, &self.context.app),
            Host::Juju(self.context.release),
        );
        let log = self.log.clone();
        let is_leader = self.is_leader.clone();
        let shown = Mutex::new(None);
        Ok(engine.on_progress(move |progress| {
            if let Some(status) = Status::during(&progress)
                && let Ok(mut shown) = shown.lock()
                && shown.as_ref() != Some(&status)
            {
                log.flush();
                status.show(is_leader.get() == Some(&true));
                *shown = Some(status);
            }
        }))
    }
}
