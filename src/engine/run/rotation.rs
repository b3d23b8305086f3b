//! Bringing a rotated value to the pods that read it, and telling when they all have it.

use crate::{
    cluster::kinds::{DAEMON_SET, DEPLOYMENT, STATEFUL_SET},
    engine::{
        inventory::Inventory,
        model::{ObjectId, Problem, Target, digest},
        observe::health,
        report::Report,
    },
    json,
};

/// Ends the stamp of a workload that rolls before a later step changes its Secret, and so has to roll again.
const EARLY: &str = "-early";

/// Gives a new stamp to each workload whose pods name a Secret or ConfigMap that is about to change, as they
/// read it only when they start. Returns whether any got one, and so has to be planned again.
pub fn note_readers(inventory: &mut Inventory, targets: &[Target]) -> bool {
    let changing: Vec<_> = targets
        .iter()
        .filter(|target| target.id.has_keys())
        .filter(|target| {
            target.live.is_some() && target.awaits_content() && !target.past.had_this_content
        })
        .collect();
    let mut has_news = false;
    for Target {
        id, live, declared, ..
    } in targets
    {
        let (DEPLOYMENT | STATEFUL_SET | DAEMON_SET, Some(live), Some(entry)) =
            (id.group_kind(), live, inventory.objects.get_mut(id))
        else {
            continue;
        };
        let names = json::strings(&live["spec"]["template"]["spec"]);
        let read: Vec<_> = changing
            .iter()
            .filter(|source| {
                source.id.namespace == id.namespace && names.contains(&&*source.id.name)
            })
            .collect();
        let mut stamp = digest(read.iter().map(|source| source.digest.as_bytes()));
        if read
            .iter()
            .any(|source| source.declared.position > declared.position)
        {
            stamp += EARLY;
        }
        let stamp = match &entry.rotated {
            Some(old) if read.is_empty() => Some(old.trim_end_matches(EARLY).to_owned()),
            _ => (!read.is_empty()).then_some(stamp),
        };
        if entry.rotated != stamp {
            entry.rotated = stamp;
            entry.forget_source();
            has_news = true;
        }
    }
    has_news
}

/// Whether a workload has rolled before its Secret changed.
pub fn has_early_readers(inventory: &Inventory, targets: &[Target]) -> bool {
    let mut stamps = targets
        .iter()
        .filter_map(|target| inventory.objects.get(&target.id)?.rotated.as_ref());
    stamps.any(|stamp| stamp.ends_with(EARLY))
}

/// Whether everything that may hold a generated value is applied, and has finished its rollout. An object that
/// neither holds nor reads a secret may ail for reasons of its own.
pub fn has_reached_the_objects(inventory: &Inventory, report: &Report) -> bool {
    let mut ailing = report
        .objects()
        .filter(|object| object.problem.is_some() || object.outcome.is_unapplied());
    !ailing.any(|object| may_serve(inventory, &object.id))
}

/// What a rotation still waits for, if a healthy workload leaves it to the user to replace its pods.
pub fn awaited_pods(inventory: &Inventory, targets: &[Target]) -> Option<Problem> {
    let lagging = targets
        .iter()
        .find(|target| health::has_outdated_pods(target) && may_serve(inventory, &target.id))?;
    Some(Problem::pending(format!(
        "clients get the rotated value once the outdated pods of {} are replaced",
        lagging.id
    )))
}

/// Whether a generated value may reach its server through this object, or this container.
fn may_serve(inventory: &Inventory, id: &ObjectId) -> bool {
    let Some(entry) = inventory.objects.get(id) else {
        return true;
    };
    let holds_secrets = entry
        .applied
        .iter()
        .any(|applied| !applied.traces.is_empty());
    let is_new_workload = entry.applied.is_none() && id.makes_pods();
    entry.rotated.is_some() || holds_secrets || is_new_workload || id.has_keys()
}
