//! Looking at the cluster. Nothing here writes.
//!
//! [`reads`] fetches many objects in few requests, [`tracker`] follows them by watch, and [`health`]
//! judges them and waits. [`definitions`] waits for kinds to be served. [`warnings`] gathers the
//! events that explain a problem.
//!
//! An object counts as absent only on the server's word about that object: a refusal, an outage or a
//! kind that is not served never reads as "gone". Every read is consistent, but for the first look
//! at a CRD.

pub mod definitions;
pub mod health;
pub mod reads;
pub mod tracker;
pub mod warnings;
