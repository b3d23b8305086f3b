//! The record of what an application has put in the cluster. It holds no manifests.
//!
//! A [`Store`] loads an [`Inventory`] from a Secret, or for a controller's parent from its children.
//! A run changes it in memory and saves it. One that is lost or restored is rebuilt from the objects' marks,
//! and a `copy` in another namespace is another application's. A `vault` beside it holds generated
//! values, a chart's release, or what the command line has `given`.
//!
//! An object is recorded before it is created and forgotten only once it is gone, so a kill at any
//! moment orphans nothing. A save fails if anyone else has written since the load, and nothing is
//! deleted without [`Store::fence`].

pub mod children;
mod contents;
mod copy;
mod format;
pub mod given;
mod learn_secrets;
pub mod others;
pub mod rebuild;
mod secret;
mod store;
pub mod strays;
pub mod vault;

pub use contents::Inventory;
pub use learn_secrets::learn_secrets;
pub use secret::create_namespace;
pub use store::Store;
