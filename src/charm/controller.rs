//! The entries of `controllers` in `charm.yaml`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Expression, Lookup, Step, Templates, is_juju_name, kind::ObjectKind};

/// What `kubecharm operate` does for each object of one kind, its parent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Controller {
    /// It is part of the label on every child, so it must never change.
    pub name: String,
    /// The parents.
    pub watch: Watch,
    /// Every kind that the steps may give, now or in an earlier version. These are watched and pruned.
    #[serde(default)]
    pub children: Vec<ObjectKind>,
    /// What to apply for each parent, in order.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// A file under `templates/` that lists whole applications, which a cluster-scoped parent switches on and off.
    pub components: Option<String>,
    /// Looked-up objects to delete, in order, as far as the removal policy allows.
    #[serde(default)]
    pub deletions: Vec<Deletion>,
    /// HTTP requests to the parent's Services, whose last results templates see under `probes`.
    #[serde(default)]
    pub probes: BTreeMap<String, Probe>,
    /// Changes to the parent's annotations.
    #[serde(default)]
    pub annotate: Vec<Annotate>,
    /// The parent's status. Without this, it gets only the condition `Reconciled`, and only if its kind has a status.
    pub status: Option<Status>,
    /// Whether the parent's status is left alone, as another controller keeps it.
    #[serde(default)]
    pub foreign_status: bool,
    /// Kubernetes events, each sent when it starts to hold.
    #[serde(default)]
    pub events: Vec<Event>,
    /// An expression for a list of looked-up Events, each of which is sent again as the parent's.
    pub repeat_events: Option<Expression>,
    /// Prometheus metrics.
    #[serde(default)]
    pub metrics: Vec<Metric>,
    /// What must happen before a parent may go.
    pub finalizer: Option<Finalizer>,
    /// A fixed pause before trying again after a problem, in place of a growing one.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub retry: Option<Duration>,
    /// An expression for the seconds until the next pass, or none.
    pub requeue_after: Option<Expression>,
}

/// Which objects are a controller's parents.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Watch {
    pub api_version: String,
    pub kind: String,
    /// The kind's name in roles, if it is not the regular English plural.
    pub plural: Option<String>,
    /// An expression for the only namespace to watch.
    pub namespace: Option<Expression>,
    /// A label selector.
    #[serde(default)]
    pub selector: String,
    /// An expression over the config. Unless it is true, the controller does not run.
    pub when: Option<Expression>,
}

impl Watch {
    /// The kind of the controller's parents.
    pub fn target(&self) -> ObjectKind {
        ObjectKind {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            plural: self.plural.clone(),
        }
    }
}

/// A deletion starts once those before it are done.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deletion {
    /// An expression for a list of objects from lookups.
    pub objects: Expression,
    /// An expression. While it is false, this deletion and those after it wait.
    pub when: Option<Expression>,
}

/// A periodic GET. It follows no redirect, and reads at most 1 MiB and 10,000 values.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    /// An expression. While it is false, the probe does not run and has no result.
    pub when: Option<Expression>,
    /// An expression for the name of a Service among the parent's children.
    pub service: Expression,
    /// The Service's port.
    pub port: u16,
    /// An expression for the path and query.
    pub path: Expression,
    /// An expression for the seconds between requests.
    pub every: Expression,
    /// How long a request may take; 10s by default.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
}

/// A change that is made only if the parent is still as the expressions saw it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Annotate {
    /// An expression for whether to make the change.
    pub when: Expression,
    /// An expression for each annotation. None removes it.
    pub set: BTreeMap<String, Expression>,
}

/// How a parent's status is made.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// A file under `templates/` that gives the whole of `status`.
    pub template: String,
    /// Makes `conditions` a history of at most this many, newest first.
    pub history: Option<usize>,
    /// The fields of a condition that get the time of its last change.
    #[serde(default = "transition_time")]
    pub timestamps: Vec<String>,
}

fn transition_time() -> Vec<String> {
    vec!["lastTransitionTime".into()]
}

/// A Kubernetes event on the parent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// An expression.
    pub when: Expression,
    /// Whether its type is Warning rather than Normal.
    #[serde(default)]
    pub warning: bool,
    pub reason: String,
    /// An expression.
    pub message: Expression,
}

/// A metric, summed over the parents that give the same labels.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub name: String,
    pub help: String,
    #[serde(rename = "type")]
    pub kind: MetricKind,
    /// An expression for each label.
    #[serde(default)]
    pub labels: BTreeMap<String, Expression>,
    /// An expression for a number or a boolean. None leaves the metric as it is.
    pub value: Expression,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MetricKind {
    /// Every pass adds its value.
    Counter,
    /// A parent's last value counts for as long as the parent exists.
    Gauge,
}

/// It is released once its steps have passed and every component is removed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Finalizer {
    /// Such as `example.com/clean-up`.
    pub name: String,
    /// Steps without templates, whose lookups and `wait-for` hold the parent back.
    #[serde(default)]
    pub steps: Vec<Step>,
}

impl Controller {
    /// The controller's own steps, followed by those of its finalizer.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let last = self.finalizer.iter().flat_map(|finalizer| &finalizer.steps);
        self.steps.iter().chain(last)
    }

    /// Every lookup of the controller's steps and its finalizer's, with its name.
    pub fn lookups(&self) -> impl Iterator<Item = (&String, &Lookup)> {
        self.all_steps().flat_map(|step| &step.lookups)
    }

    /// Fails on the first mistake in the controller's name, components, status or metrics.
    pub(super) fn check(&self, templates: &Templates) -> Result<()> {
        ensure!(
            is_juju_name(&self.name) && self.name.len() <= 40,
            "a name is at most 40 lower-case letters, digits and hyphens"
        );
        ensure!(
            self.components.is_none() || self.finalizer.is_some(),
            "`components` needs a `finalizer` to remove them"
        );
        templates
            .matching(self.components.as_slice())
            .context("components")?;
        if let Some(status) = &self.status {
            ensure!(
                !self.foreign_status,
                "give `status` or `foreign-status`, not both"
            );
            templates
                .matching(std::slice::from_ref(&status.template))
                .context("status")?;
            ensure!(
                status.history != Some(0),
                "status.history must be at least 1"
            );
        }
        let is_word = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        for Metric {
            name, kind, labels, ..
        } in &self.metrics
        {
            ensure!(
                labels.keys().chain([name]).all(|name| is_word(name)),
                "metric `{name}`: names are letters, digits and `_`"
            );
            ensure!(
                *kind == MetricKind::Gauge || name.ends_with("_total"),
                "the counter `{name}` must end in `_total`"
            );
        }
        Ok(())
    }
}
