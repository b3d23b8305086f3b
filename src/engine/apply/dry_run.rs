//! Trying an apply without its taking effect.

use std::fmt::Display;

use serde_json::Value;

use super::{Applier, applier::body_of, refusal::refusal_of};
use crate::{
    cluster::{
        self, ApplyOptions, Class, Live, View,
        kinds::{CRD, NAMESPACE},
    },
    engine::{
        guard::sharing,
        model::{Host, Problem, Result, Target, body, marks},
    },
};

/// What an apply would do.
pub struct DryRun {
    pub before: Option<Value>,
    pub after: Value,
    pub recreates: bool,
    /// Why the server could not try it, so that `after` is only the body.
    pub caveat: Option<String>,
}

impl DryRun {
    /// `due` is all that the run would apply.
    pub async fn of(applier: &Applier<'_>, target: &Target, due: &[&Target]) -> Result<Self> {
        let body = body_of(target)?;
        let api = match applier.api_for(target).await {
            Ok(api) => api.view(View::Whole),
            Err(problem) if problem.needs_a_person() || problem.is_the_servers() => {
                return Err(problem);
            }
            Err(_) => return Ok(Self::untried(None, body, "its kind is not served yet")),
        };
        let name = &target.id.name;
        let live = if target.live.is_some() {
            api.get(name).await?
        } else {
            None
        };
        let before = live.as_ref().map(Live::to_json);
        let adapted = applier.adapt(&api, target, body, live.as_ref()).await?;

        let options = ApplyOptions::by(&applier.app.owner.manager).dry_run();
        let mut answer = api.apply(name, &adapted.body, options).await;
        if let Err(conflict) = &answer
            && conflict.class == Class::FieldConflict
            && let Some(live) = &live
        {
            let others = applier.neighbours.of(&live.metadata).await?;
            if let Some(problem) = sharing::disagreement(conflict, &others) {
                return Err(problem);
            }
            answer = api.apply(name, &adapted.body, options.forced()).await;
        }
        let mut after = match answer {
            Ok(reply) => reply.live.to_json(),
            Err(refusal) => return Self::despite(refusal, target, before, due),
        };
        // A real apply hands `replicas` over first, so it does not fall back to 1.
        if adapted.autoscaled
            && let Some(before) = &before
        {
            after["spec"]["replicas"] = before["spec"]["replicas"].clone();
        }
        Ok(Self {
            before,
            after,
            recreates: false,
            caveat: None,
        })
    }

    /// Fails unless a real run would get past the refusal. In a dry run, what an earlier object would
    /// put in place is missing.
    fn despite(
        refusal: cluster::Error,
        target: &Target,
        before: Option<Value>,
        due: &[&Target],
    ) -> Result<Self> {
        let body = body_of(target)?;
        let may_recreate =
            body::declares_flag(body, marks::RECREATE) && !target.declared.holds_data;
        match refusal.class {
            Class::Immutable if may_recreate => Ok(Self {
                recreates: true,
                ..Self::untried(before, body, "it has to be recreated")
            }),
            Class::NoNamespace => Ok(Self::untried(
                before,
                body,
                "its namespace does not exist yet",
            )),
            Class::WebhookDown | Class::NotFound | Class::NotServed => {
                Ok(Self::untried(before, body, Problem::from(refusal)))
            }
            _ => {
                let Some(earlier) = due
                    .iter()
                    .find(|earlier| may_cure(earlier, target, &refusal))
                else {
                    return Err(refusal_of(target, refusal));
                };
                let why = format!("it needs {} to be applied first", earlier.id);
                Ok(Self::untried(before, body, why))
            }
        }
    }

    fn untried(before: Option<Value>, body: &Value, why: impl Display) -> Self {
        Self {
            before,
            after: body.clone(),
            recreates: false,
            caveat: Some(format!("the server has not checked it: {why}")),
        }
    }
}

/// Whether `earlier` is the target's CRD, or something missing that the refusal names.
fn may_cure(earlier: &Target, target: &Target, refusal: &cluster::Error) -> bool {
    if Target::order(earlier, target).is_ge() {
        return false;
    }
    let id = &earlier.id;
    match refusal.class {
        Class::Invalid => id.is(CRD) && id.name == target.declared.definition_name(&target.id),
        Class::Denied => {
            let message = refusal.message.to_lowercase();
            earlier.live.is_none()
                && message.contains(&id.kind.to_lowercase())
                && message.contains(&id.name)
        }
        _ => false,
    }
}

/// Finds out by a dry run whether another application disagrees about a shared object, and if so
/// lets go of our fields on it.
pub async fn check_agreement(applier: &Applier<'_>, target: &Target) -> Result<()> {
    let Some(live) = &target.live else {
        return Ok(());
    };
    let others = applier.neighbours.of(&live.metadata).await?;
    if others.is_empty() {
        return check_adoption(applier, target, live);
    }
    // A version that is not served yet is checked when its turn comes.
    let Ok(api) = applier.api_for(target).await else {
        return Ok(());
    };
    let owner = &applier.app.owner;
    let adapted = applier
        .adapt(&api, target, body_of(target)?, Some(live))
        .await?;
    let options = ApplyOptions::by(&owner.manager).dry_run();
    let conflict = match api.apply(&target.id.name, &adapted.body, options).await {
        Err(error) if error.class == Class::FieldConflict => error,
        Err(error) if matches!(error.class, Class::Unavailable | Class::Forbidden) => {
            return Err(error.into());
        }
        _ => return Ok(()),
    };
    let Some(problem) = sharing::disagreement(&conflict, &others) else {
        return Ok(());
    };
    sharing::release_fields(&api, live, owner).await?;
    Err(problem)
}

/// A component is switched on by an edit of its parent, so it takes over nothing that it would later
/// delete, unless its charm names the object's manager.
fn check_adoption(applier: &Applier, target: &Target, live: &Live) -> Result<()> {
    let Host::Component(label) = &applier.app.host else {
        return Ok(());
    };
    let metadata = &live.metadata;
    let is_ours =
        applier.app.owner.has_marked(metadata) || metadata.labels.contains_key(&label.key);
    let is_inherited = metadata
        .managed_fields
        .iter()
        .any(|entry| applier.takeover.previous.contains(&entry.manager));
    if is_ours || is_inherited || target.declared.keep || target.id.is(NAMESPACE) {
        return Ok(());
    }
    Err(Problem::blocked(
        "it exists and belongs to no component; delete it, or name its manager in `previous-managers`",
    ))
}
