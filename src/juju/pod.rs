//! The containers of this unit's pod.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use futures::future::BoxFuture;

use super::{context::Context, status::Status, tools};
use crate::{
    charm::{RunOn, Spec},
    engine::{Containers, Converged, ObjectId, ObjectReport, Outcome, Problem, Report, Turn},
    pebble::ContainerSync,
    render::Container,
};

pub struct Pod {
    containers_dir: PathBuf,
    charm_dir: PathBuf,
    is_leader: bool,
    /// How long after the last change a container gets to turn healthy, if this hook waits at all.
    patience: Option<Duration>,
    /// For each container, the folders whose files outlive the pod.
    volumes: HashMap<String, Vec<String>>,
}

impl Pod {
    /// Contacts no container yet. Without `patience`, a container's health is judged once and not awaited.
    pub fn new(
        context: &Context,
        spec: &Spec,
        is_leader: bool,
        patience: Option<Duration>,
    ) -> Self {
        let mut volumes = HashMap::new();
        for (name, container) in spec.containers.iter().flatten() {
            let folders = container.iter().flat_map(|each| each.mount_locations());
            volumes.insert(name.clone(), folders.collect());
        }
        Self {
            containers_dir: context.containers_dir.clone(),
            charm_dir: context.charm_dir.clone(),
            is_leader,
            patience,
            volumes,
        }
    }

    /// Stops what runs only on the leader. It needs no template, so it works while the charm is blocked.
    pub async fn stand_down(&self, spec: &Spec) -> Report {
        let mut report = Report::default();
        for (name, _) in spec
            .workloads()
            .filter(|(_, each)| each.run_on == RunOn::Leader)
        {
            let converged = self
                .sync_container(&Container::idle(name, ""), Turn::Start)
                .await;
            let id = ObjectId::of_container(name);
            let object = ObjectReport {
                note: converged.note,
                problem: converged.problem.map(|problem| problem.about(&id)),
                ..ObjectReport::new(&id, converged.outcome)
            };
            report.problem = report.problem.or(object.problem.clone());
            report.add("leadership", [object]);
        }
        report
    }

    /// Whether a container is healthy, and what a hook would change in it. Nothing is written to it.
    pub async fn examine(&self, container: &Container) -> Result<ObjectReport, Problem> {
        let id = ObjectId::of_container(&container.name);
        let Some(mut sync) = self.connect(container).await? else {
            return Ok(ObjectReport::new(&id, Outcome::Missing).with_problem(not_up()));
        };
        let diff = sync.diff().await?;
        let outcome = if diff.is_some() {
            Outcome::Updated
        } else {
            Outcome::Unchanged
        };
        let problem = sync.await_health(None, |_| {}).await?;
        Ok(ObjectReport {
            diff,
            problem: problem.map(|problem| problem.about(&id)),
            ..ObjectReport::new(&id, outcome)
        })
    }

    /// Makes the container's next turn restart its services. Returns their names.
    pub async fn call_for_restart(&self, name: &str) -> Result<Vec<String>, Problem> {
        let container = Container::idle(name, "");
        match self.connect(&container).await? {
            Some(mut sync) => sync.call_for_restart(),
            None => Ok(Vec::new()),
        }
    }

    /// Whether the container is to run on this unit, given its `run-on`.
    pub fn runs(&self, container: &Container) -> bool {
        self.is_leader || container.run_on == RunOn::All
    }

    async fn connect<'c>(
        &self,
        container: &'c Container,
    ) -> Result<Option<ContainerSync<'c>>, Problem> {
        let socket = self
            .containers_dir
            .join(&container.name)
            .join("pebble.socket");
        ContainerSync::connect(container, socket, &self.charm_dir).await
    }

    async fn sync_container(&self, container: &Container, turn: Turn) -> Converged {
        let without_change = |outcome, problem| Converged {
            outcome,
            note: None,
            problem,
        };
        let is_idle = container.layer.is_empty() && container.files.is_empty();
        let mut sync = match self.connect(container).await {
            Ok(Some(sync)) => sync,
            Ok(None) if is_idle => return without_change(Outcome::Unchanged, None),
            // Its `pebble-ready` follows, so there is no waiting for it.
            Ok(None) => return without_change(Outcome::Held, Some(not_up())),
            Err(problem) => return without_change(Outcome::Failed, Some(problem)),
        };
        // A new pod has no earlier content to keep running, and what holds it up may need it.
        let replaces_one = || {
            sync.is_new()
                && tools::state_get(&state_key(container)).is_ok_and(|state| !state.is_empty())
        };
        if turn == Turn::Repair && !sync.has_had_this_content() && !replaces_one() {
            return Converged {
                note: Some("something before it is not ready".into()),
                ..without_change(Outcome::Held, None)
            };
        }
        let ending = self.converge_and_wait(&mut sync, container, turn).await;
        let outcome = match &ending {
            Err(_) => Outcome::Failed,
            Ok(_) if sync.deeds.is_empty() => Outcome::Unchanged,
            Ok(_) => Outcome::Updated,
        };
        Converged {
            outcome,
            note: (!sync.deeds.is_empty()).then(|| sync.deeds.join("; ")),
            problem: ending.unwrap_or_else(Some),
        }
    }

    async fn converge_and_wait(
        &self,
        sync: &mut ContainerSync<'_>,
        container: &Container,
        turn: Turn,
    ) -> Result<Option<Problem>, Problem> {
        let key = state_key(container);
        let volumes = self
            .volumes
            .get(&container.name)
            .map_or(&[][..], Vec::as_slice);
        let is_new = sync.is_new();
        if is_new && !volumes.is_empty() {
            sync.inherit(serde_json::from_str(&tools::state_get(&key)?).unwrap_or_default());
        }
        let converged = sync.converge().await;
        if is_new || (!volumes.is_empty() && !sync.deeds.is_empty()) {
            let mut lasting = sync.pushed_paths();
            lasting.retain(|path| {
                volumes
                    .iter()
                    .any(|folder| Path::new(path).starts_with(folder))
            });
            tools::state_set(&key, &serde_json::json!(lasting).to_string())?;
        }
        converged?;
        let patience = self.patience.filter(|_| turn == Turn::Await);
        let show = |problem: &Problem| {
            let message = format!("Waiting for Container/{}: {problem}", container.name);
            Status::maintenance(&message).show(self.is_leader);
        };
        sync.await_health(patience, show).await
    }
}

impl Containers for Pod {
    fn converge<'a>(&'a self, container: &'a Container, turn: Turn) -> BoxFuture<'a, Converged> {
        Box::pin(async move {
            if self.runs(container) {
                return self.sync_container(container, turn).await;
            }
            Converged {
                outcome: Outcome::Unchanged,
                note: None,
                problem: None,
            }
        })
    }
}

/// The key of the unit's state that lists the files we left on volumes. That state outlives the pod.
fn state_key(container: &Container) -> String {
    format!("kubecharm-files-{}", container.name)
}

fn not_up() -> Problem {
    Problem::pending("it has not started yet")
}
