//! Juju's hook tools, one thin function each.

use std::{
    io::Write,
    panic,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::answers::{self, POD, PORTS, SECRETS, STATE};
pub use super::{
    goal_state::GoalState,
    tool_error::{ToolError, unless_gone},
};
use crate::{charm::Config, interfaces::Bag, yaml};

/// Linux refuses an argument of 128 KiB.
pub const MOST_BYTES_PER_CALL: usize = 100_000;
/// Each is a process, and an endpoint may have hundreds of relations.
const CALLS_AT_ONCE: usize = 8;

type Result<T> = std::result::Result<T, ToolError>;

/// Runs a tool and returns what it printed.
fn run(tool: &str, arguments: &[&str], input: Option<&str>) -> Result<Vec<u8>> {
    let cannot_run = |error| ToolError::CannotTell(format!("cannot run {tool}: {error}"));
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
        .map_err(cannot_run)?;
    if let (Some(mut stdin), Some(input)) = (child.stdin.take(), input) {
        // If the tool stops reading, its own message says why.
        let _ = stdin.write_all(input.as_bytes());
    }
    let output = child.wait_with_output().map_err(cannot_run)?;
    if !output.status.success() {
        return Err(ToolError::from_stderr(
            tool,
            &String::from_utf8_lossy(&output.stderr),
        ));
    }
    Ok(output.stdout)
}

/// Runs a tool that prints nothing.
fn tell(tool: &str, arguments: &[&str]) -> Result<()> {
    run(tool, arguments, None)?;
    Ok(())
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

/// Makes a call for each item, a few at once.
pub fn each<I: Sync, T: Send>(items: &[I], call: impl Fn(&I) -> T + Sync) -> Vec<T> {
    if let [only] = items {
        return vec![call(only)];
    }
    let mut results = Vec::new();
    for batch in items.chunks(CALLS_AT_ONCE) {
        thread::scope(|scope| {
            let calls: Vec<_> = batch
                .iter()
                .map(|item| scope.spawn(|| call(item)))
                .collect();
            for call in calls {
                results.push(
                    call.join()
                        .unwrap_or_else(|panic| panic::resume_unwind(panic)),
                );
            }
        });
    }
    results
}

fn query<T: DeserializeOwned + Default>(tool: &str, arguments: &[&str]) -> Result<T> {
    parse(
        tool,
        &run(tool, &[&["--format=json"], arguments].concat(), None)?,
    )
}

/// As [`query`], unless Juju has answered before, and there has been no news on the `topic` since.
fn recall<T: DeserializeOwned + Default>(topic: &str, tool: &str, arguments: &[&str]) -> Result<T> {
    let output = run_or_recall(topic, tool, &[&["--format=json"], arguments].concat())?;
    parse(tool, output.as_bytes()).inspect_err(|_| answers::forget(topic))
}

fn run_or_recall(topic: &str, tool: &str, arguments: &[&str]) -> Result<String> {
    let question = format!("{tool} {}", arguments.join(" "));
    if let Some(answer) = answers::recall(topic, &question) {
        return Ok(answer);
    }
    let answer = String::from_utf8_lossy(&run(tool, arguments, None)?).into_owned();
    answers::note(topic, &question, &answer);
    Ok(answer)
}

/// Sets something that only this unit sets, unless it is so already.
fn set(topic: &str, tool: &str, arguments: &[&str]) -> Result<()> {
    if answers::recall(topic, tool) != Some(arguments.join(" ")) {
        answers::forget(topic);
        tell(tool, arguments)?;
        answers::note(topic, tool, &arguments.join(" "));
    }
    Ok(())
}

fn parse<T: DeserializeOwned + Default>(tool: &str, output: &[u8]) -> Result<T> {
    // serde's own message could quote a secret.
    let value = serde_json::from_slice::<Option<T>>(output)
        .map_err(|_| ToolError::CannotTell(format!("{tool} printed unexpected output")))?;
    Ok(value.unwrap_or_default())
}

/// The application's options that have a value. A secret option gives its URI.
pub fn config_get() -> Result<Config> {
    query("config-get", &[])
}

/// Whether this unit leads right now, which can change during the hook.
pub fn is_leader() -> Result<bool> {
    query("is-leader", &[])
}

/// Sets this unit's status. `message` is not redacted here.
pub fn status_set(level: &str, message: &str) -> Result<()> {
    tell("status-set", &[level, "--", message])
}

/// Sets the application's status, which Juju lets only the leader do.
pub fn application_status_set(level: &str, message: &str) -> Result<()> {
    set(
        "application-status ",
        "status-set",
        &["--application", level, "--", message],
    )
}

/// Sets the workload's version that `juju status` shows.
pub fn application_version_set(version: &str) -> Result<()> {
    set("version ", "application-version-set", &["--", version])
}

/// Writes one entry to `juju debug-log`. `message` must fit in [`MOST_BYTES_PER_CALL`].
pub fn juju_log(level: &str, message: &str) -> Result<()> {
    tell("juju-log", &["--log-level", level, "--", message])
}

/// The units and relations that the application is meant to have. Each call asks the controller.
pub fn goal_state() -> Result<GoalState> {
    let goal: Option<GoalState> = query("goal-state", &[])?;
    goal.ok_or_else(|| ToolError::CannotTell("goal-state printed nothing".into()))
}

/// The content of a secret's newest revision. `--peek` would pin the revision that it first reads.
pub fn secret_get(uri: &str) -> Result<Config> {
    recall(SECRETS, "secret-get", &["--refresh", "--", uri])
}

/// The newest content of our secret with this label, or `None` if there is no such secret.
pub fn secret_labelled(label: &str) -> Result<Option<Bag>> {
    match recall(SECRETS, "secret-get", &["--refresh", "--label", label]) {
        Ok(content) => Ok(Some(content)),
        Err(_) if secret_with_label(label)?.is_none() => Ok(None),
        Err(error) => Err(error),
    }
}

/// A secret that this unit may change.
pub struct OwnSecret {
    pub id: String,
    pub label: String,
}

/// The ids of all the secrets that this unit may change.
pub fn secret_ids() -> Result<Vec<String>> {
    recall(SECRETS, "secret-ids", &[])
}

/// Finds a secret of ours by its label. `None` if we own no such secret.
pub fn secret_with_label(label: &str) -> Result<Option<OwnSecret>> {
    secret_info(&["--label", label])
}

/// Finds a secret of ours by its URI or id. `None` if we own no such secret.
pub fn secret_with_uri(uri: &str) -> Result<Option<OwnSecret>> {
    secret_info(&["--", uri])
}

fn secret_info(arguments: &[&str]) -> Result<Option<OwnSecret>> {
    let by_id: Config = match recall(SECRETS, "secret-info-get", arguments) {
        Err(ToolError::Absent(_)) => return Ok(None),
        answer => answer?,
    };
    let Some((id, info)) = by_id.into_iter().next() else {
        return Err(ToolError::CannotTell(
            "secret-info-get printed nothing".into(),
        ));
    };
    let label = info["label"].as_str().unwrap_or_default().to_owned();
    Ok(Some(OwnSecret { id, label }))
}

pub enum SecretOwner {
    Application,
    Unit,
}

/// Creates a secret, and returns its URI.
pub fn secret_add(owner: SecretOwner, label: &str, content: &Bag) -> Result<String> {
    let owner = match owner {
        SecretOwner::Application => "application",
        SecretOwner::Unit => "unit",
    };
    let uri = run_with_file("secret-add", &["--owner", owner, "--label", label], content)?;
    Ok(String::from_utf8_lossy(&uri).trim().to_owned())
}

/// Replaces the whole content of a secret of ours.
pub fn secret_set(uri: &str, content: &Bag) -> Result<()> {
    run_with_file("secret-set", &[uri], content)?;
    Ok(())
}

/// Runs a secret tool with `content` in a temporary file. These tools read no standard input, and other
/// users can see a process's arguments.
fn run_with_file(tool: &str, arguments: &[&str], content: &Bag) -> Result<Vec<u8>> {
    answers::unsettle(SECRETS);
    let cannot_write =
        |error| ToolError::CannotTell(format!("cannot write a file for {tool}: {error}"));
    let mut file = tempfile::NamedTempFile::new().map_err(cannot_write)?;
    let text = yaml::to_flow(&json!(content));
    file.write_all(text.as_bytes()).map_err(cannot_write)?;
    let path = file.path().to_string_lossy();
    run(tool, &[arguments, &["--file", &path]].concat(), None)
}

/// Lets the other side of a relation read a secret. Juju judges the grant only when the hook has ended.
pub fn secret_grant(uri: &str, relation: &str) -> Result<()> {
    tell("secret-grant", &[uri, "-r", relation])
}

/// Removes a secret of ours, with all its revisions.
pub fn secret_remove(uri: &str) -> Result<()> {
    answers::unsettle(SECRETS);
    tell("secret-remove", &[uri])
}

/// Removes one revision of a secret of ours. Refuses a `revision` that is not a positive number.
pub fn secret_remove_revision(uri: &str, revision: &str) -> Result<()> {
    // To Juju, the revision 0 is the whole secret.
    if !revision.parse::<u32>().is_ok_and(|number| number > 0) {
        return Err(ToolError::CannotTell(format!(
            "{revision:?} is no revision of a secret"
        )));
    }
    answers::unsettle(SECRETS);
    tell("secret-remove", &[uri, "--revision", revision])
}

/// The ids of the endpoint's relations, such as `database:3`.
pub fn relation_ids(endpoint: &str) -> Result<Vec<String>> {
    recall(
        &answers::relation_ids(endpoint),
        "relation-ids",
        &[endpoint],
    )
}

/// The application on the other side of a relation. The error is `Gone` once there is none.
pub fn relation_app(id: &str) -> Result<String> {
    let app: String = recall(
        &answers::relation(id),
        "relation-list",
        &["-r", id, "--app"],
    )?;
    // Juju names no application once the other side is gone.
    if app.is_empty() {
        answers::forget(&answers::relation(id));
        return Err(ToolError::Gone(format!("{id} has no other side")));
    }
    Ok(app)
}

/// The other side's units that have joined the relation.
pub fn relation_units(id: &str) -> Result<Vec<String>> {
    recall(&answers::members(id), "relation-list", &["-r", id])
}

/// The bag that `owner`, a unit or an application, has on a relation.
pub fn relation_get(id: &str, owner: &str) -> Result<Bag> {
    recall(
        &answers::bag(id, owner),
        "relation-get",
        &[&["-r", id], app_flag(owner), &["-", owner]].concat(),
    )
}

/// Changes keys in the bag of `owner`, which is this unit or its application. An empty value deletes its key.
pub fn relation_set(id: &str, owner: &str, changes: &Bag) -> Result<()> {
    // Juju reads it as YAML, to which some characters in JSON strings are line breaks.
    let content = yaml::to_flow(&json!(changes));
    let arguments = [&["-r", id], app_flag(owner), &["--file", "-"]].concat();
    answers::unsettle(&answers::bag(id, owner));
    run("relation-set", &arguments, Some(&content))?;
    Ok(())
}

fn app_flag(owner: &str) -> &'static [&'static str] {
    if owner.contains('/') { &[] } else { &["--app"] }
}

/// This unit's address for an endpoint. A new unit may have none yet.
pub fn bind_address(endpoint: &str) -> Result<String> {
    let network: serde_json::Value = recall(POD, "network-get", &[endpoint])?;
    // Its ingress address is the Service's, which may lead to any unit.
    let address = network["bind-addresses"][0]["addresses"][0]["value"].as_str();
    match address {
        Some(address) if !address.is_empty() => Ok(address.to_owned()),
        _ => {
            answers::forget(POD);
            Err(ToolError::CannotTell("the unit has no address yet".into()))
        }
    }
}

/// The path of a resource's file.
pub fn resource_get(name: &str) -> Result<PathBuf> {
    let path = run_or_recall(POD, "resource-get", &[name])?;
    Ok(path.trim().into())
}

/// Where the charm's own container has a storage, once that is attached.
pub fn storage_location(name: &str) -> Result<Option<String>> {
    let ids: Vec<String> = recall(POD, "storage-list", &[name])?;
    match ids.first() {
        Some(id) => recall(POD, "storage-get", &["-s", id, "location"]),
        None => Ok(None),
    }
}

/// The ports that this unit has open, such as `80/tcp`.
pub fn opened_ports() -> Result<Vec<String>> {
    recall(PORTS, "opened-ports", &[])
}

/// Opens a port such as `80/tcp` for this unit, which Juju then adds to its Service.
pub fn open_port(port: &str) -> Result<()> {
    answers::unsettle(PORTS);
    tell("open-port", &[port])
}

/// Closes a port such as `80/tcp` for this unit.
pub fn close_port(port: &str) -> Result<()> {
    answers::unsettle(PORTS);
    tell("close-port", &[port])
}

/// A value of the unit's state, which outlives its pod. It is empty if it was never set.
pub fn state_get(key: &str) -> Result<String> {
    recall(STATE, "state-get", &[key])
}

/// Stores a value in the unit's state on the controller.
pub fn state_set(key: &str, value: &str) -> Result<()> {
    let content = yaml::to_flow(&json!({key: value}));
    answers::unsettle(STATE);
    run("state-set", &["--file", "-"], Some(&content))?;
    Ok(())
}

/// The parameters of the running action.
pub fn action_get() -> Result<Config> {
    query("action-get", &[])
}

/// Sets one result of the running action. `value` must fit in [`MOST_BYTES_PER_CALL`].
pub fn action_set(key: &str, value: &str) -> Result<()> {
    tell("action-set", &[&format!("{key}={value}")])
}

/// Marks the running action as failed. The process goes on.
pub fn action_fail(message: &str) -> Result<()> {
    tell("action-fail", &["--", message])
}
