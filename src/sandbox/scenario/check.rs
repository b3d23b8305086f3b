//! Compares an expectation with the model and the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::{
    expectation::Expectation,
    juju::{Juju, RelationRef},
};
use crate::sandbox::{Exit, HookRun, ObjectRef, Status, difference::differences, juju::Bag};

const DEFAULT_WAIT: Duration = Duration::from_secs(10);
/// Real pods take their grace period, and a real controller shows a status a moment late.
const REAL_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Check<'a, J> {
    pub expected: &'a Expectation,
    pub model: &'a J,
    pub app: &'a str,
    /// Where the last Juju operation began in the history, and its hooks.
    pub first_hook: usize,
    pub hooks: &'a [HookRun],
    /// The UID that each object had when the scenario last saw it.
    pub uids: &'a mut BTreeMap<ObjectRef, Value>,
}

impl<J: Juju> Check<'_, J> {
    /// One line for each thing that is not as expected.
    pub async fn differences(mut self) -> Result<Vec<String>> {
        let mut settled = self.last_operation();
        settled.extend(self.action()?);
        settled.extend(self.faults()?);
        let is_real = self.model.simulation().is_none();
        let (wait, pause) = if is_real {
            (REAL_WAIT, 1000)
        } else {
            (DEFAULT_WAIT, 50)
        };
        let deadline = Instant::now() + self.expected.within.unwrap_or(wait);
        loop {
            let of_juju = self.juju().await?;
            // The simulated Juju does nothing between steps.
            let may_pass = settled.is_empty() && (is_real || of_juju.is_empty());
            let lines = [of_juju, settled.clone(), self.cluster().await?].concat();
            if lines.is_empty() || !may_pass || Instant::now() >= deadline {
                return Ok(lines);
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    async fn juju(&self) -> Result<Vec<String>> {
        let Self {
            expected,
            model,
            app,
            ..
        } = *self;
        let unit = async || model.unit_or_main(app, expected.unit).await;
        let mut lines = Vec::new();
        if expected.status.is_some() || !expected.message.is_empty() {
            let unit = unit().await?;
            let found = model.unit_status(app, unit).await?;
            lines.extend(status(
                &format!("{app}/{unit}"),
                &expected.status,
                &expected.message,
                &found,
            ));
        }
        if expected.app_status.is_some() || !expected.app_message.is_empty() {
            let found = model.app_status(app).await?;
            lines.extend(status(
                app,
                &expected.app_status,
                &expected.app_message,
                &found,
            ));
        }
        if let Some(version) = &expected.version {
            let found = model.workload_version(app).await?;
            lines.extend(under("version", &json!(version), &json!(found)));
        }
        if let Some(container) = &expected.container {
            let (name, paths) = (container.name.as_deref(), container.paths());
            let found = model.container((app, unit().await?), name, &paths, self.first_hook);
            lines.extend(container.differences(found.await?));
        }
        if let Some(ports) = &expected.ports {
            let spell = |port: &Value| port.as_str().map_or(format!("{port}/tcp"), str::to_owned);
            let ports: BTreeSet<_> = ports.iter().map(spell).collect();
            let found = model.opened_ports(app, unit().await?).await?;
            lines.extend(under("ports", &json!(ports), &json!(found)));
        }
        if let Some(relation) = &expected.relation {
            let which = RelationRef {
                app,
                endpoint: &relation.endpoint,
                remote: relation.remote.as_deref(),
            };
            let bags = model.bags(which).await?;
            lines.extend(bag("app-data", &relation.app_data, bags.get(app)));
            if let Some(expected) = &relation.secrets {
                lines.extend(under(
                    "secrets",
                    expected,
                    &model.shared_secrets(which).await?,
                ));
            }
            if !relation.unit_data.is_empty() {
                let found = bags.get(&format!("{app}/{}", unit().await?));
                lines.extend(bag("unit-data", &relation.unit_data, found));
            }
        }
        Ok(lines)
    }

    fn last_operation(&self) -> Vec<String> {
        let expected = self.expected;
        let unit = expected.unit.map(|unit| format!("{}/{unit}", self.app));
        let runs = || {
            self.hooks
                .iter()
                .filter(|run| unit.as_ref().is_none_or(|u| *u == run.unit))
        };
        let mut lines = Vec::new();

        let ran = runs().filter(|run| !run.is_of_own_peers());
        let ran: Vec<_> = ran.map(|run| run.hook.clone()).collect();
        if let Some(hooks) = expected.hooks.as_ref().filter(|hooks| **hooks != ran) {
            lines.push(format!(
                "hooks: expected [{}], found [{}]",
                hooks.join(", "),
                ran.join(", ")
            ));
        }

        let log: String = runs().map(HookRun::debug_log).collect();
        for text in expected.log.iter().filter(|text| !log.contains(*text)) {
            let last: Vec<_> = log
                .lines()
                .filter(|line| !line.starts_with("DEBUG"))
                .collect();
            let last = last[last.len().saturating_sub(20)..].join("\n    ");
            lines.push(format!("log: expected {text:?}, found:\n    {last}"));
        }
        let shown = runs().flat_map(|run| {
            let statuses = run.statuses.iter().map(ToString::to_string);
            statuses
                .chain(run.failure.clone())
                .chain([json!(run.results).to_string()])
        });
        for line in log.lines().map(String::from).chain(shown) {
            let leaks = expected
                .never_shown
                .iter()
                .filter(|text| line.contains(*text));
            lines.extend(leaks.map(|text| format!("never-shown: found {text:?} in: {line}")));
        }

        if let Some(wrote) = &expected.wrote {
            let written: Vec<_> = runs()
                .flat_map(|run| &run.changes)
                .map(|c| &c.object)
                .collect();
            let missing = wrote
                .iter()
                .filter(|o| !written.iter().any(|written| o.names(written)));
            lines.extend(missing.map(|object| format!("wrote: {object} was not written")));
            let extra = written
                .iter()
                .filter(|written| !wrote.iter().any(|o| o.names(written)));
            lines.extend(extra.map(|object| format!("wrote: {object} was written too")));
        }
        lines
    }

    fn action(&self) -> Result<Vec<String>> {
        let expected = self.expected;
        if expected.results.is_none() && expected.failed.is_none() {
            return Ok(Vec::new());
        }
        let run = self.hooks.iter().find(|run| run.is_action);
        let run = run.context("the last operation was not an action")?;
        let results = expected.results.clone().unwrap_or_default();
        let mut lines = under("results", &results.into(), &json!(run.results));
        if let Some(text) = &expected.failed {
            match action_failure(run) {
                Some(failure) if failure.contains(text) => {}
                Some(failure) => {
                    lines.push(format!("failed: expected {text:?}, found {failure:?}"))
                }
                None => lines.push(format!(
                    "failed: expected {text:?}, but the action succeeded"
                )),
            }
        }
        Ok(lines)
    }

    fn faults(&self) -> Result<Vec<String>> {
        let Some(expected) = self.expected.struck else {
            return Ok(Vec::new());
        };
        let proxy = self.model.simulation().map(|model| model.proxy());
        let faults = proxy
            .map(|proxy| proxy.faults_in_force())
            .unwrap_or_default();
        ensure!(
            !faults.is_empty(),
            "`struck` is about faults, and none is in force"
        );
        let mut lines = Vec::new();
        for fault in faults.iter().filter(|fault| fault.has_struck != expected) {
            let verb = if expected { "never struck" } else { "struck" };
            lines.push(format!("struck: the fault {} {verb}", fault.fault));
        }
        Ok(lines)
    }

    async fn cluster(&mut self) -> Result<Vec<String>> {
        let expected = self.expected;
        let cluster = self.model.cluster();
        let mut lines = Vec::new();
        for object in &expected.same_uid {
            let before = self.uids.get(object);
            let before = before.with_context(|| format!("{object} was not seen before"))?;
            match cluster.get(object).await? {
                Some(found) if found["metadata"]["uid"] == *before => {}
                Some(_) => lines.push(format!(
                    "{object}: expected the same object, found a new one"
                )),
                None => lines.push(format!(
                    "{object}: expected the same object, but it is gone"
                )),
            }
        }
        for object in &expected.absent {
            if let Some(found) = cluster.get(object).await? {
                let finalizers = found["metadata"].get("finalizers");
                let held = finalizers.map(|names| format!(", with finalizers {names}"));
                lines.push(format!(
                    "{object}: expected absent, found{}",
                    held.unwrap_or_default()
                ));
            }
        }
        let mut seen = Vec::new();
        let present = expected.present.iter().map(|object| (object, &Value::Null));
        for (object, fields) in present.chain(&expected.objects) {
            let Some(found) = cluster.get(object).await? else {
                lines.push(format!("{object}: expected present, not found"));
                continue;
            };
            // One that is being deleted is as good as lost, unless that is what was asked.
            let deleted = |object: &Value| object["metadata"]["deletionTimestamp"].is_string();
            if deleted(&found) && fields["metadata"].get("finalizers").is_none() {
                lines.push(format!(
                    "{object}: expected present, but it is being deleted"
                ));
            }
            if !fields.is_null() {
                lines.extend(under(&format!("{object} "), fields, &found));
            }
            seen.push((object.clone(), found["metadata"]["uid"].clone()));
        }
        if let Some(http) = &expected.http
            && self.model.runs_containers()
        {
            lines.extend(http.differences(cluster, self.model.namespace()).await?);
        }
        if lines.is_empty() {
            self.uids.extend(seen);
        }
        Ok(lines)
    }
}

/// Why an action failed: its `action-fail` message, or how it ended. `None` for a success or a hook.
pub(super) fn action_failure(run: &HookRun) -> Option<String> {
    match run.exit {
        _ if !run.is_action => None,
        Exit::Code(0) => run.failure.clone(),
        Exit::Code(code) => Some(run.failure.clone().unwrap_or(format!("exit status {code}"))),
        Exit::Killed => Some("killed".into()),
    }
}

fn status(whose: &str, name: &Option<String>, parts: &[String], found: &Status) -> Vec<String> {
    let name = name.iter().filter(|name| **name != found.name).cloned();
    let parts = parts.iter().filter(|part| !found.message.contains(*part));
    let wanted = name.chain(parts.map(|part| format!("a message with {part:?}")));
    wanted
        .map(|wanted| format!("{whose}: expected {wanted}, found {found}"))
        .collect()
}

/// Bags hold text. Where anything else is expected, the text is read as JSON or YAML.
fn bag(label: &str, expected: &Map<String, Value>, found: Option<&Bag>) -> Vec<String> {
    let read = |(key, text): (&String, &String)| {
        let structured = expected
            .get(key)
            .is_some_and(|value| !value.is_string() && !value.is_null());
        let parsed = structured
            .then(|| crate::yaml::from_str(text).ok())
            .flatten();
        (key.clone(), parsed.unwrap_or_else(|| json!(text)))
    };
    let found: Map<_, _> = found.into_iter().flatten().map(read).collect();
    under(label, &expected.clone().into(), &found.into())
}

fn under(label: &str, expected: &Value, found: &Value) -> Vec<String> {
    differences(expected, found)
        .into_iter()
        .map(|line| format!("{label}{line}"))
        .collect()
}
