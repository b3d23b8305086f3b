//! What each of Juju's events asks of the charm.

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Something may have changed: reconcile and wait for health.
    Changed {
        /// Whether Juju may still be granting or renewing the application's access.
        trust_may_lag: bool,
    },
    /// A unit left a relation, or a relation ended. This also happens to a unit that is being removed.
    RelationEnding,
    /// Reconcile, without waiting.
    UpdateStatus,
    /// This unit is going, and perhaps the application with it.
    Remove,
    /// An operator runs the action of this name.
    Action(String),
    /// Nothing to do. That includes `stop`, which also fires when the pod is only replaced.
    Other,
}

impl Event {
    pub fn from_env() -> Self {
        Self::parse(&std::env::var("JUJU_DISPATCH_PATH").unwrap_or_default())
    }

    fn parse(dispatch_path: &str) -> Self {
        if let Some(action) = dispatch_path.strip_prefix("actions/") {
            return Self::Action(action.to_owned());
        }
        let Some(hook) = dispatch_path.strip_prefix("hooks/") else {
            return Self::Other;
        };
        match hook.rfind("-relation-").map_or(hook, |at| &hook[at + 1..]) {
            "config-changed" | "upgrade-charm" | "start" => Self::Changed {
                trust_may_lag: true,
            },
            "install" | "leader-elected" | "secret-changed" | "relation-created"
            | "relation-joined" | "relation-changed" => Self::Changed {
                trust_may_lag: false,
            },
            "relation-departed" | "relation-broken" => Self::RelationEnding,
            "update-status" => Self::UpdateStatus,
            "remove" => Self::Remove,
            _ => Self::Other,
        }
    }
}
