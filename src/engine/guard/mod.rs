//! What stands between an object and its deletion.
//!
//! [`Guard::judge`] gives the one [`Verdict`] that every prune and teardown obeys. It asks [`sharing`]
//! about other applications, `volumes` about what garbage collection would take along, and
//! `namespace` about strangers. [`Dependents`] keeps what stays from being collected with its owner,
//! and [`conversion`] keeps it readable.
//!
//! Whatever we cannot tell about stays. No verdict rests on a cached read.

pub mod conversion;
mod dependents;
mod namespace;
pub mod sharing;
mod verdicts;
mod volumes;

pub use dependents::Dependents;
pub use verdicts::{Guard, Verdict};
pub use volumes::Volumes;
