//! The order of a release, which is Helm's: CRDs, hooks, the rest, hooks.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::objects::{FOLDER, HOME, name_of};
use crate::{
    engine::marks,
    render::{Manifest, helm},
};

/// The step that finds out whether the application has been upgraded.
pub const HISTORY: &str = marks::HISTORY;

/// The objects of one step, which has a folder of the same name.
pub struct Phase {
    pub name: String,
    pub objects: Vec<Manifest>,
}

impl Phase {
    /// Its entry under `steps`.
    pub fn step(&self) -> Value {
        let mut step =
            json!({"name": self.name, "templates": [format!("{FOLDER}/{}/*", self.name)]});
        if self.name == HISTORY {
            let name = format!("app_name ~ '-{HISTORY}'");
            step["lookups"][HISTORY] =
                json!({"api-version": "v1", "kind": "ConfigMap", "name": name});
        }
        step
    }
}

/// When a hook's Job or Pod runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Runs {
    Always,
    UntilUpgraded,
    OnceUpgraded,
}

/// When a hook's Job or Pod is to run. `None` for anything but a hook that runs a pod.
pub fn runs(manifest: &Manifest) -> Option<Runs> {
    let events = helm::hook_events(&manifest.object);
    if events.is_empty() || !matches!(manifest.kind(), "Job" | "Pod") {
        return None;
    }
    let has = |ending| events.iter().any(|event| event.ends_with(ending));
    Some(match (has("-install"), has("-upgrade")) {
        (true, false) => Runs::UntilUpgraded,
        (false, true) => Runs::OnceUpgraded,
        _ => Runs::Always,
    })
}

/// Takes out the hooks for tests, rollbacks and deletion.
pub fn leave_out_others(objects: &mut Vec<Manifest>, advice: &mut Vec<String>) {
    for hook in objects.extract_if(.., |each| helm::is_for_another_time(&each.object)) {
        let events = helm::hook_events(&hook.object).join(", ");
        advice.push(format!(
            "Left out: {}, Helm's hook for {events}.",
            name_of(&hook)
        ));
    }
}

/// Sorts the objects into phases. A chart always gets [`HISTORY`], as any of its releases may bring a hook
/// that has to know whether it is the first.
pub fn of(objects: &[Manifest], is_chart: bool) -> Result<Vec<Phase>> {
    let (mut definitions, mut before, mut main, mut after) = (vec![], vec![], vec![], vec![]);
    for manifest in without_doubles(objects)? {
        let events = helm::hook_events(&manifest.object);
        let is_early = |event: &String| event == "pre-install" || event == "pre-upgrade";
        if matches!(manifest.kind(), "CustomResourceDefinition" | "Namespace") {
            definitions.push(manifest);
        } else if events.is_empty() {
            main.push(manifest);
        } else if events.iter().any(is_early) {
            before.push(manifest);
        } else {
            after.push(manifest);
        }
    }
    let phase = |name: &str, objects| Phase {
        name: name.into(),
        objects,
    };
    let mut phases = vec![phase("definitions", definitions)];
    phases.extend(in_turn("pre-install", before));
    phases.push(phase("main", main));
    phases.extend(in_turn("post-install", after));
    phases.retain(|phase| !phase.objects.is_empty());
    if is_chart || objects.iter().any(|each| runs(each).is_some()) {
        phases.insert(0, phase(HISTORY, Vec::new()));
    }
    Ok(phases)
}

/// Splits hooks into phases. Helm runs them by weight, and waits for each Job, so each Job ends a step.
fn in_turn(name: &str, mut hooks: Vec<Manifest>) -> Vec<Phase> {
    hooks.sort_by_key(|hook| {
        let weight = hook.object["metadata"]["annotations"]["helm.sh/hook-weight"].as_str();
        let weight: i64 = weight
            .and_then(|text| text.trim().parse().ok())
            .unwrap_or(0);
        (weight, runs(hook).is_some(), hook.name().to_owned())
    });
    let groups = hooks.split_inclusive(|hook| runs(hook).is_some());
    let phases = groups.zip(1..).map(|(objects, number)| Phase {
        name: match number {
            1 => name.to_owned(),
            _ => format!("{name}-{number}"),
        },
        objects: objects.to_vec(),
    });
    phases.collect()
}

/// Keeps one of each object. A chart may give one twice, once as a hook to exist early; it gets that place.
fn without_doubles(objects: &[Manifest]) -> Result<Vec<Manifest>> {
    let mut seen = HashSet::new();
    let mut single: Vec<Manifest> = Vec::new();
    for manifest in objects {
        if seen.insert(manifest.key(HOME)) {
            single.push(manifest.clone());
            continue;
        }
        for first in single
            .iter_mut()
            .filter(|each| each.key(HOME) == manifest.key(HOME))
        {
            let [is_hook, was_hook] =
                [manifest, first].map(|each| !helm::hook_events(&each.object).is_empty());
            ensure!(
                is_hook != was_hook || first.object == manifest.object,
                "the release has two different {}",
                name_of(manifest)
            );
            let (hook, mut whole) = if is_hook {
                (manifest.clone(), first.clone())
            } else {
                (first.clone(), manifest.clone())
            };
            if is_hook != was_hook {
                for key in [helm::HOOK, "helm.sh/hook-weight"] {
                    let value = hook.object["metadata"]["annotations"][key].as_str();
                    whole.object["metadata"]["annotations"][key] = value.unwrap_or("0").into();
                }
            }
            *first = whole;
        }
    }
    Ok(single)
}
