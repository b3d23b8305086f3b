//! The actions that kubecharm implements. A charm offers one by listing it in `actions.yaml`.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Charm, read};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Diff,
    ListImages,
    ListResources,
    Pause,
    Reconcile,
    Restart,
    Resume,
    Rotate,
}

impl Action {
    const NAMED: [(&str, Self); 8] = [
        ("diff", Self::Diff),
        ("list-images", Self::ListImages),
        ("list-resources", Self::ListResources),
        ("pause", Self::Pause),
        ("reconcile", Self::Reconcile),
        ("restart", Self::Restart),
        ("resume", Self::Resume),
        ("rotate", Self::Rotate),
    ];

    /// The built-in action that `actions.yaml` calls `name`, or `None` if kubecharm has no such action.
    pub fn named(name: &str) -> Option<Self> {
        let (_, action) = Self::NAMED.into_iter().find(|(known, _)| *known == name)?;
        Some(action)
    }

    /// The name of every built-in action, in alphabetical order.
    pub fn names() -> Vec<&'static str> {
        Self::NAMED.iter().map(|(name, _)| *name).collect()
    }

    /// Whether it leaves the cluster as it is.
    pub fn only_reads(self) -> bool {
        matches!(self, Self::Diff | Self::ListImages | Self::ListResources)
    }
}

/// The content of `actions.yaml`, with the ways out that statuses advise, whether or not the author foresaw them.
pub fn listed_actions(charm: &Charm) -> Result<Map<String, Value>> {
    let mut listed: Map<String, Value> = read(&charm.dir, "actions.yaml")?;
    let adopt = json!({"type": "boolean", "default": false, "description": "Take over objects and data that are someone else's."});
    let force_prune = json!({"type": "boolean", "default": false, "description": "Prune first, without waiting for health."});
    let name = json!({"type": "string", "description": "The name of the generated value."});
    let mut offer = |action: &str, description: &str, parameter: &str, schema: Value| {
        let entry = listed
            .entry(action)
            .or_insert(json!({"description": description}));
        let has_room = |value: &Value| value.is_object() || value.is_null();
        let is_lacking =
            has_room(entry) && has_room(&entry["params"]) && entry["params"][parameter].is_null();
        if is_lacking && !charm.spec.actions.contains_key(action) {
            entry["params"][parameter] = schema;
        }
    };
    if charm.spec.steps.iter().any(|step| step.gives_objects()) {
        offer("reconcile", "Apply every object now.", "adopt", adopt);
        offer(
            "reconcile",
            "Apply every object now.",
            "force-prune",
            force_prune,
        );
    }
    if !charm.spec.generated.is_empty() {
        offer("rotate", "Make a generated value anew.", "name", name);
    }
    Ok(listed)
}
