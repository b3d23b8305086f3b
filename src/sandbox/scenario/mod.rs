//! Scenario files: Juju operations, cluster edits and expectations, in order.
//!
//! [`Scenario::parse`] reads each `step`. The `player` performs them, has each `expectation` compared
//! with what is there (`check`), and prints a `transcript`. It plays on a `juju`, which is
//! `simulated` or `real`.
//!
//! Any trouble fails a scenario unless an expectation asks for it, and no expectation is empty.

mod check;
mod compared;
mod container;
mod default;
mod expectation;
mod http;
mod juju;
mod one_or_many;
mod operator;
mod player;
mod real;
mod simulated;
mod step;
mod transcript;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

pub(super) use self::compared::Side;
pub(crate) use self::default::default_scenario;
pub use self::player::Player;
use self::step::{Only, Step};
use super::Settings;
use crate::yaml;

pub struct Scenario {
    pub settings: Settings,
    steps: Vec<Step>,
}

impl Scenario {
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

    /// Fails, and names each cause, if it needs the simulated Juju. Returns the numbers of the steps that
    /// it leaves to that.
    pub(crate) fn check_for_real_juju(&self) -> Result<Vec<usize>> {
        let (mut causes, mut left_out) = (Vec::new(), Vec::new());
        for (step, number) in self.steps.iter().zip(1..) {
            if step.juju == Some(Only::Simulated) {
                left_out.push(number);
            } else if let Some(why) = step.why_simulated() {
                causes.push(format!("step {number} ({}): {why}", step.name()));
            }
        }
        ensure!(
            causes.is_empty(),
            "only the simulated Juju can play these; put `juju: simulated` beside each, and beside the steps that rest on it\n  {}",
            causes.join("\n  ")
        );
        ensure!(
            self.settings.env.is_empty() && self.settings.wrapper.is_empty(),
            "`env` and `wrapper` need the simulated Juju, which starts the hooks itself"
        );
        Ok(left_out)
    }

    /// Fails if it needs the throw-away control plane.
    pub(crate) fn check_for_users_cluster(&self) -> Result<()> {
        ensure!(
            self.settings.proxy,
            "`proxy: false` needs the throw-away control plane: the proxy is what guards your cluster"
        );
        for (step, number) in self.steps.iter().zip(1..) {
            if step.juju != Some(Only::Real)
                && let Some(why) = step.why_throw_away()
            {
                bail!(
                    "step {number} ({}) needs the throw-away control plane: {why}",
                    step.name()
                );
            }
        }
        Ok(())
    }
}
