//! The parts of a body that depend on what is live: replicas, a Job's TTL, a Secret's blanks.

use std::borrow::Cow;

use serde_json::Value;

use crate::cluster::{Api, Live, View};
use crate::engine::{
    applier::Applier, body, fields, health, id::SECRET, planner::Target, problem::Result,
};

/// The body as it has to be sent, given what is live.
pub struct Adapted<'a> {
    pub body: Cow<'a, Value>,
    pub autoscaled: bool,
}

impl Applier<'_> {
    pub(in crate::engine) async fn adapt<'b>(
        &self,
        api: &Api,
        target: &Target,
        body: &'b Value,
        live: Option<&Live>,
    ) -> Result<Adapted<'b>> {
        let mut adapted = Adapted {
            body: Cow::Borrowed(body),
            autoscaled: false,
        };
        // A Job that expired before any run saw it finish would have to run again, perhaps for ever.
        if target.traits.expires && !live.is_some_and(health::has_finished) {
            body::remove(
                &mut adapted.body.to_mut()["spec"],
                "ttlSecondsAfterFinished",
            );
        }
        let Some(live) = live else { return Ok(adapted) };
        // A template that has just dropped the field needs the same care as one that sets it.
        let holds_replicas = fields::holds(
            &live.metadata,
            &self.engine.owner.manager,
            &["spec", "replicas"],
        );
        let touches_replicas = body["spec"]["replicas"].is_number() || holds_replicas;
        // An autoscaler stands down at zero, so stopping a workload and starting it again are up to us.
        let is_stopped =
            body["spec"]["replicas"] == 0 || (holds_replicas && live["spec"]["replicas"] == 0);
        if touches_replicas && !is_stopped && self.autoscalers.target(&target.id).await? {
            body::remove(&mut adapted.body.to_mut()["spec"], "replicas");
            adapted.autoscaled = true;
        }
        let data = body["data"]
            .as_object()
            .filter(|_| target.id.is(SECRET))
            .into_iter()
            .flatten();
        let blanks: Vec<_> = data
            .filter(|(_, value)| *value == "")
            .map(|(key, _)| key)
            .collect();
        if !blanks.is_empty()
            && let Some(secret) = api.clone().view(View::Whole).get(&target.id.name).await?
        {
            let body = adapted.body.to_mut();
            // A blank might be filled between this read and our write.
            body["metadata"]["resourceVersion"] = secret.metadata.resource_version.as_str().into();
            for key in blanks {
                let is_ours =
                    fields::holds(&secret.metadata, &self.engine.owner.manager, &["data", key]);
                if !is_ours
                    && secret["data"][key]
                        .as_str()
                        .is_some_and(|value| !value.is_empty())
                {
                    body::remove(&mut body["data"], key);
                }
            }
        }
        Ok(adapted)
    }
}
