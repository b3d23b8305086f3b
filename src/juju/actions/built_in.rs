//! The actions that every charm may list in its `actions.yaml`.

use anyhow::{Result, ensure};

use super::results;
use crate::{
    actions,
    charm::Action,
    engine::{Cause, GenerateMode, ObjectReport, Options, Outcome, Problem, Report},
    juju::{
        hook::Hook, notes::Notes, pod::Pod, secrets, snapshot::Snapshot, status::Status, tools,
    },
    render::Renderer,
};

/// Performs a built-in action and sets its results. `name` is for the advice to run it on the leader.
pub async fn run(hook: &Hook, action: Action, name: &str) -> Result<()> {
    match action {
        Action::ListResources => list_resources(hook).await,
        Action::ListImages => list_images(hook),
        Action::Diff => diff(hook).await,
        Action::Reconcile => {
            require_leader(hook, name)?;
            let options = actions::reconcile_options(&tools::action_get()?);
            fail_on_problem(reconcile(hook, options).await?)
        }
        Action::Restart => {
            restart(hook, name).await?;
            fail_on_problem(reconcile(hook, Options::default()).await?)
        }
        Action::Rotate => {
            require_leader(hook, name)?;
            rotate(hook).await?;
            fail_on_problem(reconcile(hook, Options::default()).await?)
        }
        // These have done their part whatever the state of the workload.
        Action::Pause | Action::Resume => {
            set_paused(hook, name, action == Action::Pause).await?;
            reconcile(hook, Options::default()).await?;
            Ok(())
        }
    }
}

async fn list_resources(hook: &Hook) -> Result<()> {
    let mut report = Report::default();
    // A charm that does not load has no secret options, and can still be inspected.
    if let Ok(charm) = &hook.charm {
        secrets::learn(charm, &hook.context.app)?;
    }
    if has_objects(hook).await? {
        report = hook.engine().await?.inspect().await;
    }
    if report.steps.is_empty()
        && let Some(problem) = report.problem
    {
        return Err(problem.into());
    }
    if let Ok(charm) = &hook.charm
        && charm.spec.has_workloads()
    {
        let inputs = Snapshot::inputs_with(&hook.context, charm, tools::config_get()?)?;
        let renderer = hook
            .engine()
            .await?
            .renderer(charm, &inputs, GenerateMode::Pretend)
            .await?;
        for mut container in examine_containers(hook, &renderer).await? {
            if container.outcome == Outcome::Updated {
                container.outcome = Outcome::Drifted;
            }
            report.add("containers", [container]);
        }
    }
    results::set(&actions::resources(&report))
}

fn list_images(hook: &Hook) -> Result<()> {
    let charm = hook.charm.clone()?;
    let inputs = Snapshot::inputs_with(&hook.context, &charm, tools::config_get()?)?;
    results::set(&actions::images(&charm, inputs)?)
}

async fn diff(hook: &Hook) -> Result<()> {
    let charm = hook.charm.clone()?;
    // The trial may drop a secret that live objects still hold.
    secrets::learn(&charm, &hook.context.app)?;
    let config = actions::trial_config(&charm, tools::config_get()?, &tools::action_get()?)?;
    let inputs = Snapshot::inputs_with(&hook.context, &charm, config)?;
    let engine = hook.engine().await?;
    let renderer = engine
        .renderer(&charm, &inputs, GenerateMode::Pretend)
        .await?;
    let mut report = Report::default();
    if has_objects(hook).await? {
        report = engine.preview(&renderer).await;
    }
    report.add("containers", examine_containers(hook, &renderer).await?);
    results::set(&actions::differences(&report))?;
    fail_on_problem(report)
}

fn require_leader(hook: &Hook, action: &str) -> Result<()> {
    ensure!(
        tools::is_leader()?,
        "only the leader changes the cluster, and {} is not it; run `juju run {}/leader {action}`",
        hook.context.unit,
        hook.context.app
    );
    Ok(())
}

/// Whether the application may have anything in the cluster. One that needs no trust may not be let look.
async fn has_objects(hook: &Hook) -> Result<bool> {
    match &hook.charm {
        Ok(charm) if !charm.spec.needs_the_cluster() => {
            let summary = hook.engine().await?.summary().await;
            Ok(summary.is_ok_and(|summary| summary.has_objects))
        }
        _ => Ok(true),
    }
}

/// The health and the pending changes of each container that runs on this unit.
async fn examine_containers(hook: &Hook, renderer: &Renderer<'_>) -> Result<Vec<ObjectReport>> {
    let charm = hook.charm.clone()?;
    let mut reports = Vec::new();
    if !charm.spec.has_workloads() {
        return Ok(reports);
    }
    let pod = Pod::new(&hook.context, &charm, tools::is_leader()?, None);
    for container in hook.engine().await?.render_containers(renderer).await? {
        if pod.runs(container.run_on) {
            reports.push(pod.examine(&container).await?);
        }
    }
    Ok(reports)
}

/// Each unit restarts its own services, and the leader the application's workloads too.
async fn restart(hook: &Hook, action: &str) -> Result<()> {
    let charm = hook.charm.clone()?;
    let engine = hook.engine().await?;
    let mut restarted = String::new();
    if charm.spec.has_workloads() {
        require_unpaused(hook).await?;
    } else {
        require_leader(hook, action)?;
    }
    let is_leader = tools::is_leader()?;
    if is_leader && has_objects(hook).await? {
        restarted = actions::restart(&engine).await?;
    }
    let pod = Pod::new(&hook.context, &charm, is_leader, None);
    for (name, _) in charm.spec.workloads() {
        for service in pod.call_for_restart(name).await? {
            restarted += &format!("Container/{name}/{service}\n");
        }
    }
    ensure!(
        !restarted.is_empty(),
        "the application has no Deployment, StatefulSet or DaemonSet, and this unit runs no service"
    );
    results::set_data("restarted", &restarted)
}

async fn require_unpaused(hook: &Hook) -> Result<()> {
    let summary = hook.engine().await?.summary().await.unwrap_or_default();
    if summary.is_paused || Notes::read(&hook.context.charm_dir).is_paused {
        return Err(Problem::paused().into());
    }
    Ok(())
}

/// Pauses or resumes. Without trust there is no inventory to hold a pause, so it is this unit's alone.
async fn set_paused(hook: &Hook, action: &str, is_paused: bool) -> Result<()> {
    let engine = hook.engine().await?;
    let needs_no_trust = hook
        .charm
        .as_ref()
        .is_ok_and(|charm| !charm.spec.needs_the_cluster());
    let is_forbidden = |problem: Problem| problem.cause == Cause::Forbidden;
    let is_local = needs_no_trust && engine.summary().await.is_err_and(is_forbidden);
    if !is_local {
        require_leader(hook, action)?;
        engine.set_paused(is_paused).await?;
    }
    Ok(Notes::set_pause(
        &hook.context.charm_dir,
        is_paused && is_local,
    )?)
}

async fn rotate(hook: &Hook) -> Result<()> {
    let charm = hook.charm.clone()?;
    let inputs = Snapshot::inputs_with(&hook.context, &charm, tools::config_get()?)?;
    actions::rotate(
        &hook.engine().await?,
        &charm,
        &inputs,
        &tools::action_get()?,
    )
    .await
}

/// Does what a hook does, and gives its changes and its status as results.
async fn reconcile(hook: &Hook, options: Options) -> Result<Report> {
    let report = hook.run_stages(options).await?;
    results::set(&actions::changes(&report))?;
    let status = Status::after(report.problem.as_ref(), &hook.context.app);
    results::set_data("status", &status.to_string())?;
    Ok(report)
}

fn fail_on_problem(report: Report) -> Result<()> {
    match report.problem {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}
