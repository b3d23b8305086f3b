//! Making, changing and removing relations, and the scripted applications on their other side.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Model,
    authority::Authority,
    record::Bag,
    state::{Event, Offer, Relation, State, Task},
};
use crate::charm::{Charm, Interface};

/// Changes to what a scripted application publishes on a relation. An empty value deletes its key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RemoteData {
    /// The endpoint on our side of the relation.
    pub endpoint: String,
    /// The remote application's name. Needed only to tell apart several on one endpoint.
    pub remote: Option<String>,
    #[serde(default)]
    pub app_data: Bag,
    /// One bag for each of its units. A longer or shorter list than before scales it.
    pub units: Option<Vec<Bag>>,
}

/// A scenario's step `integrate`: a new relation with a scripted application, or with a deployed one.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(in crate::sandbox) struct Integration {
    pub endpoint: String,
    remote: Option<String>,
    /// The other side's name for its own endpoint.
    remote_endpoint: Option<String>,
    offer: Option<Offer>,
    /// Without this and `units`, it sends the example of the interface that the charm uses.
    app_data: Option<Bag>,
    units: Option<Vec<Bag>>,
    /// A deployed application, in place of a scripted one.
    with: Option<String>,
    /// The lifetime of the certificates with which it answers requests.
    #[serde(default, with = "humantime_serde")]
    signs: Option<Duration>,
}

/// What a scripted application publishes and does.
pub(in crate::sandbox) struct Script {
    pub name: String,
    /// It names each of `secrets` as `secret:NAME`.
    pub app_data: Bag,
    pub units: Vec<Bag>,
    pub secrets: BTreeMap<String, Bag>,
    /// The lifetime of the certificates with which it answers requests, if it does.
    pub signs: Option<Duration>,
}

impl Integration {
    /// The other side, if that is a deployed charm.
    pub fn deployed(&self) -> Result<Option<&str>> {
        ensure!(
            self.with.is_none() || !self.has_data(),
            "a deployed charm publishes its own data"
        );
        Ok(self.with.as_deref())
    }

    /// Whether it asks for what only the simulated Juju can give a scripted application.
    pub fn needs_simulation(&self) -> bool {
        self.offer.is_some()
            || self.remote_endpoint.is_some()
            || self.units.as_ref().is_some_and(Vec::is_empty)
    }

    /// Works out what the scripted side publishes: the step's data, or else the example of `interface`,
    /// which is the one that the charm uses on the endpoint.
    pub fn script(&self, interface: Option<Interface>) -> Script {
        let interface = interface.filter(|_| !self.has_data());
        let wants_authority = interface
            .as_ref()
            .is_some_and(|each| each.requests_certificate);
        let example = interface.map(|each| each.example).unwrap_or_default();
        let mut script = Script {
            name: self.remote.clone().unwrap_or("remote".into()),
            app_data: self.app_data.clone().unwrap_or(example.app_data),
            units: self
                .units
                .clone()
                .or(example.units)
                .unwrap_or(vec![Bag::new()]),
            secrets: BTreeMap::new(),
            signs: self
                .signs
                .or(wants_authority.then_some(CERTIFICATE_LIFETIME)),
        };
        for (key, content) in example.secrets {
            let name = format!("{}-{key}", self.endpoint);
            script.app_data.insert(key, format!("secret:{name}"));
            script.secrets.insert(name, content);
        }
        script
    }

    fn has_data(&self) -> bool {
        self.app_data.is_some() || self.units.is_some()
    }
}

const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);

impl Model {
    /// Stands for `juju integrate` with a scripted or a deployed application, and runs the relation's hooks.
    pub(in crate::sandbox) async fn integrate(
        &self,
        app: &str,
        remote: &Integration,
    ) -> Result<()> {
        let endpoint = &remote.endpoint;
        if let Some(other) = remote.deployed()? {
            return self.integrate_deployed(app, endpoint, other).await;
        }
        let script = remote.script(self.interface_on(app, endpoint));
        self.state.with(|state| {
            state.check_room(app, endpoint, &script.name)?;
            for (name, content) in &script.secrets {
                state.set_secret(app, name, content, true)?;
            }

            let id = state.relations.len();
            let mut relation = Relation {
                app: app.into(),
                endpoint: endpoint.clone(),
                remote_app: script.name.clone(),
                remote_endpoint: remote.remote_endpoint.clone(),
                offer: remote.offer,
                authority: script.signs.map(Authority::new).transpose()?,
                ..Relation::default()
            };
            let mut tasks = vec![Task::Run(relation.event(id, "created", None))];
            let app_data = state.with_uris(&script.app_data);
            tasks.extend(relation.publish(id, &app_data, Some(&script.units)));
            state.relations.push(relation);
            state
                .app(app)
                .map(|application| application.broadcast(&tasks))
        })?;
        self.settle(app).await
    }

    /// Changes a scripted application's bags or its number of units, and runs the hooks that tell of it.
    pub async fn set_remote_data(&self, app: &str, remote: &RemoteData) -> Result<()> {
        self.state.with(|state| {
            let id = state.find_relation(app, &remote.endpoint, remote.remote.as_deref())?;
            let app_data = state.with_uris(&remote.app_data);
            let tasks = state.relations[id].publish(id, &app_data, remote.units.as_deref());
            state
                .app(app)
                .map(|application| application.broadcast(&tasks))
        })?;
        self.settle(app).await
    }

    /// Stands for `juju remove-relation`. With `force` the relation vanishes at once, and a unit that is
    /// in error never hears of that.
    pub async fn remove_relation(
        &self,
        app: &str,
        endpoint: &str,
        remote: Option<&str>,
        force: bool,
    ) -> Result<()> {
        self.state.with(|state| {
            let id = state.find_relation(app, endpoint, remote)?;
            let relation = &mut state.relations[id];
            ensure!(!relation.is_peer(), "cannot remove a peer relation");
            relation.dying = true;
            relation.has_vanished = force;
            let tasks = relation.leaving(id, None, true);
            for unit in state.app(app)?.live_units() {
                if !(force && unit.failed) {
                    unit.queue.extend(tasks.iter().cloned());
                }
            }
            Ok(())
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

    /// The secret that a key of the application's bag names: its `content`, and how many `revisions` it has.
    pub(in crate::sandbox) fn shared_secrets(
        &self,
        app: &str,
        endpoint: &str,
        remote: Option<&str>,
    ) -> Result<Value> {
        self.state.with(|state| {
            let id = state.find_relation(app, endpoint, remote)?;
            let mut shared = json!({});
            for (key, uri) in state.relations[id].bags.get(app).into_iter().flatten() {
                let mut secrets = state.secrets.iter();
                if let Some(secret) =
                    secrets.find(|each| each.has_uri(uri) && each.granted_on.contains(&id))
                {
                    let revisions = secret.revisions.len() - secret.removed.len();
                    shared[key] =
                        json!({"content": secret.revisions.last(), "revisions": revisions});
                }
            }
            Ok(shared)
        })
    }

    /// The interface that the deployed charm uses on an endpoint, if it uses one.
    fn interface_on(&self, app: &str, endpoint: &str) -> Option<Interface> {
        let unit = self.unit_or_main(app, None).ok()?;
        let deployed = Charm::load(&self.charm_dir(app, unit)).ok();
        let compared = self
            .settings
            .compared
            .as_ref()
            .and_then(|folder| Charm::load(folder).ok());
        let is_a_third = |other: &Charm| {
            compared
                .as_ref()
                .is_none_or(|ours| ours.spec.name != other.spec.name)
        };
        let mut charm = deployed.filter(is_a_third).or(compared)?;
        charm.spec.relations.shift_remove(endpoint)?.interface
    }
}

impl State {
    /// Fails unless `app` can be related to the application `name` on that endpoint.
    pub(super) fn check_room(&mut self, app: &str, endpoint: &str, name: &str) -> Result<()> {
        let charm = self.app(app)?.charm.clone();
        let role = charm.endpoint(endpoint).map(|(role, _)| role);
        ensure!(
            role.is_some_and(|role| role != "peers"),
            "{app} has no endpoint {endpoint:?}"
        );
        ensure!(name != app, "cannot relate {app} to itself");
        let exists = self.find_relation(app, endpoint, Some(name)).is_ok();
        ensure!(!exists, "{app}:{endpoint} is already related to {name}");
        let related = self
            .live_relations(app)
            .filter(|(_, r)| r.endpoint == endpoint)
            .count();
        let has_room = charm
            .relation_limit(endpoint)
            .is_none_or(|max| (related as u64) < max);
        ensure!(
            has_room,
            "{app}:{endpoint} is at its limit of {related} relations"
        );
        Ok(())
    }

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
    pub(super) fn publish(
        &mut self,
        id: usize,
        app_data: &Bag,
        units: Option<&[Bag]>,
    ) -> Vec<Task> {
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

    /// Merges `changes` into the owner's bag, where an empty value deletes its key. Tells whether it changed.
    pub(super) fn write(&mut self, owner: &str, changes: &Bag) -> bool {
        let bag = self.bags.entry(owner.into()).or_default();
        let before = bag.clone();
        bag.extend(changes.clone());
        bag.retain(|_, value| !value.is_empty());
        *bag != before
    }
}

impl State {
    /// Has each scripted authority sign the requests on its relation, and queues hooks if its answer changed.
    pub(super) fn answer_requests(&mut self) -> Result<()> {
        for id in 0..self.relations.len() {
            let relation = &mut self.relations[id];
            let Some(authority) = relation.authority.as_mut().filter(|_| !relation.dying) else {
                continue;
            };
            let answer = authority.answer(relation.bags.values())?;
            let (app, tasks) = (relation.app.clone(), relation.publish(id, &answer, None));
            self.stir(&app, &tasks);
        }
        Ok(())
    }
}
