//! The cluster's own warnings about the objects that ail.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::engine::{Engine, ObjectId, Report, id::Tier};
use crate::{
    cluster::{Query, Resource, View},
    render::Redactor,
};

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// Such as `Pod/web-0`.
    pub object: String,
    pub reason: String,
    pub message: String,
}

impl Engine {
    /// Adds the warning events of each object with a problem, and of what it spawned. They only
    /// explain, so any that cannot be read are left out.
    pub(in crate::engine) async fn add_warnings(&self, report: &mut Report, redactor: &Redactor) {
        let ailing = report.objects().filter(|object| {
            object
                .problem
                .as_ref()
                .is_some_and(|problem| !problem.is_the_servers())
        });
        let ailing: Vec<_> = ailing.map(|object| &object.id).collect();
        // Events about cluster-scoped objects go to the default namespace.
        let home = |id: &ObjectId| id.namespace.clone().unwrap_or("default".into());
        let mut warnings = BTreeSet::new();
        for namespace in ailing.iter().map(|id| home(id)).collect::<BTreeSet<_>>() {
            let api = self
                .cluster
                .api(&Resource::well_known("", "Event", true), Some(&namespace))
                .view(View::Whole);
            for event in api
                .list(&Query::fields("type=Warning"))
                .await
                .unwrap_or_default()
            {
                let text =
                    |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
                let (kind, name) = (
                    text(&event["involvedObject"]["kind"]),
                    text(&event["involvedObject"]["name"]),
                );
                let neighbours = report
                    .objects()
                    .map(|object| &object.id)
                    .filter(|id| home(id) == namespace);
                // The pod `web-cache-0` belongs to `web-cache`, if there is one, rather than to `web`.
                let subject = neighbours
                    .filter(|id| may_concern(id, &kind, &name))
                    .max_by_key(|id| (id.name.len(), ailing.contains(id)));
                if subject.is_some_and(|id| ailing.contains(&id)) {
                    let message = redactor.redact(&text(&event["message"]));
                    warnings.insert(Warning {
                        object: format!("{kind}/{name}"),
                        reason: text(&event["reason"]),
                        message,
                    });
                }
            }
        }
        report.warnings = warnings.into_iter().collect();
    }
}

/// Whether the object of this kind and name is `id`, or is named as if `id` had spawned it.
fn may_concern(id: &ObjectId, kind: &str, name: &str) -> bool {
    let spawns = matches!(id.tier(), Tier::Workloads | Tier::CustomResources)
        && matches!(kind, "Pod" | "ReplicaSet");
    name.strip_prefix(&id.name).is_some_and(|rest| {
        if rest.is_empty() {
            id.kind == kind
        } else {
            spawns && rest.starts_with('-')
        }
    })
}
