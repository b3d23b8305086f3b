//! What `charm.yaml` says in vain: a key that does nothing where it stands.

use super::{Findings, Severity};
use crate::charm::Spec;

/// Warns of each key that has no effect where it stands.
pub fn check(spec: &Spec, findings: &mut Findings) {
    let mut idle = |key: String, why: &str| {
        let message = format!("{key} has no effect {why}");
        findings.in_file(Severity::Warning, "no-effect", "charm.yaml", &key, message);
    };
    if !spec.bundle.is_empty() && spec.controllers.is_empty() {
        idle("bundle".into(), "without `controllers`");
    }
    for (list, place, steps) in spec.step_lists() {
        for (position, step) in steps.iter().enumerate() {
            for (key, why) in step.idle_keys(place) {
                idle(format!("{list}[{position}].{key}"), why);
            }
        }
    }
}
