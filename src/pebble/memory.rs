//! What Pebble cannot tell us about a container, and we have to remember. It holds no content of ours.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    engine::digest,
    render::{Container, Effect, Layer, PushedFile},
};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Memory {
    /// The plan before our first layer, which is the image's own.
    pub image: Option<Layer>,
    /// Whether the container has yet to get its services since it started.
    pub is_empty: bool,
    /// The digest of all that the container was last to have.
    pub content: String,
    /// The digests of the layer that we last sent, and of the plan that Pebble made of it. The plan is
    /// respelled, so it can only be compared with itself.
    pub sent: String,
    pub plan: String,
    /// Counts our labels. A label keeps its place, so only a new one wins over someone else's layer.
    pub labels: u32,
    /// The files that we may have pushed.
    pub files: BTreeMap<String, Version>,
    /// Whether certificate authorities were pushed after Pebble may have read them.
    pub has_old_authorities: bool,
    /// Tells this container from the one before its restart. It is only known if there are commands.
    pub boot_id: String,
    /// The commands that have succeeded in this container, by name.
    pub commands: BTreeMap<String, Success>,
    /// The command that was started last, until it is known to have ended.
    pub running: Option<Running>,
    /// Where the layers and the files that we sent held confidential values.
    pub traces: BTreeSet<String>,
    pub services: BTreeMap<String, Run>,
    /// Each check's successes and failures when a service was last started, until it has passed.
    pub counts: BTreeMap<String, (Option<u64>, u64)>,
    /// The checks that have passed since a service was last started.
    pub passed: BTreeSet<String>,
    /// When anything was last written.
    pub changed: Option<Timestamp>,
}

impl Memory {
    /// How long ago anything was last written.
    pub fn since_change(&self) -> Duration {
        let age = self.changed.map(|at| Timestamp::now().duration_since(at));
        age.map_or(Duration::MAX, |age| age.unsigned_abs())
    }
}

/// One state of a file.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Version {
    /// Empty while the file is not ours.
    pub digest: String,
    pub effect: Effect,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Success {
    /// The digest of the command and its inputs.
    pub definition: String,
    /// The start of what it printed, with confidential values hidden.
    pub output: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Running {
    pub name: String,
    pub definition: String,
    /// The id of Pebble's change.
    pub change: String,
    pub deadline: Timestamp,
}

/// What a service was started with.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Run {
    /// The digest of its entry in the plan.
    pub definition: String,
    /// Someone has asked for a restart.
    pub is_stale: bool,
    /// For each file that has changed since, or was about to: the version that the service has read.
    pub has_read: BTreeMap<String, Version>,
    /// Since when it had been running before any of those changed.
    pub reader_since: Option<Timestamp>,
    /// Since when it is known to have run without a break.
    pub since: Option<Timestamp>,
    /// A restart has been asked for, or was about to be.
    pub is_restarting: bool,
    /// When it last got a signal, which ends a process that has no handler for it.
    pub signalled: Option<Timestamp>,
}

/// A digest of the value's JSON that does not depend on the order of its keys.
pub fn digest_of(value: &impl Serialize) -> String {
    let mut value = json!(value);
    value.sort_all_objects();
    digest([value.to_string().as_bytes()])
}

/// A digest of a file's mode, owner and content.
pub fn digest_of_file(file: &PushedFile) -> String {
    let settings = digest_of(&(&file.permissions, &file.user, &file.group));
    digest([settings.as_bytes(), &file.content])
}

/// A digest of the container's layer, files and commands.
pub fn digest_of_content(container: &Container) -> String {
    let files: Vec<_> = container
        .files
        .iter()
        .map(|(path, file)| (path, digest_of_file(file)))
        .collect();
    digest_of(&(&container.layer, files, &container.commands))
}
