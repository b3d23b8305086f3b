//! The cluster's own warnings about the objects that ail.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Engine, ObjectId, Report};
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
    pub(super) async fn add_warnings(&self, report: &mut Report, redactor: &Redactor) {
        let ailing =
            report.objects().filter(|object| object.problem.as_ref().is_some_and(|problem| !problem.is_the_servers()));
        let ailing: Vec<_> = ailing.map(|object| &object.id).collect();
        // Events about cluster-scoped objects go to the default namespace.
        let home = |id: &ObjectId| id.namespace.clone().unwrap_or("default".into());
        let mut warnings = BTreeSet::new();
        for namespace in ailing.iter().map(|id| home(id)).collect::<BTreeSet<_>>() {
            let api = self.cluster.api(&Resource::well_known("", "Event", true), Some(&namespace)).view(View::Whole);
            for event in api.list(&Query::fields("type=Warning")).await.unwrap_or_default() {
                let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
                let (kind, name) = (text(&event["involvedObject"]["kind"]), text(&event["involvedObject"]["name"]));
                let is_spawned_by = |id: &ObjectId| {
                    matches!(&*kind, "Pod" | "ReplicaSet") && name.starts_with(&format!("{}-", id.name))
                };
                if ailing
                    .iter()
                    .any(|id| home(id) == namespace && ((id.kind == kind && id.name == name) || is_spawned_by(id)))
                {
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
