//! The actions that every charm may list in its `actions.yaml`.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::results;
use crate::{
    charm::{Action, Charm, Config},
    engine::{Cause, Mandate, ObjectReport, Options, Outcome, Problem, Report, placeholders},
    juju::{
        hook::Hook, notes::Notes, pod::Pod, secrets, snapshot::Snapshot, status::Status, tools,
    },
    render::Renderer,
    yaml,
};

pub async fn run(hook: &Hook, action: Action, name: &str) -> Result<()> {
    match action {
        Action::ListResources => list_resources(hook).await,
        Action::ListImages => list_images(hook),
        Action::Diff => diff(hook).await,
        Action::Reconcile => {
            require_leader(hook, name)?;
            let options = Options {
                everything: true,
                force_prune: tools::action_get()?.get("force-prune") == Some(&Value::Bool(true)),
                ..Options::default()
            };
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
            .renderer(charm, &inputs, Mandate::Pretend)
            .await?;
        for mut container in examine_containers(hook, &renderer).await? {
            if container.outcome == Outcome::Updated {
                container.outcome = Outcome::Drifted;
            }
            report.add("containers", [container]);
        }
    }
    let lines: String = report.objects().map(describe_resource).collect();
    results::set_message("resources", &lines)?;
    results::set_count("total", report.objects().count())?;
    results::set_count(
        "unhealthy",
        report
            .objects()
            .filter(|object| object.problem.is_some())
            .count(),
    )?;
    results::set_count(
        "drifted",
        report
            .objects()
            .filter(|object| has_drifted(object))
            .count(),
    )
}

fn describe_resource(object: &ObjectReport) -> String {
    let health = match object.ailment() {
        Some(why) => format!("unhealthy ({why})"),
        None => "healthy".to_owned(),
    };
    let drift = if has_drifted(object) {
        object.outcome.to_string()
    } else {
        "in sync".to_owned()
    };
    format!("{:#}: {health}, {drift}\n", object.id)
}

fn has_drifted(object: &ObjectReport) -> bool {
    matches!(object.outcome, Outcome::Drifted | Outcome::Missing)
}

fn list_images(hook: &Hook) -> Result<()> {
    let charm = hook.charm.clone()?;
    let mut inputs = Snapshot::inputs_with(&hook.context, &charm, tools::config_get()?)?;
    inputs.generated = placeholders(&charm.spec);
    let images = Renderer::new(&charm, &inputs)?.images()?;
    let lines: String = images.iter().flat_map(|image| [image, "\n"]).collect();
    results::set_data("images", &lines)?;
    results::set_count("total", images.len())
}

async fn diff(hook: &Hook) -> Result<()> {
    let charm = hook.charm.clone()?;
    // The trial may drop a secret that live objects still hold.
    secrets::learn(&charm, &hook.context.app)?;
    let inputs = Snapshot::inputs_with(&hook.context, &charm, trial_config(&charm)?)?;
    let engine = hook.engine().await?;
    let renderer = engine.renderer(&charm, &inputs, Mandate::Pretend).await?;
    let mut report = Report::default();
    if has_objects(hook).await? {
        report = engine.preview(&renderer).await;
    }
    report.add("containers", examine_containers(hook, &renderer).await?);
    let diff: String = report
        .objects()
        .filter_map(|object| object.diff.as_deref())
        .collect();
    // Each diff is masked already.
    results::set_data("diff", &diff)?;
    set_changes(&report)?;
    fail_on_problem(report)
}

/// The config with the options of the parameter `config`, where null means the default.
fn trial_config(charm: &Charm) -> Result<Config> {
    let trial: Config = match tools::action_get()?.shift_remove("config") {
        Some(Value::String(text)) => yaml::from_str(&text).context("the parameter `config`")?,
        Some(Value::Object(options)) => options,
        _ => Config::new(),
    };
    let mut config = tools::config_get()?;
    for (name, value) in trial {
        let value = if value.is_null() {
            charm.options.get(&name)?.default.clone()
        } else {
            Some(charm.options.typed(&name, value)?)
        };
        config.shift_remove(&name);
        if let Some(value) = value {
            config.insert(name, value);
        }
    }
    Ok(config)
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
            let glance = hook.engine().await?.glance().await;
            Ok(glance.is_ok_and(|glance| glance.has_objects))
        }
        _ => Ok(true),
    }
}

/// Those that run on this unit.
async fn examine_containers(hook: &Hook, renderer: &Renderer<'_>) -> Result<Vec<ObjectReport>> {
    let spec = &renderer.charm.spec;
    let mut reports = Vec::new();
    if !spec.has_workloads() {
        return Ok(reports);
    }
    let pod = Pod::new(&hook.context, spec, tools::is_leader()?, None);
    for container in hook.engine().await?.render_containers(renderer).await? {
        if pod.runs(&container) {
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
        restarted.extend(engine.restart().await?.iter().map(|id| format!("{id:#}\n")));
    }
    let pod = Pod::new(&hook.context, &charm.spec, is_leader, None);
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
    let glance = hook.engine().await?.glance().await.unwrap_or_default();
    if glance.is_paused || Notes::read(&hook.context.charm_dir).is_paused {
        return Err(Problem::paused().into());
    }
    Ok(())
}

/// Without trust there is no inventory to hold a pause, so it is this unit's alone.
async fn set_paused(hook: &Hook, action: &str, is_paused: bool) -> Result<()> {
    let engine = hook.engine().await?;
    let needs_no_trust = hook
        .charm
        .as_ref()
        .is_ok_and(|charm| !charm.spec.needs_the_cluster());
    let is_forbidden = |problem: Problem| problem.cause == Cause::Forbidden;
    let is_local = needs_no_trust && engine.glance().await.is_err_and(is_forbidden);
    if !is_local {
        require_leader(hook, action)?;
        engine.set_paused(is_paused).await?;
    }
    Notes::change(&hook.context.charm_dir, |notes| {
        notes.is_paused = is_paused && is_local;
    });
    Ok(())
}

async fn rotate(hook: &Hook) -> Result<()> {
    let charm = hook.charm.clone()?;
    let parameters = tools::action_get()?;
    let name = parameters
        .get("name")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let known: Vec<_> = charm.spec.generated.keys().map(String::as_str).collect();
    ensure!(
        known.contains(&name),
        "the parameter `name` must be one of the charm's generated values: {}",
        known.join(", ")
    );
    require_unpaused(hook).await?;
    let inputs = Snapshot::inputs_with(&hook.context, &charm, tools::config_get()?)?;
    let (renderer, _) = Renderer::as_far_as_possible(&charm, &inputs)?;
    hook.engine()
        .await?
        .generate(&renderer, Mandate::Rotate(name))
        .await?;
    Ok(())
}

/// Does what a hook does, and gives its changes and its status as results.
async fn reconcile(hook: &Hook, options: Options) -> Result<Report> {
    let report = hook.run_stages(options).await?;
    set_changes(&report)?;
    let status = Status::after(report.problem.as_ref(), &hook.context.app);
    results::set_data("status", &status.to_string())?;
    Ok(report)
}

fn set_changes(report: &Report) -> Result<()> {
    let mut lines = Vec::new();
    for object in report.objects().filter(|object| object.outcome.is_change()) {
        lines.push(format!("{} {:#}\n", object.outcome, object.id));
    }
    results::set_data("changes", &lines.concat())?;
    results::set_count("changed", lines.len())
}

fn fail_on_problem(report: Report) -> Result<()> {
    match report.problem {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}
