//! The `secret-*` tools. What they change takes effect only if the hook succeeds.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    HookContext,
    arguments::{Arguments, Usage},
    pick,
};
use crate::sandbox::juju::{
    record::Bag,
    secret::Secret,
    state::{Offer, State},
};

impl HookContext {
    /// Answers `secret-get` with the revision that the unit tracks, or the latest on `--peek` or `--refresh`.
    pub(super) fn secret_get(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let (peek, refresh) = (args.flag("peek"), args.flag("refresh"));
        ensure!(
            !(peek && refresh),
            Usage("specify one of --peek or --refresh, not both".into())
        );
        let secret = self.secret(args, state)?;
        let is_related = |id: &usize| {
            let relation = &state.relations[*id];
            !relation.dying && relation.remote_app == self.app
        };
        let is_granted =
            secret.granted_to.contains(&self.app) || secret.granted_on.iter().any(is_related);
        if !is_granted && !self.owns(&secret) {
            ensure!(state.version.is_4(), "permission denied");
            bail!("{:?} is not allowed to read this secret", self.unit_name());
        }
        let mut revision = secret.revisions.len() - 1;
        // Even a peek makes the unit a reader of the revision that it first sees.
        let unit = state.app(&self.app)?.unit(self.unit)?;
        if let Some(label) = args.value("label") {
            unit.secret_labels.insert(label.into(), secret.uri.clone());
        }
        let pinned = unit
            .secret_revisions
            .entry(secret.uri.clone())
            .or_insert(revision);
        if refresh {
            *pinned = revision;
        }
        if !peek {
            revision = *pinned;
        }
        let content = secret
            .revisions
            .get(revision)
            .filter(|_| !secret.removed.contains(&revision));
        let content =
            content.with_context(|| format!("secret revision {} not found", revision + 1))?;
        Ok(pick(json!(content), args.words.get(1)))
    }

    /// Answers `secret-ids` with the unit's own secrets, and on the leader the application's too.
    pub(super) fn secret_ids(&self, state: &mut State) -> Result<Value> {
        let is_leader = self.is_leader(state)?;
        let secrets = self
            .secrets(state)
            .filter(|each| self.may_manage(each, is_leader));
        Ok(secrets.map(Secret::id).collect())
    }

    /// Answers `secret-info-get`. A secret that the unit may not manage is reported as not found.
    pub(super) fn secret_info_get(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let Ok(secret) = self.own_secret(args, state) else {
            let wanted = args.value("label").or(args.words.first().copied());
            bail!("secret {:?} not found", wanted.unwrap_or_default());
        };
        Ok(json!({secret.id(): {"revision": secret.revisions.len(), "label": secret.name}}))
    }

    /// Answers `secret-add` with the new secret's URI. Without `--owner unit`, only the leader may call it.
    pub(super) fn secret_add(&mut self, args: &Arguments, state: &mut State) -> Result<Value> {
        let mut owner = self.unit_name();
        if args.value("owner") != Some("unit") {
            ensure!(self.is_leader(state)?, "this unit is not the leader");
            owner.clone_from(&self.app);
        }
        let id: String = std::iter::repeat_with(fastrand::lowercase)
            .take(20)
            .collect();
        let lifetime = args.value("expire").map(lifetime).transpose()?;
        let secret = Secret {
            expires_at: lifetime.map(|lifetime| Instant::now() + lifetime),
            name: args.value("label").unwrap_or_default().into(),
            uri: format!("secret://00000000-0000-4000-8000-000000000000/{id}"),
            owner: Some(owner),
            revisions: vec![content(args)?],
            ..Secret::default()
        };
        let uri = json!(secret.uri);
        self.secret_writes.insert(secret.uri.clone(), secret);
        Ok(uri)
    }

    /// Answers `secret-set` with a new revision, unless the content is the same as the stored one.
    pub(super) fn secret_set(&mut self, args: &Arguments, state: &mut State) -> Result<()> {
        let mut secret = self.own_secret(args, state)?;
        if let Some(label) = args.value("label") {
            secret.name = label.into();
        }
        if args.value("file").is_some() || args.words.len() > 1 {
            let content = content(args)?;
            // One hook makes one revision.
            let stored = state.secrets.iter().find(|known| known.uri == secret.uri);
            secret
                .revisions
                .truncate(stored.map_or(0, |stored| stored.revisions.len()));
            if secret.revisions.last() != Some(&content) {
                secret.revisions.push(content);
            }
        }
        self.secret_writes.insert(secret.uri.clone(), secret);
        Ok(())
    }

    /// Answers `secret-grant` for a relation. Whether Juju allows it is checked only when the hook ends.
    pub(super) fn secret_grant(&mut self, args: &Arguments, state: &mut State) -> Result<()> {
        let mut secret = self.own_secret(args, state)?;
        secret.granted_on.insert(self.relation(args, state)?);
        self.secret_writes.insert(secret.uri.clone(), secret);
        Ok(())
    }

    /// Answers `secret-revoke` for a relation.
    pub(super) fn secret_revoke(&mut self, args: &Arguments, state: &mut State) -> Result<()> {
        let mut secret = self.own_secret(args, state)?;
        secret.granted_on.remove(&self.relation(args, state)?);
        self.secret_writes.insert(secret.uri.clone(), secret);
        Ok(())
    }

    /// Answers `secret-remove` for one `--revision` or for all. The secret goes with its last revision.
    pub(super) fn secret_remove(&mut self, args: &Arguments, state: &mut State) -> Result<()> {
        let mut secret = self.own_secret(args, state)?;
        match args.value("revision").unwrap_or("0").parse::<usize>()? {
            0 => secret.is_gone = true,
            revision => drop(secret.removed.insert(revision - 1)),
        }
        secret.is_gone |= secret.removed.len() == secret.revisions.len();
        self.secret_writes.insert(secret.uri.clone(), secret);
        Ok(())
    }

    /// Fails if the controller refuses what the hook did with secrets. No tool said so while it ran.
    pub fn check_secrets(&self, state: &State) -> Result<()> {
        for secret in self.secret_writes.values() {
            let is_namesake = |known: &Secret| {
                !known.is_gone
                    && known.uri != secret.uri
                    && (&known.owner, &known.name) == (&secret.owner, &secret.name)
            };
            ensure!(
                secret.name.is_empty() || !state.secrets.iter().any(is_namesake),
                "secret with label {:?} already exists",
                secret.name
            );
            let stored = state.secrets.iter().find(|known| known.uri == secret.uri);
            for id in &secret.granted_on {
                if !stored.is_some_and(|stored| stored.granted_on.contains(id)) {
                    check_grant(*id, state)?;
                }
            }
        }
        Ok(())
    }

    /// Stores the hook's changes to secrets, and queues the `secret-changed` and `secret-remove` that follow.
    pub(super) fn commit_secrets(&self, state: &mut State) {
        for secret in self.secret_writes.values() {
            state.store_secret(secret.clone());
        }
        state.announce_unread_revisions();
    }

    /// All that exist, with this hook's changes.
    fn secrets<'s>(&'s self, state: &'s State) -> impl Iterator<Item = &'s Secret> {
        let unchanged = state
            .secrets
            .iter()
            .filter(|each| !self.secret_writes.contains_key(&each.uri));
        let all = self.secret_writes.values().chain(unchanged);
        all.filter(|each| !each.is_gone)
    }

    /// The one that the URI or else `--label` names.
    fn secret(&self, args: &Arguments, state: &State) -> Result<Secret> {
        let mut secrets = self.secrets(state);
        if let (None, Some(label)) = (args.words.first(), args.value("label")) {
            let unit = state
                .apps
                .get(&self.app)
                .and_then(|app| app.units.get(&self.unit));
            let as_reader = unit.and_then(|unit| unit.secret_labels.get(label));
            let found = secrets.find(|each| {
                if self.owns(each) {
                    each.name == label
                } else {
                    Some(&each.uri) == as_reader
                }
            });
            return found
                .cloned()
                .with_context(|| format!("consumer label {label:?} not found"));
        }
        let uri = args.word(0, "secret URI")?;
        let found = secrets.find(|each| each.has_uri(uri));
        found
            .cloned()
            .with_context(|| format!("secret {uri:?} not found"))
    }

    fn own_secret(&self, args: &Arguments, state: &mut State) -> Result<Secret> {
        let secret = self.secret(args, state)?;
        ensure!(
            self.may_manage(&secret, self.is_leader(state)?),
            "permission denied"
        );
        Ok(secret)
    }

    fn may_manage(&self, secret: &Secret, is_leader: bool) -> bool {
        secret.owner == Some(self.unit_name()) || (self.owns(secret) && is_leader)
    }

    fn owns(&self, secret: &Secret) -> bool {
        [self.app.clone(), self.unit_name()]
            .map(Some)
            .contains(&secret.owner)
    }
}

fn check_grant(id: usize, state: &State) -> Result<()> {
    let relation = &state.relations[id];
    if state.version.is_4() {
        ensure!(
            !relation.is_peer(),
            "granting access to a secret over a peer relation is not supported"
        );
        ensure!(!relation.has_vanished, "relation not found");
        return Ok(());
    }
    ensure!(
        !relation.dying,
        "cannot grant access to secret in scope of a relation which is not alive"
    );
    ensure!(
        relation.offer != Some(Offer::Theirs),
        "sharing consumer secrets across a cross model relation not supported"
    );
    Ok(())
}

/// How long it is until `expire`, which is a duration or a time.
fn lifetime(expire: &str) -> Result<Duration> {
    match expire.parse::<Timestamp>() {
        Ok(time) => Ok(time
            .duration_since(Timestamp::now())
            .try_into()
            .unwrap_or_default()),
        Err(_) => Ok(humantime::parse_duration(expire)?),
    }
}

fn content(args: &Arguments) -> Result<Bag> {
    ensure!(
        args.value("file") != Some("-"),
        "open -: no such file or directory"
    );
    let content = args.pairs()?;
    ensure!(
        !content.is_empty(),
        Usage("missing secret value or filename".into())
    );
    let allowed = Regex::new("^[a-z](-?[a-z0-9]){2,}$")?;
    if let Some(key) = content.keys().find(|key| !allowed.is_match(key)) {
        bail!(Usage(format!("key {key:?} not valid")));
    }
    Ok(content)
}
