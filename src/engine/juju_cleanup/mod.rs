//! Decides what Juju's own clean-up does with each object, for when no hook runs to remove it.
//!
//! Juju deletes what carries its `labels`, and Kubernetes deletes what has an `owner_ref` to one of
//! Juju's objects. [`JujuCleanup`] settles both for one object, at every apply. `policy` settles them
//! for the whole inventory when the removal policy changes.
//!
//! Neither asks the guards first. So whatever we might keep has no such label and no such reference.

mod cleanup;
mod labels;
mod owner_ref;
mod policy;

pub use cleanup::{JujuCleanup, relabel};
pub use labels::{Subject, SweepLabels};
pub use owner_ref::untie;
pub use policy::{Inherited, change_policy, shield_inherited};
