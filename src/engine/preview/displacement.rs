//! Whether a reconcile would leave nothing of what is installed, which is seldom meant.

use crate::{
    cluster::kinds::{CONFIG_MAP, NAMESPACE},
    engine::{
        inventory::{Inventory, Store},
        model::{Application, ObjectId, Problem, Result, marks},
        plan::{Planner, Sources},
    },
    render::Renderer,
};

/// What is installed under an application's name.
pub struct Installed {
    inventory: Inventory,
}

impl Installed {
    /// Reads the inventory. `None` unless the application is live and has objects.
    pub async fn read(app: &Application) -> Result<Option<Self>> {
        let inventory = Store::load(app).await?.inventory;
        let is_there = !inventory.torn_down && !inventory.objects.is_empty();
        Ok(is_there.then_some(Self { inventory }))
    }

    /// The name of its charm, if that was ever applied whole.
    pub fn charm(&self) -> Option<&str> {
        Some(&self.inventory.release.as_ref()?.charm)
    }

    /// How many objects its inventory lists.
    pub fn count(&self) -> usize {
        self.inventory.objects.len()
    }
}

/// Whether the templates give none of the installed objects. Nothing is written.
pub async fn would_displace(
    app: &Application,
    renderer: &Renderer<'_>,
    Installed { inventory }: &Installed,
) -> Result<bool> {
    let mut sources = Sources::new(app, renderer);
    sources.render_from(0).await?;
    let discovery = app.cluster.discovery().await?;
    let planned =
        Planner::new(app, &sources, inventory.policy, inventory).targets(inventory, &discovery);
    let targets = planned.map_err(Problem::in_charm)?;
    let mut ids = targets.iter().map(|target| &target.id);
    // Two charms that have nothing to do with each other may both give these.
    let history = format!("{}-{}", app.owner.app, marks::HISTORY);
    let is_common = |id: &ObjectId| {
        (id.is(NAMESPACE) && id.name == app.owner.namespace)
            || (id.is(CONFIG_MAP) && id.name == history)
    };
    let has_own = inventory.objects.keys().any(|id| !is_common(id));
    Ok(has_own && !ids.any(|id| inventory.objects.contains_key(id) && !is_common(id)))
}
