//! Bringing a rotated value to the pods that read it, and telling when they all have it.

use crate::{
    cluster::kinds::{DAEMON_SET, DEPLOYMENT, STATEFUL_SET},
    engine::{
        inventory::Inventory,
        model::{Target, digest},
        report::Report,
    },
    json,
};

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
    for Target { id, live, .. } in targets {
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
            .map(|source| source.digest.as_bytes())
            .collect();
        let stamp = Some(digest(read.iter().copied()));
        if !read.is_empty() && entry.rotated != stamp {
            entry.rotated = stamp;
            entry.forget_source();
            has_news = true;
        }
    }
    has_news
}

/// Whether every workload that reads a Secret or holds a secret has finished its rollout. One that does
/// neither may ail for reasons of its own.
pub fn has_reached_the_pods(inventory: &Inventory, report: &Report) -> bool {
    let mut ailing = report.objects().filter(|object| object.problem.is_some());
    !ailing.any(|object| {
        inventory.objects.get(&object.id).is_some_and(|entry| {
            let holds_secrets = entry
                .applied
                .iter()
                .any(|applied| !applied.traces.is_empty());
            entry.rotated.is_some() || holds_secrets
        })
    })
}
