//! What `charm.yaml` says in vain: a name that another overwrites, or a key that does nothing there.

use super::{Findings, Severity};
use crate::{
    charm::{Spec, Stage, Step},
    render::built_in_names,
};

pub fn check(spec: &Spec, findings: &mut Findings) {
    shadowed_names(spec, findings);
    let mut idle = |key: String, why: &str| {
        let message = format!("{key} has no effect {why}");
        findings.in_file(Severity::Warning, "no-effect", "charm.yaml", &key, message);
    };
    if !spec.bundle.is_empty() && spec.controllers.is_empty() {
        idle("bundle".into(), "without `controllers`");
    }
    for (position, step) in spec.steps.iter().enumerate() {
        let place = format!("steps[{position}]");
        for key in keys_for_controllers(step) {
            idle(format!("{place}.{key}"), "outside a controller");
        }
        for key in keys_without_objects(step) {
            idle(format!("{place}.{key}"), "in a step without templates");
        }
    }
    for (position, controller) in spec.controllers.iter().enumerate() {
        let mut lists = vec![("steps", &controller.steps)];
        if let Some(finalizer) = &controller.finalizer {
            lists.push(("finalizer.steps", &finalizer.steps));
        }
        for (list, steps) in lists {
            for (step_position, step) in steps.iter().enumerate() {
                let place = format!("controllers[{position}].{list}[{step_position}]");
                if step.timeout.is_some() {
                    idle(
                        format!("{place}.timeout"),
                        "in a controller, whose passes never wait",
                    );
                }
                for key in keys_without_objects(step) {
                    idle(format!("{place}.{key}"), "in a step without templates");
                }
            }
        }
    }
}

fn keys_for_controllers(step: &Step) -> Vec<String> {
    let mut keys = Vec::new();
    for (name, lookup) in &step.lookups {
        if lookup.pin.is_some() {
            keys.push(format!("lookups.{name}.pin"));
        }
        if lookup.plural.is_some() {
            keys.push(format!("lookups.{name}.plural"));
        }
    }
    for (position, check) in step.checks.iter().enumerate() {
        if check.reason.is_some() {
            keys.push(format!("checks[{position}].reason"));
        }
        if check.retry {
            keys.push(format!("checks[{position}].retry"));
        }
    }
    keys
}

fn keys_without_objects(step: &Step) -> Vec<&'static str> {
    let mut keys = Vec::new();
    if step.templates.is_empty() {
        keys.extend(step.keep.then_some("keep"));
        keys.extend(step.create_only.then_some("create-only"));
        keys.extend((!step.wait && step.containers.is_empty()).then_some("wait"));
    }
    keys
}

/// The charm's own name replaces one that kubecharm defines earlier, and is replaced by one that it defines later.
fn shadowed_names(spec: &Spec, findings: &mut Findings) {
    let last_stage = if spec.controllers.is_empty() {
        Stage::Steps
    } else {
        Stage::ParentOutcome
    };
    let mut check = |key: &str, name: &str, stage| {
        if built_in_names(stage).contains(&name) {
            let message = format!(
                "{key}: kubecharm defines `{name}` too, and one hides the other; rename it"
            );
            findings.in_file(
                Severity::Warning,
                "shadowed-name",
                "charm.yaml",
                key,
                message,
            );
        }
    };
    for name in spec.context.keys() {
        check(&format!("context.{name}"), name, last_stage);
    }
    for site in spec.expressions() {
        if let Some(name) = site.defines {
            // The charm's own steps and a controller never see each other's names.
            let stage = if site.visible.stage == Stage::Steps {
                Stage::Steps
            } else {
                last_stage
            };
            check(&site.key, name, stage);
        }
    }
}
