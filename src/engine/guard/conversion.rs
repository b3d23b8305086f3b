//! Whether instances that stay still need one of our workloads, to be converted between versions.
//!
//! Without its conversion webhook, a kind cannot be read. Nothing says what that workload needs in turn, be it
//! a role, a certificate or another CRD, so all of it stays.

use super::{Guard, Verdict};
use crate::{
    cluster::{
        View, concurrently,
        kinds::{CRD, SERVICE},
    },
    engine::{
        inventory::Inventory,
        model::{Application, ObjectId, Result},
    },
};

/// Why what is `doomed` has to stay, if a conversion webhook that is in use is among it.
pub async fn need_for(
    app: &Application,
    guard: &Guard<'_>,
    inventory: &Inventory,
    doomed: &[ObjectId],
) -> Result<Option<String>> {
    if !doomed.iter().any(|id| id.is(SERVICE)) {
        return Ok(None);
    }
    let definitions = inventory.objects.keys().filter(|id| id.is(CRD));
    let backends = definitions
        .clone()
        .map(|crd| backend_in_use(app, guard, &crd.name));
    for (crd, backend) in definitions.zip(concurrently(backends).await) {
        let Some(service) = backend? else {
            continue;
        };
        let services = app.cluster.api_of(SERVICE, service.namespace.as_deref());
        if doomed.contains(&service)
            && let Some(entry) = inventory.objects.get(&service)
            && let Some(live) = services.get(&service.name).await?
            && matches!(guard.judge(&service, entry, &live).await?, Verdict::Delete)
        {
            return Ok(Some(format!(
                "the instances of {} cannot be read without what is behind {service}",
                crd.name
            )));
        }
    }
    Ok(None)
}

/// The Service of the CRD's conversion webhook, unless the CRD is known to have no instances.
async fn backend_in_use(
    app: &Application,
    guard: &Guard<'_>,
    crd: &str,
) -> Result<Option<ObjectId>> {
    if let Ok(false) = guard.has_instances(crd).await {
        return Ok(None);
    }
    let Some(live) = app
        .cluster
        .api_of(CRD, None)
        .view(View::Whole)
        .get(crd)
        .await?
    else {
        return Ok(None);
    };
    let service = &live["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
    let name = service["name"].as_str();
    Ok(name.map(|name| ObjectId::new(SERVICE, service["namespace"].as_str(), name)))
}
