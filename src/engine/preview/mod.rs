//! What a reconcile would change.
//!
//! It plans as a reconcile does, asks the server for a dry run of each object that is due, and has
//! the guard judge what would be pruned. `difference` words each change.
//!
//! Nothing is written, and no diff shows a confidential value, old or new.

pub mod difference;
pub mod displacement;

use serde_json::Value;

use super::{
    apply::{Applier, dry_run::DryRun},
    inventory::{Inventory, Store, learn_secrets},
    model::{Application, ObjectId, Outcome, Problem, RemovalPolicy, Result, Target},
    observe::reads,
    plan::{Planner, Sources},
    remove::{Removal, RemovalMode},
    report::{ObjectReport, Report},
    run::{Options, labels, prepare::Preparation},
};
use crate::{
    cluster::{Live, View, concurrently},
    redact::traces,
    render::Renderer,
};

/// Adds to `report` what a reconcile would do, with diffs. Each object that is due costs a dry run.
pub async fn preview(
    app: &Application,
    renderer: &Renderer<'_>,
    report: &mut Report,
) -> Result<()> {
    RemovalPolicy::check(&renderer.config)?;
    let mut store = Store::load(app).await?;
    let policy = RemovalPolicy::resolve(
        RemovalPolicy::from_config(&renderer.config),
        store.inventory.policy,
    );
    let sources = render(app, renderer, &store.inventory, report).await?;

    // With no inventory to vouch for a file, all are parsed, which tells us every Secret.
    let discovery = app.cluster.discovery().await?;
    let planned = Planner::new(app, &sources, policy, &store.inventory)
        .targets(&Inventory::default(), &discovery);
    let mut targets = planned.map_err(Problem::in_charm)?;
    let applier = Applier::new(app, renderer, policy)?;
    let mut preparation = Preparation {
        app,
        applier: &applier,
        store: &mut store,
        options: Options::default(),
    };
    preparation.find_due(&mut targets).await?;
    preparation.recover_inventory(&targets).await?;
    learn_secrets(app, &store.inventory).await?;

    let due: Vec<_> = targets.iter().filter(|target| target.due).collect();
    let previews = targets
        .iter()
        .map(|target| preview_object(app, &applier, &store.inventory, target, &due));
    for (target, preview) in targets.iter().zip(concurrently(previews).await) {
        report.add(&target.declared.step, [preview]);
    }
    for labelling in labels::due(app, &sources.reached) {
        report.add(&labelling.step, [labels::report(labelling)]);
    }

    if let Some(unrendered) = &sources.first_unrendered {
        report.notes.push(format!(
            "{}, so the steps from there on and any prunes are not shown",
            unrendered.why
        ));
        return Ok(());
    }
    let mut retired = store.inventory.retire_all_but(&targets);
    if let Some(release) = &sources.release {
        release.record.spare_hooks(&mut retired);
        report.notes.extend(release.record.describe_hooks());
    }
    let removal = Removal::new(app, policy.for_pruning(), RemovalMode::DryRun);
    removal.run(&mut store.inventory, &retired, report).await?;
    show_deletions(app, &store.inventory, report).await
}

/// Renders the steps, with stand-ins for lookups that find nothing. Once the application is up, a reconcile
/// would find nothing either, so stand-ins only serve if a step would otherwise wait.
async fn render<'a>(
    app: &'a Application,
    renderer: &'a Renderer<'a>,
    inventory: &Inventory,
    report: &mut Report,
) -> Result<Sources<'a>> {
    let is_up = inventory.release.is_some() && !inventory.torn_down;
    let mut sources = Sources::new(app, renderer);
    sources.uses_stand_ins = !is_up;
    sources.render_from(0).await?;
    if is_up && let Some(unrendered) = sources.first_unrendered.take() {
        sources.uses_stand_ins = true;
        sources.render_from(0).await?;
        if sources.is_complete() {
            report.notes.push(format!(
                "{}, so lookups that find nothing show their stand-ins",
                unrendered.why
            ));
        }
    }
    Ok(sources)
}

async fn preview_object(
    app: &Application,
    applier: &Applier<'_>,
    inventory: &Inventory,
    target: &Target,
    due: &[&Target],
) -> ObjectReport {
    let id = &target.id;
    if !target.awaits_content() {
        return ObjectReport::new(id, Outcome::Unchanged);
    }
    let mut trespass = Ok(());
    if let Some(live) = target.live_metadata() {
        trespass = applier.check_trespass(target, live, target.past).await;
    }
    let dry_run = match DryRun::of(applier, target, due).await {
        Ok(dry_run) => dry_run,
        Err(problem) => {
            let problem = trespass.err().unwrap_or(problem);
            return ObjectReport::new(id, Outcome::Failed).with_problem(problem);
        }
    };
    let exists = dry_run.before.is_some();
    let is_ours = target
        .live_metadata()
        .is_some_and(|live| app.owner.has_marked(live));
    let diff = masked_diff(inventory, id, dry_run.before, Some(dry_run.after));
    if let Err(problem) = trespass {
        // The diff shows what taking it over would come to.
        return ObjectReport {
            diff,
            ..ObjectReport::new(id, Outcome::Failed)
        }
        .with_problem(problem);
    }
    let outcome = if !exists {
        Outcome::Created
    } else if dry_run.recreates {
        Outcome::Recreated
    } else if diff.is_none() {
        Outcome::Unchanged
    } else if is_ours {
        Outcome::Updated
    } else {
        Outcome::Adopted
    };
    ObjectReport {
        diff,
        note: dry_run.caveat,
        ..ObjectReport::new(id, outcome)
    }
}

/// The diff of two states, which also hides the secrets that we once wrote into the first.
fn masked_diff(
    inventory: &Inventory,
    id: &ObjectId,
    before: Option<Value>,
    after: Option<Value>,
) -> Option<String> {
    if let (Some(applied), Some(before)) = (inventory.applied(id), &before) {
        traces::follow(&applied.traces, before);
    }
    difference::between(id, before, after)
}

/// Gives each object that would be deleted its diff.
async fn show_deletions(
    app: &Application,
    inventory: &Inventory,
    report: &mut Report,
) -> Result<()> {
    let discovery = app.cluster.discovery().await?;
    let objects = report.steps.iter_mut().flat_map(|step| &mut step.objects);
    let deleted = objects.filter(|object| object.outcome == Outcome::Deleted);
    let diffs = deleted.map(async |object| {
        if let Some(api) = reads::api_for(&app.cluster, &discovery, &object.id, "") {
            let live = api.view(View::Whole).get(&object.id.name).await?;
            object.diff = masked_diff(
                inventory,
                &object.id,
                live.as_ref().map(Live::to_json),
                None,
            );
        }
        Ok(())
    });
    concurrently(diffs).await.into_iter().collect()
}
