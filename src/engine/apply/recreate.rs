//! Changing an immutable field, by deleting the object if its template allows that.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::cluster::{self, Api, Class, Live, scaled};
use crate::engine::{
    Engine, Owner, Problem, body,
    guard::Volumes,
    planner::Target,
    problem::Result,
    tracker::{self, Tracked},
};

const DELETION_TIMEOUT: Duration = Duration::from_secs(30);

/// Deletes `live`, which `refusal` says cannot become `body`, or explains why it has to stay.
pub async fn make_way(
    engine: &Engine,
    api: &Api,
    (target, body): (&Target, &Value),
    (live, others): (&Live, &[Owner]),
    refusal: &cluster::Error,
) -> Result<()> {
    let fields: Vec<_> = refusal
        .causes
        .iter()
        .map(|cause| cause.field.as_str())
        .collect();
    let refuse = |fix: &str| {
        Err(Problem::blocked(format!(
            "{} is immutable; {fix}",
            fields.join(", ")
        )))
    };
    let is_jujus = engine.under_juju && engine.owner.is_jujus(&target.id);
    let is_kept = target.traits.keep || body::has_flag(&live.metadata, body::KEEP);
    if target.traits.holds_data || is_kept || is_jujus || !others.is_empty() {
        return refuse("undo the change, as this object is never recreated");
    }
    if !body::declares_flag(body, body::RECREATE) {
        return refuse(&format!(
            "undo the change, delete the object, or annotate it with {}: \"true\"",
            body::RECREATE
        ));
    }
    if let Some(data) = Volumes::new(engine)
        .owned_by(&target.id, &live.metadata)
        .await?
    {
        return refuse(&format!(
            "undo the change, as recreating the object would delete {data}"
        ));
    }
    // The server validates before it notices that the name is taken.
    match api.create(body, &engine.owner.manager, true).await {
        Err(error)
            if error.class != Class::Stale && !error.message.contains("already allocated") =>
        {
            return Err(error.into());
        }
        _ => {}
    }
    tracing::info!(
        "{}: recreating it to change {}",
        target.id,
        fields.join(", ")
    );
    // Its status may have moved on since we read it, so only its identity is pinned.
    let Some(current) = api
        .get(&target.id.name)
        .await?
        .filter(|now| now.metadata.uid == live.metadata.uid)
    else {
        return Ok(());
    };
    if api.delete(&current.metadata).await?.is_none() {
        return Ok(());
    }
    let tracked = vec![Tracked {
        id: target.id.clone(),
        api: api.clone(),
        live: current,
    }];
    match tracker::until_gone(tracked, Instant::now() + scaled(DELETION_TIMEOUT), drop)
        .await
        .pop()
    {
        Some((_, problem)) => Err(problem),
        None => Ok(()),
    }
}
