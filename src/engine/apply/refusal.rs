//! Wording the server's refusal of a body.

use crate::cluster::{self, Class};
use crate::engine::{Problem, planner::Target};

/// A body that the server finds invalid is its template's fault.
pub fn refusal_of(target: &Target, error: cluster::Error) -> Problem {
    match error.class {
        Class::Invalid => {
            Problem::blocked(format!("templates/{}: {}", target.file, complaint(&error)))
        }
        _ => error.into(),
    }
}

/// What the server finds wrong, without the opening that only names the object again. It lists several
/// faults in a random order, which would make every try look like news.
fn complaint(error: &cluster::Error) -> String {
    let marker = if error.message.starts_with("failed to create typed") {
        "): "
    } else {
        " is invalid: "
    };
    let whole = error
        .message
        .split_once(marker)
        .map_or(&*error.message, |(_, complaint)| complaint);
    let mut faults: Vec<_> = match error.causes.len() {
        0 | 1 => whole
            .trim_start_matches("errors:\n")
            .lines()
            .map(|line| line.trim().to_owned())
            .collect(),
        _ => error
            .causes
            .iter()
            .map(|cause| format!("{}: {}", cause.field, cause.message))
            .collect(),
    };
    faults.sort_unstable();
    faults.dedup();
    faults.join("; ")
}
