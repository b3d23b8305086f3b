//! Stopping, starting and restarting a container's services, each only when it has to be.

use std::collections::BTreeMap;

use super::{
    client::{Change, Client, Result, Service},
    memory::{Memory, Run, digest_of},
    plan,
};
use crate::{engine::Problem, redact, render::Layer, text};

/// Why each service that failed to start did so, by its name.
pub type Failures = BTreeMap<String, String>;

/// Notes in `memory` each running service that we did not start, and each restart that a kill cut short.
pub fn take_stock(memory: &mut Memory, plan: &Layer, services: &[Service]) {
    for service in services {
        let as_planned = Run {
            definition: digest_of(&plan.services.get(&service.name)),
            since: service.current_since,
            ..Run::default()
        };
        match memory.services.get_mut(&service.name) {
            None if service.is_started() => {
                memory.services.insert(service.name.clone(), as_planned);
            }
            Some(run) if run.is_restarting => {
                if service.is_active() && service.current_since != run.since {
                    *run = as_planned;
                }
                run.is_restarting = false;
            }
            _ => {}
        }
    }
}

/// The services that are started, although the plan neither enables nor requires them.
pub fn to_stop<'s>(plan: &Layer, services: &'s [Service]) -> Vec<&'s str> {
    let wanted = plan::services_to_run(plan);
    let unwanted = services
        .iter()
        .filter(|service| !wanted.contains(&*service.name));
    let running = unwanted.filter(|service| service.is_started());
    running.map(|service| &*service.name).collect()
}

/// The services that run with an old definition or old files, and those that should run and do not.
pub fn to_start<'p>(memory: &Memory, plan: &'p Layer, services: &[Service]) -> Vec<&'p str> {
    let mut due = Vec::new();
    for name in plan::services_to_run(plan) {
        let is_started = services
            .iter()
            .any(|each| each.name == name && each.is_started());
        let run = memory.services.get(name);
        let is_current = run.is_some_and(|run| {
            !run.is_stale && run.definition == digest_of(&plan.services.get(name))
        });
        if !is_current || !(is_started || plan::runs_once(plan, name)) {
            due.push(name);
        }
    }
    due
}

/// Adds the services that require one of `names`. A restart stops them too, so they have to be started with it.
pub fn with_dependents<'p>(plan: &'p Layer, mut names: Vec<&'p str>) -> Vec<&'p str> {
    let wanted = plan::services_to_run(plan);
    loop {
        let dependent = wanted.iter().find(|name| {
            let mut required = plan.services[**name]["requires"]
                .as_array()
                .into_iter()
                .flatten();
            !names.contains(name) && required.any(|each| names.iter().any(|name| each == name))
        });
        match dependent {
            Some(name) => names.push(name),
            None => return names,
        }
    }
}

/// Stops the services and waits for that. A change that fails is a blocking problem.
pub async fn stop(pebble: &Client, names: &[&str]) -> Result<()> {
    let change = pebble.begin("stop", names).await?;
    match pebble.wait_for(&change).await?.err.as_str() {
        "" => Ok(()),
        why => Err(Problem::blocked(why)),
    }
}

/// The services that Pebble did not try to start, as one before them failed.
pub fn held_in(change: &Change) -> impl Iterator<Item = &str> {
    let held = change.tasks.iter().filter(|task| task.status == "Hold");
    held.filter_map(|task| task.summary.split('"').nth(1))
}

/// What the tasks of a `change` say of the services that did not start.
pub fn failures_in(change: &Change, plan: &Layer) -> Failures {
    let mut failures = Failures::new();
    for task in change.tasks.iter().filter(|task| task.status == "Error") {
        let name = task.summary.split('"').nth(1).unwrap_or_default();
        let entry = |level: &str| {
            task.log
                .iter()
                .rev()
                .find_map(|entry| Some(entry.split_once(level)?.1))
        };
        let error = entry(" ERROR ").unwrap_or(&change.err);
        if plan::runs_once(plan, name) && error.contains("exited quickly with code 0") {
            continue;
        }
        let mut why = error
            .trim_start_matches("service start attempt: ")
            .trim_start_matches("cannot start service: ")
            .trim_end_matches(", will restart")
            .to_owned();
        if let Some(words) = entry("Most recent service output:").and_then(last_words) {
            why += &format!(": {words}");
        }
        failures.insert(name.to_owned(), why);
    }
    failures
}

/// The last line of some output, which is where a program says why it ends.
pub fn last_words(output: &str) -> Option<String> {
    let output = redact::hide_in_output(output);
    let line = output.trim().lines().next_back()?;
    Some(text::one_line(line, LONGEST_LAST_WORDS))
}

pub(super) const LONGEST_LAST_WORDS: usize = 200;
