//! Relations between two deployed charms. Each side has a relation of its own, and the two are kept alike.

use anyhow::{Context, Result, ensure};

use super::{
    Model,
    record::Bag,
    state::{Relation, State, Task},
};

impl Model {
    /// Stands for `juju integrate` between two deployed charms. `other` is `APP`, or `APP:ENDPOINT` if its
    /// endpoint has another name than ours.
    pub(super) async fn integrate_deployed(
        &self,
        app: &str,
        endpoint: &str,
        other: &str,
    ) -> Result<()> {
        let (other, its_endpoint) = other.split_once(':').unwrap_or((other, endpoint));
        self.state.with(|state| {
            let mut sides = Vec::new();
            for (app, endpoint, remote) in [(app, endpoint, other), (other, its_endpoint, app)] {
                state.check_room(app, endpoint, remote)?;
                let charm = state.app(app)?.charm.clone();
                let (role, entry) = charm.endpoint(endpoint).context("no such endpoint")?;
                sides.push((role.to_owned(), entry.get("interface").unwrap_or(entry).clone()));
            }
            ensure!(
                sides[0].0 != sides[1].0 && sides[0].1 == sides[1].1,
                "{app}:{endpoint} and {other}:{its_endpoint} do not provide and require one interface"
            );
            let first = state.relations.len();
            let ends = [(app, endpoint, other, its_endpoint, first + 1), (other, its_endpoint, app, endpoint, first)];
            for (app, endpoint, remote, remote_endpoint, other_side) in ends {
                let relation = Relation {
                    app: app.into(),
                    endpoint: endpoint.into(),
                    remote_app: remote.into(),
                    remote_endpoint: Some(remote_endpoint.into()),
                    other_side: Some(other_side),
                    ..Relation::default()
                };
                let created = relation.event(state.relations.len(), "created", None);
                state.relations.push(relation);
                state.stir(app, &[Task::Run(created)]);
            }
            Ok(())
        })?;
        self.settle_stirred().await
    }
}

impl State {
    /// Tells each side what the other has published, and which of its units have come or gone.
    pub(super) fn mirror_charm_relations(&mut self) {
        for id in 0..self.relations.len() {
            let Some(other_side) = self.relations[id]
                .other_side
                .filter(|_| !self.relations[id].dying)
            else {
                continue;
            };
            let tasks = if self.relations[other_side].dying {
                self.relations[id].dying = true;
                self.relations[id].leaving(id, None, true)
            } else {
                let (app_data, units) = self.news_from(other_side, id);
                self.relations[id].publish(id, &app_data, Some(&units))
            };
            let app = self.relations[id].app.clone();
            self.stir(&app, &tasks);
        }
    }

    /// The changes that bring the remote bags of the relation `to` up to what its other side, `from`, wrote.
    fn news_from(&self, from: usize, to: usize) -> (Bag, Vec<Bag>) {
        let changes = |owner: &str| {
            let known = self.relations[to].bags.get(owner).into_iter().flatten();
            let mut changes: Bag = known.map(|(key, _)| (key.clone(), String::new())).collect();
            changes.extend(
                self.relations[from]
                    .bags
                    .get(owner)
                    .cloned()
                    .unwrap_or_default(),
            );
            changes
        };
        let app = &self.relations[from].app;
        let units = self.apps.get(app).into_iter().flat_map(|each| &each.units);
        let live = units.filter(|(_, unit)| !unit.dying);
        (
            changes(app),
            live.map(|(number, _)| changes(&format!("{app}/{number}")))
                .collect(),
        )
    }

    /// Queues hooks for every unit of an application, which then has to settle.
    pub(super) fn stir(&mut self, app: &str, tasks: &[Task]) {
        if let Some(application) = self.apps.get_mut(app)
            && !tasks.is_empty()
        {
            application.broadcast(tasks);
            self.stirred.insert(app.to_owned());
        }
    }
}
