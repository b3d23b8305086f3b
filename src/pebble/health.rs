//! Whether a container's services run, and its checks have passed since they were started.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    client::{Check, Client, Result, Service},
    memory::Memory,
    plan,
    services::{Failures, LONGEST_LAST_WORDS, last_words},
};
use crate::{engine::Problem, redact, render::Layer, text, time::scaled};

/// How long a service must stay up once Pebble has restarted it.
const SETTLING: Duration = Duration::from_secs(8);

/// The most pressing problem, if there is one. `failures` are those of a start just now.
pub async fn judge(
    pebble: &Client,
    plan: &Layer,
    memory: &mut Memory,
    failures: &Failures,
) -> Result<Option<Problem>> {
    let mut problems = Vec::new();
    let wanted = plan::services_to_run(plan);
    let mut services = pebble.services().await?;
    services.retain(|service| wanted.contains(&*service.name));
    if services.len() < wanted.len() {
        return Ok(Some(Problem::pending(
            "it has restarted, and lost its plan",
        )));
    }
    for service in &services {
        let name = &service.name;
        let has_run_once = plan::runs_once(plan, name) && memory.services.contains_key(name);
        if let Some(why) = failures.get(name) {
            problems.push(Problem::blocked(format!(
                "service {name} does not start: {why}"
            )));
        } else if service.is_active() {
            problems.extend(unsettled(service, memory));
        } else if !(has_run_once && service.current == "inactive") {
            problems.push(describe_exit(pebble, service).await?);
        }
    }
    // A check that fails for want of its service is no news.
    if problems.iter().any(Problem::needs_a_person) || plan.checks.is_empty() {
        return Ok(Problem::worst(&problems));
    }
    for check in pebble.checks().await? {
        if plan::is_check_enabled(plan, &check.name) {
            problems.extend(judge_check(pebble, plan, &check, memory).await);
        }
    }
    Ok(Problem::worst(&problems))
}

/// A pending problem for a service that has only just restarted, as one that keeps crashing is active in
/// between.
fn unsettled(service: &Service, memory: &mut Memory) -> Option<Problem> {
    let run = memory.services.get_mut(&service.name)?;
    if run.since == service.current_since {
        return None;
    }
    let age = Timestamp::now().duration_since(service.current_since?);
    let left = scaled(SETTLING).saturating_sub(Duration::try_from(age).unwrap_or_default());
    if left.is_zero() {
        run.since = service.current_since;
        return None;
    }
    let message = format!("service {} has only just been restarted", service.name);
    Some(Problem::pending(message).changing_in(left))
}

async fn describe_exit(pebble: &Client, service: &Service) -> Result<Problem> {
    let what = match service.current.as_str() {
        "backoff" => "keeps exiting",
        "error" => "has exited",
        _ => "is not running",
    };
    let mut message = format!("service {} {what}", service.name);
    if let Some(words) = last_words(&pebble.output_of(&service.name).await?.join("\n")) {
        message += &format!(": {words}");
    }
    Ok(Problem::blocked(message))
}

async fn judge_check(
    pebble: &Client,
    plan: &Layer,
    check: &Check,
    memory: &mut Memory,
) -> Option<Problem> {
    let name = &check.name;
    let counts = (check.successes, check.failures);
    let is_counted = check.successes.is_some();
    if is_counted && memory.counts.get(name) == Some(&counts) {
        return Some(Problem::pending(format!("check {name} has yet to run")));
    }
    memory.counts.remove(name);
    if check.status == "down" {
        let why = cause_of_failure(pebble, check).await;
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        return Some(Problem::blocked(format!("check {name} fails{why}")));
    }
    let has_passed = check.status == "up" && check.successes != Some(0) && check.failures == 0;
    if !has_passed {
        return Some(Problem::pending(format!("check {name} has yet to pass")));
    }
    if is_counted {
        return None;
    }
    // Pebble before 1.23 counts no successes, so only time tells that a check has run and not failed.
    let age = Timestamp::now()
        .duration_since(memory.changed?)
        .unsigned_abs();
    let left = scaled(plan::longest_round(plan, name)).checked_sub(age)?;
    Some(Problem::pending(format!("check {name} has yet to run")).changing_in(left))
}

/// Why a check fails. Pebble has that only from the first failure after the check went down.
async fn cause_of_failure(pebble: &Client, check: &Check) -> Option<String> {
    let change = pebble.change(&check.change_id).await.ok()?;
    let (_, why) = change.tasks.first()?.log.last()?.split_once(" ERROR ")?;
    Some(text::one_line(
        &redact::hide_in_output(why),
        LONGEST_LAST_WORDS,
    ))
}
