//! The parts of a body that depend on what is live: replicas, a Job's TTL, a claim's size, a Secret's blanks.

use std::borrow::Cow;

use serde_json::Value;

use super::autoscaler::Autoscalers;
use crate::{
    cluster::{
        Api, Live, View,
        kinds::{CLAIM, SECRET},
    },
    engine::{
        model::{Result, Target, body, fields},
        observe::health,
    },
    render::quantity,
};

const TTL: &str = "ttlSecondsAfterFinished";

/// The body as it has to be sent, given what is live.
pub struct Adapted<'a> {
    pub body: Cow<'a, Value>,
    /// Whether `replicas` is left to an autoscaler.
    pub autoscaled: bool,
}

/// Fits `body` to the live object. It may list the namespace's autoscalers, or read a Secret whole.
pub async fn adapt<'b>(
    api: &Api,
    autoscalers: &Autoscalers<'_>,
    our_manager: &str,
    target: &Target,
    body: &'b Value,
    live: Option<&Live>,
) -> Result<Adapted<'b>> {
    let mut adapted = Adapted {
        body: Cow::Borrowed(body),
        autoscaled: false,
    };
    // A Job that expired before any run saw it finish would have to run again, perhaps for ever.
    if target.declared.expires && !live.is_some_and(health::has_finished) {
        body::remove(&mut adapted.body.to_mut()["spec"], TTL);
    }
    let Some(live) = live else {
        return Ok(adapted);
    };
    if may_yield_replicas(body, live, our_manager) && autoscalers.target(&target.id).await? {
        body::remove(&mut adapted.body.to_mut()["spec"], "replicas");
        adapted.autoscaled = true;
    }
    if target.id.is(CLAIM) && has_grown(live, body) {
        let size = live["spec"]["resources"]["requests"]["storage"].clone();
        tracing::debug!(
            "{}: keeping its size of {size}, as a volume cannot shrink",
            target.id
        );
        adapted.body.to_mut()["spec"]["resources"]["requests"]["storage"] = size;
    }
    if target.id.is(SECRET) {
        leave_filled_blanks(api, &target.id.name, &mut adapted.body, our_manager).await?;
    }
    Ok(adapted)
}

/// Whether it is a Job that has finished, and so may now be given the TTL of its template.
pub fn lacks_its_ttl(target: &Target) -> bool {
    let Some(job) = &target.live else {
        return false;
    };
    let wants_ttl = target.declared.expires && !target.declared.create_only;
    wants_ttl && health::has_finished(job) && job["spec"][TTL].is_null()
}

/// Whether a claim asks for more than the template does, and the server would not let it go back.
fn has_grown(claim: &Live, body: &Value) -> bool {
    let requested = |spec: &Value| quantity::parse(&spec["resources"]["requests"]["storage"]);
    let capacity = quantity::parse(&claim["status"]["capacity"]["storage"]);
    match (
        requested(&claim["spec"]),
        requested(&body["spec"]),
        capacity,
    ) {
        (Ok(live), Ok(wanted), Ok(capacity)) => live > wanted && wanted <= capacity,
        _ => false,
    }
}

fn may_yield_replicas(body: &Value, live: &Live, our_manager: &str) -> bool {
    let replicas = &body["spec"]["replicas"];
    // A template that has just dropped the field needs the same care as one that sets it.
    let is_held = fields::holds(&live.metadata, our_manager, &["spec", "replicas"]);
    // An autoscaler stands down at zero, so stopping a workload and starting it again are up to us.
    let is_stopped = *replicas == 0 || (is_held && live["spec"]["replicas"] == 0);
    (replicas.is_number() || is_held) && !is_stopped
}

/// Leaves out each empty value of a Secret that someone else has filled in.
async fn leave_filled_blanks(
    api: &Api,
    name: &str,
    body: &mut Cow<'_, Value>,
    our_manager: &str,
) -> Result<()> {
    let mut blanks = Vec::new();
    for (key, value) in body["data"].as_object().into_iter().flatten() {
        if value == "" {
            blanks.push(key.clone());
        }
    }
    if blanks.is_empty() {
        return Ok(());
    }
    let Some(secret) = api.clone().view(View::Whole).get(name).await? else {
        return Ok(());
    };
    let body = body.to_mut();
    // A blank might be filled between this read and our write.
    body["metadata"]["resourceVersion"] = secret.metadata.resource_version.as_str().into();
    for key in &blanks {
        let is_ours = fields::holds(&secret.metadata, our_manager, &["data", key]);
        let is_filled = secret["data"][key]
            .as_str()
            .is_some_and(|value| !value.is_empty());
        if is_filled && !is_ours {
            body::remove(&mut body["data"], key);
        }
    }
    Ok(())
}
