//! The entries of `actions` in `charm.yaml`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Expression, Step};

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

impl DeclaredAction {
    /// Whether any step runs a Job or a command. Otherwise the action only reads.
    pub fn runs_something(&self) -> bool {
        self.steps.iter().any(Step::runs_something)
    }

    /// Fails if a result has a name that Juju would refuse.
    pub(super) fn check(&self) -> Result<()> {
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
