//! Waiting until Juju has done all that an operation asked for.
//!
//! An idle model proves little just after a command, as Juju may not have started. So an operation
//! names the hooks that it must cause, and the model also has to stay quiet for a moment.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::{News, RealModel, client::Task, debug_log::Operation, objects};
use crate::sandbox::{
    Exit, HookRun,
    poll::{PATIENCE, until_ok},
};

/// An agent's log takes up to two seconds to arrive.
pub(super) const QUIET: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_millis(500);
/// After this long without a hook, the transcript says what is awaited.
const LONG: Duration = Duration::from_secs(30);

/// Units, each with a hook that it has to run.
pub(super) type Awaited = Vec<(String, String)>;

/// Pairs every unit with every hook, for an operation that has to cause them all.
pub(super) fn on_each(units: &[String], hooks: &[String]) -> Awaited {
    let with_hooks =
        |unit: &String| Vec::from_iter(hooks.iter().map(|hook| (unit.clone(), hook.clone())));
    units.iter().flat_map(with_hooks).collect()
}

impl RealModel {
    /// Runs `operation`, waits for its hooks and all that follow from them, and tells what they wrote.
    pub(super) async fn settled(
        &self,
        operation: impl AsyncFnOnce() -> Result<Awaited>,
    ) -> Result<()> {
        self.record_hooks().await?;
        let first = self.hook_count();
        let before = self.look_at_objects().await?;
        let awaited = operation().await?;
        if !self.state.with(|state| state.is_destroyed) {
            self.settle(first, &awaited).await?;
            while self.sign_requests().await? {
                self.settle(first, &[]).await?;
            }
        }

        let mut changes = self.changes_since(before).await?;
        changes.extend(objects::containers_written(&self.hooks_since(first)));
        self.tell(News::Changes(&changes));
        self.state.with(|state| {
            if let Some(last) = state.history[first..].last_mut() {
                last.changes = changes;
            }
        });
        Ok(())
    }

    /// Waits until the `awaited` hooks have run and the model is idle; fails after a hook timeout in which
    /// no hook ends. `first` is where the operation began in the history.
    pub(super) async fn settle(&self, first: usize, awaited: &[(String, String)]) -> Result<()> {
        let start = Instant::now();
        let (mut last_hook, mut has_told) = (start, false);
        loop {
            sleep(INTERVAL).await;
            if self.record_hooks().await? {
                last_hook = Instant::now();
            }
            if start.elapsed() < QUIET || !self.log.is_quiet_for(QUIET) {
                continue;
            }
            let Some(what) = self.work_in_hand(first, awaited).await? else {
                return Ok(());
            };
            let limit = humantime::format_duration(self.hook_timeout);
            ensure!(
                last_hook.elapsed() < self.hook_timeout,
                "waited {limit} for {what}"
            );
            if last_hook.elapsed() >= LONG && !std::mem::replace(&mut has_told, true) {
                self.tell(News::Waiting(&what));
            }
            sleep(INTERVAL).await;
        }
    }

    async fn work_in_hand(
        &self,
        first: usize,
        awaited: &[(String, String)],
    ) -> Result<Option<String>> {
        let status = self.status().await?;
        self.record_hooks().await?;
        let ran = self.hooks_since(first);
        let missing = awaited.iter().find(|(unit, hook)| {
            let has_run = ran.iter().any(|run| run.unit == *unit && run.hook == *hook);
            !has_run && !status.unit(unit).is_some_and(|unit| unit.has_failed())
        });
        let missing = missing.map(|(unit, hook)| format!("{unit} to run {hook}"));
        let late = (!self.log.is_quiet_for(QUIET)).then(|| "a hook that has just begun".to_owned());
        Ok(status.work_in_hand().or(missing).or(late))
    }

    /// Adds the hooks that have ended to the history. Returns whether there were any.
    async fn record_hooks(&self) -> Result<bool> {
        self.log.catch_up(&self.client.debug_log().await?);
        let ended = self.log.take_hooks();
        let has_any = !ended.is_empty();
        ended
            .into_iter()
            .for_each(|operation| self.record(operation));
        Ok(has_any)
    }

    /// Adds an action to the history, or a hook that was run by `juju exec`.
    pub(super) async fn record_task(&self, task: Task, name: &str, is_action: bool) -> Result<()> {
        let logged = until_ok(PATIENCE, || async {
            // The hooks that it has caused come after it in the history.
            self.log.catch_up(&self.client.debug_log().await?);
            let logged = self.log.take_task(&task.id);
            logged.ok_or_else(|| anyhow::anyhow!("`juju debug-log` does not show {name}"))
        });
        let mut operation = logged.await?;
        operation.run = HookRun {
            hook: name.into(),
            is_action,
            exit: Exit::Code(task.code),
            stdout: task.stdout,
            stderr: task.stderr,
            results: task.results,
            failure: task.failure,
            ..operation.run
        };
        self.record(operation);
        Ok(())
    }

    fn record(&self, Operation { run, began, .. }: Operation) {
        let app = run.unit.split('/').next().unwrap_or_default();
        let is_scripted = self.charm_of(app).is_err();
        if !is_scripted && run.is_worth_telling() {
            self.tell(News::Hook(&run));
            self.state.with(|state| {
                state.history.push(run);
                state.beginnings.push(began);
            });
        }
    }
}
