//! Juju's hook tools, one thin function each.

use std::{
    collections::BTreeMap,
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, de::DeserializeOwned};

use crate::charm::Config;

/// Runs a tool and returns what it printed.
fn run(tool: &str, arguments: &[&str], input: Option<&str>) -> Result<Vec<u8>> {
    let mut child = Command::new(tool)
        .args(arguments)
        .stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {tool}"))?;
    if let Some((mut stdin, input)) = child.stdin.take().zip(input) {
        // If the tool stops reading, its own message says why.
        let _ = stdin.write_all(input.as_bytes());
    }
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

fn query<T: DeserializeOwned + Default>(tool: &str, arguments: &[&str]) -> Result<T> {
    let output = run(tool, &[&["--format=json"], arguments].concat(), None)?;
    // serde's own message could quote a secret.
    let value =
        serde_json::from_slice::<Option<T>>(&output).map_err(|_| anyhow!("{tool} printed unexpected output"))?;
    Ok(value.unwrap_or_default())
}

pub fn config_get() -> Result<Config> {
    query("config-get", &[])
}

pub fn is_leader() -> Result<bool> {
    query("is-leader", &[])
}

pub fn status_set(of_application: bool, level: &str, message: &str) -> Result<()> {
    let scope = if of_application { &["--application"][..] } else { &[] };
    run("status-set", &[scope, &[level, "--", message]].concat(), None).map(drop)
}

pub fn application_version_set(version: &str) -> Result<()> {
    run("application-version-set", &["--", version], None).map(drop)
}

pub fn juju_log(level: &str, message: &str) -> Result<()> {
    run("juju-log", &["--log-level", level, "--", message], None).map(drop)
}

/// The units that the application is meant to have.
#[derive(Default, Deserialize)]
pub struct GoalState {
    units: BTreeMap<String, Goal>,
}

#[derive(Deserialize)]
struct Goal {
    status: String,
}

impl GoalState {
    /// A unit that is dead is no longer listed.
    pub fn is_dying(&self, unit: &str) -> bool {
        self.units.get(unit).is_none_or(|goal| goal.status == "dying")
    }

    /// True both when the application is removed and when it is scaled to zero: no hook can tell which.
    pub fn are_all_dying(&self) -> bool {
        !self.units.is_empty() && self.units.keys().all(|unit| self.is_dying(unit))
    }
}

pub fn goal_state() -> Result<GoalState> {
    query("goal-state", &[])
}
