//! What removal may delete.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Problem, Result};
use crate::charm::Config;

/// The option by which a charm offers the policy.
pub const POLICY_OPTION: &str = "removal-policy";

/// The policies, from the least strict to the strictest.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum RemovalPolicy {
    /// Delete users' data too: custom resources, volumes, and namespaces with what they hold
    DeleteAll,
    /// Delete everything that holds no users' data
    #[default]
    KeepData,
    /// Delete nothing
    KeepAll,
}

impl RemovalPolicy {
    /// The value of the option `removal-policy`, if it has a valid one.
    pub fn from_config(config: &Config) -> Option<Self> {
        Self::deserialize(Value::from(config.get(POLICY_OPTION)?.as_str()?.trim())).ok()
    }

    /// Fails if the option is set, but to no policy.
    pub fn check(config: &Config) -> Result<()> {
        let is_set = config
            .get(POLICY_OPTION)
            .is_some_and(|value| value.as_str().map(str::trim) != Some(""));
        if is_set && Self::from_config(config).is_none() {
            return Err(Problem::blocked(format!(
                "option `{POLICY_OPTION}` must be one of keep-data, delete-all, keep-all; correct it or reset it"
            )));
        }
        Ok(())
    }

    /// The policy for a prune. `keep-all` is only about removal: a dropped object goes unless it holds data.
    pub fn for_pruning(self) -> Self {
        self.min(Self::KeepData)
    }

    /// `wanted`, or if that is unknown, the stricter of the recorded policy and the default.
    pub fn resolve(wanted: Option<Self>, recorded: Self) -> Self {
        wanted.unwrap_or(recorded.max(Self::KeepData))
    }
}

impl fmt::Display for RemovalPolicy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
