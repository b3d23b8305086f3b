//! Whether a container's services run, and its checks have passed since they were started.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    client::{Check, Client, Result, Service},
    memory::Memory,
    plan,
    services::Failures,
};
use crate::{engine::Problem, redact, render::Layer, text, time::scaled};

/// How long a service must stay up once Pebble has restarted it.
const SETTLING: Duration = Duration::from_secs(8);

/// How long a service may take to pass a check for the first time.
const STARTING: Duration = Duration::from_secs(100);
/// A service that keeps exiting soon has longer pauses than this.
const SHORT_PAUSE: Duration = Duration::from_secs(4);
/// How soon after a start we have a check run, rather than wait for its period.
const FIRST_LOOK: Duration = Duration::from_secs(1);
/// A check that takes longer than this to give its first result is not waited for.
const RARE: Duration = Duration::from_secs(30);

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
    let mut checks = Vec::new();
    if !plan.checks.is_empty() {
        checks = pebble.checks().await?;
        checks.retain(|check| plan::is_check_enabled(plan, &check.name));
    }
    for service in &services {
        let name = &service.name;
        let has_run_once = plan::runs_once(plan, name) && memory.services.contains_key(name);
        if let Some(why) = failures.get(name) {
            problems.push(Problem::blocked(format!(
                "service {name} does not start: {why}"
            )));
        } else if let Some(problem) = restarted_for_a_check(plan, service, &checks, memory) {
            problems.push(problem);
        } else if let Some(problem) = ended_by_a_signal(service, memory) {
            problems.push(problem);
        } else if service.is_active() {
            problems.extend(unsettled(service, memory));
        } else if !(has_run_once && service.current == "inactive") {
            problems.push(describe_exit(pebble, service).await?);
        }
    }
    // A check that fails for want of its service is no news.
    if !problems.iter().any(Problem::needs_a_person) {
        for mut check in checks {
            if time_until_early_run(plan, &check, memory) == Some(Duration::ZERO)
                && let Ok(refreshed) = pebble.refresh_check(&check.name).await
            {
                check = refreshed;
            }
            problems.extend(judge_check(pebble, plan, &check, memory).await);
        }
    }
    Ok(Problem::worst(&problems))
}

/// A pending problem for a service that Pebble is restarting, as its `on-check-failure` asks. That is a start like
/// ours, so the check gets its time anew.
fn restarted_for_a_check(
    plan: &Layer,
    service: &Service,
    checks: &[Check],
    memory: &mut Memory,
) -> Option<Problem> {
    let definition = plan.services.get(&service.name)?;
    let asks = |check: &&Check| definition["on-check-failure"][&check.name] == "restart";
    let check = checks
        .iter()
        .filter(asks)
        .max_by_key(|check| check.status == "down")?;
    if check.status == "down" && memory.passed.remove(&check.name) {
        memory.changed = Some(Timestamp::now());
        memory
            .counts
            .insert(check.name.clone(), (check.successes, 0));
    }
    let left = scaled(SHORT_PAUSE).checked_sub(age_of(service)?)?;
    let message = format!("service {} is being restarted", service.name);
    (!service.is_active()).then(|| Problem::pending(message).changing_in(left))
}

/// A pending problem for a service that has not survived our signal. Pebble starts it again, with the new file.
fn ended_by_a_signal(service: &Service, memory: &Memory) -> Option<Problem> {
    let signalled = memory.services.get(&service.name)?.signalled?;
    let age = Timestamp::now().duration_since(signalled).unsigned_abs();
    let left = scaled(SHORT_PAUSE).checked_sub(age)?;
    let message = format!(
        "service {} has ended on a signal, and is being restarted",
        service.name
    );
    (service.current == "backoff").then(|| Problem::pending(message).changing_in(left))
}

/// How long the service has been in its present state.
fn age_of(service: &Service) -> Option<Duration> {
    let age = Timestamp::now().duration_since(service.current_since?);
    Some(Duration::try_from(age).unwrap_or_default())
}

/// A pending problem for a service that has only just restarted, as one that keeps crashing is active in
/// between.
fn unsettled(service: &Service, memory: &mut Memory) -> Option<Problem> {
    let run = memory.services.get_mut(&service.name)?;
    if run.since == service.current_since {
        return None;
    }
    let left = scaled(SETTLING).saturating_sub(age_of(service)?);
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
    let words = redact::last_words(&pebble.output_of(&service.name).await?.join("\n"));
    Ok(Problem::blocked(format!(
        "service {} {what}{words}",
        service.name
    )))
}

/// The check's counts of successes and failures when its services last started.
fn counts_at_start(check: &Check, memory: &Memory) -> (Option<u64>, u64) {
    memory
        .counts
        .get(&check.name)
        .copied()
        .unwrap_or((Some(0), 0))
}

fn has_run(plan: &Layer, check: &Check, memory: &Memory) -> bool {
    let counts = (check.successes, check.failures);
    let at_start = counts_at_start(check, memory);
    match check.successes {
        Some(_) => counts != at_start && counts != (Some(0), 0),
        // Pebble before 1.23 counts no successes, so only time tells that a check has run and not failed.
        None => {
            let round = scaled(plan::longest_round(plan, &check.name));
            check.failures != at_start.1 || memory.since_change() > round
        }
    }
}

/// When to run a check ahead of its period, if at all. A failure then counts, so it must not cost a slow
/// service its time to start, nor leave us waiting for a rare check's next run.
fn time_until_early_run(plan: &Layer, check: &Check, memory: &Memory) -> Option<Duration> {
    let is_harmless = check.successes.is_some()
        && plan::longest_round(plan, &check.name) <= RARE
        && !plan::is_failure_costly(plan, &check.name, check.failures);
    let is_awaited = !has_run(plan, check, memory) && !memory.passed.contains(&check.name);
    (is_harmless && is_awaited).then(|| scaled(FIRST_LOOK).saturating_sub(memory.since_change()))
}

async fn judge_check(
    pebble: &Client,
    plan: &Layer,
    check: &Check,
    memory: &mut Memory,
) -> Option<Problem> {
    let name = &check.name;
    let round = plan::longest_round(plan, name);
    let since_change = memory.since_change();
    let left_of = |time| scaled(time).checked_sub(since_change);
    let counts = (check.successes, check.failures);
    let at_start = counts_at_start(check, memory);
    let has_run = has_run(plan, check, memory);
    let is_up = check.status == "up";
    if has_run && is_up && (check.failures == 0 || check.successes > at_start.0) {
        memory.counts.remove(name);
        memory.passed.insert(name.clone());
    } else if counts == (Some(0), 0) {
        // Its definition has changed.
        memory.passed.remove(name);
    }
    let has_passed = memory.passed.contains(name);
    if has_passed && is_up {
        return None;
    }
    if !has_run {
        let problem = Problem::pending(format!("check {name} has yet to run"));
        if round > RARE && is_up {
            return Some(problem.changing_in(left_of(SETTLING)?));
        }
        let early = time_until_early_run(plan, check, memory).filter(|left| !left.is_zero());
        return Some(problem.changing_in(early.or(left_of(round)).unwrap_or_default()));
    }
    let starting = Problem::pending(format!("check {name} has yet to pass"));
    if is_up {
        return Some(starting);
    }
    if let Some(left) = left_of(STARTING).filter(|_| !has_passed) {
        return Some(starting.changing_in(left));
    }
    let why = cause_of_failure(pebble, check).await;
    let why = why.map(|why| format!(": {why}")).unwrap_or_default();
    Some(Problem::blocked(format!("check {name} fails{why}")))
}

/// Why a check fails. Pebble has that only from the first failure after the check went down.
async fn cause_of_failure(pebble: &Client, check: &Check) -> Option<String> {
    let change = pebble.change(&check.change_id).await.ok()?;
    let (_, why) = change.tasks.first()?.log.last()?.split_once(" ERROR ")?;
    Some(text::one_line(
        &redact::hide_in_output(why),
        redact::LONGEST_LAST_WORDS,
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml;

    #[test]
    fn a_check_is_run_early_only_where_a_failure_costs_nothing() {
        for (service, check, successes, is_early) in [
            ("{}", "{}", Some(0), true),
            ("{}", "{level: ready, threshold: 2}", Some(0), true),
            ("{}", "{threshold: 1}", Some(0), false),
            ("{}", "{}", Some(1), false),
            ("{}", "{}", None, false),
            ("{}", "{level: alive}", Some(0), false),
            ("{}", "{period: 5m}", Some(0), false),
            ("{on-check-failure: {up: restart}}", "{}", Some(0), false),
            ("{on-check-failure: {other: restart}}", "{}", Some(0), true),
        ] {
            let text = format!("{{services: {{web: {service}}}, checks: {{up: {check}}}}}");
            let plan: Layer = yaml::from_str(&text).unwrap();
            let state = json!({"name": "up", "status": "up", "successes": successes});
            let state: Check = serde_json::from_value(state).unwrap();
            let time = time_until_early_run(&plan, &state, &Memory::default());
            assert_eq!(time.is_some(), is_early, "{text} with {successes:?}");
        }
    }
}
