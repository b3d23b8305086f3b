//! What a run is doing, for drivers that show it.

use std::sync::Arc;

use super::{ObjectId, Outcome};

pub type Listener = Arc<dyn Fn(Progress) + Send + Sync>;

pub enum Progress<'a> {
    /// A step has this many objects to write.
    Applying { step: &'a str, objects: usize },
    /// The run is waiting, for what the text names.
    Waiting(&'a str),
    /// An object is about to be deleted.
    Deleting,
    /// An object has been dealt with.
    Done { id: &'a ObjectId, outcome: Outcome },
}
