//! Applying one object.

use serde_json::{Value, json};

use super::{
    adapt::{self, Adapted},
    adoption::Takeover,
    autoscaler::{self, Autoscalers},
    confine::confine,
    recreate,
    refusal::refusal_of,
};
use crate::{
    cluster::{self, Api, ApplyOptions, ApplyReply, Class, Live, View, kinds::AUTOSCALER},
    engine::{
        guard::{
            sharing::{self, Neighbours},
            sweep::Exposure,
        },
        model::{
            ATTEMPTS, Application, Cause, Outcome, Problem, RemovalPolicy, Result, Target, body,
            fields, marks,
        },
        observe::tracker,
    },
    render::Renderer,
};

/// What the applies of one run share.
pub struct Applier<'a> {
    pub(super) app: &'a Application,
    policy: RemovalPolicy,
    pub(super) takeover: Takeover<'a>,
    pub(super) neighbours: Neighbours<'a>,
    pub(super) autoscalers: Autoscalers<'a>,
}

/// A successful apply.
pub struct Written {
    pub live: Live,
    pub outcome: Outcome,
    pub autoscaled: bool,
}

impl<'a> Applier<'a> {
    pub fn new(app: &'a Application, renderer: &Renderer, policy: RemovalPolicy) -> Result<Self> {
        let previous = if app.host.is_parent() {
            Vec::new()
        } else {
            renderer.previous_managers().map_err(Problem::in_charm)?
        };
        Ok(Self {
            app,
            policy,
            takeover: Takeover {
                owner: &app.owner,
                previous,
            },
            neighbours: Neighbours::new(app),
            autoscalers: Autoscalers::new(&app.cluster),
        })
    }

    /// Applies the target, reading it again and starting over if someone else writes it meanwhile.
    pub async fn apply(&self, target: &Target) -> Result<Written> {
        let body = body_of(target)?;
        let api = self.api_for(target).await?;
        let mut live = target.live.clone();
        for _ in 0..ATTEMPTS {
            match self.attempt(&api, target, body, live).await {
                Err(problem) if problem.is_race() => live = api.get(&target.id.name).await?,
                result => return result,
            }
        }
        self.attempt(&api, target, body, live).await
    }

    async fn attempt(
        &self,
        api: &Api,
        target: &Target,
        body: &Value,
        live: Option<Live>,
    ) -> Result<Written> {
        let confined = confine(self.app, body, live.as_ref())?;
        let mut written = match live {
            Some(live) if target.declared.create_only => {
                return self.protect(api, target, live).await;
            }
            Some(live) => self.update(api, target, &confined, live).await?,
            None => self.create(api, target, &confined).await?,
        };
        if written.live.metadata.is_deleting() {
            return Err(tracker::still_deleting(&written.live));
        }
        if target.id.is(AUTOSCALER) {
            self.autoscalers.forget().await;
        }
        written.live = self.correct_marks(api, target, written.live).await?;
        self.app
            .cluster
            .remember(target.id.group_kind(), &written.live);
        Ok(written)
    }

    async fn create(&self, api: &Api, target: &Target, body: &Value) -> Result<Written> {
        let adapted = self.adapt(api, target, body, None).await?;
        match self.send(api, target, &adapted.body).await? {
            // If it existed after all, the reply to an earlier try was lost.
            Ok(reply) => Ok(Written {
                live: reply.live,
                outcome: Outcome::Created,
                autoscaled: false,
            }),
            Err(refusal) => Err(refusal_of(target, refusal)),
        }
    }

    async fn update(
        &self,
        api: &Api,
        target: &Target,
        body: &Value,
        mut live: Live,
    ) -> Result<Written> {
        if live.metadata.is_deleting() {
            return Err(tracker::still_deleting(&live));
        }
        let owner = &self.app.owner;
        let was_ours = owner.has_marked(&live.metadata);
        let version_before = live.metadata.resource_version.clone();
        let others = self.neighbours.of(&live.metadata).await?;

        if !self.app.host.is_parent()
            && let Some(patch) = self.takeover.patch(target, body, &live.metadata, &others)
        {
            tracing::debug!(
                "{}: inheriting the fields of its previous managers",
                target.id
            );
            live = api.merge(&target.id.name, &patch, &owner.manager).await?;
        }
        let adapted = self.adapt(api, target, body, Some(&live)).await?;
        let autoscaled = adapted.autoscaled;
        if autoscaled {
            autoscaler::hand_over(api, body, &live, &owner.manager).await?;
        }

        let reply = match self.send(api, target, &adapted.body).await? {
            Ok(reply) => reply,
            // A child that was deleted since the cache saw it.
            Err(refusal) if is_about_uid(&refusal) => {
                return Err(Problem::new(Cause::Raced, refusal));
            }
            Err(refusal) if refusal.class == Class::Immutable => {
                recreate::make_way(self.app, api, target, &live, &others, &refusal).await?;
                let live = self.create_anew(api, target).await?;
                return Ok(Written {
                    live,
                    outcome: Outcome::Recreated,
                    autoscaled,
                });
            }
            Err(refusal) => return Err(refusal_of(target, refusal)),
        };
        let outcome = if reply.created {
            Outcome::Created
        } else if !was_ours {
            Outcome::Adopted
        } else if reply.live.metadata.resource_version == version_before {
            Outcome::Unchanged
        } else {
            Outcome::Updated
        };
        Ok(Written {
            live: reply.live,
            outcome,
            autoscaled,
        })
    }

    async fn create_anew(&self, api: &Api, target: &Target) -> Result<Live> {
        let confined = confine(self.app, body_of(target)?, None)?;
        let adapted = self.adapt(api, target, &confined, None).await?;
        let options = ApplyOptions::by(&self.app.owner.manager);
        Ok(api
            .apply(&target.id.name, &adapted.body, options)
            .await?
            .live)
    }

    /// Applies `body`, by force after a conflict. The inner result is the server's answer.
    async fn send(
        &self,
        api: &Api,
        target: &Target,
        body: &Value,
    ) -> Result<cluster::Result<ApplyReply>> {
        let name = &target.id.name;
        let options = ApplyOptions::by(&self.app.owner.manager);
        match api.apply(name, body, options).await {
            Err(conflict) if conflict.class == Class::FieldConflict => {
                self.permit_force(api, target, &conflict).await?;
                Ok(api.apply(name, body, options.forced()).await)
            }
            answer => Ok(answer),
        }
    }

    /// Fields are taken from anyone but another live application, which may have arrived since we looked.
    async fn permit_force(
        &self,
        api: &Api,
        target: &Target,
        conflict: &cluster::Error,
    ) -> Result<()> {
        let owner = &self.app.owner;
        let mut managers = conflict.causes.iter().map(cluster::manager_named_by);
        if managers.any(|manager| owner.is_other_manager(manager))
            && let Some(live) = api.get(&target.id.name).await?
        {
            let others = self.neighbours.of(&live.metadata).await?;
            if let Some(problem) = sharing::disagreement(conflict, &others) {
                sharing::release_fields(api, &live, owner).await?;
                return Err(problem);
            }
        }
        let mut taken = Vec::new();
        for cause in &conflict.causes {
            taken.push(format!(
                "{} from {}",
                cause.field,
                cluster::manager_named_by(cause)
            ));
        }
        tracing::warn!("{}: conflict; forcing {}", target.id, taken.join(", "));
        Ok(())
    }

    /// Sets and removes the marks that an apply cannot.
    async fn correct_marks(&self, api: &Api, target: &Target, live: Live) -> Result<Live> {
        let exposure = self.exposure(target, &live);
        let live = exposure.enforce(api, live, &self.app.owner.manager).await?;
        let keep = ["metadata", "annotations", marks::KEEP];
        let was_create_only = fields::holds(&live.metadata, marks::LABELS_MANAGER, &keep);
        if was_create_only && !target.declared.keep {
            return set_keep(api, &live, Value::Null).await;
        }
        Ok(live)
    }

    /// A create-only object that exists gets none of its template, only the marks that keep it.
    async fn protect(&self, api: &Api, target: &Target, mut live: Live) -> Result<Written> {
        if self.lacks_protection(target, &live) {
            live = set_keep(api, &live, "true".into()).await?;
            let exposure = self.exposure(target, &live);
            live = exposure.enforce(api, live, &self.app.owner.manager).await?;
        }
        Ok(Written {
            live,
            outcome: Outcome::Unchanged,
            autoscaled: false,
        })
    }

    /// Whether a create-only object could still be deleted, as one that was ordinary at first could.
    pub(super) fn lacks_protection(&self, target: &Target, live: &Live) -> bool {
        let owner = &self.app.owner;
        let metadata = &live.metadata;
        let is_exposed = !self
            .exposure(target, live)
            .is_met_by(metadata, &owner.manager);
        if owner.has_marked(metadata) {
            is_exposed || !body::has_flag(metadata, marks::KEEP)
        } else {
            is_exposed && metadata.label(marks::JUJU_CREATED_BY) == Some(&owner.app)
        }
    }

    pub(super) fn exposure(&self, target: &Target, live: &Live) -> Exposure {
        Exposure::of(
            self.app,
            &target.id,
            &target.declared,
            self.policy,
            &live.metadata,
        )
    }

    pub(super) async fn adapt<'b>(
        &self,
        api: &Api,
        target: &Target,
        body: &'b Value,
        live: Option<&Live>,
    ) -> Result<Adapted<'b>> {
        adapt::adapt(
            api,
            &self.autoscalers,
            &self.app.owner.manager,
            target,
            body,
            live,
        )
        .await
    }

    /// The API at exactly the template's version.
    pub(super) async fn api_for(&self, target: &Target) -> Result<Api> {
        let Target {
            id, declared, file, ..
        } = target;
        let discovery = self.app.cluster.discovery().await?;
        if let Some(resource) = discovery.exact(&id.group, &declared.version, &id.kind) {
            // A parent's status template sees its children whole.
            let view = if self.app.host.is_parent() {
                View::Whole
            } else {
                target.view()
            };
            return Ok(self
                .app
                .cluster
                .api(resource, id.namespace.as_deref())
                .view(view));
        }
        let kind = &id.kind;
        let api_version = body_of(target)?["apiVersion"].as_str().unwrap_or_default();
        if id.is_custom() {
            return Err(Problem::pending(format!(
                "the cluster does not serve {kind} of {api_version} yet; install its CRD"
            )));
        }
        Err(Problem::blocked(format!(
            "the cluster has no {kind} in {api_version}; correct templates/{file}"
        )))
    }
}

/// Every target that is due has had its file parsed.
pub(super) fn body_of(target: &Target) -> Result<&Value> {
    target
        .body
        .as_ref()
        .ok_or_else(|| Problem::blocked("the inventory disagrees with its template"))
}

fn is_about_uid(refusal: &cluster::Error) -> bool {
    refusal.message.contains("uid mismatch")
        || refusal
            .causes
            .iter()
            .any(|cause| cause.field == "metadata.uid")
}

/// Outside an apply, for as long as an object is create-only.
async fn set_keep(api: &Api, live: &Live, value: Value) -> Result<Live> {
    let patch =
        json!({"metadata": {"uid": live.metadata.uid, "annotations": {marks::KEEP: value}}});
    Ok(api
        .merge(&live.metadata.name, &patch, marks::LABELS_MANAGER)
        .await?)
}
