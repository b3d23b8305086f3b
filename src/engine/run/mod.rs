//! One reconcile's way through the steps.
//!
//! [`Run::execute`] is the whole of it: plan and record the intent (`prepare`), apply each step and wait for
//! its health (`step`), change others' `labels`, run its `containers`, then prune. [`Options`] say how, and
//! [`patience::Patience`] turns their [`Wait`] into deadlines.
//!
//! Nothing is created before the inventory lists it. After a step that failed nothing is applied, and
//! after one that is unhealthy only drift is repaired. Nothing is pruned unless every step is
//! rendered and [`Run::may_prune`] agrees, but for `obstacles` that make an apply fail.

mod chart;
pub mod containers;
pub mod labels;
mod obstacles;
mod options;
mod patience;
pub mod prepare;
mod rotation;
#[expect(
    clippy::module_inception,
    reason = "the folder is named for its main type"
)]
mod run;
mod step;
mod withdrawal;

pub use options::{Options, Wait};
pub use run::Run;
pub use step::Gate;
