//! Trying an apply without its taking effect.

use serde_json::Value;

use crate::cluster::{self, ApplyOptions, Class, Live, View};
use crate::engine::{
    Problem,
    applier::Applier,
    body,
    id::{CRD, NAMESPACE},
    planner::Target,
    problem::Result,
    refusal::refusal_of,
    sharing,
};

/// What an apply would do.
pub struct Rehearsal {
    pub before: Option<Value>,
    pub after: Value,
    pub recreates: bool,
    /// Why the server could not try it, so that `after` is only the body.
    pub caveat: Option<String>,
}

impl Applier<'_> {
    /// Finds out by a dry run whether another application disagrees about a shared object, and if so
    /// lets go of our fields on it.
    pub async fn check_agreement(&self, target: &Target) -> Result<()> {
        let Some(live) = &target.live else {
            return Ok(());
        };
        let others = self.neighbours.of(&live.metadata).await?;
        if others.is_empty() {
            return self.check_adoption(target, live);
        }
        // A version that is not served yet is checked when its turn comes.
        let Ok((api, body)) = self.prepare(target).await else {
            return Ok(());
        };
        let adapted = self.adapt(&api, target, body, Some(live)).await?;
        let options = ApplyOptions {
            manager: &self.engine.owner.manager,
            force: false,
            dry_run: true,
        };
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
        sharing::release_fields(&api, live, &self.engine.owner).await?;
        Err(problem)
    }

    /// A component is switched on by an edit of its parent, so it takes over nothing that it would later
    /// delete, unless its charm names the object's manager.
    fn check_adoption(&self, target: &Target, live: &Live) -> Result<()> {
        let Some((of_components, _)) = &self.engine.inventory_label else {
            return Ok(());
        };
        let is_ours = self.engine.owner.has_marked(&live.metadata)
            || live.metadata.labels.contains_key(of_components);
        let is_inherited = live
            .metadata
            .managed_fields
            .iter()
            .any(|entry| self.previous_managers.contains(&entry.manager));
        if is_ours || is_inherited || target.traits.keep || target.id.is(NAMESPACE) {
            Ok(())
        } else {
            Err(Problem::blocked(
                "it exists and belongs to no component; delete it, or name its manager in `previous-managers`",
            ))
        }
    }

    /// `due` is all that the run would apply.
    pub async fn rehearse(&self, target: &Target, due: &[&Target]) -> Result<Rehearsal> {
        self.try_rehearse(target, due)
            .await
            .map_err(|problem| problem.redacted(&self.redactor))
    }

    async fn try_rehearse(&self, target: &Target, due: &[&Target]) -> Result<Rehearsal> {
        let untried = |before, why: &dyn std::fmt::Display| {
            let caveat = Some(format!("the server has not checked it: {why}"));
            Ok(Rehearsal {
                before,
                after: target.body.clone().unwrap_or_default(),
                recreates: false,
                caveat,
            })
        };
        let (api, body) = match self.prepare(target).await {
            Ok((api, body)) => (api.view(View::Whole), body),
            Err(problem) if problem.needs_a_person() || problem.is_the_servers() => {
                return Err(problem);
            }
            Err(_) => return untried(None, &"its kind is not served yet"),
        };
        let live = if target.live.is_some() {
            api.get(&target.id.name).await?
        } else {
            None
        };
        let before = live.as_ref().map(|live| live.to_json());
        let adapted = self.adapt(&api, target, body, live.as_ref()).await?;
        let options = ApplyOptions {
            manager: &self.engine.owner.manager,
            force: false,
            dry_run: true,
        };
        let mut reply = api.apply(&target.id.name, &adapted.body, options).await;
        if let (Err(conflict), Some(live)) = (&reply, &live)
            && conflict.class == Class::FieldConflict
        {
            sharing::disagreement(conflict, &self.neighbours.of(&live.metadata).await?)
                .map_or(Ok(()), Err)?;
            reply = api
                .apply(
                    &target.id.name,
                    &adapted.body,
                    ApplyOptions {
                        force: true,
                        ..options
                    },
                )
                .await;
        }
        match reply {
            Ok((after, _)) => {
                let mut after = after.to_json();
                // A real apply hands `replicas` over first, so it does not fall back to 1.
                if let Some(before) = before.as_ref().filter(|_| adapted.autoscaled) {
                    after["spec"]["replicas"] = before["spec"]["replicas"].clone();
                }
                Ok(Rehearsal {
                    before,
                    after,
                    recreates: false,
                    caveat: None,
                })
            }
            Err(error)
                if error.class == Class::Immutable
                    && body::declares_flag(body, body::RECREATE)
                    && !target.traits.holds_data =>
            {
                untried(before, &"it has to be recreated").map(|rehearsal| Rehearsal {
                    recreates: true,
                    ..rehearsal
                })
            }
            // What an earlier object would put in place is missing in a dry run.
            Err(error) if error.class == Class::NoNamespace => {
                untried(before, &"its namespace does not exist yet")
            }
            Err(error)
                if matches!(
                    error.class,
                    Class::WebhookDown | Class::NotFound | Class::NotServed
                ) =>
            {
                untried(before, &Problem::from(error))
            }
            Err(error) => match due.iter().find(|earlier| may_cure(earlier, target, &error)) {
                Some(earlier) => untried(
                    before,
                    &format_args!("it needs {} to be applied first", earlier.id),
                ),
                None => Err(refusal_of(target, error)),
            },
        }
    }
}

/// Whether `earlier` is the target's CRD, or something missing that the refusal names.
fn may_cure(earlier: &Target, target: &Target, refusal: &cluster::Error) -> bool {
    let (id, message) = (&earlier.id, refusal.message.to_lowercase());
    let is_named = message.contains(&id.kind.to_lowercase()) && message.contains(&id.name);
    Target::order(earlier, target).is_lt()
        && match refusal.class {
            Class::Invalid => {
                id.is(CRD) && id.name == format!("{}.{}", target.traits.plural, target.id.group)
            }
            Class::Denied => earlier.live.is_none() && is_named,
            _ => false,
        }
}
