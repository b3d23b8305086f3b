//! Applying one object.

use std::{borrow::Cow, collections::HashMap};

use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

use super::{
    adapt::{self, Adapted},
    adoption::Takeover,
    autoscaler::{self, Autoscalers},
    confine::confine,
    recreate,
    refusal::refusal_of,
    repair::{Remedy, Repairer},
    send::{Answer, Sender},
    trespass::{self, Checker},
};
use crate::{
    cluster::{
        self, Api, ApplyReply, Live, Metadata, View,
        kinds::{AUTOSCALER, CRD},
    },
    engine::{
        guard::sharing::{self, Neighbours},
        juju_cleanup::{JujuCleanup, Subject},
        model::{
            Application, Outcome, Owner, Ownership, Past, Problem, RemovalPolicy, Result, Target,
            Whose, body, body_of, fields, marks,
        },
        observe::tracker,
    },
    render::Renderer,
    time::Backoff,
};

/// A repair takes several conditional writes, and the object's controller answers each with its own.
const RETRIES: usize = 8;

/// What the applies of one run share.
pub struct Applier<'a> {
    pub(super) app: &'a Application,
    pub takeover: Takeover<'a>,
    pub(super) neighbours: Neighbours<'a>,
    pub(super) autoscalers: Autoscalers<'a>,
    cleanup: JujuCleanup<'a>,
    changed_definitions: Mutex<HashMap<String, Instant>>,
}

/// A successful apply.
pub struct Written {
    pub live: Live,
    pub outcome: Outcome,
    pub autoscaled: bool,
}

impl<'a> Applier<'a> {
    /// Prepares a run's applies. Fails if the charm's `previous-managers` cannot be evaluated.
    pub fn new(app: &'a Application, renderer: &Renderer, policy: RemovalPolicy) -> Result<Self> {
        let mut previous = Vec::new();
        if app.host.may_adopt() {
            previous = renderer.previous_managers().map_err(Problem::in_charm)?;
        }
        let of_chart = renderer
            .charm
            .spec
            .chart()
            .and_then(|chart| chart.release.clone());
        let upstream = renderer.charm.spec.upstream.as_ref();
        Ok(Self {
            app,
            takeover: Takeover {
                ownership: Ownership {
                    owner: &app.owner,
                    previous,
                    helm_release: of_chart
                        .or(upstream.and_then(|upstream| upstream.release.clone())),
                },
                is_asked_for: false,
                succeeds_applications: app.host.may_adopt(),
                waived: Default::default(),
                said: Default::default(),
            },
            neighbours: Neighbours::new(app),
            autoscalers: Autoscalers::new(&app.cluster),
            cleanup: JujuCleanup::new(app, policy),
            changed_definitions: Mutex::default(),
        })
    }

    /// Applies the target, reading it again and starting over if someone else writes it meanwhile.
    pub async fn apply(&self, target: &Target) -> Result<Written> {
        let body = body_of(target)?;
        let api = self.api_for(target).await?;
        let mut live = target.live.clone();
        let mut backoff = Backoff::from_millis(5, 500);
        let mut obstacle = Problem::raced("what was in the way of applying it has come back");
        for attempt in 0..=RETRIES {
            if attempt > 0 {
                backoff.sleep().await;
                live = api.get(&target.id.name).await?;
            }
            let mut is_our_creation = false;
            if let Some(live) = &live
                && target
                    .live_metadata()
                    .is_none_or(|judged| judged.uid != live.metadata.uid)
            {
                // The reply to our own creation may have been lost.
                is_our_creation = self.app.owner.has_marked(&live.metadata);
                if !is_our_creation && !target.declared.create_only {
                    Box::pin(self.check_trespass(target, &live.metadata, Past::default())).await?;
                }
            }
            match self.attempt(&api, target, body, live.take()).await {
                Ok(Some(written)) if is_our_creation => {
                    let outcome = Outcome::Created;
                    return Ok(Written { outcome, ..written });
                }
                Ok(Some(written)) => return Ok(written),
                Ok(None) => tracing::debug!("{}: repaired; applying it again", target.id),
                Err(problem) if problem.is_race() => obstacle = problem,
                Err(problem) => return Err(problem),
            }
        }
        Err(obstacle)
    }

    /// Fails if applying the target to `live`, which has this `past`, would take what is someone else's.
    pub async fn check_trespass(&self, target: &Target, live: &Metadata, past: Past) -> Result<()> {
        let checker = Checker {
            app: self.app,
            takeover: &self.takeover,
            neighbours: &self.neighbours,
            autoscalers: &self.autoscalers,
        };
        trespass::check(&checker, target, live, past).await
    }

    /// Applies the target once. `None` if it only repaired the object, which the next attempt can then apply.
    async fn attempt(
        &self,
        api: &Api,
        target: &Target,
        body: &Value,
        live: Option<Live>,
    ) -> Result<Option<Written>> {
        let confined = confine(self.app, body, live.as_ref())?;
        let mut written = match live {
            Some(live) if target.declared.create_only => {
                return self.protect(api, target, live).await.map(Some);
            }
            Some(live) => match self.update(api, target, &confined, live).await? {
                Some(written) => written,
                None => return Ok(None),
            },
            None => self.create(api, target, &confined).await?,
        };
        if written.live.metadata.is_deleting() {
            return Err(tracker::still_deleting(&written.live));
        }
        if target.id.is(AUTOSCALER) {
            self.autoscalers.forget().await;
        }
        if target.id.is(CRD) && written.outcome != Outcome::Created {
            let mut changed = self.changed_definitions.lock().await;
            changed.insert(target.id.name.clone(), Instant::now());
        }
        written.live = self.correct_marks(api, target, written.live).await?;
        self.app
            .cluster
            .remember(target.id.group_kind(), &written.live);
        Ok(Some(written))
    }

    async fn create(&self, api: &Api, target: &Target, body: &Value) -> Result<Written> {
        let mut adapted = self.adapt(api, target, body, None).await?;
        match self.send(api, target, &mut adapted.body).await? {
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
    ) -> Result<Option<Written>> {
        if live.metadata.is_deleting() {
            return Err(tracker::still_deleting(&live));
        }
        let owner = &self.app.owner;
        let whose_it_was = &self.takeover.ownership.of_object(&live.metadata);
        let was_ours = *whose_it_was == Whose::Ours;
        let version_before = live.metadata.resource_version.clone();
        let others = self.neighbours.of(&target.id, &live.metadata).await?;

        if !was_ours {
            self.takeover.advise(target, body, &live.metadata);
        }
        if let Some(entries) = self
            .takeover
            .inheritance(target, body, &live.metadata, &others)
        {
            let patch = fields::replacement(&live.metadata, &entries);
            tracing::debug!(
                "{}: inheriting the fields of its previous managers",
                target.id
            );
            live = api.merge(&target.id.name, &patch, &owner.manager).await?;
        }
        let mut adapted = self.adapt(api, target, body, Some(&live)).await?;
        let autoscaled = adapted.autoscaled;
        if autoscaled {
            autoscaler::hand_over(api, body, &live, &owner.manager).await?;
        }

        let repairer = self.repairer(api, target, &adapted.body, &others, whose_it_was);
        if let Some(remedy) = repairer.for_lingering_fields(&live).await? {
            return self.mend(&repairer, remedy, &live).await;
        }
        let reply = match self.send(api, target, &mut adapted.body).await? {
            Ok(reply) => reply,
            // A child that was deleted since the cache saw it.
            Err(refusal) if is_about_uid(&refusal) => return Err(Problem::raced(refusal)),
            Err(refusal) => {
                let repairer = self.repairer(api, target, &adapted.body, &others, whose_it_was);
                let remedy = repairer.for_refusal(refusal).await?;
                return self.mend(&repairer, remedy, &live).await;
            }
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
        Ok(Some(Written {
            live: reply.live,
            outcome,
            autoscaled,
        }))
    }

    /// What finds a way for `body` on an object that the applications `others` share.
    pub(super) fn repairer<'r>(
        &'r self,
        api: &'r Api,
        target: &'r Target,
        body: &'r Value,
        others: &'r [Owner],
        whose: &'r Whose,
    ) -> Repairer<'r> {
        Repairer {
            api,
            target,
            body,
            ownership: &self.takeover.ownership,
            others,
            whose,
            takes_over_all: self.takeover.is_asked_of(&target.id),
        }
    }

    /// Carries out a remedy. Only recreating the object applies it too; any other gives `None`.
    async fn mend(
        &self,
        repairer: &Repairer<'_>,
        remedy: Remedy,
        live: &Live,
    ) -> Result<Option<Written>> {
        let Repairer {
            api,
            target,
            others,
            ..
        } = *repairer;
        match remedy {
            Remedy::Replace(replacement) => replacement.write(api, target).await?,
            Remedy::Relabel(patch) => {
                tracing::warn!(
                    "{}: moving its managers to {}",
                    target.id,
                    target.declared.version
                );
                api.merge(&target.id.name, &patch, marks::REPAIR_MANAGER)
                    .await?;
            }
            Remedy::Recreate(why) => {
                // Boxed, or each apply would carry this rare path's state.
                Box::pin(recreate::make_way(
                    self.app, api, target, live, others, &why,
                ))
                .await?;
                let confined = confine(self.app, body_of(target)?, None)?;
                let created = self.create(api, target, &confined).await?;
                return Ok(Some(Written {
                    outcome: Outcome::Recreated,
                    ..created
                }));
            }
        }
        Ok(None)
    }

    /// Sends `body`; the inner result is the server's answer. On a disagreement we let go of our fields.
    async fn send(
        &self,
        api: &Api,
        target: &Target,
        body: &mut Cow<'_, Value>,
    ) -> Result<cluster::Result<ApplyReply>> {
        match self.sender(api, target).await.send(body).await? {
            Answer::Applied(reply) => Ok(Ok(*reply)),
            Answer::Refused(refusal) => Ok(Err(refusal)),
            Answer::Disagreed(problem) => {
                if let Some(live) = api.get(&target.id.name).await? {
                    sharing::release_fields(api, &live, &self.app.owner).await?;
                }
                Err(problem)
            }
        }
    }

    /// A sender whose applies of the target take effect.
    pub(super) async fn sender<'s>(&'s self, api: &'s Api, target: &'s Target) -> Sender<'s> {
        let definition = target.declared.definition_name(&target.id);
        let changed = self.changed_definitions.lock().await;
        Sender {
            owner: &self.app.owner,
            neighbours: &self.neighbours,
            definition_changed_at: changed.get(&definition).copied(),
            api,
            target,
            is_dry_run: false,
        }
    }

    /// Sets and removes the marks that an apply cannot.
    async fn correct_marks(&self, api: &Api, target: &Target, live: Live) -> Result<Live> {
        let live = self.cleanup.correct(api, Subject::of(target), live).await?;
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
            live = self.cleanup.correct(api, Subject::of(target), live).await?;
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
        let has_wrong_marks = !self.has_right_marks(target, live);
        if owner.has_marked(metadata) {
            has_wrong_marks || !body::has_flag(metadata, marks::KEEP)
        } else {
            has_wrong_marks && metadata.label(marks::JUJU_CREATED_BY) == Some(&owner.app)
        }
    }

    /// Whether Juju and the garbage collector would do with the object what they should.
    pub(super) fn has_right_marks(&self, target: &Target, live: &Live) -> bool {
        self.cleanup.is_right(Subject::of(target), &live.metadata)
    }

    /// Fits `body` to the live object, with the autoscalers that this run has read.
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

    /// The API at exactly the template's version. If that is not served, only a built-in kind blocks.
    pub(super) async fn api_for(&self, target: &Target) -> Result<Api> {
        let Target {
            id, declared, file, ..
        } = target;
        let discovery = self.app.cluster.discovery().await?;
        if let Some(resource) = discovery.exact(&id.group, &declared.version, &id.kind) {
            // A parent's status template sees its children whole.
            let view = if self.app.host.is_in_a_pass() {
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

fn is_about_uid(refusal: &cluster::Error) -> bool {
    refusal.message.contains("uid mismatch")
        || refusal
            .causes
            .iter()
            .any(|cause| cause.field == "metadata.uid")
}

/// Sets or clears the keep annotation outside an apply, for as long as an object is create-only.
async fn set_keep(api: &Api, live: &Live, value: Value) -> Result<Live> {
    let patch =
        json!({"metadata": {"uid": live.metadata.uid, "annotations": {marks::KEEP: value}}});
    Ok(api
        .merge(&live.metadata.name, &patch, marks::LABELS_MANAGER)
        .await?)
}
