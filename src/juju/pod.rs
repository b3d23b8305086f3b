//! The containers of this unit's pod.
//!
//! A container that ran keeps running, and comes back: whenever it cannot be given what is declared, it is given
//! what it last had.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::future::BoxFuture;
use serde_json::{Map, Value};

use super::{context::Context, last_had::LastHad, status::Status, tools};
use crate::{
    charm::{Charm, RunOn},
    cluster::Ended,
    engine::{Containers, Converged, ObjectId, ObjectReport, Outcome, Problem, Report, Turn},
    pebble::{Aim, ContainerSync},
    render::Container,
};

pub struct Pod {
    charm: Arc<Charm>,
    unit: String,
    containers_dir: PathBuf,
    is_leader: bool,
    /// How long after the last change a container gets to turn healthy, if this hook waits at all.
    patience: Option<Duration>,
    /// The containers that the leader has yet to bring to the present options, and that this follower holds back too.
    pub held_back: Vec<String>,
    /// Whether a relation is left out for its bad data. A step that is off for want of it has not ended.
    pub has_gap: bool,
    /// For each container that has had its turn in this hook: the output of its commands, if it got what is declared.
    turns: Mutex<HashMap<String, Option<Map<String, Value>>>>,
}

impl Pod {
    /// Contacts no container yet. Without `patience`, a container's health is judged once and not awaited.
    pub fn new(
        context: &Context,
        charm: &Arc<Charm>,
        is_leader: bool,
        patience: Option<Duration>,
    ) -> Self {
        Self {
            charm: charm.clone(),
            unit: context.unit.clone(),
            containers_dir: context.containers_dir.clone(),
            is_leader,
            patience,
            held_back: Vec::new(),
            has_gap: false,
            turns: Mutex::default(),
        }
    }

    /// Stops what runs only on the leader. It needs no template, so it works while the charm is blocked.
    pub async fn stand_down(&self) -> Report {
        let mut report = Report::default();
        for (name, _) in self
            .charm
            .spec
            .workloads()
            .filter(|(_, each)| each.run_on == RunOn::Leader)
        {
            let object = report_on(
                name,
                self.give(&Container::idle(name, ""), Turn::Start).await,
            );
            report.problem = report.problem.or(object.problem.clone());
            report.add("leadership", [object]);
        }
        report
    }

    /// Sees to each container that has had no turn, as something blocks the charm. Returns those that it changed.
    pub async fn see_to_the_rest(&self, fallback: Fallback) -> Vec<ObjectReport> {
        let mut reports = Vec::new();
        for (name, workload) in self.charm.spec.workloads() {
            if self.turns().contains_key(name) || !self.runs(workload.run_on) {
                continue;
            }
            let converged = match fallback {
                Fallback::Stop if self.last_had(name).load().is_none() => continue,
                Fallback::Stop => self.give(&Container::idle(name, ""), Turn::Start).await,
                _ => {
                    let Ok(Some(mut sync)) = self.connect(name).await else {
                        continue;
                    };
                    if fallback == Fallback::Keep || sync.is_empty() {
                        self.bring_back(&mut sync, name).await;
                    }
                    after(&sync, Ok(None))
                }
            };
            if converged.outcome != Outcome::Unchanged {
                reports.push(report_on(name, converged));
            }
        }
        reports
    }

    /// The containers that have got what is declared in this hook.
    pub fn given(&self) -> Vec<String> {
        let turns = self.turns();
        turns
            .iter()
            .filter(|(_, ran)| ran.is_some())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// What the commands of those containers printed, by the name of the command.
    pub fn outputs(&self) -> Map<String, Value> {
        self.turns()
            .values()
            .flatten()
            .flat_map(Map::clone)
            .collect()
    }

    /// Whether a container is healthy, and what a hook would change in it. Nothing is written to it.
    pub async fn examine(&self, container: &Container) -> Result<ObjectReport, Problem> {
        let id = ObjectId::of_container(&container.name);
        let Some(mut sync) = self.connect(&container.name).await? else {
            return Ok(ObjectReport::new(&id, Outcome::Missing).with_problem(not_up()));
        };
        let diff = sync.diff(container).await?;
        let outcome = if diff.is_some() {
            Outcome::Updated
        } else {
            Outcome::Unchanged
        };
        let problem = sync.await_health(None, &|_| {}).await?;
        Ok(ObjectReport {
            diff,
            problem: problem.map(|problem| problem.about(&id)),
            ..ObjectReport::new(&id, outcome)
        })
    }

    /// Makes the container's next turn restart its services. Returns their names.
    pub async fn call_for_restart(&self, name: &str) -> Result<Vec<String>, Problem> {
        match self.connect(name).await? {
            Some(mut sync) => sync.call_for_restart(),
            None => Ok(Vec::new()),
        }
    }

    /// Whether a container with this `run-on` is to run on this unit.
    pub fn runs(&self, run_on: RunOn) -> bool {
        self.is_leader || run_on == RunOn::All
    }

    async fn connect(&self, name: &str) -> Result<Option<ContainerSync>, Problem> {
        let socket = self.containers_dir.join(name).join("pebble.socket");
        ContainerSync::connect(name, socket, &self.charm.dir).await
    }

    /// Brings the container to what is declared, as far as its `turn` allows, and otherwise to what it last had.
    async fn give(&self, container: &Container, turn: Turn) -> Converged {
        let name = &container.name;
        self.turns().insert(name.clone(), None);
        let without_change = |outcome, problem| Converged {
            outcome,
            note: None,
            problem,
        };
        // What is to stop must not come back, even if it is down just now.
        if container.is_idle() && turn != Turn::Repair {
            self.last_had(name).save(container);
        }
        let mut sync = match self.connect(name).await {
            Ok(Some(sync)) => sync,
            Ok(None) if container.is_idle() => return without_change(Outcome::Unchanged, None),
            // Its `pebble-ready` follows, so there is no waiting for it.
            Ok(None) => return without_change(Outcome::Held, Some(not_up())),
            Err(problem) => return without_change(Outcome::Failed, Some(problem)),
        };
        // A new pod may have a new image, and what holds it up may need it.
        let replaces_one = || {
            sync.is_new() && tools::state_get(&state_key(name)).is_ok_and(|state| !state.is_empty())
        };
        let is_news = !sync.has_had(container);
        // Loading it also hides the secrets that its services may still print.
        let has_record = is_news && self.last_had(name).load().is_some();
        let waits_for_the_leader = has_record && self.held_back.contains(name);
        if turn == Turn::Repair && is_news && (waits_for_the_leader || !replaces_one()) {
            self.bring_back(&mut sync, name).await;
            return Converged {
                note: Some("something before it is not ready".into()),
                ..without_change(Outcome::Held, None)
            };
        }
        if let Err(problem) = self
            .converge_and_note_files(&mut sync, container, Aim::Declared)
            .await
        {
            if problem.needs_a_person() {
                self.bring_back(&mut sync, name).await;
            }
            return after(&sync, Err(problem));
        }
        self.last_had(name).save(container);
        self.turns().insert(name.clone(), Some(sync.outputs()));
        let patience = self.patience.filter(|_| turn == Turn::Await);
        let health = sync.await_health(patience, &self.announcer(name)).await;
        after(&sync, health)
    }

    /// Gives the container what it last had. Whatever blocks something newer is the news, so a failure is only logged.
    async fn bring_back(&self, sync: &mut ContainerSync, name: &str) {
        if let Some(last) = self.last_had(name).load()
            && let Err(problem) = self
                .converge_and_note_files(sync, &last, Aim::LastHad)
                .await
        {
            tracing::warn!("Container/{name}: cannot give it what it last had: {problem}");
        }
    }

    /// Converges, and keeps track in the unit's state of the files on volumes, which outlive the pod.
    async fn converge_and_note_files(
        &self,
        sync: &mut ContainerSync,
        container: &Container,
        aim: Aim,
    ) -> Result<(), Problem> {
        let key = state_key(&container.name);
        let declared = self.charm.spec.container(&container.name);
        let volumes: Vec<_> = declared
            .iter()
            .flat_map(|each| each.mount_locations())
            .collect();
        let is_new = sync.is_new();
        if is_new && !volumes.is_empty() {
            sync.inherit(serde_json::from_str(&tools::state_get(&key)?).unwrap_or_default());
        }
        let converged = sync
            .converge(container, aim, &self.announcer(&container.name))
            .await;
        if is_new || (!volumes.is_empty() && !sync.deeds().is_empty()) {
            let mut lasting = sync.pushed_paths();
            lasting.retain(|path| {
                volumes
                    .iter()
                    .any(|folder| Path::new(path).starts_with(folder))
            });
            tools::state_set(&key, &serde_json::json!(lasting).to_string())?;
        }
        converged
    }

    fn announcer(&self, name: &str) -> impl Fn(&str) + Sync {
        move |what: &str| {
            Status::maintenance(&format!("Waiting for Container/{name}: {what}"))
                .show(self.is_leader)
        }
    }

    fn last_had(&self, name: &str) -> LastHad {
        LastHad {
            charm_dir: self.charm.dir.clone(),
            unit: self.unit.clone(),
            container: name.into(),
            resource: self
                .charm
                .spec
                .container(name)
                .and_then(|each| each.resource.clone()),
        }
    }

    fn turns(&self) -> MutexGuard<'_, HashMap<String, Option<Map<String, Value>>>> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What becomes of a container that has had no turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Fallback {
    /// It is kept at what it last had.
    Keep,
    /// The application is paused. Hand edits stay, and only a container that has restarted gets anything.
    OnlyRestart,
    /// A required relation has ended, and its credentials with it.
    Stop,
}

impl Containers for Pod {
    fn converge<'a>(&'a self, container: &'a Container, turn: Turn) -> BoxFuture<'a, Converged> {
        Box::pin(async move {
            if !self.runs(container.run_on) || (self.has_gap && container.is_idle()) {
                return Converged {
                    outcome: Outcome::Unchanged,
                    note: None,
                    problem: None,
                };
            }
            let is_held_back = self.held_back.contains(&container.name);
            self.give(container, if is_held_back { Turn::Repair } else { turn })
                .await
        })
    }

    fn exec<'a>(
        &'a self,
        container: &'a str,
        words: &'a [String],
        limit: Duration,
    ) -> BoxFuture<'a, Result<Ended, Problem>> {
        Box::pin(async move {
            // It may print a secret that the container still has, and the options no longer name.
            self.last_had(container).load();
            self.connect(container)
                .await?
                .ok_or_else(not_up)?
                .exec(words, limit)
                .await
        })
    }
}

/// What a container's turn has come to. `ending` is its health, or why it could not be brought in line.
fn after(sync: &ContainerSync, ending: Result<Option<Problem>, Problem>) -> Converged {
    let deeds = sync.deeds();
    Converged {
        outcome: match &ending {
            Err(_) => Outcome::Failed,
            Ok(_) if deeds.is_empty() => Outcome::Unchanged,
            Ok(_) => Outcome::Updated,
        },
        note: (!deeds.is_empty()).then(|| deeds.join("; ")),
        problem: ending.unwrap_or_else(Some),
    }
}

fn report_on(name: &str, converged: Converged) -> ObjectReport {
    let id = ObjectId::of_container(name);
    ObjectReport {
        note: converged.note,
        problem: converged.problem.map(|problem| problem.about(&id)),
        ..ObjectReport::new(&id, converged.outcome)
    }
}

/// The key of the unit's state that lists the files we left on volumes. That state outlives the pod.
fn state_key(container: &str) -> String {
    format!("kubecharm-files-{container}")
}

fn not_up() -> Problem {
    Problem::pending("it has not started yet")
}
