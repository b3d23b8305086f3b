//! What stands between an object and its deletion, whether by us or by Juju.
//!
//! [`Guard::judge`] gives the one [`Verdict`] that every prune and teardown obeys. It asks [`sharing`]
//! about other applications, `volumes` about what garbage collection would take along, and
//! `namespace` about strangers. [`sweep`] keeps what may stay out of Juju's own clean-up.
//!
//! Whatever we cannot tell about stays. No verdict rests on a cached read.

mod namespace;
pub mod sharing;
pub mod sweep;
mod verdicts;
mod volumes;

pub use verdicts::{Guard, Verdict};
pub use volumes::Volumes;
