//! Whether objects are healthy, and waiting until they are.
//!
//! `rules` judges an object by its own status, and `pod` a single pod; neither needs a cluster.
//! `workload` reads a workload's pods for a reason that its own status lacks. `wait` watches until
//! everything is healthy or something has failed.
//!
//! Healthy always means the current generation. A problem that needs a person ends a wait at once.

mod conditions;
mod pod;
mod rules;
mod wait;
mod workload;

use std::collections::HashMap;

pub use rules::{has_finished, is_expiring, of_definition};
pub use wait::await_health;

use crate::engine::model::{ObjectId, Problem};

/// What is wrong with each unhealthy object.
pub type Ailments = HashMap<ObjectId, Problem>;
