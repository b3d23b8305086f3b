//! Changing an immutable field, by deleting the object if its template allows that.

use std::time::Duration;

use crate::{
    cluster::{Api, Class, Live},
    engine::{
        guard::{Dependents, Guard, Volumes},
        inventory::Store,
        model::{
            Application, Owner, Problem, RemovalPolicy, Result, Target, body, body_of, marks,
            ownership,
        },
        observe::tracker,
    },
    time::scaled,
};

const DELETION_TIMEOUT: Duration = Duration::from_secs(30);

/// Deletes `live`, or explains why it has to stay. `why` says what keeps it from becoming the target.
/// `others` are the applications that share it.
pub async fn make_way(
    app: &Application,
    api: &Api,
    target: &Target,
    live: &Live,
    others: &[Owner],
    why: &str,
) -> Result<()> {
    let body = body_of(target)?;
    let refuse = |fix: &str| Err(Problem::blocked(format!("{why}; {fix}")));

    let is_kept = target.declared.keep || body::is_kept(&live.metadata);
    if target.declared.holds_data || is_kept || app.is_jujus(&target.id) || !others.is_empty() {
        return refuse("undo the change, as this object is never recreated");
    }
    if !body::declares_flag(body, marks::RECREATE) {
        return refuse(&format!(
            "undo the change, delete the object, or annotate it with {}: \"true\"",
            marks::RECREATE
        ));
    }
    if let Some(data) = Volumes::new(app)
        .owned_by(&target.id, &live.metadata)
        .await?
    {
        return refuse(&format!(
            "undo the change, as recreating the object would delete {data}"
        ));
    }
    // The server validates before it notices that the name is taken.
    if let Err(error) = api.try_creating(body, &app.owner.manager).await
        && error.class != Class::Stale
        && !error.message.contains("already allocated")
    {
        return Err(error.into());
    }
    let inventory = Store::load(app).await?.inventory;
    if let Some(entry) = inventory.objects.get(&target.id)
        && let Some(author) =
            ownership::loser_by_deletion(&target.id, entry, &live.metadata, &app.owner.manager)
    {
        return refuse(&format!(
            "undo the change, as recreating the object would lose the data of {author}"
        ));
    }
    let doomed = [target.id.clone()];
    let guard = Guard::new(app, RemovalPolicy::KeepData, &inventory, &doomed);
    let dependents = Dependents::new(app, RemovalPolicy::KeepData, &inventory, &doomed);
    if let Some(doubt) = dependents.doubt(&guard).await? {
        return Err(Problem::pending(format!(
            "it has to be recreated, but {doubt}"
        )));
    }
    dependents.detach_from(&guard, live).await?;
    tracing::info!("{}: recreating it, as {why}", target.id);
    tracker::delete_and_wait(
        api,
        &target.id,
        &live.metadata.uid,
        scaled(DELETION_TIMEOUT),
    )
    .await
}
