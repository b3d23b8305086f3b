//! What one run of a hook or action did.

use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, Instant},
};

use serde_json::{Map, Value};

use crate::{
    charm::OWN_PEERS,
    sandbox::{ApiRequest, Cluster, ObjectRef},
};

#[derive(Clone, Debug)]
pub struct HookRun {
    /// Such as `app/0`.
    pub unit: String,
    /// The hook's or action's name.
    pub hook: String,
    pub is_action: bool,
    pub started: Instant,
    /// From starting `dispatch` until its exit.
    pub duration: Duration,
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
    /// What was passed to `juju-log` and `action-log`.
    pub log: Vec<LogLine>,
    pub tool_calls: Vec<ToolCall>,
    /// Every status that it set, on the unit or the application.
    pub statuses: Vec<Status>,
    /// The unit's status after the run.
    pub status: Status,
    pub requests: Vec<ApiRequest>,
    /// The objects that it wrote, each once.
    pub changes: Vec<Change>,
    /// The keys of relation data that it changed, by endpoint. An empty value was withdrawn.
    pub published: Vec<(String, Bag)>,
    pub results: Map<String, Value>,
    /// The message given to `action-fail`.
    pub failure: Option<String>,
}

impl HookRun {
    /// Starts the record of a hook that begins now, and has done nothing yet.
    pub(in crate::sandbox) fn of(unit: &str, hook: &str) -> Self {
        Self {
            unit: unit.into(),
            hook: hook.into(),
            is_action: false,
            started: Instant::now(),
            duration: Duration::ZERO,
            exit: Exit::Code(0),
            stdout: String::new(),
            stderr: String::new(),
            log: Vec::new(),
            tool_calls: Vec::new(),
            statuses: Vec::new(),
            status: Status::default(),
            requests: Vec::new(),
            changes: Vec::new(),
            published: Vec::new(),
            results: Map::new(),
            failure: None,
        }
    }

    /// The requests that asked for a lasting change, whether or not they succeeded.
    pub fn writes(&self) -> impl Iterator<Item = &ApiRequest> {
        self.requests.iter().filter(|request| request.is_write())
    }

    /// Whether it put its unit in error.
    pub fn failed(&self) -> bool {
        !self.is_action && matches!(self.exit, Exit::Code(1..))
    }

    /// Whether it is a hook of the peer relation that `pack` adds, of which an author need not know.
    pub(in crate::sandbox) fn is_of_own_peers(&self) -> bool {
        let endpoint = self.hook.rsplit_once("-relation-").map(|(name, _)| name);
        endpoint == Some(OWN_PEERS)
    }

    /// Whether it belongs in transcripts and the history. Most hooks of that peer relation do nothing,
    /// and are left out.
    pub(in crate::sandbox) fn is_worth_telling(&self) -> bool {
        !self.is_of_own_peers() || self.exit != Exit::Code(0) || !self.statuses.is_empty()
    }

    /// Everything that `juju debug-log` would show, one `LEVEL message` after another.
    pub fn debug_log(&self) -> String {
        let logged = self
            .log
            .iter()
            .map(|line| format!("{} {}\n", line.level, line.message));
        let stdout = self.stdout.lines().map(|line| format!("DEBUG {line}\n"));
        let stderr = self.stderr.lines().map(|line| format!("WARNING {line}\n"));
        logged.chain(stdout).chain(stderr).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// Death by a signal other than the two below counts as 128 plus its number.
    Code(i32),
    /// By SIGKILL or SIGTERM, after which Juju runs the hook again.
    Killed,
}

#[derive(Clone, Debug)]
pub struct LogLine {
    pub level: String,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub tool: String,
    pub args: Vec<String>,
    pub at: Instant,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub name: String,
    pub message: String,
}

impl Status {
    /// The `error` status that Juju shows for a unit whose hook has failed.
    pub(in crate::sandbox) fn hook_failed(hook: &str) -> Self {
        Self {
            name: "error".into(),
            message: format!("hook failed: {hook:?}"),
        }
    }
}

impl Default for Status {
    fn default() -> Self {
        Self {
            name: "unknown".into(),
            message: String::new(),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.message.as_str() {
            "" => write!(f, "{}", self.name),
            message => write!(f, "{}: {message}", self.name),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub verb: Verb,
    pub object: ObjectRef,
}

/// What a hook did to an object. Of several writes to one object, the greatest verb describes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    /// Written, to no effect.
    Unchanged,
    Changed,
    Created,
    Deleted,
    Recreated,
}

/// Sums up the successful writes. `revision` is the store's from before the first of them.
pub(super) async fn changes(
    requests: &[ApiRequest],
    revision: Option<u64>,
    cluster: &Cluster,
    model: &str,
) -> Vec<Change> {
    let mut changes = Vec::<Change>::new();
    let mut positions = BTreeMap::new();
    for request in requests
        .iter()
        .filter(|request| request.is_write() && request.succeeded())
    {
        let Some(target) = request.target() else {
            continue;
        };
        let verb = match (request.resource_version, revision) {
            _ if request.method == "DELETE" => Verb::Deleted,
            _ if request.status == Some(201) => Verb::Created,
            (Some(after), Some(before)) if after <= before => Verb::Unchanged,
            _ => Verb::Changed,
        };
        let object = ObjectRef {
            kind: cluster
                .kind_of(&target.group, &target.plural)
                .await
                .unwrap_or(target.plural),
            group: Some(target.group),
            namespace: target.namespace.filter(|namespace| namespace != model),
            name: target.name,
        };
        let position = *positions.entry(object.clone()).or_insert(changes.len());
        match changes.get_mut(position) {
            Some(earlier) if (earlier.verb, verb) == (Verb::Deleted, Verb::Created) => {
                earlier.verb = Verb::Recreated;
            }
            Some(earlier) => earlier.verb = earlier.verb.max(verb),
            None => changes.push(Change { verb, object }),
        }
    }
    changes
}

pub type Bag = BTreeMap<String, String>;
