//! Removes from a user's cluster whatever a scenario has made there.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{
    Cluster,
    fence::{Fence, Made},
    poll::until_ok,
};

/// How long the charm's operator gets to clear the finalizers of its instances.
const FOR_FINALIZERS: Duration = Duration::from_secs(15);
/// A namespace goes only after its pods, which take their grace period.
const FOR_ALL: Duration = Duration::from_secs(120);
/// A webhook can hold a creation up for this long.
const LONGEST_ADMISSION: Duration = Duration::from_secs(35);

/// Closes the fence and deletes all that it lists as made. Whatever will not go stays listed.
pub(super) async fn clean_up(fence: &Fence) {
    fence.close();
    // Webhooks go before their backends, and definitions while their operator still runs.
    let is_urgent =
        |made: &Made| made.target.group == "admissionregistration.k8s.io" || is_definition(made);
    if until_ok(FOR_FINALIZERS, || remove(fence, is_urgent))
        .await
        .is_err()
    {
        // The instances of a definition that we made cannot have been there before.
        for made in fence.made().iter().filter(|made| is_definition(made)) {
            if let Err(error) = Cluster::new(fence.client())
                .release_instances(&made.path)
                .await
            {
                tracing::debug!("cannot release the instances of {}: {error:#}", made.target);
            }
        }
    }
    if let Err(error) = until_ok(FOR_ALL, || remove(fence, |_| true)).await {
        tracing::debug!("cannot remove everything: {error:#}");
    }
}

fn is_definition(made: &Made) -> bool {
    made.target.plural == "customresourcedefinitions"
}

/// Deletes the chosen objects, the newest first. Succeeds once all are gone.
async fn remove(fence: &Fence, is_chosen: impl Fn(&Made) -> bool) -> Result<()> {
    let mut outcome = Ok(());
    for made in fence.made().iter().rev().filter(|made| is_chosen(made)) {
        match remove_one(fence, made).await {
            Ok(()) => fence.forget(&made.target),
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

async fn remove_one(fence: &Fence, made: &Made) -> Result<()> {
    let cluster = Cluster::new(fence.client());
    let found = cluster.read(&made.path).await?;
    let Some(object) = found.filter(|object| made.is(object)) else {
        let may_land = made
            .in_flight_since
            .is_some_and(|sent| sent.elapsed() < LONGEST_ADMISSION);
        ensure!(!may_land, "{} may still be created", made.target);
        return Ok(());
    };
    let metadata = &object["metadata"];
    if metadata["deletionTimestamp"].is_null() {
        let uid = metadata["uid"].as_str().unwrap_or_default();
        cluster.remove_exactly(&made.path, uid, None).await?;
    }
    ensure!(
        cluster.read(&made.path).await?.is_none(),
        "{} is still there",
        made.target
    );
    Ok(())
}
