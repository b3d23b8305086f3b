//! Services: starting and stopping them, and how they exit and come back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Daemon, duration, plan,
    rules::Exit,
    state::{Process, State},
};

/// A service that exits within this fails to start.
const START: Duration = Duration::from_secs(1);
const KEPT_LINES: usize = 100;

/// One task of a change.
struct Task {
    kind: &'static str,
    name: String,
    log: Vec<String>,
    error: Option<String>,
    takes: Duration,
}

impl Daemon {
    /// Every service of the plan with its current state, as `GET /v1/services` lists it.
    pub fn services(&self) -> Vec<Value> {
        let mut listed = Vec::new();
        for (name, service) in plan::entries(&self.plan, "services") {
            let startup = if service["startup"] == "enabled" {
                "enabled"
            } else {
                "disabled"
            };
            let mut entry = json!({"name": name, "startup": startup, "current": "inactive"});
            if let Some(process) = self.processes.get(name) {
                entry["current"] = match process.state {
                    State::Active(_) => "active",
                    State::Backoff(_) => "backoff",
                    State::Inactive | State::Terminating(_) => "inactive",
                    State::Error => "error",
                }
                .into();
                entry["current-since"] = json!(process.since);
            }
            listed.push(entry);
        }
        listed.sort_by_key(|entry| entry["name"].to_string());
        listed
    }

    /// Whether any service is running, which is what lets an HTTP or TCP check pass.
    pub(super) fn is_any_active(&self) -> bool {
        self.processes.values().any(Process::is_active)
    }

    /// Whether a service is running at this time, and does not listen yet.
    pub(super) fn is_any_starting(&self, at: Timestamp) -> bool {
        self.processes
            .values()
            .filter(|process| process.is_active())
            .any(|process| {
                let command = process.definition["command"].as_str().unwrap_or_default();
                let rule = self
                    .rules
                    .with(|rules| rules.of_command(&self.image.name, command));
                rule.listens_after
                    .is_some_and(|delay| at < process.since + self.scaled(delay))
            })
    }

    /// The last lines that a service printed as it exited, each with its time.
    pub(super) fn output_of(&self, name: &str) -> &[(Timestamp, String)] {
        self.processes
            .get(name)
            .map_or(&[], |process| &process.output)
    }

    /// Performs `replan`, `start`, `stop` or `restart` on services, and returns the id of the change.
    pub(super) fn act(&mut self, action: &str, names: Vec<String>) -> Result<String> {
        if let Some(name) = names
            .iter()
            .find(|name| self.plan["services"].get(name).is_none())
        {
            bail!("cannot {action} services: service {name:?} does not exist");
        }
        ensure!(
            action == "replan" || !names.is_empty(),
            "no services to {action} provided"
        );
        let (to_stop, to_start) = match action {
            "start" => (Vec::new(), names.clone()),
            "stop" => (names.clone(), Vec::new()),
            "restart" => (names.clone(), names.clone()),
            "replan" => self.to_replan(),
            _ => bail!("action {action:?} is unsupported"),
        };
        let mut tasks = Vec::new();
        for name in self.with_relatives(to_stop, false) {
            tasks.push(self.stop(name));
        }
        for name in self.with_relatives(to_start, true).into_iter().rev() {
            tasks.push(self.start(name));
        }
        if action == "replan" {
            self.follow_plan_with_checks();
        }
        Ok(self.record(action, &tasks))
    }

    /// Whatever was once started with another definition is restarted, even if it is now disabled.
    fn to_replan(&self) -> (Vec<String>, Vec<String>) {
        let (mut to_stop, mut to_start) = (Vec::new(), Vec::new());
        for (name, service) in plan::entries(&self.plan, "services") {
            let has_changed = self
                .processes
                .get(name)
                .is_some_and(|each| each.definition != *service);
            if has_changed {
                to_stop.push(name.clone());
            }
            if has_changed || service["startup"] == "enabled" {
                to_start.push(name.clone());
            }
        }
        // They start from the last, and Pebble goes by the alphabet.
        to_start.sort_by(|a, b| b.cmp(a));
        (to_stop, to_start)
    }

    /// Adds to `names` the services that they require if `upwards`, or else those that require them.
    fn with_relatives(&self, mut names: Vec<String>, upwards: bool) -> Vec<String> {
        let requires = |a: &str, b: &str| {
            plan::texts(&self.plan["services"][a]["requires"]).any(|each| each == b)
        };
        let mut next = 0;
        while let Some(name) = names.get(next).cloned() {
            for (other, _) in plan::entries(&self.plan, "services") {
                let is_relative = if upwards {
                    requires(&name, other)
                } else {
                    requires(other, &name)
                };
                if is_relative && !names.contains(other) {
                    names.push(other.clone());
                }
            }
            next += 1;
        }
        names
    }

    fn stop(&mut self, name: String) -> Task {
        if let Some(process) = self.processes.get_mut(&name)
            && !matches!(process.state, State::Terminating(_))
        {
            process.enter(State::Inactive, Timestamp::now());
        }
        Task::new("stop", name)
    }

    fn start(&mut self, name: String) -> Task {
        let now = Timestamp::now();
        let definition = self.plan["services"][&name].clone();
        let mut task = Task::new("start", name.clone());
        let process = self.processes.entry(name.clone()).or_insert(Process {
            definition: Value::Null,
            state: State::Inactive,
            since: now,
            backoffs: 0,
            output: Vec::new(),
        });
        if matches!(process.state, State::Terminating(_)) {
            task.error = Some("cannot start service while terminating".into());
            return task;
        }
        // A running one is not restarted, but a later replan takes it for current.
        process.definition = definition;
        if process.is_active() {
            task.log
                .push(format!("{now} INFO Service {name:?} already started."));
            return task;
        }
        process.backoffs = 0;
        self.starts.push((Instant::now(), name.clone()));
        task.takes = self.scaled(START);
        match self.launch(&name, now) {
            Err(error) => task.error = Some(format!("cannot start service: {error}")),
            Ok(Some(exit)) if exit.after < START => {
                task.takes = self.scaled(exit.after);
                if !exit.output.is_empty() {
                    let output = exit.output.trim_end().replace('\n', "\n    ");
                    task.log.push(format!(
                        "{now} INFO Most recent service output:\n    {output}"
                    ));
                }
                let action = self.processes[&name].action_after(exit.code);
                task.error = Some(format!(
                    "service start attempt: exited quickly with code {}, will {action}",
                    exit.code
                ));
            }
            Ok(_) => {}
        }
        task.log.extend(
            task.error
                .iter()
                .map(|error| format!("{now} ERROR {error}")),
        );
        task
    }

    /// Starts a service's process, and returns how it is going to exit, if it is.
    fn launch(&mut self, name: &str, at: Timestamp) -> Result<Option<Exit>> {
        let command = self.processes[name].definition["command"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let mut rule = self
            .rules
            .with(|rules| rules.of_command(&self.image.name, &command));
        // This is Pebble's own executable, whose behaviour no scenario has to tell.
        if command == "/proc/self/exe version" {
            rule.exits = Some(Exit::at_once(0));
            self.has_shut_down = self.processes[name].action_after(0) == "shutdown";
        }
        let exit = rule
            .exits
            .clone()
            .map(|exit| (at + self.scaled(exit.after), exit));
        let process = &mut self.processes[name];
        if rule.missing {
            process.enter(State::Inactive, at);
            let program = command.split(' ').next().unwrap_or_default();
            bail!("fork/exec {program}: no such file or directory");
        }
        process.enter(State::Active(exit), at);
        Ok(rule.exits)
    }

    /// Decides anew, by the current rules, whether and when each running service exits.
    pub(super) fn review_fates(&mut self) {
        let now = Timestamp::now();
        for index in 0..self.processes.len() {
            let process = &self.processes[index];
            let command = process.definition["command"].as_str().unwrap_or_default();
            let exit = self
                .rules
                .with(|rules| rules.of_command(&self.image.name, command))
                .exits;
            let exit = exit.map(|exit| (now.max(process.since + self.scaled(exit.after)), exit));
            if let State::Active(fate) = &mut self.processes[index].state {
                *fate = exit;
            }
        }
    }

    /// Plays out each service's exits, back-offs and restarts up to `now`.
    pub(super) fn run_services_until(&mut self, now: Timestamp) {
        let names: Vec<_> = self.processes.keys().cloned().collect();
        for name in names {
            loop {
                match &self.processes[&name].state {
                    State::Active(Some((at, exit))) if *at <= now => {
                        self.exit(&name, *at, exit.clone())
                    }
                    State::Backoff(until) if *until <= now => drop(self.launch(&name, *until)),
                    State::Terminating(until) if *until <= now => self.back_off(&name, *until),
                    _ => break,
                }
            }
        }
    }

    fn exit(&mut self, name: &str, at: Timestamp, exit: Exit) {
        let process = &mut self.processes[name];
        process
            .output
            .extend(exit.output.lines().map(|line| (at, line.to_owned())));
        process
            .output
            .drain(..process.output.len().saturating_sub(KEPT_LINES));
        match (process.action_after(exit.code), exit.code) {
            ("restart", _) => self.back_off(name, at),
            (_, 0) => process.enter(State::Inactive, at),
            _ => process.enter(State::Error, at),
        }
    }

    fn back_off(&mut self, name: &str, at: Timestamp) {
        let process = &self.processes[name];
        let setting = |key: &str, millis| {
            duration::parse(&process.definition[key]).unwrap_or(Duration::from_millis(millis))
        };
        let delay = setting("backoff-delay", 500).saturating_mul(1 << process.backoffs.min(16));
        let delay = self
            .scaled(delay.min(setting("backoff-limit", 30_000)))
            .max(Duration::from_millis(1));
        let process = &mut self.processes[name];
        process.backoffs += 1;
        process.enter(State::Backoff(at + delay), at);
    }

    /// Restarts the services that ask for it, once for each fall of the check.
    pub(super) fn on_check_failure(&mut self, check: &str, at: Timestamp) {
        let asks = |process: &Process| {
            process.is_active() && process.definition["on-check-failure"][check] == "restart"
        };
        let asking = self.processes.iter().filter(|(_, process)| asks(process));
        for name in asking.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let command = self.processes[&name].definition["command"]
                .as_str()
                .unwrap_or_default();
            match self
                .rules
                .with(|rules| rules.of_command(&self.image.name, command))
                .stops_after
            {
                Some(delay) => {
                    let until = at + self.scaled(delay);
                    self.processes[&name].enter(State::Terminating(until), at);
                }
                None => self.back_off(&name, at),
            }
        }
    }

    /// Sends a signal such as `SIGHUP`, which a service survives unless a rule says otherwise. Fails if one is not running.
    pub(super) fn signal(&mut self, signal: &str, names: Vec<String>) -> Result<()> {
        let name = signal
            .strip_prefix("SIG")
            .with_context(|| format!("invalid signal name {signal:?}"))?;
        for service in names {
            ensure!(
                self.processes.get(&service).is_some_and(Process::is_active),
                "cannot send signal to {service:?}: service is not running"
            );
            self.signals.push((Instant::now(), name.into()));
            let command = self.processes[&service].definition["command"]
                .as_str()
                .unwrap_or_default();
            if self
                .rules
                .with(|rules| rules.of_command(&self.image.name, command))
                .dies_of_signals
            {
                self.exit(&service, Timestamp::now(), Exit::at_once(128));
            }
        }
        Ok(())
    }

    fn record(&mut self, action: &str, tasks: &[Task]) -> String {
        let now = Timestamp::now();
        let ready_at = now
            + tasks
                .iter()
                .map(|task| task.takes)
                .max()
                .unwrap_or_default();
        let verb = capitalised(action);
        let summary = match tasks.first() {
            Some(first) => format!("{verb} service {:?}", first.name),
            None => format!("{verb} - no services"),
        };
        let mut change = json!({
            "kind": action, "summary": summary, "status": "Done", "ready": true,
            "spawn-time": now, "ready-time": ready_at,
        });
        if !tasks.is_empty() {
            change["tasks"] = tasks.iter().map(|task| task.to_json(now)).collect();
        }
        let mut errors = String::new();
        for task in tasks {
            if let Some(error) = &task.error {
                errors += &format!("\n- {} ({error})", task.summary());
            }
        }
        if !errors.is_empty() {
            change["status"] = "Error".into();
            change["err"] = format!("cannot perform the following tasks:{errors}").into();
        }
        self.add_change(ready_at, change)
    }
}

impl Task {
    fn new(kind: &'static str, name: String) -> Self {
        Self {
            kind,
            name,
            log: Vec::new(),
            error: None,
            takes: Duration::ZERO,
        }
    }

    fn summary(&self) -> String {
        format!("{} service {:?}", capitalised(self.kind), self.name)
    }

    fn to_json(&self, now: Timestamp) -> Value {
        let mut task = json!({
            "id": fastrand::u16(..).to_string(),
            "kind": self.kind,
            "summary": self.summary(),
            "status": if self.error.is_some() { "Error" } else { "Done" },
            "progress": {"label": "", "done": 1, "total": 1},
            "spawn-time": now,
            "ready-time": now + self.takes,
        });
        if !self.log.is_empty() {
            task["log"] = json!(self.log);
        }
        task
    }
}

fn capitalised(word: &str) -> String {
    let (first, rest) = word.split_at(1);
    first.to_uppercase() + rest
}
