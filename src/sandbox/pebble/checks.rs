//! Checks. One starts with its layer, first runs a period later, and is up until it has failed enough.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Daemon, duration, plan, state::Check};

impl Daemon {
    /// Every check, as `GET /v1/checks` lists it.
    pub fn checks(&self) -> Vec<Value> {
        let mut listed = Vec::new();
        for (name, check) in &self.checks {
            let definition = &check.definition;
            let status = match check.next_at {
                None => "inactive",
                Some(_) if check.is_down() => "down",
                Some(_) => "up",
            };
            let mut entry = json!({
                "name": name,
                "startup": definition["startup"].as_str().unwrap_or("enabled"),
                "status": status,
                "threshold": definition["threshold"],
            });
            if !self.rules.with(|rules| rules.is_old) {
                entry["successes"] = check.successes.into();
            }
            if definition["level"].is_string() {
                entry["level"] = definition["level"].clone();
            }
            if check.failures > 0 {
                entry["failures"] = check.failures.into();
            }
            if check.next_at.is_some() {
                entry["change-id"] = check.change.as_str().into();
            }
            listed.push(entry);
        }
        listed
    }

    /// Whether no running check of this level, or of any if it is empty, is down. `alive` counts for `ready`.
    pub(super) fn is_healthy(&self, level: &str) -> bool {
        self.checks.values().all(|check| {
            let of = &check.definition["level"];
            let counts = level.is_empty() || of == level || of == "alive";
            !(counts && check.next_at.is_some() && check.is_down())
        })
    }

    /// Starts each check that is enabled, and restarts one that changed as it ran. One that is disabled
    /// as it runs goes on as it was.
    pub(super) fn follow_plan_with_checks(&mut self) {
        let plan = self.plan.clone();
        for (name, definition) in plan::entries(&plan, "checks") {
            let check = self.checks.entry(name.clone()).or_insert(Check {
                definition: Value::Null,
                next_at: None,
                successes: 0,
                failures: 0,
                change: String::new(),
            });
            let is_disabled = |definition: &Value| definition["startup"] == "disabled";
            if check.next_at.is_some() && is_disabled(definition) && !is_disabled(&check.definition)
            {
                continue;
            }
            let has_changed =
                std::mem::replace(&mut check.definition, definition.clone()) != *definition;
            let starts = match check.next_at {
                Some(_) => has_changed,
                None => !is_disabled(definition),
            };
            if starts {
                self.start_check(name);
            }
        }
    }

    /// Starts or stops the named checks, as `action` says, and returns those that it changed.
    pub(super) fn switch_checks(
        &mut self,
        action: &str,
        names: Vec<String>,
    ) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for name in names {
            let Some(check) = self.checks.get_mut(&name) else {
                bail!("cannot {action} checks: cannot find checks in plan: {name}");
            };
            if (action == "start") != check.next_at.is_some() {
                check.definition = self.plan["checks"][&name].clone();
            }
            match (action, check.next_at) {
                ("start", None) => self.start_check(&name),
                ("stop", Some(_)) => check.next_at = None,
                ("start" | "stop", _) => continue,
                _ => bail!("invalid action {action:?}"),
            }
            changed.push(name);
        }
        Ok(changed)
    }

    /// Runs a check now. That counts as its next run, unless it is stopped. `None` if there is no such check.
    pub(super) fn refresh_check(&mut self, name: &str) -> Option<Value> {
        let is_running = self.checks.get(name)?.next_at.is_some();
        let now = Timestamp::now();
        let failure = self.failure_at(name, now);
        if is_running {
            self.run_check(name, now);
        }
        let info = self
            .checks()
            .into_iter()
            .find(|check| check["name"] == name);
        let mut outcome = json!({"info": info});
        if let Some(failure) = failure {
            outcome["error"] = failure.into();
        }
        Some(outcome)
    }

    /// When the next check is due, or `None` if no check is running.
    pub(super) fn next_check_at(&self) -> Option<Timestamp> {
        self.checks.values().filter_map(|check| check.next_at).min()
    }

    /// Runs the checks that are due at exactly this time, and schedules their next runs.
    pub(super) fn run_checks_due_at(&mut self, at: Timestamp) {
        let due = self
            .checks
            .iter()
            .filter(|(_, check)| check.next_at == Some(at));
        for name in due.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.run_check(&name, at);
        }
    }

    /// Runs a check at once as often as it takes to go down or come back, unless it is stopped.
    pub(super) fn hasten_check(&mut self, name: &str) {
        let Some(check) = self
            .checks
            .get(name)
            .filter(|check| check.next_at.is_some())
        else {
            return;
        };
        for _ in 0..=check.definition["threshold"].as_u64().unwrap_or_default() {
            self.run_check(name, Timestamp::now());
        }
    }

    fn start_check(&mut self, name: &str) {
        let next_at = Timestamp::now() + self.period_of(name);
        let change = self.add_check_change("perform-check");
        let check = &mut self.checks[name];
        (check.successes, check.failures) = (0, 0);
        (check.next_at, check.change) = (Some(next_at), change);
    }

    fn run_check(&mut self, name: &str, at: Timestamp) {
        let failure = self.failure_at(name, at);
        let next_at = at + self.period_of(name);
        let check = &mut self.checks[name];
        let was_down = check.is_down();
        check.next_at = Some(next_at);
        match &failure {
            Some(_) => check.failures += 1,
            None if was_down => (check.successes, check.failures) = (1, 0),
            None => (check.successes, check.failures) = (check.successes + 1, 0),
        }
        let (is_down, id) = (check.is_down(), check.change.clone());
        let change = self
            .changes
            .iter_mut()
            .find(|(_, change)| change["id"] == id);
        if let (Some(failure), Some((_, change))) = (failure, change) {
            change["tasks"][0]["log"] = json!([format!("{at} ERROR {failure}")]);
        }
        if is_down != was_down {
            // The new change's log is empty, so the failure that brought the check down is not in it.
            self.checks[name].change = self.add_check_change(if is_down {
                "recover-check"
            } else {
                "perform-check"
            });
            self.notices.push((name.to_owned(), !is_down));
        }
        if is_down && !was_down {
            self.on_check_failure(name, at);
        }
    }

    fn failure_at(&self, name: &str, at: Timestamp) -> Option<String> {
        let is_starting = self.is_any_starting(at);
        self.failure_of(name)
            .or(is_starting.then(|| "connection refused".into()))
    }

    fn failure_of(&self, name: &str) -> Option<String> {
        let container = &self.image.name;
        let command = self.checks[name].definition["exec"]["command"].as_str();
        let scripted = self.rules.with(|rules| rules.fails(container, name));
        match (scripted, command) {
            (Some(true), Some(_)) => Some("exit status 1".into()),
            (Some(true), None) => Some("connection refused".into()),
            (_, Some(command)) => {
                let exit = self
                    .rules
                    .with(|rules| rules.of_command(container, command))
                    .exits?;
                (exit.code != 0).then(|| format!("exit status {}", exit.code))
            }
            (_, None) => (!self.is_any_active()).then(|| "connection refused".into()),
        }
    }

    fn period_of(&self, name: &str) -> Duration {
        let period = duration::parse(&self.checks[name].definition["period"]);
        self.scaled(period.unwrap_or(Duration::from_secs(10)))
            .max(Duration::from_millis(10))
    }

    fn add_check_change(&mut self, kind: &str) -> String {
        let change =
            json!({"kind": kind, "status": "Doing", "ready": false, "tasks": [{"kind": kind}]});
        self.add_change(Timestamp::now(), change)
    }
}
