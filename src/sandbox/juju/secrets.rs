//! Juju's secrets: a user's, a scripted application's, and a charm's own.

use std::{collections::BTreeSet, time::Instant};

use anyhow::{Result, ensure};

use super::{
    Model,
    record::Bag,
    secret::Secret,
    state::{Event, State, Task},
};

impl Model {
    /// Adds a user secret or a new revision of one, and grants it to `app` or revokes it.
    pub async fn set_secret(
        &self,
        app: &str,
        name: &str,
        content: &Bag,
        grant: bool,
    ) -> Result<()> {
        self.state
            .with(|state| state.set_secret(app, name, content, grant))?;
        self.settle_stirred().await
    }
}

impl State {
    /// Stores a user secret and grants or revokes it, only queuing hooks. Empty `content` adds no revision.
    pub(super) fn set_secret(
        &mut self,
        app: &str,
        name: &str,
        content: &Bag,
        grant: bool,
    ) -> Result<()> {
        let mut secret = self.users_secret(name).cloned().unwrap_or_else(|| Secret {
            name: name.into(),
            uri: format!("secret:sandbox{:012}0", self.secrets.len()),
            ..Secret::default()
        });
        if !content.is_empty() && secret.revisions.last() != Some(content) {
            secret.revisions.push(content.clone());
        }
        ensure!(
            !secret.revisions.is_empty(),
            "secret {name:?} needs content"
        );
        secret.granted_to.retain(|granted| granted != app);
        secret.granted_to.extend(grant.then(|| app.to_owned()));
        self.store_secret(secret);
        Ok(())
    }

    fn users_secret(&self, name: &str) -> Option<&Secret> {
        let mut secrets = self.secrets.iter();
        secrets.find(|secret| secret.owner.is_none() && secret.name == name)
    }

    /// Replaces each value `secret:NAME` with that user secret's URI, which a scenario cannot know.
    pub(super) fn with_uris(&self, bag: &Bag) -> Bag {
        let mut bag = bag.clone();
        for value in bag.values_mut() {
            if let Some(secret) = value
                .strip_prefix("secret:")
                .and_then(|name| self.users_secret(name))
            {
                value.clone_from(&secret.uri);
            }
        }
        bag
    }

    /// Adds or replaces a secret. A new revision queues `secret-changed`, only on units that have read it.
    pub(super) fn store_secret(&mut self, secret: Secret) {
        let Some(known) = self
            .secrets
            .iter_mut()
            .find(|known| known.uri == secret.uri)
        else {
            self.secrets.push(secret);
            return;
        };
        if known.revisions.len() < secret.revisions.len() {
            let changed = Event {
                secret: Some(secret.uri.clone()),
                ..Event::named("secret-changed")
            };
            for (name, application) in &mut self.apps {
                for unit in application.live_units() {
                    if unit.secret_revisions.contains_key(&secret.uri) {
                        unit.queue.push_back(Task::Run(changed.clone()));
                        self.stirred.insert(name.clone());
                    }
                }
            }
        }
        *known = secret;
    }

    /// Tells each owner of the revisions that no unit reads any more.
    pub(super) fn announce_unread_revisions(&mut self) {
        for position in 0..self.secrets.len() {
            let secret = self.secrets[position].clone();
            let units = self.apps.values().flat_map(|app| app.units.values());
            let read: BTreeSet<_> = units
                .filter_map(|unit| unit.secret_revisions.get(&secret.uri).copied())
                .collect();
            for revision in 0..secret.revisions.len() - 1 {
                let is_news = !read.contains(&revision) && !secret.unread.contains(&revision);
                if is_news && self.tell_owner(&secret, "secret-remove", revision) {
                    self.secrets[position].unread.insert(revision);
                }
            }
        }
    }

    /// Juju tells the owner of an expired revision again and again, until that is removed.
    pub(super) fn announce_expired_revisions(&mut self) {
        for secret in self.secrets.clone() {
            let has_expired = secret.expires_at.is_some_and(|at| at <= Instant::now());
            if has_expired && !secret.removed.contains(&0) {
                self.tell_owner(&secret, "secret-expired", 0);
            }
        }
    }

    /// Queues a hook about the revision at this position. False if no unit can be told.
    fn tell_owner(&mut self, secret: &Secret, hook: &str, revision: usize) -> bool {
        let Some(owner) = secret.owner.as_ref().filter(|_| !secret.is_gone) else {
            return false;
        };
        let (app, number) = owner.split_once('/').unwrap_or((owner, ""));
        let Some(application) = self.apps.get_mut(app) else {
            return false;
        };
        let number = number.parse().ok().or(application.leader);
        let unit = number.and_then(|number| application.units.get_mut(&number));
        let Some(unit) = unit.filter(|unit| !unit.dying) else {
            return false;
        };
        unit.queue.push_back(Task::Run(Event {
            secret: Some(secret.uri.clone()),
            variables: vec![("JUJU_SECRET_REVISION", (revision + 1).to_string())],
            ..Event::named(hook)
        }));
        self.stirred.insert(app.to_owned());
        true
    }
}
