//! The engine's nouns. Nothing here makes a request.
//!
//! A template gives a [`Target`], which has an [`ObjectId`] and a body. The inventory remembers it as
//! an [`Entry`]. A run over an [`Application`] ends, for each object, in an [`Outcome`] and perhaps a
//! [`Problem`].
//!
//! Whatever is in [`marks`] or `record` is stored in clusters, so every later release must read it.

mod application;
pub mod body;
mod containers;
mod digest;
pub mod fields;
mod given;
mod id;
pub mod marks;
mod members;
mod outcome;
mod owner;
pub mod ownership;
mod policy;
mod problem;
mod progress;
mod race;
mod record;
pub(super) mod target;

pub use application::{Application, Host, JujuRelease, Parent};
pub use containers::{Containers, Converged, Turn};
pub use digest::digest;
pub use given::{Given, GivenResource, Memory, Shown};
pub use id::{ObjectId, Tier};
pub use members::Members;
pub use outcome::Outcome;
pub use owner::{Label, Owner};
pub use ownership::{Ownership, Whose};
pub use policy::{POLICY_OPTION, RemovalPolicy};
pub use problem::{Cause, Problem, Result};
pub use progress::{Listener, Progress};
pub use race::{ATTEMPTS, retry_races};
pub use record::{Applied, Declared, Entry, Fingerprint, Release};
pub use target::{Past, Target, body_of};
