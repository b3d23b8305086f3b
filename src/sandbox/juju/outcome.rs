//! What an application has done to its model, as its users and its relations would see it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Model, Status, state::State};
use crate::{
    redact,
    sandbox::{ObjectRef, pebble::Daemon, tidy},
};

#[derive(Clone)]
pub(in crate::sandbox) struct Outcome {
    /// Objects, containers, relations and ports, by a name such as `Service/minio` or `Relation/ingress`.
    pub subjects: BTreeMap<String, Value>,
    /// The UID of each object.
    pub uids: BTreeMap<String, Value>,
    pub status: Status,
}

impl Model {
    /// The state of `app`, of every object that a hook has written, and of `more`.
    pub(in crate::sandbox) async fn outcome(
        &self,
        app: &str,
        more: impl Iterator<Item = &ObjectRef>,
    ) -> Result<Outcome> {
        let mut outcome = Outcome {
            subjects: self.state.with(|state| state.subjects_of(app))?,
            uids: BTreeMap::new(),
            status: self.unit_status(app, self.main_unit(app)?)?,
        };
        let changes = self.hooks_since(0).into_iter().flat_map(|run| run.changes);
        let mut objects: BTreeSet<_> = changes
            .map(|change| change.object)
            .chain(more.cloned())
            .collect();
        objects.extend([
            format!("Service/{app}").parse()?,
            format!("StatefulSet/{app}").parse()?,
        ]);
        for reference in objects
            .iter()
            .filter(|each| !matches!(&*each.kind, "Container" | "Event"))
        {
            // A request for a token or a review writes no object.
            let Ok(Some(object)) = self.cluster.get(reference).await else {
                continue;
            };
            if !object["type"]
                .as_str()
                .is_some_and(|kind| kind.starts_with("kubecharm/"))
            {
                outcome
                    .uids
                    .insert(reference.to_string(), object["metadata"]["uid"].clone());
                outcome
                    .subjects
                    .insert(reference.to_string(), tidy::object(object));
            }
        }
        self.learn_secrets().await;
        outcome.subjects.values().for_each(redact::learn_by_name);
        Ok(outcome)
    }

    /// Hides what Juju's secrets and the model's Secrets hold from now on. Returns whether it could read them.
    pub(super) async fn learn_secrets(&self) -> bool {
        for secret in self.state.with(|state| state.secrets.clone()) {
            redact::learn_values(&json!(secret.revisions));
        }
        redact::allow_name(self.name());
        for app in self
            .state
            .with(|state| Vec::from_iter(state.apps.keys().cloned()))
        {
            redact::allow_name(&app);
        }
        let Ok(secrets) = self.cluster.list("Secret", "").await else {
            return false;
        };
        for mut secret in secrets {
            if secret["type"] != "kubecharm/inventory" {
                secret["kind"] = "Secret".into();
                redact::learn_secret(&secret);
            }
        }
        true
    }
}

impl State {
    fn subjects_of(&mut self, app: &str) -> Result<BTreeMap<String, Value>> {
        let mut subjects = BTreeMap::new();
        for (position, (number, unit)) in self.app(app)?.units.iter().enumerate() {
            let of_unit = if position == 0 {
                String::new()
            } else {
                format!("/{number}")
            };
            subjects.insert(format!("Ports{of_unit}"), json!(unit.ports));
            for (name, pebble) in &unit.containers {
                subjects.insert(
                    format!("Container/{name}{of_unit}"),
                    pebble.daemon.with(container),
                );
            }
        }
        // What peers tell each other is the charm's own business.
        for (_, relation) in self.live_relations(app).filter(|(_, each)| !each.is_peer()) {
            let mut bags = json!({"app-data": {}, "unit-0": {}});
            for (owner, bag) in &relation.bags {
                let key = match owner.strip_prefix(app) {
                    Some("") => "app-data".to_owned(),
                    Some(number) if number.starts_with('/') => format!("unit-{}", &number[1..]),
                    _ => continue,
                };
                for (name, value) in tidy::bag(bag) {
                    let secret = self.secrets.iter().find(|secret| {
                        value
                            .as_str()
                            .is_some_and(|uri| uri.starts_with("secret:") && secret.has_uri(uri))
                    });
                    let content = secret.and_then(|secret| secret.revisions.last());
                    bags[&key][name] =
                        content.map_or(value, |content| json!({"secret": tidy::bag(content)}));
                }
            }
            let mut name = format!("Relation/{}", relation.endpoint);
            if subjects.contains_key(&name) {
                name += &format!("/{}", relation.remote_app);
            }
            subjects.insert(name, bags);
        }
        Ok(subjects)
    }
}

fn container(daemon: &mut Daemon) -> Value {
    daemon.catch_up();
    let mut container = tidy::plan(daemon.plan.clone());
    for service in daemon.services() {
        if let Some(planned) =
            container["services"].get_mut(service["name"].as_str().unwrap_or_default())
        {
            planned["state"] = service["current"].clone();
        }
    }
    for (path, file) in daemon.files.all() {
        container["files"][path.replace("//", "/")] = tidy::file(path, &file.content, &file.info);
    }
    container
}
