//! The real Helm, as a renderer.
//!
//! A [`Call`] runs `helm template` on the charm's `chart`, with the `executable` that the charm carries or the
//! user has. `annotations` reads what the objects say to Helm.
//!
//! Helm only ever reads the cluster. Its time, memory and output are bounded, and what it wrote is deleted.

mod annotations;
pub mod chart;
pub mod executable;
mod template;

pub use annotations::*;
pub use template::{Call, Output};
