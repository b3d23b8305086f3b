//! Making a CRD refuse new instances, so that none is accepted between our last look and its deletion.
//!
//! Kubernetes cannot delete a CRD on condition that it is empty. So each of its versions first comes to
//! require a field that no instance has. A CRD that then stays is opened again, by this run or the next.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Api, ApplyOptions, Class, Live, Metadata, View},
    engine::{
        model::{Application, Problem, Result, body::items, fields, marks},
        observe::definitions,
    },
    time::Backoff,
};

/// The field, which is named for what the server then tells whoever creates an instance.
const SEAL: &str = "this-crd-is-being-deleted";
/// How long a server may go on checking instances against the old schema.
const SCHEMA_LAG: Duration = Duration::from_secs(2);
/// How long a creation that passed the old schema gets to be stored.
const LAST_WRITES: Duration = Duration::from_millis(100);

/// Whether some run has sealed the CRD, and none has opened or applied it since.
pub fn is_sealed(crd: &Metadata) -> bool {
    fields::holds(crd, marks::SEAL_MANAGER, &["spec", "versions"])
}

/// Seals the CRD as it was judged, waits until that holds, and returns the CRD as it then is.
pub async fn seal(app: &Application, api: &Api, crd: &Metadata) -> Result<Live> {
    let sealed = set_required(api, crd, true).await?;
    let give_up = Instant::now() + SCHEMA_LAG;
    let mut backoff = Backoff::from_millis(10, 100);
    while !refuses_instances(app, &crd.name).await? && Instant::now() < give_up {
        backoff.sleep().await;
    }
    sleep(LAST_WRITES).await;
    Ok(sealed)
}

/// Takes the seal off, and returns the CRD as it then is.
pub async fn open(api: &Api, crd: &Metadata) -> Result<Live> {
    set_required(api, crd, false).await
}

async fn set_required(api: &Api, crd: &Metadata, is_sealed: bool) -> Result<Live> {
    let Some(whole) = api.clone().view(View::Whole).get(&crd.name).await? else {
        return Err(Problem::raced("it was deleted meanwhile"));
    };
    let mut operations = Vec::new();
    for (at, version) in items(&whole["spec"]["versions"]).iter().enumerate() {
        let mut required: Vec<Value> =
            items(&version["schema"]["openAPIV3Schema"]["required"]).into();
        required.retain(|field| field != SEAL);
        required.extend(is_sealed.then(|| SEAL.into()));
        let path = format!("/spec/versions/{at}/schema/openAPIV3Schema/required");
        operations.push(json!({"op": "add", "path": path, "value": required}));
    }
    // The next apply inherits what the repair manager holds.
    let manager = if is_sealed {
        marks::SEAL_MANAGER
    } else {
        marks::REPAIR_MANAGER
    };
    Ok(api.patch(crd, operations, manager).await?)
}

/// Whether a dry run of a creation meets the seal.
async fn refuses_instances(app: &Application, crd: &str) -> Result<bool> {
    let discovery = app.cluster.discovery().await?;
    let Some(kind) = definitions::served_by(&discovery, crd).next() else {
        return Ok(false);
    };
    let probe =
        json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"name": SEAL}});
    let api = app.cluster.api(kind, Some(&app.owner.namespace));
    let trial = ApplyOptions::by(marks::SEAL_MANAGER).dry_run();
    Ok(api.apply(SEAL, &probe, trial).await.is_err_and(|refusal| {
        refusal.class == Class::Invalid && refusal.causes.iter().any(|cause| cause.field == SEAL)
    }))
}
