//! Relations that are still there, but have taken back their data.
//!
//! A provider may clear its bag for a moment, as in its own refresh. What was made from that data must outlast it.

use serde_json::Value;

use crate::{engine::inventory::Inventory, render::Renderer};

/// Notes the relations that are ready. Returns whether any is new.
pub fn note_ready(inventory: &mut Inventory, renderer: &Renderer) -> bool {
    let known = inventory.ready_relations.len();
    let ready = relations(renderer).filter(|(_, relation)| relation["ready"] == true);
    inventory
        .ready_relations
        .extend(ready.filter_map(|(_, relation)| relation["id"].as_str().map(String::from)));
    inventory.ready_relations.len() > known
}

/// Forgets the relations that are not ready, once nothing is left of what was made from them.
pub fn forget(inventory: &mut Inventory, renderer: &Renderer) {
    inventory.ready_relations.clear();
    note_ready(inventory, renderer);
}

/// What a prune has to wait for, if a relation that was ready no longer is.
pub fn awaited(inventory: &Inventory, renderer: &Renderer) -> Option<String> {
    let (endpoint, relation) = relations(renderer).find(|(_, relation)| {
        let id = relation["id"].as_str().unwrap_or_default();
        relation["ready"] == false && inventory.ready_relations.contains(id)
    })?;
    let app = relation["app"].as_str()?;
    Some(format!("{app} to send its data on `{endpoint}` again"))
}

fn relations<'r>(renderer: &'r Renderer) -> impl Iterator<Item = (&'r str, &'r Value)> {
    renderer.charm.spec.relations.keys().flat_map(|endpoint| {
        let relations = renderer.relations_on(endpoint).iter();
        relations.map(|relation| (endpoint.as_str(), relation))
    })
}
