//! Whether applying an object could change anything. When in doubt, it could.

use serde_json::Value;

use super::{Applier, lacks_its_ttl};
use crate::{
    cluster::Live,
    engine::{
        model::{Applied, Fingerprint, Result, Target, body, fields},
        observe::health,
    },
};

/// Whether the target has to be applied. `applied` is what the inventory says that we last sent.
pub async fn is_due(
    applier: &Applier<'_>,
    target: &Target,
    applied: Option<&Applied>,
) -> Result<bool> {
    if target.declared.create_only
        && let Some(live) = &target.live
    {
        return Ok(applier.lacks_protection(target, live));
    }
    let Some(applied) = applied else {
        return Ok(true);
    };
    if applied.digest != target.digest {
        return Ok(true);
    }
    let Some(live) = &target.live else {
        let has_expired = target.declared.expires && !applied.failed;
        return Ok(!has_expired);
    };
    if target.declared.expires && health::is_expiring(live) {
        return Ok(false);
    }
    if live.metadata.is_deleting() || lacks_its_ttl(target) {
        return Ok(true);
    }

    let manager = &applier.app.owner.manager;
    // A child's record is made from the child itself, so only its fields can tell of drift.
    if !applier.app.host.has_stored_inventory()
        && let Some(body) = &target.body
        && !fields::covers(&live.metadata, manager, body)
    {
        return lacks_a_field(applier, target, body, live).await;
    }
    let now = Fingerprint::of(&target.id, &live.metadata, manager);
    // The inventory may be a backup's, or that of a run which lost a race.
    let is_proven = applier
        .app
        .owner
        .proven_digest(&live.metadata)
        .is_some_and(|digest| digest == target.digest);
    if !is_proven && applier.app.host.has_stored_inventory() {
        return Ok(true);
    }
    if !applied.seen.matches(&now) {
        return Ok(true);
    }
    if applier.takeover.is_pending(target, &live.metadata) {
        return Ok(true);
    }
    if !applier.has_right_marks(target, live) {
        return Ok(true);
    }
    // Once its autoscaler is gone, `replicas` is ours again.
    Ok(applied.autoscaled && !applier.autoscalers.target(&target.id).await?)
}

/// Whether we no longer hold a field of `body`. What we leave to others is not ours to hold.
async fn lacks_a_field(
    applier: &Applier<'_>,
    target: &Target,
    body: &Value,
    live: &Live,
) -> Result<bool> {
    let api = applier.api_for(target).await?;
    let adapted = applier.adapt(&api, target, body, Some(live)).await?;
    let mut sent = adapted.body.into_owned();
    body::remove(&mut sent["metadata"], "resourceVersion");
    Ok(!fields::covers(
        &live.metadata,
        &applier.app.owner.manager,
        &sent,
    ))
}
