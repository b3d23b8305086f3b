//! Trying an apply without its taking effect. The only write gives up our fields of an object
//! on which another application disagrees.

use std::fmt::Display;

use serde_json::Value;

use super::{
    Applier,
    merge::Merged,
    refusal::refusal_of,
    repair::{Remedy, Repairer},
    send::{Answer, Sender},
};
use crate::{
    cluster::{self, Class, Live, View, kinds::CRD},
    engine::{
        guard::sharing,
        model::{Problem, Result, Target, Whose, body, body_of, marks},
    },
};

/// What an apply would do.
pub struct DryRun {
    pub before: Option<Value>,
    pub after: Value,
    pub recreates: bool,
    /// Why the server could not try it, so that `after` is only the body; or what has to be removed.
    pub caveat: Option<String>,
}

impl DryRun {
    /// Asks the server what applying the target would do. `due` is all that the run would apply.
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
        let mut adapted = applier.adapt(&api, target, body, live.as_ref()).await?;
        let sender = Sender {
            is_dry_run: true,
            ..applier.sender(&api, target).await
        };
        let answer = sender.send(&mut adapted.body).await?;
        let others = match &live {
            Some(live) => applier.neighbours.of(&target.id, &live.metadata).await?,
            None => Vec::new(),
        };
        let ownership = &applier.takeover.ownership;
        let whose = live
            .as_ref()
            .map_or(Whose::Ours, |live| ownership.of_object(&live.metadata));
        let repairer = applier.repairer(&api, target, &adapted.body, &others, &whose);
        let mut after = match (answer, &live) {
            (Answer::Disagreed(problem), _) => return Err(problem),
            (Answer::Applied(reply), None) => reply.live.to_json(),
            (Answer::Applied(reply), Some(live)) => {
                match repairer.for_lingering_fields(live).await? {
                    Some(remedy) => return Self::through(remedy, target, before),
                    None => match after_takeover(applier, &repairer, live).await {
                        Some(result) => result.to_json(),
                        None => reply.live.to_json(),
                    },
                }
            }
            (Answer::Refused(refusal), _) => {
                if let Some(why) = excuse(&refusal, target, due) {
                    return Ok(Self::untried(before, body, why));
                }
                if live.is_none() {
                    return Err(refusal_of(target, refusal));
                }
                return Self::through(repairer.for_refusal(refusal).await?, target, before);
            }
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

    /// What a remedy would come to.
    fn through(remedy: Remedy, target: &Target, before: Option<Value>) -> Result<Self> {
        let body = body_of(target)?;
        let may_recreate =
            body::declares_flag(body, marks::RECREATE) && !target.declared.holds_data;
        match remedy {
            Remedy::Replace(replacement) => Ok(Self {
                before,
                after: replacement.result.to_json(),
                recreates: false,
                caveat: replacement.removals(),
            }),
            Remedy::Relabel(_) => Ok(Self::untried(
                before,
                body,
                "its fields were set through another version",
            )),
            Remedy::Recreate(_) if may_recreate => Ok(Self {
                recreates: true,
                ..Self::untried(before, body, "it has to be recreated")
            }),
            Remedy::Recreate(why) => Err(Problem::blocked(why)),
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

/// What the apply gives once we have inherited a predecessor's fields, if there are any. The server
/// cannot try one write on top of another, so the merge is worked out here.
async fn after_takeover(
    applier: &Applier<'_>,
    repairer: &Repairer<'_>,
    live: &Live,
) -> Option<Live> {
    let Repairer {
        api,
        target,
        body,
        others,
        ..
    } = *repairer;
    let owner = &applier.app.owner;
    if !owner.has_marked(&live.metadata) {
        applier.takeover.advise(target, body, &live.metadata);
    }
    let mut inherited = live.clone();
    inherited.metadata.managed_fields =
        applier
            .takeover
            .inheritance(target, body, &live.metadata, others)?;
    let merged = Merged::new(&inherited, body, &owner.manager).object;
    let tried = api.try_replacing(&target.id.name, &merged, &owner.manager);
    tried.await.ok()
}

/// Why a real run would get past the refusal, if it would. In a dry run, what an earlier object would
/// put in place is missing.
fn excuse(refusal: &cluster::Error, target: &Target, due: &[&Target]) -> Option<String> {
    match refusal.class {
        Class::NoNamespace => Some("its namespace does not exist yet".into()),
        Class::WebhookDown | Class::NotFound | Class::NotServed => {
            Some(Problem::from(refusal.clone()).message)
        }
        _ => {
            let earlier = due
                .iter()
                .find(|earlier| may_cure(earlier, target, refusal));
            let cure =
                earlier.map(|earlier| format!("it needs {} to be applied first", earlier.id));
            cure.or((refusal.class == Class::NoAccount).then(|| refusal.message.clone()))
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
        Class::Denied | Class::NoAccount => {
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
    let others = applier.neighbours.of(&target.id, &live.metadata).await?;
    if others.is_empty() {
        return Ok(());
    }
    // A version that is not served yet is checked when its turn comes.
    let Ok(api) = applier.api_for(target).await else {
        return Ok(());
    };
    let mut adapted = applier
        .adapt(&api, target, body_of(target)?, Some(live))
        .await?;
    let sender = Sender {
        is_dry_run: true,
        ..applier.sender(&api, target).await
    };
    match sender.send(&mut adapted.body).await? {
        Answer::Disagreed(problem) => {
            sharing::release_fields(&api, live, &applier.app.owner).await?;
            Err(problem)
        }
        Answer::Refused(error) if matches!(error.class, Class::Unavailable | Class::Forbidden) => {
            Err(error.into())
        }
        _ => Ok(()),
    }
}
