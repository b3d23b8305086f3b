//! Juju's hook tools, one thin function each.

use std::{
    collections::BTreeMap,
    io::Write,
    panic,
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{charm::Config, yaml};

/// Runs a tool and returns what it printed.
fn run(tool: &str, arguments: &[&str], input: Option<&str>) -> Result<Vec<u8>> {
    let mut child = Command::new(tool)
        // A message may quote an operator's text, and no argument can hold a NUL.
        .args(
            arguments
                .iter()
                .map(|argument| argument.replace('\0', "\\0")),
        )
        .stdin(if input.is_some() {
            Stdio::piped()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {tool}"))?;
    if let Some((mut stdin, input)) = child.stdin.take().zip(input) {
        // If the tool stops reading, its own message says why.
        let _ = stdin.write_all(input.as_bytes());
    }
    let output = child.wait_with_output()?;
    ensure!(
        output.status.success(),
        "{tool}: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

/// Makes two calls at once. Juju answers them in turn, but most of a tool's time is its own start.
pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        (
            first(),
            second
                .join()
                .unwrap_or_else(|panic| panic::resume_unwind(panic)),
        )
    })
}

fn query<T: DeserializeOwned + Default>(tool: &str, arguments: &[&str]) -> Result<T> {
    let output = run(tool, &[&["--format=json"], arguments].concat(), None)?;
    // serde's own message could quote a secret.
    let value = serde_json::from_slice::<Option<T>>(&output)
        .map_err(|_| anyhow!("{tool} printed unexpected output"))?;
    Ok(value.unwrap_or_default())
}

pub fn config_get() -> Result<Config> {
    query("config-get", &[])
}

pub fn is_leader() -> Result<bool> {
    query("is-leader", &[])
}

pub fn status_set(of_application: bool, level: &str, message: &str) -> Result<()> {
    let scope = if of_application {
        &["--application"][..]
    } else {
        &[]
    };
    run(
        "status-set",
        &[scope, &[level, "--", message]].concat(),
        None,
    )
    .map(drop)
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
    /// By endpoint, the related applications and their units. Peers are not listed.
    relations: Option<BTreeMap<String, BTreeMap<String, Goal>>>,
}

#[derive(Deserialize)]
struct Goal {
    status: String,
}

impl GoalState {
    /// A unit that is dead is no longer listed.
    pub fn is_dying(&self, unit: &str) -> bool {
        self.units
            .get(unit)
            .is_none_or(|goal| goal.status == "dying")
    }

    /// The status of each relation on `endpoint`.
    pub fn relations_on(&self, endpoint: &str) -> impl Iterator<Item = &str> {
        self.members(endpoint, false)
    }

    /// How many units the other sides of `endpoint` are meant to have.
    pub fn remote_units_on(&self, endpoint: &str) -> usize {
        self.members(endpoint, true)
            .filter(|status| *status != "dying")
            .count()
    }

    fn members(&self, endpoint: &str, units: bool) -> impl Iterator<Item = &str> {
        let members = self
            .relations
            .as_ref()
            .and_then(|relations| relations.get(endpoint))
            .into_iter()
            .flatten();
        let is_unit = |name: &str| {
            name.rsplit_once('/')
                .is_some_and(|(_, number)| number.parse::<u32>().is_ok())
        };
        members
            .filter(move |(name, _)| is_unit(name) == units)
            .map(|(_, goal)| goal.status.as_str())
    }

    /// True both when the application is removed and when it is scaled to zero: no hook can tell which.
    pub fn are_all_dying(&self) -> bool {
        !self.units.is_empty() && self.units.keys().all(|unit| self.is_dying(unit))
    }
}

pub fn goal_state() -> Result<GoalState> {
    query("goal-state", &[])
}

/// The content of a secret's newest revision.
pub fn secret_get(uri: &str) -> Result<Config> {
    query("secret-get", &["--refresh", "--", uri])
}

/// One side's data on a relation.
pub type Bag = BTreeMap<String, String>;

pub fn relation_ids(endpoint: &str) -> Result<Vec<String>> {
    query("relation-ids", &[endpoint])
}

pub fn relation_app(id: &str) -> Result<String> {
    query("relation-list", &["-r", id, "--app"])
}

pub fn relation_units(id: &str) -> Result<Vec<String>> {
    query("relation-list", &["-r", id])
}

/// `owner` is a unit or an application.
pub fn relation_get(id: &str, owner: &str) -> Result<Bag> {
    query(
        "relation-get",
        &[&["-r", id], app_flag(owner), &["-", owner]].concat(),
    )
}

/// `owner` is this unit or its application. An empty value deletes its key.
pub fn relation_set(id: &str, owner: &str, changes: &Bag) -> Result<()> {
    // Juju reads it as YAML, to which some characters in JSON strings are line breaks.
    let content = yaml::to_flow(&serde_json::to_value(changes)?);
    run(
        "relation-set",
        &[&["-r", id], app_flag(owner), &["--file", "-"]].concat(),
        Some(&content),
    )
    .map(drop)
}

fn app_flag(owner: &str) -> &'static [&'static str] {
    if owner.contains('/') { &[] } else { &["--app"] }
}

/// This unit's address for an endpoint.
pub fn bind_address(endpoint: &str) -> Result<String> {
    let network: serde_json::Value = query("network-get", &[endpoint])?;
    let address = network["bind-addresses"][0]["addresses"][0]["value"]
        .as_str()
        .or(network["ingress-addresses"][0].as_str());
    Ok(address.unwrap_or_default().to_owned())
}

pub fn action_get() -> Result<Config> {
    query("action-get", &[])
}

pub fn action_set(key: &str, value: &str) -> Result<()> {
    run("action-set", &[&format!("{key}={value}")], None).map(drop)
}

pub fn action_fail(message: &str) -> Result<()> {
    run("action-fail", &["--", message], None).map(drop)
}

/// Whether a tool failed because its relation or secret is not there. Versions of Juju word that differently.
pub fn is_absent(error: &anyhow::Error) -> bool {
    let message = error.to_string();
    message.contains("not found") || message.contains("permission denied")
}
