//! From a charm's templates to the objects that should exist.
//!
//! [`Sources`] renders each step to text, as far as its `lookups` allow; only those read the cluster.
//! The [`Planner`] then turns that text into targets, and needs no cluster.
//!
//! Nothing here writes, so a mistake in any template that can be rendered stops a run before its first
//! change. A file is not even parsed while the inventory vouches for its digest.

mod lookups;
mod planner;
mod sources;
#[cfg(test)]
mod tests;

pub use lookups::Lookups;
pub use planner::Planner;
pub use sources::Sources;
