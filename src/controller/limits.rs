//! How large a parent may be.

use serde_json::Value;

use crate::{engine::Problem, json};

/// Each costs some hundred bytes in every copy that a pass makes.
const MOST_VALUES: usize = 200_000;

/// The problem of a parent that nests too deep or has too many values, if it does.
pub fn excess_of(parent: &Value) -> Option<Problem> {
    let limit = if json::levels(parent) > json::SHOWN_LEVELS {
        format!("{} levels of nesting", json::SHOWN_LEVELS)
    } else if json::count(parent) > MOST_VALUES {
        format!("{MOST_VALUES} values")
    } else {
        return None;
    };
    Some(Problem::blocked(format!("it passes the limit of {limit}")))
}

/// Cuts the parent's deepest levels until it fits the limits, leaving enough for its status and finalizer.
pub fn shrink(parent: &mut Value) {
    const DOWN_TO_LABELS: usize = 3;
    let mut levels = json::levels(parent).min(json::SHOWN_LEVELS);
    json::cut(parent, levels);
    while levels > DOWN_TO_LABELS && json::count(parent) > MOST_VALUES {
        levels -= 1;
        json::cut(parent, levels);
    }
}
