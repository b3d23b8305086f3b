//! Telling a generated value that is lost from one that has yet to be made.

use crate::{
    cluster::{
        Query, concurrently,
        kinds::{CONFIG_MAP, DAEMON_SET, DEPLOYMENT, SECRET, STATEFUL_SET},
    },
    engine::{
        inventory::{
            Store,
            vault::{self, Vault},
        },
        model::{Application, Problem, Result, marks},
    },
};

/// Fails if the value `name`, which `vault` lacks, may have been in use. A new one would replace its last copies.
pub async fn check_never_made(app: &Application, vault: &Vault, name: &str) -> Result<()> {
    let store = Store::read(app).await?;
    let is_unrecorded = store.is_lost() && store.inventory.objects.is_empty();
    let was_in_use = store.inventory.generated.contains_key(name)
        || store.inventory.generated_unknown
        || (is_unrecorded && has_objects(app).await?);
    if !was_in_use {
        return Ok(());
    }
    if Vault::load(app, vault::GENERATED).await?.version() != vault.version() {
        return Err(Problem::raced("another run has just made it"));
    }
    Err(lost(vault, name))
}

/// The problem of a value that was in use, and is no longer stored.
pub fn lost(vault: &Vault, name: &str) -> Problem {
    Problem::blocked(format!(
        "it was in use, and {} no longer has it; restore that, or run the action `rotate name={name}`",
        vault.id
    ))
}

/// Whether the namespace has any object of ours that could hold a generated value.
async fn has_objects(app: &Application) -> Result<bool> {
    let selector = format!(
        "{},!{},!{}",
        app.owner.label,
        marks::INVENTORY_STATE,
        marks::STORE
    );
    let query = Query::labels(selector);
    let lists = [SECRET, CONFIG_MAP, DEPLOYMENT, STATEFUL_SET, DAEMON_SET].map(async |kind| {
        app.cluster
            .api_of(kind, Some(&app.owner.namespace))
            .list(&query)
            .await
    });
    for listed in concurrently(lists).await {
        if !listed?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
