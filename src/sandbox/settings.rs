//! What a scenario may choose about its model.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The model's name, and so its namespace, unless it is `controller`.
    pub model: String,
    pub juju_version: JujuVersion,
    /// Whether the API server calls admission webhooks. None can answer, as no pod runs.
    pub webhook_admission: bool,
    /// Multiplies the hooks' deadlines, and the times of the simulated node and Pebble.
    pub timeout_scale: Option<f64>,
    /// Juju would wait for ever; a test should not.
    #[serde(with = "humantime_serde")]
    pub hook_timeout: Duration,
    pub credentials: Credentials,
    /// Whether a charm that kubecharm did not pack finds its containers, token and host name where a pod has them.
    pub pod_paths: bool,
    /// Without the proxy there are no faults and no record of requests.
    pub proxy: bool,
    /// Added to every hook's environment.
    pub env: BTreeMap<String, String>,
    /// A command that runs `dispatch`, such as `[/usr/bin/time, -v]`.
    pub wrapper: Vec<String>,
    /// The differences from an old charm that are meant, each with its reason.
    pub accept: BTreeMap<String, String>,
    /// In a comparison, the folder of our charm. Both sides get its interfaces' examples, and the same model UUID.
    #[serde(skip)]
    pub compared: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: "sandbox".into(),
            juju_version: JujuVersion(3, 6, 14),
            webhook_admission: false,
            timeout_scale: None,
            hook_timeout: Duration::from_secs(600),
            credentials: Credentials::InCluster,
            pod_paths: false,
            accept: BTreeMap::new(),
            compared: None,
            proxy: true,
            env: BTreeMap::new(),
            wrapper: Vec::new(),
        }
    }
}

impl Settings {
    /// The model's namespace: its name, or `controller-sandbox` for the model `controller`.
    pub(crate) fn namespace(&self) -> &str {
        match self.model.as_str() {
            "controller" => "controller-sandbox",
            name => name,
        }
    }
}

/// How a hook is given its service account's token.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Credentials {
    InCluster,
    Kubeconfig,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, PartialOrd)]
#[serde(try_from = "String")]
pub struct JujuVersion(pub u32, pub u32, pub u32);

impl JujuVersion {
    /// Whether Juju labels what a charm creates, and deletes it with the application.
    pub(super) fn sweeps(self) -> bool {
        self >= Self(3, 6, 11) && self != Self(4, 0, 0)
    }

    /// Whether it is Juju 4.0 or later.
    pub(super) fn is_4(self) -> bool {
        self.0 >= 4
    }

    /// Whether a dying unit's pod stays until its hooks `stop` and `remove` have run.
    pub(super) fn awaits_removal(self) -> bool {
        self <= Self(4, 0, 1)
    }

    /// Whether its Pebble says how often a check has passed.
    pub(super) fn counts_successes(self) -> bool {
        self >= Self(3, 6, 13) && self != Self(4, 0, 0)
    }

    /// Whether Juju's labelling replaces an `app.kubernetes.io/managed-by` label that the charm has set.
    pub(super) fn overwrites_managed_by(self) -> bool {
        (Self(3, 6, 11)..=Self(3, 6, 12)).contains(&self)
    }
}

impl TryFrom<String> for JujuVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text
            .split('.')
            .map(str::parse)
            .collect::<Result<Vec<u32>, _>>()
            .as_deref()
        {
            Ok(&[major, minor, patch]) => Ok(Self(major, minor, patch)),
            _ => Err(format!("`{text}` is not a version such as 3.6.14")),
        }
    }
}

impl fmt::Display for JujuVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
