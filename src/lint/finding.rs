//! What is wrong, and where.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use serde::Serialize;

use crate::{text, yaml};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Juju or Kubernetes would refuse it, or the charm would block.
    Error,
    /// It is usually a mistake.
    Warning,
    /// Something could not be checked.
    Note,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// Relative to the charm's folder.
    pub file: String,
    pub line: Option<usize>,
    pub severity: Severity,
    /// The name under which the manual lists it.
    pub rule: &'static str,
    pub message: String,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

pub struct Findings {
    dir: PathBuf,
    all: Vec<Finding>,
}

/// How errors from loading and rendering begin: `templates/a.j2:3: ` or `line 3: `.
static PLACE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(?:(templates/[^:]+)(?::(\d+))?: )?(?:line (\d+): )?").ok());

impl Findings {
    /// An empty list. `dir` is the charm's folder, whose files are read to find the line of a key.
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.into(),
            all: Vec::new(),
        }
    }

    /// Adds a finding at a known line, or with `None` for the whole file.
    pub fn add(
        &mut self,
        severity: Severity,
        rule: &'static str,
        file: &str,
        line: Option<usize>,
        message: String,
    ) {
        self.all.push(Finding {
            file: file.into(),
            line,
            severity,
            rule,
            message,
        });
    }

    /// Adds a finding at a key such as `steps[0].when`, unless the message begins with a place of its own.
    pub fn in_file(
        &mut self,
        severity: Severity,
        rule: &'static str,
        file: &str,
        key: &str,
        message: String,
    ) {
        let (own_file, line, rest) = split_place(&message);
        let line_of_key = || yaml::line_at(&text::read(&self.dir.join(file)).ok()?, key);
        let line = line.or_else(|| {
            if key.is_empty() || own_file.is_some() {
                None
            } else {
                line_of_key()
            }
        });
        self.add(severity, rule, own_file.unwrap_or(file), line, rest.into());
    }

    /// Whether there is an error that explains `message`, which begins with its place.
    pub fn explains(&self, message: &str) -> bool {
        let (file, line, _) = split_place(message);
        self.all.iter().any(|found| {
            found.severity == Severity::Error && Some(&*found.file) == file && found.line == line
        })
    }

    /// The findings by file and line, without repeats.
    pub fn into_sorted(mut self) -> Vec<Finding> {
        self.all.sort();
        self.all.dedup();
        self.all
    }
}

fn split_place(message: &str) -> (Option<&str>, Option<usize>, &str) {
    let Some(place) = PLACE.as_ref().and_then(|pattern| pattern.captures(message)) else {
        return (None, None, message);
    };
    let line = place
        .get(2)
        .or(place.get(3))
        .and_then(|line| line.as_str().parse().ok());
    (
        place.get(1).map(|file| file.as_str()),
        line,
        &message[place[0].len()..],
    )
}
