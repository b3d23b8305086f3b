//! The hooks that ran, as `juju debug-log` tells of them.
//!
//! A unit's agent logs when it starts an operation and when it has finished it. The unit's lines in
//! between are that hook's.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::sandbox::{Exit, HookRun, LogLine, Status, shared::Shared};

const OPERATIONS: &str = "juju.worker.uniter.operation";
/// What Juju itself sets as the status, before the charm has a say.
const JUJUS_OWN_STATUSES: [&str; 4] = [
    "installing charm software",
    "stopping charm software",
    "cleaning up prior to charm deletion",
    "",
];

#[derive(Clone, Default)]
pub(super) struct DebugLog(Shared<Reader>);

#[derive(Default)]
struct Reader {
    /// How many of each unit's lines have been read. Another unit's may still arrive between them.
    lines_read: BTreeMap<String, usize>,
    /// The operation that each unit has begun and not ended.
    running: BTreeMap<String, Operation>,
    hooks: VecDeque<Operation>,
    /// Actions and commands, by the id of their task.
    tasks: BTreeMap<String, Operation>,
    /// The unit whose charm wrote the last line, which may go on in the next.
    continued: Option<String>,
    last_hook_line: Option<Instant>,
}

pub(super) struct Operation {
    /// By the clock of the unit's node.
    pub began: Timestamp,
    task: Option<String>,
    pub run: HookRun,
}

struct Line<'a> {
    unit: String,
    at: Timestamp,
    level: &'a str,
    module: &'a str,
    message: &'a str,
}

impl DebugLog {
    /// Reads what is new in the whole `log`.
    pub fn catch_up(&self, log: &str) {
        let mut counts = BTreeMap::<String, usize>::new();
        let mut unit = String::new();
        self.0.with(|reader| {
            for text in log.lines() {
                if let Some(line) = Line::parse(text) {
                    unit = line.unit;
                }
                let count = counts.entry(unit.clone()).or_default();
                *count += 1;
                let known = reader.lines_read.entry(unit.clone()).or_default();
                if *count > *known {
                    *known = *count;
                    reader.read(text);
                }
            }
        });
    }

    /// The hooks that have ended since the last call.
    pub fn take_hooks(&self) -> Vec<Operation> {
        self.0.with(|reader| reader.hooks.drain(..).collect())
    }

    /// Takes the record of an action or `juju exec` by its task's id. `None` until the log shows its end.
    pub fn take_task(&self, id: &str) -> Option<Operation> {
        self.0.with(|reader| reader.tasks.remove(id))
    }

    /// Whether no hook has logged anything for this long.
    pub fn is_quiet_for(&self, span: Duration) -> bool {
        self.0
            .with(|reader| reader.last_hook_line.is_none_or(|at| at.elapsed() >= span))
    }
}

impl Reader {
    fn read(&mut self, text: &str) {
        let Some(line) = Line::parse(text) else {
            let operation = self
                .continued
                .as_ref()
                .and_then(|unit| self.running.get_mut(unit));
            if let Some(last) = operation.and_then(|operation| operation.run.log.last_mut()) {
                last.message += &format!("\n{text}");
            }
            return;
        };
        self.continued = None;
        if line.module == OPERATIONS
            && let Some(what) = line.message.strip_prefix("executing operation \"run ")
        {
            self.running
                .insert(line.unit.clone(), Operation::begin(&line, what));
        }
        let Some(operation) = self.running.get_mut(&line.unit) else {
            return;
        };
        if operation.task.is_none() {
            self.last_hook_line = Some(Instant::now());
        }
        if line.module.starts_with("unit.") {
            self.continued = Some(line.unit.clone());
        }
        if operation.read(&line)
            && let Some(ended) = self.running.remove(&line.unit)
        {
            match ended.task.clone() {
                Some(id) => drop(self.tasks.insert(id, ended)),
                None => self.hooks.push_back(ended),
            }
        }
    }
}

impl Operation {
    /// Starts the record. `what` is such as `install hook" for app/0` or `action 4" for app/0`.
    fn begin(line: &Line, what: &str) -> Self {
        let task = what
            .strip_prefix("action ")
            .and_then(|rest| rest.split('"').next());
        Self {
            began: line.at,
            task: task.map(str::to_owned),
            run: HookRun::of(&line.unit, what.split(' ').next().unwrap_or_default()),
        }
    }

    /// Adds a line of the log to the record, and returns whether the operation ends with it.
    fn read(&mut self, line: &Line) -> bool {
        let run = &mut self.run;
        let message = line.message;
        run.duration = line.at.duration_since(self.began).unsigned_abs();
        if line.module.starts_with("unit.") || message.starts_with("cannot apply changes") {
            run.log.push(LogLine {
                level: line.level.into(),
                message: message.into(),
            });
        } else if let Some(status) = status_in(message, "[APPLICATION-STATUS] ") {
            run.statuses.push(status);
        } else if let Some(status) = status_in(message, "[WORKLOAD-STATUS] ")
            && !is_jujus_own(&status)
        {
            run.status = status.clone();
            run.statuses.push(status);
        }
        if line.module != OPERATIONS {
            return false;
        }
        if message.starts_with("committing operation") {
            return true;
        }
        // Only these lines have the whole name of a relation's hook, or of a container's.
        let Some((verb, rest)) = message.split_once(" \"") else {
            return false;
        };
        let name = rest.split('"').next().unwrap_or_default();
        match verb {
            "ran" | "skipped" => run.hook = name.into(),
            "hook" if rest.contains("was terminated") => {
                (run.hook, run.exit) = (name.into(), Exit::Killed)
            }
            "hook" => {
                (run.hook, run.exit) = (name.into(), Exit::Code(1));
                run.status = Status::hook_failed(name);
            }
            _ => return false,
        }
        true
    }
}

fn status_in(message: &str, marker: &str) -> Option<Status> {
    let (name, message) = message.strip_prefix(marker)?.split_once(':')?;
    Some(Status {
        name: name.into(),
        message: message.trim().into(),
    })
}

fn is_jujus_own(status: &Status) -> bool {
    let is_settable = ["active", "blocked", "maintenance", "waiting"].contains(&&*status.name);
    !is_settable || (status.name == "maintenance" && JUJUS_OWN_STATUSES.contains(&&*status.message))
}

impl<'a> Line<'a> {
    /// Parses `unit-app-0: 2026-01-02 06:59:20.239 INFO module message`. Another agent's has no unit.
    fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.splitn(6, ' ');
        let agent = words.next()?.strip_suffix(':')?;
        let time: DateTime = format!("{}T{}", words.next()?, words.next()?)
            .parse()
            .ok()?;
        let unit = agent
            .strip_prefix("unit-")
            .and_then(|name| name.rsplit_once('-'));
        Some(Self {
            unit: unit
                .map(|(app, number)| format!("{app}/{number}"))
                .unwrap_or_default(),
            at: TimeZone::UTC.to_timestamp(time).ok()?,
            level: words.next()?,
            module: words.next()?,
            message: words.next().unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = r#"
unit-my-app-0: 2027-01-02 06:59:20.900 DEBUG juju.worker.uniter.operation executing operation "run relation-changed (0; app: db) hook" for my-app/0
unit-my-app-1: 2027-01-02 06:59:20.950 DEBUG juju.worker.uniter.operation executing operation "run install hook" for my-app/1
unit-my-app-1: 2027-01-02 06:59:20.991 TRACE juju.worker.uniter.context [WORKLOAD-STATUS] maintenance: installing charm software
unit-my-app-0: 2027-01-02 06:59:21.000 INFO unit.my-app/0.juju-log db:0: created A
created B
controller-0: 2027-01-02 06:59:21.001 INFO juju.worker.other noise
more noise
unit-my-app-0: 2027-01-02 06:59:21.100 TRACE juju.worker.uniter.context [WORKLOAD-STATUS] blocked: no: host
unit-my-app-1: 2027-01-02 06:59:21.200 ERROR juju.worker.uniter.operation hook "install" (via hook dispatching script: dispatch) failed: exit status 1
unit-my-app-0: 2027-01-02 06:59:21.400 INFO juju.worker.uniter.operation ran "db-relation-changed" hook (via hook dispatching script: dispatch)
unit-my-app-0: 2027-01-02 06:59:22.000 DEBUG juju.worker.uniter.operation executing operation "run action 4" for my-app/0
unit-my-app-0: 2027-01-02 06:59:22.100 DEBUG juju.worker.uniter.operation committing operation "run action 4" for my-app/0"#;

    #[test]
    fn each_line_goes_to_the_hook_that_its_unit_is_running() {
        let log = DebugLog::default();
        log.catch_up(&LOG[..LOG.find("controller-0").unwrap()]);
        log.catch_up(LOG);
        let [failed, ran] = &log.take_hooks()[..] else {
            panic!("two hooks have ended")
        };
        assert!(failed.run.failed() && failed.run.statuses.is_empty());
        assert_eq!(
            (&*ran.run.unit, &*ran.run.hook),
            ("my-app/0", "db-relation-changed")
        );
        assert_eq!(ran.run.duration, Duration::from_millis(500));
        assert_eq!(ran.run.status.to_string(), "blocked: no: host");
        assert_eq!(ran.run.debug_log(), "INFO db:0: created A\ncreated B\n");
        assert!(log.take_task("4").is_some());
    }
}
