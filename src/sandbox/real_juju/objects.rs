//! What the hooks wrote to the cluster.
//!
//! They do not go through our proxy, so the applications' objects are compared before and after each
//! step. A write that changes nothing is therefore not seen.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::{RealModel, creation_time};
use crate::{
    engine::Owner,
    json,
    sandbox::{Change, HookRun, ObjectRef, Verb, proxy::RequestTarget},
    text,
};

const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) type Objects = BTreeMap<ObjectRef, Seen>;

pub(super) struct Seen {
    uid: Value,
    /// The entries of `managedFields` that are kubecharm's. Each has the time of its last change.
    writes: Vec<Value>,
}

impl RealModel {
    /// Takes a snapshot of the objects that kubecharm has written for the deployed applications. Also notes
    /// each one outside the namespace that is younger than the model, so that it goes at the end.
    pub(super) async fn look_at_objects(&self) -> Result<Objects> {
        let (apps, born) = self
            .state
            .with(|state| (Vec::from_iter(state.charms.keys().cloned()), state.born));
        let mut objects = Objects::new();
        for app in apps {
            let label = Owner::new(&self.name, &app).label;
            let mut found = self.cluster.everywhere(&label).await?;
            found.extend(
                self.cluster
                    .own_secrets(&format!("kubecharm.{app}"))
                    .await?,
            );
            for each in found {
                let metadata = &each.object["metadata"];
                let is_ours =
                    |entry: &&Value| text::of_value(&entry["manager"]).starts_with("kubecharm");
                let writes: Vec<_> = json::parts(&metadata["managedFields"])
                    .filter(is_ours)
                    .cloned()
                    .collect();
                // Kubernetes copies a Service's labels to its endpoints.
                if writes.is_empty() {
                    continue;
                }
                let namespace = metadata["namespace"]
                    .as_str()
                    .filter(|name| *name != self.name);
                let is_inside = metadata["namespace"] == self.name;
                if !is_inside && born.is_some() && creation_time(&each.object) >= born {
                    self.note_as_made(&each.group, &each.plural, &each.object, &each.path);
                }
                let object = ObjectRef {
                    kind: each.kind,
                    group: Some(each.group),
                    namespace: namespace.map(str::to_owned),
                    name: text::of_value(&metadata["name"]),
                };
                objects.insert(
                    object,
                    Seen {
                        uid: metadata["uid"].clone(),
                        writes,
                    },
                );
            }
        }
        Ok(objects)
    }

    /// Compares the applications' objects with an earlier snapshot, and returns what happened to each.
    pub(super) async fn changes_since(&self, mut before: Objects) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (object, now) in self.look_at_objects().await? {
            let verb = match before.remove(&object) {
                None => Verb::Created,
                Some(then) if then.uid != now.uid => Verb::Recreated,
                Some(then) if then.writes != now.writes => Verb::Changed,
                Some(_) => continue,
            };
            changes.push(Change { verb, object });
        }
        for object in before.into_keys() {
            // One that was released has only lost its label.
            let is_there = self.cluster.get(&object).await?.is_some();
            let verb = if is_there {
                Verb::Changed
            } else {
                Verb::Deleted
            };
            changes.push(Change { verb, object });
        }
        Ok(changes)
    }

    /// Notes the roles and bindings that Juju has made for the model. It can leave those behind.
    pub(super) async fn note_jujus_roles(&self) -> Result<()> {
        let born = self.state.with(|state| state.born);
        let bindings = self
            .cluster
            .list("ClusterRoleBinding", "app.kubernetes.io/managed-by=juju");
        for binding in bindings.await? {
            let name = text::of_value(&binding["metadata"]["name"]);
            let is_models = binding["subjects"][0]["namespace"] == self.name
                && binding["roleRef"]["name"] == name;
            for plural in ["clusterroles", "clusterrolebindings"]
                .into_iter()
                .filter(|_| is_models)
            {
                let path = format!("/apis/{RBAC}/v1/{plural}/{name}");
                if let Some(object) = self.cluster.read(&path).await?
                    && born.is_some()
                    && creation_time(&object) >= born
                {
                    self.note_as_made(RBAC, plural, &object, &path);
                }
            }
        }
        Ok(())
    }

    /// Lists an object in the fence as the scenario's, so that steps may change it and it goes at the end.
    pub(super) fn note_as_made(&self, group: &str, plural: &str, object: &Value, path: &str) {
        let metadata = &object["metadata"];
        let target = RequestTarget {
            group: group.into(),
            plural: plural.into(),
            namespace: metadata["namespace"].as_str().map(str::to_owned),
            name: text::of_value(&metadata["name"]),
        };
        if let Some(fence) = self.cluster.fence() {
            // Kubernetes may create an aggregated role again, just after it has been deleted.
            let uid = (plural != "clusterroles").then(|| text::of_value(&metadata["uid"]));
            fence.note_as_made(target, path, uid);
        }
    }
}

/// The containers that these hooks logged as updated. Pebble keeps no record of a file that was pushed.
pub(super) fn containers_written(hooks: &[HookRun]) -> Vec<Change> {
    let mut changes = Vec::<Change>::new();
    let log: String = hooks.iter().map(HookRun::debug_log).collect();
    for rest in log.split("updated Container/").skip(1) {
        let object = ObjectRef {
            kind: "Container".into(),
            group: None,
            namespace: None,
            name: rest.split([':', '\n']).next().unwrap_or_default().into(),
        };
        if changes.iter().all(|change| change.object != object) {
            changes.push(Change {
                verb: Verb::Changed,
                object,
            });
        }
    }
    changes
}
