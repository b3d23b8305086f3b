//! What a teardown does for a chart, before and after it deletes the objects.

use tokio::time::Instant;

use super::{
    fields::name_of,
    hooks::{Hook, HookRun},
    record::ChartRelease,
};
use crate::{
    cluster::kinds::{JOB, POD},
    engine::{
        inventory::Inventory,
        model::{Application, Cause, Entry, Problem, RemovalPolicy, Result},
        report::Report,
    },
};

const EVENTS: [&str; 2] = ["pre-delete", "post-delete"];

/// The release, if one is installed and the policy removes it.
pub async fn installed(app: &Application, policy: RemovalPolicy) -> Result<Option<ChartRelease>> {
    if policy == RemovalPolicy::KeepAll || !app.host.has_stored_inventory() {
        return Ok(None);
    }
    match ChartRelease::load(app).await {
        Ok(release) => Ok(Some(release).filter(|release| !release.record.inputs.is_empty())),
        Err(problem) if problem.cause == Cause::Blocked => {
            tracing::warn!("the chart's hooks are not run: {problem}");
            Ok(None)
        }
        Err(problem) => Err(problem),
    }
}

/// Notes that the release is on its way out, so that whatever follows a teardown that breaks off is a new one.
pub async fn begin(release: &mut ChartRelease) -> Result<()> {
    release.record.is_removing = true;
    release.save().await
}

/// Says which hooks for deletion a teardown runs, or does not run. They may be uninstallers that take data along.
pub fn describe_hooks(release: &ChartRelease, policy: RemovalPolicy) -> Option<String> {
    let hooks = EVENTS
        .iter()
        .flat_map(|event| release.record.pending_hooks(event));
    let names: Vec<_> = hooks.map(|hook| name_of(&hook)).collect();
    let verb = if policy == RemovalPolicy::DeleteAll {
        "run"
    } else {
        "run only under delete-all"
    };
    (!names.is_empty()).then(|| {
        format!(
            "the chart's hooks for deletion {verb}: {}",
            names.join(", ")
        )
    })
}

/// Runs the hooks for `event` under `delete-all`. One that fails ends the teardown, unless no other will follow.
pub async fn run_hooks(
    app: &Application,
    release: &mut ChartRelease,
    event: &str,
    deadline: Instant,
    report: &mut Report,
) -> Result<()> {
    let mut ran = Report::default();
    let has_succeeded = HookRun {
        app,
        release,
        event,
        deadline,
        retries: true,
    }
    .run(&mut ran)
    .await?;
    let problem = ran.objects().find_map(|object| object.problem.clone());
    match problem.filter(|_| !has_succeeded) {
        Some(problem) if app.host.is_juju() => tracing::warn!("{problem}"),
        Some(problem) => {
            let message = format!("{problem}; the policy keep-data runs no hook");
            return Err(Problem::new(problem.cause, message));
        }
        None => report.add(event, ran.objects().cloned()),
    }
    Ok(())
}

/// The objects that hooks have left, for the guard to judge as it does any of ours.
pub async fn left_by_hooks(app: &Application, release: &ChartRelease) -> Result<Inventory> {
    let discovery = app.cluster.discovery().await?;
    let mut left = Inventory::default();
    for object in &release.record.hooks {
        // Its kind may have gone with the chart's CRDs.
        let Ok(hook) = Hook::of(app, object.clone()).await else {
            continue;
        };
        if let Some(live) = hook.api.get(&hook.id.name).await?
            && hook.is_ours(app, &live)
            && let Some(kind) = discovery.preferred(&hook.id.group, &hook.id.kind)
        {
            let mut entry = Entry::of_live(kind, &live.metadata, &hook.id, &app.owner.manager);
            entry.declared.step = "hooks".into();
            entry.declared.position = usize::from(hook.id.is(JOB) || hook.id.is(POD));
            left.objects.insert(hook.id, entry);
        }
    }
    Ok(left)
}

/// Makes the next release an install. What was made at random stays on record.
pub async fn uninstall(release: &mut ChartRelease) -> Result<()> {
    release.record.inputs.clear();
    release.record.hooks.clear();
    release.save().await
}
