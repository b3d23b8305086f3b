//! Our side's data.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{request::Request, shared::Sharing};
use crate::{
    charm::{Endpoint, Expression},
    engine::Problem,
    interfaces::{self, Bag, Data, JUJUS_KEYS},
    juju::{
        context::Context,
        snapshot::Snapshot,
        tools::{self, unless_gone},
    },
    render::{Renderer, Scope, Usage, may_read_relations, needs_steps},
};

/// Brings our bags up to date, writing only what changed.
pub struct Publisher<'a> {
    context: &'a Context,
    snapshot: &'a Snapshot,
    renderer: &'a Renderer<'a>,
    /// The names that the steps defined, once they have run.
    after_steps: Option<&'a Scope>,
    /// Whether the charm lacks something, so that an expression may fail without being wrong.
    is_waiting: bool,
    /// They are written together at the end, as each costs a hook tool or two.
    updates: Vec<Update<'a>>,
}

struct Update<'a> {
    endpoint: &'a Endpoint,
    id: &'a str,
    /// This unit or its application.
    owner: &'a str,
    draft: Draft,
    of_formats: Bag,
    only_adds: bool,
}

/// One relation to publish on.
struct Target<'a> {
    name: &'a str,
    endpoint: &'a Endpoint,
    id: &'a str,
    /// As templates see it.
    relation: Value,
    /// An input could not be read, so a value may be wrong without failing. What is published then stays.
    only_adds: bool,
}

/// What one bag should hold.
#[derive(Default)]
struct Draft {
    values: Data,
    /// Whether the charm or its interface has anything to say, even if that is nothing for now.
    has_author: bool,
    /// Whether a value could not be worked out yet, so that what is published must stay.
    is_partial: bool,
}

impl<'a> Publisher<'a> {
    pub fn new(context: &'a Context, snapshot: &'a Snapshot, renderer: &'a Renderer<'a>) -> Self {
        Self {
            context,
            snapshot,
            renderer,
            after_steps: None,
            is_waiting: false,
            updates: Vec::new(),
        }
    }

    /// Publishes all that needs no step. One relation's failure does not keep the others from their data.
    pub fn before_steps(mut self, is_waiting: bool) -> Result<(), Problem> {
        self.is_waiting = is_waiting;
        let mut outcome = Ok(());
        for name in self.snapshot.relations.ids.keys() {
            let targets = self.targets(name);
            outcome = outcome.and(self.publish_application(&targets));
            outcome = outcome.and(self.publish_unit(&targets));
        }
        outcome.and(self.write_all())
    }

    /// Publishes the application's data again, where it uses what the steps defined in `scope`.
    /// `is_waiting` if they did not all finish, so that a lookup may have been read too early.
    pub fn after_steps(mut self, scope: &'a Scope, is_waiting: bool) -> Result<(), Problem> {
        self.is_waiting = is_waiting;
        self.after_steps = Some(scope);
        let mut outcome = Ok(());
        for name in self.snapshot.relations.ids.keys() {
            let endpoint = &self.renderer.charm.spec.relations[name];
            let arguments = endpoint.with.values().map(|argument| &argument.0);
            let mut expressions = endpoint.publish.values().chain(arguments);
            if expressions.any(|expression| needs_steps(self.renderer, expression)) {
                let targets = self.targets(name);
                outcome = outcome.and(self.publish_application(&targets));
            }
        }
        outcome.and(self.write_all())
    }

    fn targets(&self, name: &'a str) -> Vec<Target<'a>> {
        let rests_on_unread = self.rests_on_unread_input(name);
        let mut targets = Vec::new();
        for id in &self.snapshot.relations.ids[name] {
            let mut relations = self.renderer.relations_on(name).iter();
            let unread = || json!({"id": id, "app": "", "data": {}, "units": {}, "ready": false});
            let relation = relations.find(|relation| relation["id"] == *id).cloned();
            let endpoint = &self.renderer.charm.spec.relations[name];
            targets.push(Target {
                name,
                endpoint,
                id,
                relation: relation.unwrap_or_else(unread),
                only_adds: rests_on_unread || self.snapshot.relations.unread.contains(id),
            });
        }
        targets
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

    fn publish_application(&mut self, targets: &[Target<'a>]) -> Result<(), Problem> {
        let Some(Target { name, endpoint, .. }) =
            targets.first().filter(|_| self.snapshot.is_leader())
        else {
            return Ok(());
        };
        let topology = self.context.topology();
        let mut of_formats = Bag::new();
        for format in interfaces::used_by(endpoint) {
            match format.publish(endpoint, self.renderer, &topology) {
                Ok(bag) => of_formats.extend(bag),
                Err(_) if self.is_waiting => return Ok(()),
                Err(error) => return Err(blame(name, error)),
            }
        }
        let mut outcome = Ok(());
        for target in targets {
            match self.draft_application(target) {
                Ok(draft) => self.add(target, &self.context.app, draft, &of_formats),
                Err(problem) => outcome = outcome.and(Err(problem)),
            }
        }
        outcome
    }

    fn draft_application(&self, target: &Target) -> Result<Draft, Problem> {
        let mut draft = Draft::default();
        if let Some(usage) = Usage::of(self.renderer, target.name) {
            if let Some(source) = &usage.interface.publish {
                let values = self.render(usage, source, target, &Value::Null, &mut draft)?;
                draft.values.extend(values.unwrap_or_default());
            }
            if !self.share_secrets(usage, target, &mut draft)? {
                // The rest of the interface's data would point the other side to a secret that is not there.
                draft.values.clear();
                draft.is_partial = true;
            }
        }
        self.evaluate(target, &target.endpoint.publish, true, &mut draft)?;
        Ok(draft)
    }

    /// Adds the URI of each of the interface's secrets to `draft`. False if one cannot be shared now.
    fn share_secrets(
        &self,
        usage: Usage,
        target: &Target,
        draft: &mut Draft,
    ) -> Result<bool, Problem> {
        let sharing = Sharing {
            context: self.context,
            charm: self.renderer.charm,
            grants: &self.snapshot.grants,
            endpoint: target.name,
            id: target.id,
        };
        for (key, source) in &usage.interface.shares {
            let Some(content) = self.render(usage, source, target, &Value::Null, draft)? else {
                return Ok(false);
            };
            if content.is_empty() {
                continue;
            }
            if target.only_adds {
                return Ok(false);
            }
            match sharing.share(key, &interfaces::plain_bag(&content))? {
                Some(uri) => draft.values.insert(key.clone(), uri.into()),
                None => return Ok(false),
            };
        }
        Ok(true)
    }

    fn publish_unit(&mut self, targets: &[Target<'a>]) -> Result<(), Problem> {
        let Some(Target { name, endpoint, .. }) = targets.first() else {
            return Ok(());
        };
        let topology = self.context.topology();
        let mut of_formats = Bag::new();
        let mut lacks_address = false;
        for data in
            interfaces::used_by(endpoint).filter_map(|format| format.publish_unit(&topology))
        {
            // A unit gets a `config-changed` when its address changes, so what is published can stay.
            match tools::bind_address(name) {
                Ok(address) => drop(of_formats.insert(data.address_key.into(), address)),
                Err(error) => {
                    tracing::debug!("relations.{name} keeps its address: {error}");
                    lacks_address = true;
                }
            }
            of_formats.extend(data.bag);
        }
        let usage = Usage::of(self.renderer, name);
        let mut request = Value::Null;
        if let Some(usage) = usage.filter(|usage| usage.interface.requests_certificate) {
            // Without the other side's answer, nothing says whether a renewal is due or done.
            if self.snapshot.relations.has_unread(name) {
                return Ok(());
            }
            request = match Request::renew(self.context, usage) {
                Ok(request) => json!(request),
                Err(_) if self.is_waiting => return Ok(()),
                Err(problem) => return Err(problem.about(format!("relations.{name}"))),
            };
        }
        let mut outcome = Ok(());
        for target in targets {
            match self.draft_unit(target, &request) {
                Ok(mut draft) => {
                    draft.is_partial |= lacks_address;
                    self.add(target, &self.context.unit, draft, &of_formats);
                }
                Err(problem) => outcome = outcome.and(Err(problem)),
            }
        }
        outcome
    }

    fn draft_unit(&self, target: &Target, request: &Value) -> Result<Draft, Problem> {
        let mut draft = Draft::default();
        if let Some(usage) = Usage::of(self.renderer, target.name)
            && let Some(source) = &usage.interface.publish_unit
        {
            let values = self.render(usage, source, target, request, &mut draft)?;
            draft.values.extend(values.unwrap_or_default());
        }
        self.evaluate(target, &target.endpoint.publish_unit, false, &mut draft)?;
        Ok(draft)
    }

    /// One of the interface's templates. `None` while it cannot be rendered, which `draft` is told.
    fn render(
        &self,
        usage: Usage,
        source: &str,
        target: &Target,
        request: &Value,
        draft: &mut Draft,
    ) -> Result<Option<Data>, Problem> {
        draft.has_author = true;
        let given = usage.arguments_of(source).into_iter();
        let mut given = given.filter_map(|name| target.endpoint.with.get(name));
        let uses_steps = given.any(|argument| needs_steps(self.renderer, &argument.0));
        // A lookup may have been read too early, and half of an interface's data is worse than none.
        let scope = self
            .scope(uses_steps)
            .filter(|_| !(uses_steps && self.is_waiting));
        let rendered = scope
            .map(|scope| interfaces::outgoing(usage, source, scope, &target.relation, request));
        match rendered {
            Some(Ok(values)) => return Ok(Some(values)),
            Some(Err(error)) if !self.is_waiting => return Err(blame(target.name, error)),
            _ => draft.is_partial = true,
        }
        Ok(None)
    }

    /// Adds the charm's own values to `draft`.
    fn evaluate(
        &self,
        target: &Target,
        expressions: &IndexMap<String, Expression>,
        sees_steps: bool,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        for (key, expression) in expressions {
            draft.has_author = true;
            let uses_steps = sees_steps && needs_steps(self.renderer, expression);
            let Some(scope) = self.scope(uses_steps) else {
                draft.is_partial = true;
                continue;
            };
            match self
                .renderer
                .value_in(&scope.for_relation(&target.relation), expression)
            {
                Ok(Value::Null) => draft.is_partial |= uses_steps && self.is_waiting,
                Ok(value) => {
                    draft.values.insert(key.clone(), value);
                }
                Err(_) if self.is_waiting => draft.is_partial = true,
                Err(error) => return Err(blame(target.name, error.context(format!("`{key}`")))),
            }
        }
        Ok(())
    }

    /// A bag that neither the charm nor a format has anything for is left alone.
    fn add(&mut self, target: &Target<'a>, owner: &'a str, draft: Draft, of_formats: &Bag) {
        if draft.has_author || !of_formats.is_empty() {
            self.updates.push(Update {
                endpoint: target.endpoint,
                id: target.id,
                owner,
                draft,
                of_formats: of_formats.clone(),
                only_adds: target.only_adds,
            });
        }
    }

    fn write_all(&self) -> Result<(), Problem> {
        let outcomes = tools::each(&self.updates, |update| self.write(update));
        outcomes.into_iter().collect()
    }

    fn write(&self, update: &Update) -> Result<(), Problem> {
        let Update {
            id, owner, draft, ..
        } = update;
        let Some(current) = unless_gone(tools::relation_get(id, owner))? else {
            return Ok(());
        };
        let mut changes = Bag::new();
        if !draft.is_partial {
            for key in current
                .keys()
                .filter(|key| !JUJUS_KEYS.contains(&key.as_str()))
            {
                changes.insert(key.clone(), String::new());
            }
        }
        if draft.has_author {
            changes.extend(interfaces::encode(
                update.endpoint,
                &draft.values,
                draft.is_partial,
            ));
        }
        if update.only_adds {
            changes.retain(|key, _| !current.contains_key(key));
        }
        changes.extend(update.of_formats.clone());
        changes.retain(|key, value| current.get(key).map_or("", String::as_str) != value);
        if !changes.is_empty() {
            unless_gone(tools::relation_set(id, owner, &changes))?;
        }
        Ok(())
    }

    fn scope(&self, uses_steps: bool) -> Option<&Scope> {
        if uses_steps {
            self.after_steps
        } else {
            Some(self.renderer.scope())
        }
    }
}

fn blame(endpoint: &str, error: anyhow::Error) -> Problem {
    Problem::in_charm(error.context(format!("charm.yaml: relations.{endpoint}")))
}
