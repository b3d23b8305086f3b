//! The actions that kubecharm implements. A charm offers one by listing it in `actions.yaml`.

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
