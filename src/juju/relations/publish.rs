//! Brings our bags up to date: it drafts each, and then writes what differs.

use serde_json::{Value, json};

use super::{request::Request, shared::Sharing};
use crate::{
    charm::Endpoint,
    engine::Problem,
    interfaces::{self, Bag, Draft, Drafter, JUJUS_KEYS, Progress},
    juju::{
        context::Context,
        snapshot::Snapshot,
        tools::{self, unless_gone},
    },
    render::{InterfaceUse, Renderer, Scope, may_read_relations, needs_steps},
};

/// Publishes this unit's data on every relation, and on the leader the application's too.
pub struct Publisher<'a> {
    pub context: &'a Context,
    pub snapshot: &'a Snapshot,
    pub renderer: &'a Renderer<'a>,
}

/// What one bag should hold.
struct Update<'a> {
    id: &'a str,
    /// This unit or its application.
    owner: &'a str,
    wanted: Bag,
    mode: Mode,
    /// The versions of a serialized endpoint. They rest on no input, so they are written in every mode.
    versions: Bag,
    /// The keys that the other side reads only once.
    fixed: &'a [String],
}

/// How far `wanted` can be trusted, and so what it may do to the keys that are published.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// It is complete. Any other key goes.
    Replace,
    /// A value is not known yet. Any other key stays.
    Merge,
    /// An input could not be read, so a value may be wrong. Every published key stays as it is.
    Add,
}

impl<'a> Publisher<'a> {
    /// Publishes all that needs no step. `is_waiting` if the charm lacks something that it needs.
    pub fn before_steps(&self, is_waiting: bool) -> Result<(), Problem> {
        let progress = Progress {
            after_steps: None,
            is_waiting,
        };
        let mut updates = Vec::new();
        for name in self.snapshot.relations.ids.keys() {
            updates.extend(self.of_application(name, progress));
            updates.extend(self.of_unit(name, progress));
        }
        write_all(updates)
    }

    /// Publishes the data again, where it uses what the steps defined in `scope`.
    /// `is_waiting` if they did not all finish, so that a lookup may have been read too early.
    pub fn after_steps(&self, scope: &'a Scope, is_waiting: bool) -> Result<(), Problem> {
        let progress = Progress {
            after_steps: Some(scope),
            is_waiting,
        };
        let mut updates = Vec::new();
        for name in self.snapshot.relations.ids.keys() {
            let endpoint = self.endpoint(name);
            let arguments = endpoint.with.values().map(|argument| &argument.0);
            let mut expressions = endpoint.publish.values().chain(arguments);
            if expressions.any(|expression| needs_steps(self.renderer, expression)) {
                updates.extend(self.of_application(name, progress));
            }
            if self.unit_data_needs_steps(name) {
                updates.extend(self.of_unit(name, progress));
            }
        }
        write_all(updates)
    }

    /// Whether this unit publishes anything that only the steps can tell.
    pub fn has_unit_data_from_steps(&self) -> bool {
        let mut names = self.snapshot.relations.ids.keys();
        names.any(|name| self.unit_data_needs_steps(name))
    }

    fn unit_data_needs_steps(&self, name: &str) -> bool {
        let endpoint = self.endpoint(name);
        let reads_arguments = endpoint.interface.as_ref().is_some_and(|each| {
            each.requests_certificate
                || each
                    .publish_unit
                    .iter()
                    .any(|source| source.contains("args"))
        });
        let arguments = endpoint.with.values().filter(|_| reads_arguments);
        let mut expressions = endpoint
            .publish_unit
            .values()
            .chain(arguments.map(|argument| &argument.0));
        expressions.any(|expression| needs_steps(self.renderer, expression))
    }

    fn of_application(
        &self,
        name: &'a str,
        progress: Progress,
    ) -> Vec<Result<Update<'a>, Problem>> {
        let endpoint = self.endpoint(name);
        let versions = interfaces::versions(endpoint);
        if !self.snapshot.is_leader() || (versions.is_empty() && !endpoint.has_app_data()) {
            return Vec::new();
        }
        self.on_each_relation(name, progress, |drafter, id, is_doubtful| {
            let sharing = Sharing {
                context: self.context,
                charm: self.renderer.charm,
                grants: &self.snapshot.grants,
                endpoint: name,
                id,
            };
            let draft = drafter.application(|key, content| match is_doubtful {
                true => Ok(None),
                false => sharing.share(key, content),
            })?;
            let mut wanted = Bag::new();
            if endpoint.has_app_data() {
                wanted.extend(interfaces::encode(
                    endpoint,
                    &draft.values,
                    draft.is_partial,
                ));
            }
            let mode = Mode::of(&draft, is_doubtful);
            Ok(Update {
                id,
                owner: &self.context.app,
                wanted,
                mode,
                versions: versions.clone(),
                fixed: endpoint.interface.as_ref().map_or(&[], |each| &each.fixed),
            })
        })
    }

    fn of_unit(&self, name: &'a str, progress: Progress) -> Vec<Result<Update<'a>, Problem>> {
        let endpoint = self.endpoint(name);
        let mut request = Value::Null;
        if let Some(used) = InterfaceUse::of(self.renderer, name)
            && used.interface.requests_certificate
        {
            // Without the other side's answer, nothing says whether a renewal is due or done.
            if self.snapshot.relations.has_unread(name) {
                return Vec::new();
            }
            let scope = match progress.after_steps {
                _ if !self.unit_data_needs_steps(name) => self.renderer.scope(),
                Some(scope) if !progress.is_waiting => scope,
                _ => return Vec::new(),
            };
            request = match Request::renew(self.context, used, scope) {
                Ok(request) => json!(request),
                Err(_) if progress.is_waiting => return Vec::new(),
                Err(problem) => return vec![Err(problem.about(format!("relations.{name}")))],
            };
        }
        if !endpoint.has_unit_data() {
            return Vec::new();
        }
        self.on_each_relation(name, progress, |drafter, id, is_doubtful| {
            let draft = drafter.unit(&request)?;
            let wanted = interfaces::encode(endpoint, &draft.values, draft.is_partial);
            let mode = Mode::of(&draft, is_doubtful);
            Ok(Update {
                id,
                owner: &self.context.unit,
                wanted,
                mode,
                versions: Bag::new(),
                fixed: &[],
            })
        })
    }

    /// Calls `draft` with each relation's id, and with whether its values may rest on an unread input.
    fn on_each_relation<T>(
        &self,
        name: &'a str,
        progress: Progress,
        draft: impl Fn(Drafter, &'a str, bool) -> T,
    ) -> Vec<T> {
        let rests_on_unread = self.rests_on_unread_input(name);
        let mut drafts = Vec::new();
        for id in &self.snapshot.relations.ids[name] {
            let unread = json!({"id": id, "app": "", "data": {}, "units": {}, "ready": false});
            let mut relations = self.renderer.relations_on(name).iter();
            let drafter = Drafter {
                renderer: self.renderer,
                progress,
                name,
                endpoint: self.endpoint(name),
                relation: relations.find(|each| each["id"] == *id).unwrap_or(&unread),
            };
            let is_doubtful = rests_on_unread || self.snapshot.relations.unread.contains(id);
            drafts.push(draft(drafter, id, is_doubtful));
        }
        drafts
    }

    /// Whether what the endpoint publishes may use a generated value or a relation that could not be read.
    fn rests_on_unread_input(&self, name: &str) -> bool {
        if self.renderer.lacks_generated() {
            return true;
        }
        if self.snapshot.is_complete {
            return false;
        }
        let spec = &self.renderer.charm.spec;
        let is_read = |other: &str| {
            spec.relations.contains_key(other) && !self.snapshot.relations.has_unread(other)
        };
        let endpoint = &spec.relations[name];
        let arguments = endpoint.with.values().map(|argument| &argument.0);
        let own = endpoint
            .publish
            .values()
            .chain(endpoint.publish_unit.values());
        let mut expressions = own.chain(arguments);
        expressions.any(|expression| may_read_relations(self.renderer, expression, &is_read))
    }

    fn endpoint(&self, name: &str) -> &'a Endpoint {
        &self.renderer.charm.spec.relations[name]
    }
}

impl Mode {
    fn of(draft: &Draft, is_doubtful: bool) -> Self {
        match (is_doubtful, draft.is_partial) {
            (true, _) => Self::Add,
            (false, true) => Self::Merge,
            (false, false) => Self::Replace,
        }
    }
}

impl Update<'_> {
    /// The keys to set, given those that are published. An empty value removes its key.
    fn changes(&self, current: &Bag) -> Bag {
        let mut changes = Bag::new();
        if self.mode == Mode::Replace {
            let own = current
                .keys()
                .filter(|key| !JUJUS_KEYS.contains(&key.as_str()));
            changes.extend(own.map(|key| (key.clone(), String::new())));
        }
        changes.extend(self.wanted.clone());
        if self.mode == Mode::Add {
            changes.retain(|key, _| !current.contains_key(key));
        }
        changes.extend(self.versions.clone());
        changes.retain(|key, value| current.get(key).map_or("", String::as_str) != value);
        changes
    }

    fn write(&self) -> Result<(), Problem> {
        let Some(current) = unless_gone(tools::relation_get(self.id, self.owner))? else {
            return Ok(());
        };
        let changes = self.changes(&current);
        if self.fixed.iter().any(|key| current.contains_key(key))
            && let Some(key) = self.fixed.iter().find(|key| changes.contains_key(*key))
        {
            let endpoint = self.id.split(':').next().unwrap_or_default();
            return Err(Problem::blocked(format!(
                "`{key}` cannot change on the relation `{endpoint}`; change it back, or remove the relation and integrate again"
            )));
        }
        if !changes.is_empty() {
            unless_gone(tools::relation_set(self.id, self.owner, &changes))?;
        }
        Ok(())
    }
}

/// Writes the bags side by side, as each costs a hook tool or two. One relation's failure does not keep
/// the others from their data, and the first is returned.
fn write_all(updates: Vec<Result<Update, Problem>>) -> Result<(), Problem> {
    let outcomes = tools::each(&updates, |update| match update {
        Ok(update) => update.write(),
        Err(problem) => Err(problem.clone()),
    });
    outcomes.into_iter().collect()
}
