//! What stands between an object and its deletion, whether by us or by Juju.
//!
//! [`Guard::judge`] gives the one [`Verdict`] that every prune and teardown obeys. It asks [`sharing`]
//! about other applications, `volumes` about what garbage collection would take along, and
//! `namespace` about strangers. [`Dependents`] keeps what stays from being collected with its owner, and
//! [`sweep`] keeps it out of Juju's own clean-up.
//!
//! Whatever we cannot tell about stays. No verdict rests on a cached read.

mod dependents;
mod namespace;
pub mod sharing;
pub mod sweep;
pub mod tether;
mod verdicts;
mod volumes;

pub use dependents::Dependents;
pub use verdicts::{Guard, Verdict};
pub use volumes::Volumes;
