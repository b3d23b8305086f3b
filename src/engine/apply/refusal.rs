//! Wording the server's refusal of a body.

use crate::{
    cluster::{self, Class},
    engine::model::{Problem, Target},
};

/// Turns a refusal into a problem, which blames the template if the server finds the body invalid.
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
pub fn complaint(error: &cluster::Error) -> String {
    let mut faults = Vec::new();
    if error.causes.len() > 1 {
        for cause in &error.causes {
            faults.push(format!("{}: {}", cause.field, cause.message));
        }
    } else {
        for line in without_opening(&error.message)
            .trim_start_matches("errors:\n")
            .lines()
        {
            faults.push(line.trim().to_owned());
        }
    }
    faults.sort_unstable();
    faults.dedup();
    faults.join("; ")
}

fn without_opening(message: &str) -> &str {
    let end = if message.starts_with("failed to create typed") {
        "): "
    } else {
        " is invalid: "
    };
    message.split_once(end).map_or(message, |(_, rest)| rest)
}
