//! The other parties that a scenario scripts: related applications and user secrets.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{
    Model,
    state::{Bag, Event, Relation, State, Task, UserSecret},
};

/// A related application, and changes to what it publishes. An empty value deletes its key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Remote {
    /// Our side's.
    pub endpoint: String,
    /// Its name. Needed only to tell apart several on one endpoint.
    pub remote: Option<String>,
    #[serde(default)]
    pub app_data: Bag,
    /// One bag for each of its units. A longer or shorter list than before scales it.
    pub units: Option<Vec<Bag>>,
}

/// A new relation with a scripted application.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(in crate::sandbox) struct Integration {
    endpoint: String,
    remote: Option<String>,
    /// The other side's name for its own endpoint.
    remote_endpoint: Option<String>,
    offer: Option<Offer>,
    #[serde(default)]
    app_data: Bag,
    units: Option<Vec<Bag>>,
}

/// Whose offer a relation between two models goes through.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Offer {
    Ours,
    Theirs,
}

impl Model {
    pub async fn integrate(&self, app: &str, remote: &Remote) -> Result<()> {
        let Remote {
            endpoint,
            remote,
            app_data,
            units,
        } = remote.clone();
        let integration = Integration {
            endpoint,
            remote,
            app_data,
            units,
            ..Integration::default()
        };
        self.integrate_with(app, &integration).await
    }

    pub(in crate::sandbox) async fn integrate_with(
        &self,
        app: &str,
        remote: &Integration,
    ) -> Result<()> {
        self.state.with(|state| {
            let endpoint = &remote.endpoint;
            let charm = state.app(app)?.charm.clone();
            let name = remote.remote.as_deref().unwrap_or("remote");
            let role = charm.endpoint(endpoint).map(|(role, _)| role);
            ensure!(
                role.is_some_and(|role| role != "peers"),
                "{app} has no endpoint {endpoint:?}"
            );
            ensure!(name != app, "cannot relate {app} to itself");
            let exists = state.find_relation(app, endpoint, Some(name)).is_ok();
            ensure!(!exists, "{app}:{endpoint} is already related to {name}");
            let related = state
                .live_relations(app)
                .filter(|(_, r)| r.endpoint == *endpoint)
                .count();
            let has_room = charm
                .relation_limit(endpoint)
                .is_none_or(|max| (related as u64) < max);
            ensure!(
                has_room,
                "{app}:{endpoint} is at its limit of {related} relations"
            );

            let id = state.relations.len();
            let mut relation = Relation {
                app: app.into(),
                endpoint: endpoint.clone(),
                remote_app: name.into(),
                remote_endpoint: remote.remote_endpoint.clone(),
                offer: remote.offer,
                ..Relation::default()
            };
            let mut tasks = vec![Task::Run(relation.event(id, "created", None))];
            let units = remote.units.clone().unwrap_or_else(|| vec![Bag::new()]);
            tasks.extend(relation.publish(id, &remote.app_data, Some(&units)));
            state.relations.push(relation);
            state
                .app(app)
                .map(|application| application.broadcast(&tasks))
        })?;
        self.settle(app).await
    }

    pub async fn set_remote_data(&self, app: &str, remote: &Remote) -> Result<()> {
        self.state.with(|state| {
            let id = state.find_relation(app, &remote.endpoint, remote.remote.as_deref())?;
            let tasks = state.relations[id].publish(id, &remote.app_data, remote.units.as_deref());
            state
                .app(app)
                .map(|application| application.broadcast(&tasks))
        })?;
        self.settle(app).await
    }

    pub async fn remove_relation(
        &self,
        app: &str,
        endpoint: &str,
        remote: Option<&str>,
    ) -> Result<()> {
        self.state.with(|state| {
            let id = state.find_relation(app, endpoint, remote)?;
            let relation = &mut state.relations[id];
            ensure!(!relation.is_peer(), "cannot remove a peer relation");
            relation.dying = true;
            let tasks = relation.leaving(id, None, true);
            state
                .app(app)
                .map(|application| application.broadcast(&tasks))
        })?;
        self.settle(app).await
    }

    /// A relation's bags, by the name of the application or unit that writes each.
    pub fn relation_data(
        &self,
        app: &str,
        endpoint: &str,
        remote: Option<&str>,
    ) -> Result<BTreeMap<String, Bag>> {
        self.state.with(|state| {
            Ok(state.relations[state.find_relation(app, endpoint, remote)?]
                .bags
                .clone())
        })
    }

    /// Adds a user secret or a new revision of one, and grants it to `app` or revokes it.
    pub async fn set_secret(
        &self,
        app: &str,
        name: &str,
        content: &Bag,
        grant: bool,
    ) -> Result<()> {
        let readers = self.state.with(|state| {
            let position = state.secrets.iter().position(|secret| secret.name == name);
            let index = position.unwrap_or(state.secrets.len());
            if position.is_none() {
                ensure!(!content.is_empty(), "secret {name:?} needs content");
                state.secrets.push(UserSecret {
                    name: name.into(),
                    uri: format!("secret:sandbox{index:012}0"),
                    revisions: Vec::new(),
                    granted_to: Default::default(),
                });
            }
            let secret = &mut state.secrets[index];
            secret.granted_to.retain(|granted| granted != app);
            secret.granted_to.extend(grant.then(|| app.to_owned()));
            if content.is_empty() || secret.revisions.last() == Some(content) {
                return Ok(Vec::new());
            }
            secret.revisions.push(content.clone());

            let uri = Some(secret.uri.clone());
            let changed = Event {
                name: "secret-changed".into(),
                secret: uri,
                ..Event::default()
            };
            let mut readers = Vec::new();
            for application in state.apps.values_mut() {
                let name = application.name.clone();
                // Only a unit that has read the secret hears of its changes.
                for unit in application.live_units() {
                    if unit.secret_revisions.contains_key(&secret.uri) {
                        unit.queue.push_back(Task::Run(changed.clone()));
                        readers.push(name.clone());
                    }
                }
            }
            readers.dedup();
            Ok(readers)
        })?;
        for reader in readers {
            self.settle(&reader).await?;
        }
        Ok(())
    }
}

impl State {
    fn find_relation(&self, app: &str, endpoint: &str, remote: Option<&str>) -> Result<usize> {
        let mut found = self.live_relations(app).filter(|(_, relation)| {
            relation.endpoint == endpoint && remote.is_none_or(|name| name == relation.remote_app)
        });
        let (id, _) = found
            .next()
            .with_context(|| format!("{app}:{endpoint} has no such relation"))?;
        if found.next().is_some() {
            bail!("{app}:{endpoint} has several relations; choose one with `remote`");
        }
        Ok(id)
    }
}

impl Relation {
    /// Changes the remote side, and returns the hooks that tell of it.
    fn publish(&mut self, id: usize, app_data: &Bag, units: Option<&[Bag]>) -> Vec<Task> {
        let remote = self.remote_app.clone();
        let mut tasks = Vec::new();
        if self.write(&remote, app_data) {
            tasks.push(Task::Run(self.event(id, "changed", None)));
        }
        let Some(units) = units else { return tasks };
        for number in 0..units.len().max(self.remote_units.len()) {
            let name = format!("{remote}/{number}");
            let Some(data) = units.get(number) else {
                self.remote_units.remove(&name);
                let departed = self.event(id, "departed", Some(&name));
                tasks.push(Task::Run(Event {
                    departing_unit: Some(name),
                    ..departed
                }));
                continue;
            };
            let changed = self.write(&name, data);
            if self.remote_units.insert(name.clone()) {
                tasks.extend(self.joining(id, [&name]));
            } else if changed {
                tasks.push(Task::Run(self.event(id, "changed", Some(&name))));
            }
        }
        tasks
    }

    /// Tells whether the owner's bag changed.
    pub(super) fn write(&mut self, owner: &str, changes: &Bag) -> bool {
        let bag = self.bags.entry(owner.into()).or_default();
        let before = bag.clone();
        bag.extend(changes.clone());
        bag.retain(|_, value| !value.is_empty());
        *bag != before
    }
}
