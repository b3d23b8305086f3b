//! Stopping, starting and restarting a container's services, each only when it has to be.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{
    client::{CHANGE_TIMEOUT, Change, Client, Result, Service, patience},
    memory::{Memory, Run, digest_of, digest_of_file},
    plan,
    visit::Visit,
};
use crate::{
    engine::Problem,
    redact,
    render::{Container, Effect, Layer},
};

/// Why each service that failed to start did so, by its name.
pub type Failures = BTreeMap<String, String>;

/// The services as they stand, once any start or restart that a killed hook asked for has ended.
pub async fn at_rest(visit: &Visit, plan: &Layer) -> Result<Vec<Service>> {
    let services = visit.pebble.services().await?;
    let wanted = plan::services_to_run(plan);
    let is_in_doubt = |service: &Service| match visit.memory.services.get(&service.name) {
        Some(run) => run.is_restarting || run.since != service.current_since,
        None => wanted.contains(&*service.name),
    };
    if !services.iter().any(is_in_doubt) {
        return Ok(services);
    }
    for change in visit.pebble.changes_in_progress().await? {
        if matches!(&*change.kind, "start" | "stop" | "restart" | "replan") {
            visit.pebble.wait_for(&change.id).await?;
        }
    }
    visit.pebble.services().await
}

/// Starts or restarts the services that are due, and signals those that only have to read a file again.
pub async fn start(
    visit: &mut Visit,
    plan: &Layer,
    container: &Container,
    mut services: Vec<Service>,
) -> Result<Failures> {
    let give_up = Instant::now() + patience(CHANGE_TIMEOUT);
    let failures = loop {
        let before = visit.memory.services.clone();
        let failures = start_due(visit, plan, container, &services).await?;
        // Pebble is itself restarting a service, and takes no request for it until the old process has gone.
        let is_busy =
            |why: &&String| why.contains("while terminating") || why.contains("while killing");
        let busy: Vec<_> = failures
            .iter()
            .filter(|(_, why)| is_busy(why))
            .map(|(name, _)| name)
            .collect();
        if busy.is_empty() || Instant::now() >= give_up {
            break failures;
        }
        visit.deeds.pop();
        visit
            .memory
            .services
            .extend(before.into_iter().filter(|(name, _)| busy.contains(&name)));
        visit.remember()?;
        sleep(Duration::from_millis(250)).await;
        services = visit.pebble.services().await?;
    };
    for service in services.iter().filter(|service| service.is_active()) {
        let run = visit.memory.services.get(&service.name);
        for effect in run
            .map(|run| effects_due(run, service, container))
            .unwrap_or_default()
        {
            if let Effect::Signal(signal) = effect {
                visit.pebble.signal(&signal, &service.name).await?;
                visit.did(format!("sent {signal} to {}", service.name));
                if let Some(run) = visit.memory.services.get_mut(&service.name) {
                    run.signalled = Some(Timestamp::now());
                }
            }
        }
    }
    for run in visit.memory.services.values_mut() {
        run.has_read.clear();
    }
    Ok(failures)
}

async fn start_due(
    visit: &mut Visit,
    plan: &Layer,
    container: &Container,
    before: &[Service],
) -> Result<Failures> {
    let due = with_dependents(plan, to_start(&visit.memory, plan, container, before));
    if due.is_empty() {
        return Ok(Failures::new());
    }
    let mut is_any_started = false;
    for service in before.iter().filter(|each| due.contains(&&*each.name)) {
        is_any_started |= service.is_started();
        if let Some(run) = visit.memory.services.get_mut(&service.name) {
            // One in a crash loop also changes by itself, and is then no newer than it was.
            run.is_restarting = service.is_active();
            run.since = service.current_since;
        }
    }
    let action = if is_any_started { "restart" } else { "start" };
    visit.did(format!("{action}ed {}", due.join(", ")));
    visit.remember()?;
    let change = visit.pebble.begin(action, &due).await?;

    // From here on Pebble sees it through, whatever becomes of us.
    for name in &due {
        let run = Run {
            definition: digest_of(&plan.services.get(*name)),
            ..Run::default()
        };
        visit.memory.services.insert((*name).to_owned(), run);
    }
    visit.memory.passed.clear();
    visit.remember()?;
    let change = visit.pebble.wait_for(&change).await?;
    let failures = failures_in(&change, plan);
    for name in held_in(&change) {
        visit.memory.services.remove(name);
    }
    note_start(visit, plan, &due, &failures).await?;
    Ok(failures)
}

/// Records the start and the checks' counts, as only what checks find from now on speaks of these services.
async fn note_start(
    visit: &mut Visit,
    plan: &Layer,
    started: &[&str],
    failures: &Failures,
) -> Result<()> {
    let Visit { pebble, memory, .. } = visit;
    for service in pebble.services().await? {
        if failures.contains_key(&service.name) {
            if !service.is_started() {
                memory.services.remove(&service.name);
            }
        } else if started.contains(&&*service.name)
            && let Some(run) = memory.services.get_mut(&service.name)
        {
            run.since = service.current_since;
        }
    }
    memory.changed = Some(Timestamp::now());
    if !plan.checks.is_empty() {
        for check in pebble.checks().await? {
            memory
                .counts
                .insert(check.name, (check.successes, check.failures));
        }
    }
    Ok(())
}

/// What the files that differ from those which the service has read call for. A file that was changed and changed
/// back calls for nothing, unless the service has restarted meanwhile.
fn effects_due(run: &Run, service: &Service, container: &Container) -> BTreeSet<Effect> {
    let mut effects = BTreeSet::new();
    for (path, read) in &run.has_read {
        let file = container.files.get(path);
        if file.map(digest_of_file).unwrap_or_default() != read.digest
            || service.current_since != run.reader_since
        {
            effects.insert(file.map_or(&read.effect, |file| &file.effect).clone());
        }
    }
    effects
}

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
        if let Some(run) = memory.services.get_mut(&service.name)
            && run.has_read.is_empty()
        {
            run.reader_since = service.current_since;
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
fn to_start<'p>(
    memory: &Memory,
    plan: &'p Layer,
    container: &Container,
    services: &[Service],
) -> Vec<&'p str> {
    let mut due = Vec::new();
    for name in plan::services_to_run(plan) {
        let service = services.iter().find(|each| each.name == name);
        let is_started = service.is_some_and(Service::is_started);
        let is_current = memory
            .services
            .get(name)
            .zip(service)
            .is_some_and(|(run, service)| {
                !run.is_stale
                    && run.definition == digest_of(&plan.services.get(name))
                    && !effects_due(run, service, container).contains(&Effect::Restart)
            });
        if !is_current || !(is_started || plan::runs_once(plan, name)) {
            due.push(name);
        }
    }
    due
}

/// Adds the services that require one of `names`. A restart stops them too, so they have to be started with it.
fn with_dependents<'p>(plan: &'p Layer, mut names: Vec<&'p str>) -> Vec<&'p str> {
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
fn held_in(change: &Change) -> impl Iterator<Item = &str> {
    let held = change.tasks.iter().filter(|task| task.status == "Hold");
    held.filter_map(|task| task.summary.split('"').nth(1))
}

/// What the tasks of a `change` say of the services that did not start.
fn failures_in(change: &Change, plan: &Layer) -> Failures {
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
        why += &redact::last_words(entry("Most recent service output:").unwrap_or_default());
        failures.insert(name.to_owned(), why);
    }
    failures
}
