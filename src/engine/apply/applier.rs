//! Applying one object.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::engine::{
    ATTEMPTS, Cause, Engine, Outcome, Problem, RemovalPolicy,
    adapt::Adapted,
    adoption::Succession,
    autoscaler::{self, Autoscalers},
    body, fields, health,
    id::AUTOSCALER,
    inventory::{Applied, Fingerprint},
    planner::Target,
    problem::Result,
    recreate,
    refusal::refusal_of,
    sharing::{self, Neighbours},
    sweep::{self, Exposure},
    tracker,
};
use crate::{
    cluster::{self, Api, ApplyOptions, Class, Live, View},
    render::{Redactor, Renderer},
};

/// What the applies of one run share.
pub struct Applier<'a> {
    pub engine: &'a Engine,
    pub policy: RemovalPolicy,
    pub previous_managers: Vec<String>,
    pub redactor: Redactor,
    pub neighbours: Neighbours<'a>,
    pub autoscalers: Autoscalers<'a>,
}

/// A successful apply.
pub struct Written {
    pub live: Live,
    pub outcome: Outcome,
    pub autoscaled: bool,
}

impl<'a> Applier<'a> {
    pub fn new(engine: &'a Engine, renderer: &Renderer, policy: RemovalPolicy) -> Result<Self> {
        Ok(Self {
            engine,
            policy,
            previous_managers: if engine.parent.is_some() {
                Vec::new()
            } else {
                renderer.previous_managers()?
            },
            redactor: renderer.redactor.clone(),
            neighbours: Neighbours::new(engine),
            autoscalers: Autoscalers::new(engine),
        })
    }

    fn succession(&self) -> Succession<'_> {
        Succession {
            owner: &self.engine.owner,
            previous: &self.previous_managers,
        }
    }

    fn exposure(&self, target: &Target, live: &Live) -> Exposure {
        Exposure::of(
            self.engine,
            &target.id,
            &target.traits,
            self.policy,
            &live.metadata,
        )
    }

    /// Whether a create-only object could still be deleted, as one that was ordinary at first could.
    fn lacks_protection(&self, target: &Target, live: &Live) -> bool {
        let (owner, metadata) = (&self.engine.owner, &live.metadata);
        let is_exposed = self
            .exposure(target, live)
            .next_change(metadata, &owner.manager)
            .is_some();
        match owner.has_marked(metadata) {
            true => is_exposed || !body::has_flag(metadata, body::KEEP),
            false => is_exposed && metadata.labels.get(sweep::CREATED_BY) == Some(&owner.app),
        }
    }

    /// Whether applying the target could change anything. When in doubt, it could.
    pub async fn is_due(&self, target: &Target, applied: Option<&Applied>) -> Result<bool> {
        if let Some(live) = target.live.as_ref().filter(|_| target.is_settled()) {
            return Ok(self.lacks_protection(target, live));
        }
        let Some(applied) = applied.filter(|applied| applied.digest == target.digest) else {
            return Ok(true);
        };
        let Some(live) = &target.live else {
            return Ok(!target.traits.expires || applied.failed);
        };
        if target.traits.expires && health::is_expiring(live) {
            return Ok(false);
        }
        if target.lacks_its_ttl() {
            return Ok(true);
        }
        let manager = &self.engine.owner.manager;
        if let (Some(_), Some(body)) = (&self.engine.parent, &target.body)
            && !fields::covers(&live.metadata, manager, body)
        {
            // What we leave to others is not ours to hold.
            let adapted = self
                .adapt(&self.prepare(target).await?.0, target, body, Some(live))
                .await?;
            let mut body = adapted.body.into_owned();
            body::remove(&mut body["metadata"], "resourceVersion");
            return Ok(
                live.metadata.is_deleting() || !fields::covers(&live.metadata, manager, &body)
            );
        }
        Ok(live.metadata.is_deleting()
            || !applied
                .seen
                .matches(&Fingerprint::of(&target.id, &live.metadata, manager))
            || self.succession().is_pending(target, &live.metadata)
            || self
                .exposure(target, live)
                .next_change(&live.metadata, manager)
                .is_some()
            || (applied.autoscaled && !self.autoscalers.target(&target.id).await?))
    }

    /// The API at exactly the template's version, and the body.
    pub(in crate::engine) async fn prepare<'t>(
        &self,
        target: &'t Target,
    ) -> Result<(Api, &'t Value)> {
        let Target { id, traits, .. } = target;
        let discovery = self.engine.cluster.discovery().await?;
        let body = target
            .body
            .as_ref()
            .ok_or_else(|| Problem::blocked("the inventory disagrees with its template"))?;
        let Some(resource) = discovery.exact(&id.group, &traits.version, &id.kind) else {
            let api_version = body["apiVersion"].as_str().unwrap_or_default();
            return Err(if id.is_custom() {
                Problem::pending(format!(
                    "the cluster does not serve {} of {api_version} yet; install its CRD",
                    id.kind
                ))
            } else {
                Problem::blocked(format!(
                    "the cluster has no {} in {api_version}; correct templates/{}",
                    id.kind, target.file
                ))
            });
        };
        Ok((
            self.engine
                .cluster
                .api(resource, id.namespace.as_deref())
                .view(if self.engine.parent.is_some() {
                    View::Whole
                } else {
                    target.view()
                }),
            body,
        ))
    }

    /// Applies the target, reading it again and starting over if someone else writes it meanwhile.
    pub async fn apply(&self, target: &Target) -> Result<Written> {
        let converge = async {
            let (api, body) = self.prepare(target).await?;
            let mut attempt = self.attempt(&api, target, body, target.live.clone()).await;
            for _ in 0..ATTEMPTS {
                if !matches!(&attempt, Err(problem) if problem.cause == Cause::Raced) {
                    break;
                }
                attempt = self
                    .attempt(&api, target, body, api.get(&target.id.name).await?)
                    .await;
            }
            attempt
        };
        converge
            .await
            .map_err(|problem| problem.redacted(&self.redactor))
    }

    async fn attempt(
        &self,
        api: &Api,
        target: &Target,
        body: &Value,
        mut live: Option<Live>,
    ) -> Result<Written> {
        let (owner, name) = (&self.engine.owner, &target.id.name);
        let mut confined = Cow::Borrowed(body);
        if let Some(parent) = &self.engine.parent {
            parent.confine(owner, live.as_ref(), confined.to_mut())?;
        }
        if let Some(mut live) = live.clone().filter(|_| target.traits.create_only) {
            if self.lacks_protection(target, &live) {
                live = set_keep(api, &live, "true".into()).await?;
                live = self
                    .exposure(target, &live)
                    .enforce(api, live, &owner.manager)
                    .await?;
            }
            return Ok(Written {
                live,
                outcome: Outcome::Unchanged,
                autoscaled: false,
            });
        }
        let before = live.as_ref().map(|live| {
            (
                owner.has_marked(&live.metadata),
                live.metadata.resource_version.clone(),
            )
        });
        let mut others = Vec::new();
        if let Some(live) = &mut live {
            if live.metadata.is_deleting() {
                return Err(tracker::still_deleting(live));
            }
            others = self.neighbours.of(&live.metadata).await?;
            if let Some(patch) = self
                .succession()
                .patch(target, body, &live.metadata, &others)
                .filter(|_| self.engine.parent.is_none())
            {
                tracing::debug!(
                    "{}: inheriting the fields of its previous managers",
                    target.id
                );
                *live = api.merge(name, &patch, &owner.manager).await?;
            }
        }
        let Adapted {
            body: sent,
            autoscaled,
        } = self.adapt(api, target, &confined, live.as_ref()).await?;
        if let Some(live) = live.as_ref().filter(|_| autoscaled) {
            autoscaler::hand_over(api, body, live, &owner.manager).await?;
        }

        let options = ApplyOptions {
            manager: &owner.manager,
            force: false,
            dry_run: false,
        };
        let mut reply = api.apply(name, &sent, options).await;
        if let Err(conflict) = &reply
            && conflict.class == Class::FieldConflict
        {
            self.permit_force(api, target, conflict).await?;
            reply = api
                .apply(
                    name,
                    &sent,
                    ApplyOptions {
                        force: true,
                        ..options
                    },
                )
                .await;
        }
        let (written, outcome) = match (reply, &live) {
            (Ok((written, true)), _) => (written, Outcome::Created),
            (Ok((written, false)), _) => {
                let outcome = match before {
                    // The reply to an earlier try was lost.
                    None => Outcome::Created,
                    Some((false, _)) => Outcome::Adopted,
                    Some((_, version)) if version == written.metadata.resource_version => {
                        Outcome::Unchanged
                    }
                    Some(_) => Outcome::Updated,
                };
                (written, outcome)
            }
            // A child that was deleted since the cache saw it.
            (Err(error), Some(_))
                if error.message.contains("uid mismatch")
                    || error
                        .causes
                        .iter()
                        .any(|cause| cause.field == "metadata.uid") =>
            {
                return Err(Problem::new(Cause::Raced, error));
            }
            (Err(refusal), Some(live)) if refusal.class == Class::Immutable => {
                recreate::make_way(self.engine, api, (target, body), (live, &others), &refusal)
                    .await?;
                let mut fresh = self.adapt(api, target, body, None).await?.body.into_owned();
                self.engine
                    .parent
                    .as_ref()
                    .map_or(Ok(()), |parent| parent.confine(owner, None, &mut fresh))?;
                (
                    api.apply(name, &fresh, options).await?.0,
                    Outcome::Recreated,
                )
            }
            (Err(error), _) => return Err(refusal_of(target, error)),
        };
        if written.metadata.is_deleting() {
            return Err(tracker::still_deleting(&written));
        }
        if target.id.is(AUTOSCALER) {
            self.autoscalers.forget().await;
        }
        let mut live = self
            .exposure(target, &written)
            .enforce(api, written, &owner.manager)
            .await?;
        if fields::holds(
            &live.metadata,
            sweep::MANAGER,
            &["metadata", "annotations", body::KEEP],
        ) && !target.traits.keep
        {
            live = set_keep(api, &live, Value::Null).await?;
        }
        self.engine.cluster.remember(target.id.group_kind(), &live);
        Ok(Written {
            live,
            outcome,
            autoscaled,
        })
    }

    /// Fields are taken from anyone but another live application, which may have arrived since we looked.
    async fn permit_force(
        &self,
        api: &Api,
        target: &Target,
        conflict: &cluster::Error,
    ) -> Result<()> {
        let owner = &self.engine.owner;
        if conflict
            .causes
            .iter()
            .any(|cause| owner.is_other_manager(cause.manager()))
            && let Some(live) = api.get(&target.id.name).await?
            && let Some(problem) =
                sharing::disagreement(conflict, &self.neighbours.of(&live.metadata).await?)
        {
            sharing::release_fields(api, &live, owner).await?;
            return Err(problem);
        }
        let taken = conflict
            .causes
            .iter()
            .map(|cause| format!("{} from {}", cause.field, cause.manager()));
        tracing::warn!(
            "{}: conflict; forcing {}",
            target.id,
            taken.collect::<Vec<_>>().join(", ")
        );
        Ok(())
    }
}

/// Outside an apply, for as long as an object is create-only.
async fn set_keep(api: &Api, live: &Live, value: Value) -> cluster::Result<Live> {
    let patch = json!({"metadata": {"uid": live.metadata.uid, "annotations": {body::KEEP: value}}});
    api.merge(&live.metadata.name, &patch, sweep::MANAGER).await
}
