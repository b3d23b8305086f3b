//! Components: whole applications that a parent switches on and off.
//!
//! A pass reads what is wanted (`spec`) and tells the parent's [`Components`], which queues work for
//! each that changed. [`run`] does that work and records the result for the next pass.
//!
//! Each component is an ordinary application with its own inventory, so two may share objects, and is
//! its own piece of work, so a slow one holds up no other.

mod spec;
mod tracking;
mod work;

pub use spec::{ComponentSpec, listed_in};
pub use tracking::Components;
pub use work::run;
