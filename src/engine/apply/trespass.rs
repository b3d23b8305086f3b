//! Refusing an apply that would take what is someone else's: an object that another application claims,
//! a value that a stranger set, a claim that a stranger mounted, or a field of users' instances.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    adapt::adapt,
    adoption::Takeover,
    autoscaler::Autoscalers,
    merge::{Extra, Merged},
    pruning,
};
use crate::{
    cluster::{
        Live, Metadata, View,
        kinds::{CRD, NAMESPACE},
    },
    engine::{
        guard::sharing::Neighbours,
        model::{
            Application, Host, Past, Problem, Result, Target, Whose, body::items, body_of,
            ownership,
        },
        observe::reads,
    },
    pod_template,
};

/// What the checks of one run share with its applies.
pub struct Checker<'a> {
    pub app: &'a Application,
    pub takeover: &'a Takeover<'a>,
    pub neighbours: &'a Neighbours<'a>,
    pub autoscalers: &'a Autoscalers<'a>,
}

/// Fails if applying the target to the object `live` would take anything of someone else's. It only reads.
pub async fn check(
    checker: &Checker<'_>,
    target: &Target,
    live: &Metadata,
    past: Past,
) -> Result<()> {
    // A parent has a stricter rule of its own.
    if !checker.app.host.may_adopt() {
        return Ok(());
    }
    let Some(trespass) = find(checker, target, live, past).await? else {
        return Ok(());
    };
    if checker.takeover.is_asked_for {
        checker.takeover.waive(&target.id);
        return Ok(());
    }
    let remedy = match checker.app.host {
        Host::Juju(_) => "to take it over, run the action `reconcile adopt=true`",
        Host::Standalone => "to take it over, run `up --adopt`",
        _ => "delete it, or name its manager in `previous-managers`",
    };
    Err(Problem::blocked(format!("{trespass}; {remedy}")))
}

async fn find(
    checker: &Checker<'_>,
    target: &Target,
    live: &Metadata,
    past: Past,
) -> Result<Option<String>> {
    let id = &target.id;
    let whose = checker.takeover.ownership.of_object(live);
    let is_shared = !checker.neighbours.of(id, live).await?.is_empty();
    if let Whose::Claimed(claimant) = &whose
        && !is_shared
    {
        return Ok(Some(format!("it belongs to {claimant}")));
    }
    if whose == Whose::Unclaimed && !is_shared && is_foreign_to_a_component(checker, target, live) {
        return Ok(Some("it exists and belongs to no component".into()));
    }
    if id.is(CRD) {
        return pruning::hidden_by(checker.app, &id.name, body_of(target)?).await;
    }
    let ownership = &checker.takeover.ownership;
    let is_inherited = whose == Whose::Ours || is_shared;
    let is_predecessors = whose == Whose::Predecessor;
    // A conflict on a field of our own is drift, which is forced.
    let may_hold_others_data = is_predecessors || !past.created || past.has_added_keys;
    if ownership::is_data(id) && may_hold_others_data && !past.had_this_content {
        if is_predecessors || past.created {
            return overwritten_data(checker, target, |manager| {
                manager.is_some_and(|manager| ownership.is_a_strange_person(manager))
            })
            .await;
        }
        return overwritten_data(checker, target, |manager| {
            manager.is_none_or(|manager| {
                ownership.is_stranger(manager)
                    || (!is_inherited && ownership.owner.is_other_manager(manager))
            })
        })
        .await;
    }
    let mounter = live.managed_fields.iter().find(|entry| {
        let fields = entry.fields_v1.as_ref().map_or("", |fields| fields.get());
        ownership.is_stranger_on(&whose, &entry.manager) && fields.contains("\"f:claimName\"")
    });
    match mounter {
        Some(entry) => unmounted_claim(checker, target, &entry.manager).await,
        None => Ok(None),
    }
}

/// A component is switched on by an edit of its parent, so it takes over nothing that it would later delete.
fn is_foreign_to_a_component(checker: &Checker, target: &Target, live: &Metadata) -> bool {
    let Host::Component(label) = &checker.app.host else {
        return false;
    };
    !(live.labels.contains_key(&label.key)
        || checker.takeover.is_pending(target, live)
        || target.declared.keep
        || target.id.is(NAMESPACE))
}

/// The first value that the apply would replace, and whose manager `is_stranger`. That is asked of `None` for an
/// object without a record of its managers, where no value can be taken for a default.
async fn overwritten_data(
    checker: &Checker<'_>,
    target: &Target,
    is_stranger: impl Fn(Option<&str>) -> bool,
) -> Result<Option<String>> {
    let Some((live, merged)) = merge(checker, target).await? else {
        return Ok(None);
    };
    let is_data = |value: &&Extra| !value.pointer.starts_with("/metadata");
    for value in merged.overwritten.iter().filter(is_data) {
        if value
            .managers
            .iter()
            .any(|manager| is_stranger(Some(manager)))
        {
            return Ok(Some(format!("it would lose {}", value.describe())));
        }
        if live.metadata.managed_fields.is_empty() && is_stranger(None) {
            return Ok(Some(format!("it would lose {}", value.path())));
        }
    }
    Ok(None)
}

/// A claim that the object's pods would no longer mount, although no template of ours has let go of it.
async fn unmounted_claim(
    checker: &Checker<'_>,
    target: &Target,
    manager: &str,
) -> Result<Option<String>> {
    let Some((live, merged)) = merge(checker, target).await? else {
        return Ok(None);
    };
    let manager_of_ours = &checker.app.owner.manager;
    let strangers = Merged::new(&live, &Value::Object(Default::default()), manager_of_ours).object;
    let mut lost = mounted_claims(&live.to_json());
    lost.retain(|claim| claims_among_volumes(&strangers).any(|(_, each)| each == claim));
    let lost = lost
        .difference(&mounted_claims(&merged.object))
        .next()
        .cloned();
    Ok(lost.map(|claim| format!("its pods would lose the claim {claim} (set by {manager})")))
}

/// The name of each volume that is a claim, and the claim's.
fn claims_among_volumes(object: &Value) -> impl Iterator<Item = (&Value, &str)> {
    let pods = pod_template::candidates(object).into_iter();
    let volumes = pods.flat_map(|pod| items(&pod["spec"]["volumes"]));
    volumes.filter_map(|volume| {
        let claim = volume["persistentVolumeClaim"]["claimName"].as_str()?;
        Some((&volume["name"], claim))
    })
}

fn mounted_claims(object: &Value) -> BTreeSet<String> {
    let pods = pod_template::candidates(object).into_iter();
    let containers = pods.flat_map(|pod| items(&pod["spec"]["containers"]));
    let mounts: Vec<_> = containers
        .flat_map(|container| items(&container["volumeMounts"]))
        .collect();
    claims_among_volumes(object)
        .filter(|(volume, _)| mounts.iter().any(|mount| mount["name"] == **volume))
        .map(|(_, claim)| claim.to_owned())
        .collect()
}

/// The whole live object, and what the apply would make of it. `None` if it has gone.
async fn merge(checker: &Checker<'_>, target: &Target) -> Result<Option<(Live, Merged)>> {
    let cluster = &checker.app.cluster;
    let discovery = cluster.discovery().await?;
    let Some(api) = reads::api_for(cluster, &discovery, &target.id, &target.declared.version)
    else {
        return Ok(None);
    };
    let api = api.view(View::Whole);
    let Some(live) = api.get(&target.id.name).await? else {
        return Ok(None);
    };
    let manager = &checker.app.owner.manager;
    let adapted = adapt(
        &api,
        checker.autoscalers,
        manager,
        target,
        body_of(target)?,
        Some(&live),
    )
    .await?;
    let merged = Merged::new(&live, &adapted.body, manager);
    Ok(Some((live, merged)))
}
