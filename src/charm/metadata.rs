//! The parts of Juju's own metadata that kubecharm looks into.
//!
//! Each keeps the keys that it does not know, so that they reach `metadata.yaml` as they were.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A workload's container in the charm's own pod.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Container {
    /// One of `resources`, with `type: oci-image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Container {
    /// The folders of the container in which storage is mounted, with Juju's default for a mount without one.
    pub fn mount_locations(&self) -> Vec<String> {
        let mounts = self.rest.get("mounts").and_then(Value::as_array);
        let mut locations = Vec::new();
        for mount in mounts.into_iter().flatten() {
            let location = mount["location"].as_str();
            locations.push(location.unwrap_or("/var/lib/juju/storage").to_owned());
        }
        locations
    }
}

/// An image or a file that is given when the charm is deployed.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Resource {
    /// `oci-image`, or `file`, which is the default.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Resource {
    /// Whether the resource is an OCI image rather than a file.
    pub fn is_image(&self) -> bool {
        self.kind.as_deref() == Some("oci-image")
    }

    /// The image that publishing tools take. Juju ignores it.
    pub fn upstream_source(&self) -> Option<&str> {
        self.rest.get("upstream-source")?.as_str()
    }
}

/// A volume for each unit.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Storage {
    /// `filesystem` or `block`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Storage {
    /// Where the charm's own container mounts the storage, if `charm.yaml` says so.
    pub fn location(&self) -> Option<&str> {
        self.rest.get("location")?.as_str()
    }
}

/// Whether Juju accepts `name` for a charm or an application.
pub fn is_juju_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.split('-').all(|part| {
            part.bytes()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
                && part.bytes().any(|c| c.is_ascii_lowercase())
        })
}

/// The peer endpoint that `pack` adds to every charm. Juju 4 waits for a unit's last hooks only while it
/// is in a relation, and refuses a refresh that drops a peer endpoint, so no revision goes without.
pub const OWN_PEERS: &str = "kubecharm-peers";
