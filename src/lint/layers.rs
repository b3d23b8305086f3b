//! What Pebble would refuse in a layer, and what would leave a service's status a guess.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::{Findings, PLACEHOLDER, Severity};
use crate::{render::Layer, text::did_you_mean};

const SERVICE: &[&str] = &[
    "override",
    "command",
    "summary",
    "description",
    "startup",
    "after",
    "before",
    "requires",
    "workload",
    "environment",
    "user",
    "user-id",
    "group",
    "group-id",
    "working-dir",
    "on-success",
    "on-failure",
    "on-check-failure",
    "backoff-delay",
    "backoff-factor",
    "backoff-limit",
    "kill-delay",
];
const CHECK: &[&str] = &[
    "override",
    "level",
    "startup",
    "period",
    "timeout",
    "threshold",
    "http",
    "tcp",
    "exec",
];
const LOG_TARGET: &[&str] = &["override", "type", "location", "services", "labels"];

/// The fields that take one of a few words.
const CHOICES: [(&str, &[&str]); 3] = [
    ("override", &["merge", "replace"]),
    ("startup", &["enabled", "disabled"]),
    ("level", &["alive", "ready"]),
];

const DURATIONS: [&str; 5] = [
    "backoff-delay",
    "backoff-limit",
    "kill-delay",
    "period",
    "timeout",
];

/// Reports against `file` what Pebble would refuse, a service that never starts, and a lack of checks.
pub fn check(layer: &Layer, file: &str, findings: &mut Findings) {
    let mut problems = Vec::new();
    problems.extend(field_problems("services", &layer.services, SERVICE));
    problems.extend(field_problems("checks", &layer.checks, CHECK));
    problems.extend(field_problems(
        "log-targets",
        &layer.log_targets,
        LOG_TARGET,
    ));
    let stands_alone = |entry: &Value| entry["override"] != "merge";
    for (name, service) in &layer.services {
        if stands_alone(service) && !service["command"].is_string() {
            problems.push(format!("services.{name} needs a `command`"));
        } else if service["command"] == PLACEHOLDER {
            let message = format!("services.{name} needs a real `command`");
            findings.add(Severity::Warning, "placeholder", file, None, message);
        }
    }
    for (name, check) in layer.checks.iter().filter(|(_, check)| stands_alone(check)) {
        let kinds = ["http", "tcp", "exec"].iter();
        if kinds.filter(|kind| check.get(kind).is_some()).count() != 1 {
            problems.push(format!(
                "checks.{name} needs one of `http`, `tcp` and `exec`"
            ));
        }
    }
    for problem in problems {
        findings.add(Severity::Error, "bad-layer", file, None, problem);
    }

    for (name, service) in &layer.services {
        if stands_alone(service) && service["startup"].is_null() {
            let message = format!("services.{name} never runs, as it lacks `startup: enabled`");
            findings.add(Severity::Warning, "no-effect", file, None, message);
        }
    }
    if layer.is_empty() {
        let message = "the layer is empty, so the container runs nothing";
        findings.add(Severity::Warning, "no-effect", file, None, message.into());
    }
    let is_written = layer
        .services
        .values()
        .any(|service| service["command"] != PLACEHOLDER);
    if is_written && layer.checks.is_empty() {
        let message = "the layer has no check, so a service counts as healthy once it has run for a \
                       second, and no hook follows its crash";
        findings.add(Severity::Warning, "no-check", file, None, message.into());
    }
}

fn field_problems(section: &str, entries: &Map<String, Value>, known: &[&str]) -> Vec<String> {
    let mut problems = Vec::new();
    for (name, entry) in entries {
        for (field, value) in entry.as_object().into_iter().flatten() {
            if !known.contains(&field.as_str()) {
                let hint = did_you_mean(field, known.iter().copied());
                problems.push(format!("there is no field {section}.{name}.{field}{hint}"));
            } else if let Some((_, words)) = CHOICES.iter().find(|(key, _)| key == field)
                && !words.iter().any(|word| value == word)
            {
                let words = words.join(" or ");
                problems.push(format!("{section}.{name}.{field} must be {words}"));
            } else if DURATIONS.contains(&field.as_str())
                && !value.as_str().is_some_and(is_duration)
            {
                problems.push(format!(
                    "{section}.{name}.{field} must be a duration such as 10s or 1m30s"
                ));
            }
        }
    }
    problems
}

/// Whether Go's `time.ParseDuration` takes the text.
fn is_duration(text: &str) -> bool {
    static DURATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$").expect("the pattern is valid")
    });
    DURATION.is_match(text)
}
