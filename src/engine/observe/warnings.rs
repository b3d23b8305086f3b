//! The cluster's own warnings about the objects that ail.

use std::collections::{BTreeSet, HashSet};

use crate::{
    cluster::{Cluster, Query, View, kinds::EVENT},
    engine::{
        model::{ObjectId, Tier},
        report::{Report, Warning},
    },
};

/// The warning events of each object with a problem, and of what it spawned. They only explain, so
/// any that cannot be read are left out.
pub async fn explaining(cluster: &Cluster, report: &Report) -> Vec<Warning> {
    let mut ailing = HashSet::new();
    for object in report.objects() {
        if object
            .problem
            .as_ref()
            .is_some_and(|problem| !problem.is_the_servers())
        {
            ailing.insert(&object.id);
        }
    }
    let namespaces: BTreeSet<_> = ailing.iter().map(|id| home_of(id)).collect();

    let mut warnings = BTreeSet::new();
    for namespace in namespaces {
        let events = cluster.api_of(EVENT, Some(namespace)).view(View::Whole);
        for event in events
            .list(&Query::fields("type=Warning"))
            .await
            .unwrap_or_default()
        {
            let kind = event["involvedObject"]["kind"].as_str().unwrap_or_default();
            let name = event["involvedObject"]["name"].as_str().unwrap_or_default();
            // The pod `web-cache-0` belongs to `web-cache`, if there is one, rather than to `web`.
            let subject = report
                .objects()
                .map(|object| &object.id)
                .filter(|id| home_of(id) == namespace && may_concern(id, kind, name))
                .max_by_key(|id| (id.name.len(), ailing.contains(id)));
            if subject.is_some_and(|id| ailing.contains(id)) {
                warnings.insert(Warning {
                    object: format!("{kind}/{name}"),
                    reason: event["reason"].as_str().unwrap_or_default().to_owned(),
                    message: event["message"].as_str().unwrap_or_default().to_owned(),
                });
            }
        }
    }
    warnings.into_iter().collect()
}

/// Events about cluster-scoped objects go to the default namespace.
fn home_of(id: &ObjectId) -> &str {
    id.namespace.as_deref().unwrap_or("default")
}

/// Whether the object of this kind and name is `id`, or is named as if `id` had spawned it.
fn may_concern(id: &ObjectId, kind: &str, name: &str) -> bool {
    let Some(rest) = name.strip_prefix(&id.name) else {
        return false;
    };
    if rest.is_empty() {
        return id.kind == kind;
    }
    let spawns_pods = matches!(id.tier(), Tier::Workloads | Tier::CustomResources);
    spawns_pods && matches!(kind, "Pod" | "ReplicaSet") && rest.starts_with('-')
}
