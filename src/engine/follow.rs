//! Running a unit's containers with no write to the cluster: on a follower, or for a charm that has no objects.

use super::{
    inventory::{Inventory, Store},
    model::{Application, Problem, Result},
    plan::Sources,
    reconcile::Reconciled,
    report::Report,
    run::{Gate, containers},
};
use crate::render::Renderer;

/// What the inventory says, for a unit that will not write it.
#[derive(Default)]
pub struct InventorySummary {
    pub exists: bool,
    pub is_paused: bool,
    pub has_objects: bool,
    /// The position of the first step with an object that has never been applied, unless there is none.
    first_unapplied: Option<usize>,
}

/// Reads and sums up the inventory. One that is lost is not rebuilt.
pub async fn summary(app: &Application) -> Result<InventorySummary> {
    let store = Store::load(app).await?;
    Ok(InventorySummary {
        exists: !store.is_lost() || store.is_damaged(),
        is_paused: store.inventory.paused,
        has_objects: !store.inventory.objects.is_empty() || store.is_damaged(),
        first_unapplied: first_unapplied(&store.inventory),
    })
}

fn first_unapplied(inventory: &Inventory) -> Option<usize> {
    if inventory.torn_down || (inventory.release.is_none() && inventory.objects.is_empty()) {
        return Some(0);
    }
    let entries = inventory.objects.values();
    let unapplied = entries.filter(|entry| entry.applied.is_none() && !entry.declared.create_only);
    unapplied.map(|entry| entry.declared.position).min()
}

impl InventorySummary {
    /// Whether the leader has applied all that comes before the containers of the step at `position`.
    pub fn is_ready_for(&self, renderer: &Renderer, position: usize) -> bool {
        let Some(first) = self.first_unapplied else {
            return true;
        };
        let mut awaited = renderer.steps.iter().take(position + 1).skip(first);
        awaited.all(|step| !step.gives_objects())
    }
}

/// Runs each step's containers as far as the leader has got. Without a `summary`, it only repairs them.
pub async fn follow(
    app: &Application,
    renderer: &Renderer<'_>,
    summary: Option<&InventorySummary>,
) -> Reconciled {
    let mut sources = Sources::new(app, renderer);
    let mut report = Report::default();
    let ending = run_steps(app, &mut sources, summary, &mut report).await;
    Reconciled {
        report: report.conclude(ending),
        scope: sources.reached,
    }
}

async fn run_steps(
    app: &Application,
    sources: &mut Sources<'_>,
    summary: Option<&InventorySummary>,
    report: &mut Report,
) -> Result<()> {
    sources.render_from(0).await?;
    let renderer = sources.renderer;
    let mut gate = Gate::Open;
    for (position, step) in renderer.steps.iter().enumerate() {
        if let Some(why) = sources.why_unrendered(position) {
            return Err(why.clone());
        }
        let is_ready = summary.is_some_and(|summary| summary.is_ready_for(renderer, position));
        let is_open = gate == Gate::Open && is_ready;
        let objects = containers::converge(app, &sources.reached, step, is_open).await;
        gate = gate.after(step, &objects);
        report.add(&step.name, objects);
    }
    if gate == Gate::Open && !report.is_all_applied() {
        return Err(Problem::pending(
            "the leader has yet to apply what comes before the containers",
        ));
    }
    if report.is_all_applied() {
        report.workload_version = renderer.workload_version().map_err(Problem::in_charm)?;
    }
    Ok(())
}
