//! What a driver may ask of a reconcile.

use std::time::Duration;

/// How to reconcile.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub wait: Wait,
    /// Whether to apply every object, even one that the inventory says needs nothing.
    pub everything: bool,
    /// Whether the inputs may be incomplete, so that what the templates do not give has to stay for now.
    pub postpones_pruning: bool,
    /// Whether the inputs are known to be incomplete, so that they will only do for a first install.
    pub only_if_new: bool,
    /// Whether to prune although the steps may fail, and before them.
    pub force_prune: bool,
    /// Whether to take over what is someone else's.
    pub adopt: bool,
    /// Whether an earlier run should have left an inventory, so that a missing one is lost.
    pub follows_install: bool,
    /// Whether to delete what the run created in a step that fails.
    pub cleanup_on_failure: bool,
    /// Whether to add the cluster's warning events to the report.
    pub with_warnings: bool,
}

/// How long a run waits for objects to turn healthy or to go.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Wait {
    /// Look once.
    #[default]
    No,
    /// This long in all, and never longer than this after the last change, whichever run made it.
    AfterChange(Duration),
    /// For each step its own timeout, or else this long.
    EachStep(Duration),
}
