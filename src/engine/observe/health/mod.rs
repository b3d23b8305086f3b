//! Whether objects are healthy, and waiting until they are.
//!
//! `rules` judges an object by its own status, and `pod` and `container` a single pod; none needs a
//! cluster. `examine` adds what only other objects can tell, such as the pods of a `workload`. `wait`
//! watches until everything is healthy or something has failed.
//!
//! Healthy always means the current generation. What often passes by itself, such as a crash, ends a
//! wait only once it has lasted.

mod conditions;
mod container;
mod examine;
mod pod;
mod rules;
mod symptom;
mod wait;
mod workload;

use std::collections::HashMap;

pub use container::NO_IMAGE;
pub use rules::{has_finished, has_outdated_pods, is_expiring, of_definition};
pub use wait::{await_health, look};

use crate::engine::model::{ObjectId, Problem};

/// What is wrong with each unhealthy object.
pub type Ailments = HashMap<ObjectId, Problem>;
