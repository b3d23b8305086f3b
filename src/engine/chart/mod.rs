//! The release of the charm's Helm chart.
//!
//! Its `record` holds what Helm last rendered. Only when the chart, the values or the cluster's `capabilities`
//! have changed is Helm asked for the `next` release. `carry` gives that the `random` `fields` of the one before it,
//! which may be Helm's own `predecessor`. Under Juju its `naming` keeps clear of Juju's objects.
//! The `hooks` run around the apply, and at `removal`.
//!
//! A release is stored before anything of it is written, and a hook's success before its Job is deleted.

mod capabilities;
mod carry;
mod derived;
mod fields;
mod hooks;
mod locate;
mod naming;
mod next;
mod predecessor;
mod random;
mod record;
pub mod removal;

pub use hooks::HookRun;
pub use next::{Request, release_for};
pub use predecessor::supersede;
pub use record::{ChartRelease, Phase};
