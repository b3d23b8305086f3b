//! Writing one object.
//!
//! [`due`] says whether an object needs it, and `trespass` whether that would take what is someone else's.
//! [`Applier::apply`] then inherits a predecessor's fields
//! (`adoption`), leaves out what is others' to set (`adapt`, `autoscaler`), and applies, forcing a conflict
//! (`send`). If a valid body is refused, it removes what is in the way (`repair`, `merge`), or recreates the
//! object if its template allows that (`recreate`). [`dry_run`] tries the same with no effect.
//!
//! After that check, a conflict is forced against anyone but another live application. An object that may hold data is
//! never recreated. A parent's apply fails unless the object is its own or new (`confine`).

pub(super) mod adapt;
pub(super) mod adoption;
mod applier;
pub(super) mod autoscaler;
pub(super) mod confine;
pub mod dry_run;
pub mod due;
mod merge;
mod pruning;
pub(super) mod recreate;
pub(super) mod refusal;
pub(super) mod repair;
pub(super) mod send;
mod trespass;

pub use adapt::lacks_its_ttl;
pub use applier::{Applier, Written};
