//! Our side's data.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::Value;

use super::{JUJUS_KEYS, unless_gone};
use crate::{
    charm::{Endpoint, Expression},
    engine::Problem,
    interfaces::{self, Bag, Data},
    juju::{
        context::Context,
        snapshot::Snapshot,
        tools::{self, ToolError},
    },
    render::{Renderer, Scope, needs_steps},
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
}

/// What one bag should hold.
#[derive(Default)]
struct Draft {
    bag: Bag,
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
        }
    }

    /// Publishes all that needs no step. One endpoint's failure does not keep the others from their data.
    pub fn before_steps(mut self, is_waiting: bool) -> Result<(), Problem> {
        self.is_waiting = is_waiting;
        let mut outcome = Ok(());
        for name in self.snapshot.relations.ids.keys() {
            let published = self
                .publish_application(name)
                .and_then(|()| self.publish_unit(name));
            outcome = outcome.and(published);
        }
        outcome
    }

    /// Publishes the application's data again, where it uses what the steps defined in `scope`.
    /// `is_waiting` if they did not all finish, so that a lookup may have been read too early.
    pub fn after_steps(mut self, scope: &'a Scope, is_waiting: bool) -> Result<(), Problem> {
        self.is_waiting = is_waiting;
        self.after_steps = Some(scope);
        let mut outcome = Ok(());
        for name in self.snapshot.relations.ids.keys() {
            let mut expressions = self.endpoint(name).publish.values();
            if expressions.any(|expression| needs_steps(self.renderer, expression)) {
                outcome = outcome.and(self.publish_application(name));
            }
        }
        outcome
    }

    fn publish_application(&self, name: &str) -> Result<(), Problem> {
        if !self.snapshot.is_leader() {
            return Ok(());
        }
        let endpoint = self.endpoint(name);
        let topology = self.context.topology();
        let mut of_interfaces = Bag::new();
        for interface in interfaces::used_by(endpoint) {
            match interface.publish(endpoint, self.renderer, &topology) {
                Ok(bag) => of_interfaces.extend(bag),
                Err(_) if self.is_waiting => return Ok(()),
                Err(error) => return Err(blame(name, error)),
            }
        }
        let draft = self.draft(name, &endpoint.publish, true)?;
        self.write(name, &self.context.app, draft, of_interfaces)
    }

    fn publish_unit(&self, name: &str) -> Result<(), Problem> {
        let endpoint = self.endpoint(name);
        let draft = self.draft(name, &endpoint.publish_unit, false)?;
        let topology = self.context.topology();
        let mut of_interfaces = Bag::new();
        for data in
            interfaces::used_by(endpoint).filter_map(|interface| interface.publish_unit(&topology))
        {
            // A new unit may have no address yet, and gets a `config-changed` once it has.
            let address = unless_gone(tools::bind_address(name))?;
            of_interfaces.insert(data.address_key.into(), address.unwrap_or_default());
            of_interfaces.extend(data.bag);
        }
        self.write(name, &self.context.unit, draft, of_interfaces)
    }

    /// `None` if there are no expressions.
    fn draft(
        &self,
        name: &str,
        expressions: &IndexMap<String, Expression>,
        sees_steps: bool,
    ) -> Result<Option<Draft>, Problem> {
        if expressions.is_empty() {
            return Ok(None);
        }
        let mut values = Data::new();
        let mut is_partial = false;
        for (key, expression) in expressions {
            let uses_steps = sees_steps && needs_steps(self.renderer, expression);
            let scope = if uses_steps {
                self.after_steps
            } else {
                Some(self.renderer.scope())
            };
            let Some(scope) = scope else {
                is_partial = true;
                continue;
            };
            match self.renderer.value_in(scope, expression) {
                Ok(Value::Null) => is_partial |= uses_steps && self.is_waiting,
                Ok(value) => {
                    values.insert(key.clone(), value);
                }
                Err(_) if self.is_waiting => is_partial = true,
                Err(error) => return Err(blame(name, error.context(format!("`{key}`")))),
            }
        }
        let bag = interfaces::encode(self.endpoint(name), &values, is_partial);
        Ok(Some(Draft { bag, is_partial }))
    }

    /// A bag that neither the charm nor an interface has anything for is left alone.
    fn write(
        &self,
        name: &str,
        owner: &str,
        draft: Option<Draft>,
        of_interfaces: Bag,
    ) -> Result<(), Problem> {
        if draft.is_none() && of_interfaces.is_empty() {
            return Ok(());
        }
        let mut draft = draft.unwrap_or_default();
        draft.bag.extend(of_interfaces);
        for id in &self.snapshot.relations.ids[name] {
            unless_gone(update(id, owner, &draft))?;
        }
        Ok(())
    }

    fn endpoint(&self, name: &str) -> &Endpoint {
        &self.renderer.charm.spec.relations[name]
    }
}

fn update(id: &str, owner: &str, draft: &Draft) -> Result<(), ToolError> {
    let current = tools::relation_get(id, owner)?;
    let mut changes = Bag::new();
    if !draft.is_partial {
        for key in current
            .keys()
            .filter(|key| !JUJUS_KEYS.contains(&key.as_str()))
        {
            changes.insert(key.clone(), String::new());
        }
    }
    changes.extend(draft.bag.clone());
    changes.retain(|key, value| current.get(key).map_or("", String::as_str) != value);
    if changes.is_empty() {
        return Ok(());
    }
    tools::relation_set(id, owner, &changes)
}

fn blame(endpoint: &str, error: anyhow::Error) -> Problem {
    Problem::in_charm(error.context(format!("charm.yaml: relations.{endpoint}")))
}
