//! The entries of `steps` in `charm.yaml`.

use std::{collections::BTreeMap, time::Duration};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Argument, Expression, Workload, kind::ObjectKind};

/// The folder of a charm that holds its Helm chart.
pub const CHART: &str = "chart";
/// The author's values for the chart.
pub const VALUES_FILE: &str = "values.yaml";
/// The operator's.
pub const VALUES_OPTION: &str = "values";

/// Templates that are applied together, and turn healthy before the next step starts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Step {
    /// The name under which reports show the step.
    pub name: String,
    /// Files or globs under `templates/`.
    #[serde(default)]
    pub templates: Vec<String>,
    /// Has Helm render the chart in `chart/`, whose objects join the step's.
    pub chart: Option<Chart>,
    /// What the containers of Juju's own pod hold and run, on each unit, once the templates are applied.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Workload>")]
    pub containers: IndexMap<String, Workload>,
    /// Labels to set on looked-up objects, which stay someone else's.
    #[serde(default)]
    pub label: Vec<Label>,
    /// In an action, a template under `templates/` that gives a Job to run once.
    pub job: Option<String>,
    /// In an action, a command to run in a container.
    pub exec: Option<Exec>,
    /// Live objects to read before the step, which it and later steps see under `lookups`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Lookup>")]
    pub lookups: IndexMap<String, Lookup>,
    /// Expressions that are evaluated after the lookups, for this and later steps.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Expression>")]
    pub computed: IndexMap<String, Expression>,
    /// An expression. While it is false, the step's objects are pruned.
    pub when: Option<Expression>,
    /// An expression. Until it is true, the lookups are read again and nothing further is applied.
    pub wait_for: Option<Expression>,
    /// An expression for what the status says while `wait-for` does not hold.
    pub wait_message: Option<Expression>,
    /// What must hold. One that uses a lookup is put off while the step waits. If one fails, nothing is applied or pruned.
    #[serde(default)]
    pub checks: Vec<Check>,
    /// Whether the step's objects are never deleted.
    #[serde(default)]
    pub keep: bool,
    /// Whether the step's objects are only created, and never updated or deleted.
    #[serde(default)]
    pub create_only: bool,
    /// Whether later steps wait until this one is healthy.
    #[serde(default = "enabled")]
    pub wait: bool,
    /// How long to wait for the step's health, and for `wait-for`, such as `5m`.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
}

/// How the charm's Helm chart is released.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    /// A template under `templates/` that gives values. They go over `values.yaml`, and under the option `values`.
    pub values: Option<String>,
    /// The release's name. The default is the application's.
    pub release: Option<String>,
}

impl Step {
    /// Whether the step has templates or a chart.
    pub fn gives_objects(&self) -> bool {
        !self.templates.is_empty() || self.chart.is_some()
    }

    /// Whether the step has a `job` or an `exec`, as only an action's may.
    pub fn runs_something(&self) -> bool {
        self.job.is_some() || self.exec.is_some()
    }
}

/// Labels for objects that the application does not own. They stay when the step or the application goes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Label {
    /// An expression for what a lookup found.
    pub objects: Expression,
    /// An expression for each label. `none` removes it.
    pub set: BTreeMap<String, Expression>,
}

fn enabled() -> bool {
    true
}

/// A condition that needs a person if it does not hold.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// An expression.
    pub that: Expression,
    /// An expression for what is wrong and how to fix it.
    pub message: Expression,
    /// For a controller, the reason of the condition and the event.
    pub reason: Option<String>,
    /// For a controller, whether to try again even if nothing that it watches changes.
    #[serde(default)]
    pub retry: bool,
}

/// Live objects to read: one by `name`, or else a list.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Lookup {
    /// Such as `v1` or `apps/v1`.
    pub api_version: String,
    /// Such as `Service`.
    pub kind: String,
    /// For a controller, the kind's name in roles, if it is not the regular English plural.
    pub plural: Option<String>,
    /// An expression for the namespace, by default the application's. `'*'` lists all.
    pub namespace: Option<Expression>,
    /// An expression for the name. The lookup gives that object, or none.
    pub name: Option<Expression>,
    /// An expression for a label selector, as a string or a map. One that comes out blank finds nothing.
    pub selector: Option<Expression>,
    /// A field selector, such as `type=Warning`, for a lookup without a name.
    #[serde(default)]
    pub fields: String,
    /// For the kind `Event`, an expression for a name. Only the events about objects of that name are found.
    pub about: Option<Expression>,
    /// An expression. While it is false, nothing is read or watched, and the lookup finds nothing.
    pub when: Option<Expression>,
    /// For a controller, an expression. While it is true, the result changes only when the parent's spec does.
    pub pin: Option<Expression>,
    /// What commands without a cluster take for the result.
    pub stand_in: Option<Value>,
}

impl Lookup {
    /// The kind of the objects that the lookup reads.
    pub fn target(&self) -> ObjectKind {
        ObjectKind {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            plural: self.plural.clone(),
        }
    }

    /// The result when nothing is found: null for a lookup by name, and otherwise an empty list.
    pub fn nothing(&self) -> Value {
        if self.name.is_some() {
            Value::Null
        } else {
            Value::Array(Vec::new())
        }
    }
}

/// A command to run in a container. No shell reads it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Exec {
    /// A list of expressions, each of which gives one argument.
    pub command: Argument,
    /// An expression. The default is the unit's own pod.
    pub pod: Option<Expression>,
    /// An expression. The default is the application's.
    pub namespace: Option<Expression>,
    /// An expression for the container's name.
    pub container: Expression,
    /// Whether the action goes on after an exit code other than 0.
    #[serde(default)]
    pub may_fail: bool,
}
