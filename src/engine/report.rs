//! What a run did: one outcome per object, grouped by step.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use serde::{Serialize, Serializer};
use tokio::time::Instant;

use super::model::{Cause, ObjectId, Outcome, Problem, Release, RemovalPolicy, Result, Shown};
use crate::redact;

#[derive(Default, Serialize)]
pub struct Report {
    /// What the inventory says of the application, after an inspection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<Standing>,
    pub steps: Vec<StepReport>,
    /// The most pressing problem. Without one, everything is applied and healthy, or removed.
    pub problem: Option<Problem>,
    /// The cluster's warning events about the objects with a problem.
    pub warnings: Vec<Warning>,
    /// What the templates no longer give, and what stays until they are applied and healthy.
    #[serde(rename = "awaiting-prune", skip_serializing_if = "Vec::is_empty")]
    pub awaiting_prune: Vec<ObjectId>,
    /// What they wait for besides.
    #[serde(skip)]
    pub prune_postponed_for: Option<String>,
    /// What the report leaves out.
    pub notes: Vec<String>,
    /// The version of the workload, once the templates that name it are applied.
    #[serde(skip)]
    pub workload_version: Option<String>,
    /// Whether this run brought a rotated value to all that serves it, so that clients may now have it.
    #[serde(skip)]
    pub has_finished_rotation: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Standing {
    pub name: String,
    pub namespace: String,
    pub under_juju: bool,
    pub paused: bool,
    pub torn_down: bool,
    pub removal_policy: RemovalPolicy,
    pub release: Option<Release>,
    #[serde(flatten)]
    pub given: Shown,
}

/// One of the cluster's warning events.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// Such as `Pod/web-0`.
    pub object: String,
    pub reason: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct StepReport {
    pub name: String,
    pub objects: Vec<ObjectReport>,
}

#[derive(Clone, Serialize)]
pub struct ObjectReport {
    #[serde(flatten)]
    pub id: ObjectId,
    pub outcome: Outcome,
    /// Why the object was kept, held or released.
    pub note: Option<String>,
    /// Why it failed, lingers or is unhealthy.
    pub problem: Option<Problem>,
    /// In a preview, what would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub elapsed: Duration,
}

fn seconds<S: Serializer>(elapsed: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(elapsed.as_millis() as f64 / 1000.0)
}

impl ObjectReport {
    pub fn new(id: &ObjectId, outcome: Outcome) -> Self {
        Self {
            id: id.clone(),
            outcome,
            note: None,
            problem: None,
            diff: None,
            elapsed: Duration::ZERO,
        }
    }

    /// The object's problem, without the name that its message starts with.
    pub fn ailment(&self) -> Option<&str> {
        let message = &self.problem.as_ref()?.message;
        Some(
            message
                .strip_prefix(&format!("{}: ", self.id))
                .unwrap_or(message),
        )
    }

    /// Keeps the outcome of an `earlier` try that wrote the object, if this try found it unchanged.
    pub(super) fn follow(&mut self, earlier: &Self) {
        if self.outcome == Outcome::Unchanged && earlier.outcome.is_change() {
            self.outcome = earlier.outcome;
        }
    }

    /// Adds the note that says why the object had its outcome.
    pub(super) fn because(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    /// Adds a problem, with the object's name in front unless the problem is the server's.
    pub fn with_problem(self, problem: Problem) -> Self {
        Self {
            problem: Some(problem.about(&self.id)),
            ..self
        }
    }
}

impl Report {
    /// The objects of every step, in the order of steps.
    pub fn objects(&self) -> impl Iterator<Item = &ObjectReport> {
        self.steps.iter().flat_map(|step| &step.objects)
    }

    /// Takes in what a later part of the same run did.
    pub fn absorb(&mut self, later: Self) {
        for step in later.steps {
            self.add(&step.name, step.objects);
        }
        self.problem = Problem::most_pressing(self.problem.iter().chain(&later.problem)).cloned();
    }

    /// Whether any object was written or deleted.
    pub fn has_changes(&self) -> bool {
        self.objects().any(|object| object.outcome.is_change())
    }

    /// Whether any object had this outcome.
    pub fn has(&self, outcome: Outcome) -> bool {
        self.objects().any(|object| object.outcome == outcome)
    }

    /// Whether the run did nothing, as the application is paused.
    pub fn is_paused(&self) -> bool {
        self.problem
            .as_ref()
            .is_some_and(|problem| problem.cause == Cause::Paused)
    }

    /// Whether no object failed or was held back.
    pub fn is_all_applied(&self) -> bool {
        !self.objects().any(|object| object.outcome.is_unapplied())
    }

    /// When time alone may change the verdict on an object.
    pub fn changes_at(&self) -> Option<Instant> {
        let problems = self.objects().filter_map(|object| object.problem.as_ref());
        problems.filter_map(|problem| problem.changes_at).min()
    }

    /// What a run without a problem has to say of its prune, if that waits.
    pub fn describe_postponed_prune(&self) -> Option<String> {
        let names = self.name_awaiting_prune()?;
        Some(format!(
            "Pruning {names} waits for {}",
            self.prune_postponed_for.as_ref()?
        ))
    }

    /// Such as `ConfigMap/a and 2 more`, if anything awaits pruning.
    fn name_awaiting_prune(&self) -> Option<String> {
        Some(match self.awaiting_prune.as_slice() {
            [] => return None,
            [only] => only.to_string(),
            [first, others @ ..] => format!("{first} and {} more", others.len()),
        })
    }

    /// Hides confidential values, before the report leaves the process. Diffs are masked as they are made.
    pub fn redact(&mut self) {
        let mut texts: Vec<_> = self.notes.iter_mut().collect();
        texts.extend(self.warnings.iter_mut().map(|warning| &mut warning.message));
        let mut problems = vec![&mut self.problem];
        for object in self.steps.iter_mut().flat_map(|step| &mut step.objects) {
            texts.extend(&mut object.note);
            problems.push(&mut object.problem);
        }
        for text in texts {
            *text = redact::hide_in_output(text);
        }
        for problem in problems.into_iter().flatten() {
            problem.redact();
        }
    }

    /// Appends `objects` to the step of this name, which is added at the end if it is new.
    pub fn add(&mut self, step: &str, objects: impl IntoIterator<Item = ObjectReport>) {
        match self.steps.iter_mut().find(|known| known.name == step) {
            Some(known) => known.objects.extend(objects),
            None => self.steps.push(StepReport {
                name: step.to_owned(),
                objects: objects.into_iter().collect(),
            }),
        }
    }

    /// Adds what an `earlier` try said of the objects that this one did not meet, where that
    /// `still_holds`, and what it wrote of those that this one did meet.
    pub(super) fn carry_over(
        &mut self,
        earlier: Self,
        still_holds: impl Fn(&ObjectReport) -> bool,
    ) {
        let before: HashMap<_, _> = earlier
            .objects()
            .map(|object| (&object.id, object))
            .collect();
        for object in self.steps.iter_mut().flat_map(|step| &mut step.objects) {
            if let Some(earlier) = before.get(&object.id) {
                object.follow(earlier);
            }
        }
        let met: HashSet<_> = self.objects().map(|object| object.id.clone()).collect();
        for StepReport { name, mut objects } in earlier.steps {
            objects.retain(|object| !met.contains(&object.id) && still_holds(object));
            if !objects.is_empty() {
                self.add(&name, objects);
            }
        }
    }

    /// Takes in what an `earlier` run wrote, before it lost a race and had to start over.
    pub fn follow(&mut self, earlier: Self) {
        self.carry_over(earlier, |object| object.outcome == Outcome::Deleted);
    }

    /// Sums up the objects' problems, and that of the run itself.
    pub(super) fn conclude(mut self, ending: Result<()>) -> Self {
        let of_objects = self.objects().filter_map(|object| object.problem.as_ref());
        self.problem = Problem::worst(of_objects.chain(ending.as_ref().err()));
        if let (Some(names), Some(problem)) = (self.name_awaiting_prune(), &mut self.problem) {
            problem.message += &format!("; pruning {names} waits for this");
        }
        self
    }
}

/// A run that could not start.
impl From<Problem> for Report {
    fn from(problem: Problem) -> Self {
        Self::default().conclude(Err(problem))
    }
}
