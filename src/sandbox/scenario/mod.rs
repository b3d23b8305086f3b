//! Scenario files: Juju operations, cluster edits and expectations, in order.
//!
//! [`Scenario::parse`] reads each `step`. The `player` performs them, has each `expectation` compared
//! with what is there (`check`), and prints a `transcript`.
//!
//! Any trouble fails a scenario unless an expectation asks for it, and no expectation is empty.

mod check;
mod container;
mod expectation;
mod http;
mod operator;
mod player;
mod step;
mod transcript;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

pub use self::player::Player;
use self::step::Step;
use super::Settings;
use crate::yaml;

pub struct Scenario {
    pub settings: Settings,
    steps: Vec<Step>,
}

impl Scenario {
    /// For a charm that has none of its own.
    pub const DEFAULT: &str = include_str!("default.yaml");

    /// Reads a list of steps, or a map of settings with such a list under `steps`.
    pub fn parse(text: &str) -> Result<Self> {
        let (settings, steps) = match yaml::from_str(text)? {
            Value::Object(mut map) => {
                let steps = map.shift_remove("steps").unwrap_or_default();
                (yaml::from_value(map.into())?, steps)
            }
            steps => (Settings::default(), steps),
        };
        let Value::Array(steps) = steps else {
            bail!("a scenario is a list of steps, or a map with such a list under `steps`");
        };
        let parse = |(step, number)| Step::parse(step).with_context(|| format!("step {number}"));
        Ok(Self {
            settings,
            steps: steps
                .into_iter()
                .zip(1..)
                .map(parse)
                .collect::<Result<_>>()?,
        })
    }

    /// Fails if it needs the throw-away control plane.
    pub(crate) fn check_for_users_cluster(&self) -> Result<()> {
        ensure!(
            self.settings.proxy,
            "`proxy: false` needs the throw-away control plane: the proxy is what guards your cluster"
        );
        for (step, number) in self.steps.iter().zip(1..) {
            if let Some(why) = step.why_throw_away() {
                bail!(
                    "step {number} ({}) needs the throw-away control plane: {why}",
                    step.name()
                );
            }
        }
        Ok(())
    }
}
