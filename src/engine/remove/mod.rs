//! Deleting recorded objects, for prune and teardown alike.
//!
//! [`Removal::run`] sorts the objects into phases. In each phase it reads them afresh, asks the guard
//! for a verdict on each, carries that out (`one_object`), and waits until what it deleted is gone.
//!
//! Every prefix of that order is safe, so a removal may be killed anywhere. A deletion names the UID
//! and version that were judged, and an empty CRD first gets a `seal`. An object leaves the inventory only once it is gone or no longer
//! ours, and no finalizer is ever stripped.

mod aggregation;
mod one_object;
mod removal;
mod seal;

pub use one_object::RemovalMode;
pub use removal::Removal;
