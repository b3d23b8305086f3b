//! The entries of `actions` in `charm.yaml`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Argument, Expression, Step, Templates, step::check_steps};

/// An action of the charm's own. `actions.yaml` describes it and its parameters, which expressions see under `params`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredAction {
    /// What to do, in order. What a step's `job` or `exec` gave is under `ran`, by the step's name.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// Expressions for what the operator is shown, confidential or not.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Expression>")]
    pub results: IndexMap<String, Expression>,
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

impl DeclaredAction {
    pub fn runs_something(&self) -> bool {
        self.steps.iter().any(Step::runs_something)
    }

    pub(super) fn check(&self, templates: &Templates) -> Result<()> {
        for (_, outcome) in check_steps(&self.steps, templates) {
            outcome?;
        }
        for step in &self.steps {
            check_step(step, templates).with_context(|| format!("step `{}`", step.name))?;
        }
        for key in self.results.keys() {
            let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            let is_word =
                !key.is_empty() && key.trim_matches('-') == key && key.chars().all(is_allowed);
            ensure!(
                is_word,
                "the result `{key}` must be named with lower-case letters, digits and inner hyphens"
            );
            let reserved = ["stdout", "stderr", "stdout-encoding", "stderr-encoding"];
            ensure!(
                !reserved.contains(&key.as_str()),
                "Juju reserves the name of the result `{key}`"
            );
        }
        Ok(())
    }
}

fn check_step(step: &Step, templates: &Templates) -> Result<()> {
    ensure!(
        step.templates.is_empty() && step.containers.is_empty() && step.label.is_empty(),
        "an action's step takes `job` or `exec`, and not `templates`, `containers` or `label`"
    );
    ensure!(
        step.job.is_none() || step.exec.is_none(),
        "give `job` or `exec`, not both"
    );
    if let Some(job) = &step.job {
        templates.one(job)?;
    }
    Ok(())
}
