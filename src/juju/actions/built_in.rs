//! The actions that every charm may list in its `actions.yaml`.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::results;
use crate::{
    charm::{Action, Charm, Config},
    engine::{ObjectReport, Options, Outcome, Report},
    juju::{hook::Hook, secrets, snapshot::Snapshot, status::Status, tools},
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
            require_leader(hook, name)?;
            restart(hook).await?;
            fail_on_problem(reconcile(hook, Options::default()).await?)
        }
        // These have done their part whatever the state of the workload.
        Action::Pause | Action::Resume => {
            require_leader(hook, name)?;
            hook.engine()
                .await?
                .set_paused(action == Action::Pause)
                .await?;
            reconcile(hook, Options::default()).await?;
            Ok(())
        }
    }
}

async fn list_resources(hook: &Hook) -> Result<()> {
    // A charm that does not load has no secret options, and can still be inspected.
    if let Ok(charm) = Charm::load(&hook.context.charm_dir) {
        secrets::learn(&charm, &hook.context.app)?;
    }
    let report = hook.engine().await?.inspect().await;
    if report.steps.is_empty()
        && let Some(problem) = report.problem
    {
        return Err(problem.into());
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
    let charm = Charm::load(&hook.context.charm_dir)?;
    let inputs = Snapshot::inputs_with(&hook.context, &charm, tools::config_get()?)?;
    let images = Renderer::new(&charm, &inputs)?.images()?;
    let lines: String = images.iter().flat_map(|image| [image, "\n"]).collect();
    results::set_data("images", &lines)?;
    results::set_count("total", images.len())
}

async fn diff(hook: &Hook) -> Result<()> {
    let charm = Charm::load(&hook.context.charm_dir)?;
    // The trial may drop a secret that live objects still hold.
    secrets::learn(&charm, &hook.context.app)?;
    let inputs = Snapshot::inputs_with(&hook.context, &charm, trial_config(&charm)?)?;
    let renderer = Renderer::new(&charm, &inputs)?;
    let report = hook.engine().await?.preview(&renderer).await;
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

async fn restart(hook: &Hook) -> Result<()> {
    let restarted = hook.engine().await?.restart().await?;
    ensure!(
        !restarted.is_empty(),
        "the application has no Deployment, StatefulSet or DaemonSet"
    );
    let lines: String = restarted.iter().map(|id| format!("{id:#}\n")).collect();
    results::set_data("restarted", &lines)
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
