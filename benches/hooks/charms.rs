//! A packed charm's life under the simulated Juju.

use std::path::Path;

use anyhow::{Result, ensure};
use kubecharm::sandbox::{ApiRequest, HookRun, Model};
use serde_json::Map;

use crate::{
    floor,
    measure::Usage,
    table::{Sample, Table, Task},
    timing::quiet,
    work::Work,
};

/// Deploys, changes and removes the charm. Returns the requests of its install, if they were counted.
pub async fn lifecycle(
    contender: &'static str,
    model: &Model,
    charm: &Path,
    work: &Work,
    table: &mut Table,
    is_counted: bool,
) -> Result<Vec<ApiRequest>> {
    let app = work.name.as_str();
    let mut record = |task, hooks: &[HookRun]| {
        let mut usage = match Sample::of_hooks(hooks, is_counted)? {
            Sample::Timed(usage) => usage,
            counted => {
                table.add(task, contender, counted);
                return Ok(());
            }
        };
        if let (Task::Install, Some(applied)) = (task, usage.applied) {
            table.add(
                Task::HealthWait,
                contender,
                Sample::Timed(Usage {
                    wall: usage.wall - applied,
                    ..Usage::default()
                }),
            );
            usage.wall = applied;
        }
        table.add(task, contender, Sample::Timed(usage));
        anyhow::Ok(())
    };

    let deploy = hooks_of(model, app, model.deploy(charm, None, &Map::new(), true, 1)).await?;
    record(Task::Install, &deploy[..1])?;
    record(Task::Deploy, &deploy)?;
    record(
        Task::Idle,
        &hooks_of(model, app, model.run_hooks(&[(app, 0, "config-changed")])).await?,
    )?;
    record(
        Task::UpdateStatus,
        &hooks_of(model, app, model.update_status(app)).await?,
    )?;
    if let Some(change) = &work.change {
        record(
            Task::Change,
            &hooks_of(model, app, model.configure(app, change)).await?,
        )?;
    }
    let removal = hooks_of(model, app, model.remove(app, false)).await?;
    record(Task::Removal, &removal[removal.len() - 1..])?;
    floor::await_no_deletions(model).await?;
    Ok(deploy[0].requests.clone())
}

/// The hooks that `operation` ran on a quiet machine. A figure for work that failed would be worthless.
pub async fn hooks_of<T>(
    model: &Model,
    app: &str,
    operation: impl Future<Output = Result<T>>,
) -> Result<Vec<HookRun>> {
    quiet().await?;
    let first = model.hook_count();
    operation.await?;
    let hooks = model.hooks_since(first);
    for hook in &hooks {
        let is_well =
            !hook.failed() && matches!(hook.status.name.as_str(), "active" | "maintenance");
        ensure!(
            is_well,
            "{} of {app} ended as {}\n{}",
            hook.hook,
            hook.status,
            hook.stderr
        );
        if std::env::var_os("BENCH_TRACE").is_some() {
            eprintln!("{}\n{}", hook.hook, hook.stderr);
        }
    }
    Ok(hooks)
}
