//! What Pebble cannot tell us about a container, and we have to remember. It holds no content of ours.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    engine::digest,
    render::{Container, Layer},
};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Memory {
    /// The plan before our first layer, which is the image's own.
    pub image: Option<Layer>,
    /// The digest of all that the container was last to have.
    pub content: String,
    /// The digests of the layer that we last sent, and of the plan that Pebble made of it. The plan is
    /// respelled, so it can only be compared with itself.
    pub sent: String,
    pub plan: String,
    /// Counts our labels. A label keeps its place, so only a new one wins over someone else's layer.
    pub labels: u32,
    /// The files that we may have pushed, and whether a change of each restarts the services.
    pub files: BTreeMap<String, bool>,
    /// Where the layers and the files that we sent held confidential values.
    pub traces: BTreeSet<String>,
    pub services: BTreeMap<String, Run>,
    /// Each check's successes and failures when a service was last started, until it has run again.
    pub counts: BTreeMap<String, (Option<u64>, u64)>,
    /// When anything was last written.
    pub changed: Option<Timestamp>,
}

/// What a service was started with.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Run {
    /// The digest of its entry in the plan.
    pub definition: String,
    /// A file has changed since, or was about to.
    pub is_stale: bool,
    /// Since when it is known to have run without a break.
    pub since: Option<Timestamp>,
    /// A restart has been asked for, or was about to be.
    pub is_restarting: bool,
}

/// A digest of the value's JSON that does not depend on the order of its keys.
pub fn digest_of(value: &impl Serialize) -> String {
    let mut value = json!(value);
    value.sort_all_objects();
    digest([value.to_string().as_bytes()])
}

/// A digest of the container's layer, and of each file's path, mode, owner and content.
pub fn digest_of_content(container: &Container) -> String {
    let mut parts = vec![digest_of(&container.layer)];
    for (path, file) in &container.files {
        let settings = digest_of(&(path, &file.permissions, &file.user, &file.group));
        parts.push(digest([settings.as_bytes(), &file.content]));
    }
    digest_of(&parts)
}
