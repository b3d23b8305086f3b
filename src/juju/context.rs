//! What Juju tells a hook through its environment. Nothing else reads a `JUJU_*` variable.

use std::{env, path::PathBuf};

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use crate::{
    charm::{Config, OWN_PEERS},
    cluster,
    engine::JujuRelease,
    render::Inputs,
};

const POD_EVENTS: [&str; 5] = [
    "-pebble-ready",
    "-pebble-check-failed",
    "-pebble-check-recovered",
    "-pebble-custom-notice",
    "-storage-attached",
];

/// Whether Juju started this process.
pub fn is_dispatch() -> bool {
    env::args_os().len() == 1 && env::var_os("JUJU_DISPATCH_PATH").is_some()
}

pub struct Context {
    pub event: Event,
    /// Such as `training-operator/0`.
    pub unit: String,
    pub app: String,
    pub model: String,
    pub model_uuid: String,
    /// The model's namespace. It has the model's name, except in the model `controller`.
    pub namespace: String,
    pub release: JujuRelease,
    pub charm_dir: PathBuf,
    /// The folder that has a subfolder for each container, with the socket of its Pebble.
    pub containers_dir: PathBuf,
    proxies: Value,
}

impl Context {
    /// Reads the hook's environment. Fails if the unit's or the model's name is not set.
    pub fn from_env(event: Event) -> Result<Self> {
        let required = |name: &str| env::var(name).with_context(|| format!("{name} is not set"));
        let unit = required("JUJU_UNIT_NAME")?;
        let model = required("JUJU_MODEL_NAME")?;
        Ok(Self {
            event,
            app: unit.split('/').next().unwrap_or_default().to_owned(),
            unit,
            namespace: cluster::pods_namespace().unwrap_or(model.clone()),
            model,
            release: release_of(&optional("JUJU_VERSION")),
            model_uuid: optional("JUJU_MODEL_UUID"),
            charm_dir: env::var_os("JUJU_CHARM_DIR").map_or(".".into(), PathBuf::from),
            containers_dir: env::var_os("KUBECHARM_CONTAINERS_DIR")
                .map_or("/charm/containers".into(), PathBuf::from),
            proxies: json!({
                "http": optional("JUJU_CHARM_HTTP_PROXY"),
                "https": optional("JUJU_CHARM_HTTPS_PROXY"),
                "no_proxy": optional("JUJU_CHARM_NO_PROXY"),
            }),
        })
    }

    /// What templates see, but for relations.
    pub fn inputs(&self, config: Config) -> Inputs {
        let juju = json!({
            "model": self.model,
            "model_uuid": self.model_uuid,
            "unit": self.unit,
            "proxies": self.proxies,
        });
        Inputs {
            juju,
            ..Inputs::new(&self.app, &self.namespace, config)
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Install,
    ConfigChanged,
    UpgradeCharm,
    Start,
    LeaderElected,
    /// Another unit has said that it leads, that a generated value has changed, or that a container has.
    LeadersNews,
    SecretChanged,
    /// Nobody reads this revision of a secret of ours any more.
    SecretRemove(Revision),
    /// A revision that an earlier charm gave a lifetime has expired. Juju repeats the hook until it is removed.
    SecretExpired(Revision),
    /// A container or a volume is there, or a check has news. It may be a stale repeat.
    Pod,
    UpdateStatus,
    Relation(RelationEvent),
    /// This unit is going, and perhaps the application with it.
    Remove,
    /// An operator runs the action of this name.
    Action(String),
    /// Nothing to do. That includes `stop`, which also fires when the pod is only replaced.
    Other,
}

/// One revision of a secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub uri: String,
    pub number: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RelationEvent {
    pub change: RelationChange,
    pub endpoint: String,
    /// Such as `database:3`.
    pub id: String,
    /// The unit that is going, which may be this one.
    pub departing_unit: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RelationChange {
    Created,
    Joined,
    Changed,
    Departed,
    Broken,
}

impl Event {
    /// The event that `JUJU_DISPATCH_PATH` names. A hook that kubecharm has no use for is `Other`.
    pub fn from_env() -> Self {
        let path = optional("JUJU_DISPATCH_PATH");
        if let Some(action) = path.strip_prefix("actions/") {
            return Self::Action(action.to_owned());
        }
        match path.strip_prefix("hooks/").unwrap_or_default() {
            "install" => Self::Install,
            "config-changed" => Self::ConfigChanged,
            "upgrade-charm" => Self::UpgradeCharm,
            "start" => Self::Start,
            "leader-elected" => Self::LeaderElected,
            "secret-changed" => Self::SecretChanged,
            "secret-remove" => Self::SecretRemove(Revision::from_env()),
            "secret-expired" => Self::SecretExpired(Revision::from_env()),
            "update-status" => Self::UpdateStatus,
            "remove" => Self::Remove,
            // Only a dying unit loses its storage. Juju 4's agent may then crash, and never run `remove`.
            hook if hook.ends_with("-storage-detaching") && is_under_juju_4() => Self::Remove,
            hook if POD_EVENTS.iter().any(|ending| hook.ends_with(ending)) => Self::Pod,
            hook => match RelationEvent::from_env(hook) {
                Some(event) if event.endpoint == OWN_PEERS => Self::of_own_peers(event.change),
                Some(event) => Self::Relation(event),
                None => Self::Other,
            },
        }
    }

    /// What a hook of the peer relation that every charm has stands for.
    fn of_own_peers(change: RelationChange) -> Self {
        match change {
            // Juju 4 waits for a dying unit only while it is in a relation. An agent that has restarted
            // leaves this one before `remove`, so this is the last hook that is sure to run to its end.
            RelationChange::Broken if is_under_juju_4() => Self::Remove,
            RelationChange::Changed if optional("JUJU_REMOTE_UNIT").is_empty() => Self::LeadersNews,
            _ => Self::Other,
        }
    }

    /// The details of a relation hook, or `None` for any other event.
    pub fn relation(&self) -> Option<&RelationEvent> {
        match self {
            Self::Relation(relation) => Some(relation),
            _ => None,
        }
    }

    /// What happened to the relation, or `None` if this is no relation hook.
    pub fn relation_change(&self) -> Option<RelationChange> {
        Some(self.relation()?.change)
    }

    /// Whether a unit left a relation, or a relation ended. This also happens to a unit that is being removed.
    pub fn ends_a_relation(&self) -> bool {
        matches!(
            self.relation_change(),
            Some(RelationChange::Departed | RelationChange::Broken)
        )
    }

    /// Whether Juju may still be granting or renewing the application's access.
    pub fn trust_may_lag(&self) -> bool {
        matches!(self, Self::ConfigChanged | Self::UpgradeCharm | Self::Start)
    }
}

/// What may have changed in Juju, going by the hook that it runs.
pub enum News {
    None,
    Secrets,
    /// The units or the bags of the application `app` on a relation.
    RemoteSide {
        id: String,
        app: String,
    },
    NewRelation {
        endpoint: String,
        id: String,
    },
    /// A relation ends, or loses a unit.
    Membership {
        id: String,
    },
    Anything,
    /// Anything, and what Juju says now may not hold either.
    Unsettled,
}

impl News {
    /// It goes by the hook's own name, as hooks that kubecharm has no use for bring news too.
    pub fn from_env() -> Self {
        let path = optional("JUJU_DISPATCH_PATH");
        let hook = path.strip_prefix("hooks/").unwrap_or_default();
        if let Some(RelationEvent {
            change,
            endpoint,
            id,
            ..
        }) = RelationEvent::from_env(hook)
        {
            let app = optional("JUJU_REMOTE_APP");
            return match change {
                RelationChange::Joined | RelationChange::Changed if !app.is_empty() => {
                    Self::RemoteSide { id, app }
                }
                RelationChange::Created => Self::NewRelation { endpoint, id },
                _ => Self::Membership { id },
            };
        }
        match hook {
            "config-changed" => Self::None,
            // Some changes bring no hook, such as a grant that is revoked. `update-status` finds those.
            "update-status" | "leader-elected" | "start" => Self::Anything,
            _ if hook.starts_with("secret-") => Self::Secrets,
            _ if hook.contains("-pebble-") => Self::None,
            _ => Self::Unsettled,
        }
    }
}

impl Revision {
    fn from_env() -> Self {
        Self {
            uri: optional("JUJU_SECRET_ID"),
            number: optional("JUJU_SECRET_REVISION"),
        }
    }
}

impl RelationEvent {
    fn from_env(hook: &str) -> Option<Self> {
        let (endpoint, change) = hook.rsplit_once("-relation-")?;
        let change = match change {
            "created" => RelationChange::Created,
            "joined" => RelationChange::Joined,
            "changed" => RelationChange::Changed,
            "departed" => RelationChange::Departed,
            "broken" => RelationChange::Broken,
            _ => return None,
        };
        Some(Self {
            change,
            endpoint: endpoint.to_owned(),
            id: optional("JUJU_RELATION_ID"),
            departing_unit: optional("JUJU_DEPARTING_UNIT"),
        })
    }
}

fn is_under_juju_4() -> bool {
    release_of(&optional("JUJU_VERSION")) == JujuRelease::Four
}

fn release_of(version: &str) -> JujuRelease {
    match version.split('.').next().map(str::parse::<u32>) {
        Some(Ok(..=3)) => JujuRelease::Three,
        Some(Ok(4..)) => JujuRelease::Four,
        _ => JujuRelease::Unknown,
    }
}

fn optional(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
