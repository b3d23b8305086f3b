//! Works out what one bag should hold, from the charm's expressions and its interface's templates.

use serde_json::Value;

use super::{Bag, Data, outgoing, plain_bag};
use crate::{
    charm::{Endpoint, Expression},
    engine::Problem,
    render::{InterfaceUse, Renderer, Scope, needs_steps},
};

/// The values for one bag.
#[derive(Default)]
pub struct Draft {
    pub values: Data,
    /// Whether a value could not be worked out yet.
    pub is_partial: bool,
}

/// How far the hook has come, which decides what can be worked out.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    /// The names that the steps defined, once they have run.
    pub after_steps: Option<&'a Scope>,
    /// Whether the charm lacks something, so that an expression may fail without being wrong.
    pub is_waiting: bool,
}

/// Drafts our bags on one relation.
pub struct Drafter<'a> {
    pub renderer: &'a Renderer<'a>,
    pub progress: Progress<'a>,
    pub name: &'a str,
    pub endpoint: &'a Endpoint,
    /// The relation, as templates see it.
    pub relation: &'a Value,
}

impl Drafter<'_> {
    /// Drafts the application's bag. `share` puts a key's content in a secret, and gives its URI if it can.
    pub fn application(
        &self,
        share: impl Fn(&str, &Bag) -> Result<Option<String>, Problem>,
    ) -> Result<Draft, Problem> {
        let mut draft = Draft::default();
        if let Some(used) = InterfaceUse::of(self.renderer, self.name) {
            draft = self.render(used, used.interface.publish.as_deref(), &Value::Null)?;
            match self.share_secrets(used, share)? {
                Some(uris) => draft.values.extend(uris),
                // The rest of the interface's data would point the other side to a secret that is not there.
                None => draft = Draft::unknown(),
            }
        }
        for (key, expression) in &self.endpoint.publish {
            self.evaluate(key, expression, &mut draft)?;
        }
        Ok(draft)
    }

    /// This unit's bag. `request` is its certificate request, if the interface makes one.
    pub fn unit(&self, request: &Value) -> Result<Draft, Problem> {
        let mut draft = Draft::default();
        if let Some(used) = InterfaceUse::of(self.renderer, self.name) {
            draft = self.render(used, used.interface.publish_unit.as_deref(), request)?;
        }
        for (key, expression) in &self.endpoint.publish_unit {
            self.evaluate(key, expression, &mut draft)?;
        }
        Ok(draft)
    }

    /// The URI of each of the interface's secrets, by its key. `None` if one cannot be shared now.
    fn share_secrets(
        &self,
        used: InterfaceUse,
        share: impl Fn(&str, &Bag) -> Result<Option<String>, Problem>,
    ) -> Result<Option<Data>, Problem> {
        let mut uris = Data::new();
        for (key, source) in &used.interface.shares {
            let content = self.render(used, Some(source), &Value::Null)?;
            if content.is_partial {
                return Ok(None);
            }
            if content.values.is_empty() {
                continue;
            }
            let Some(uri) = share(key, &plain_bag(&content.values))? else {
                return Ok(None);
            };
            uris.insert(key.clone(), uri.into());
        }
        Ok(Some(uris))
    }

    /// What one of the interface's templates gives: all of its values, or none.
    fn render(
        &self,
        used: InterfaceUse,
        source: Option<&str>,
        request: &Value,
    ) -> Result<Draft, Problem> {
        let Some(source) = source else {
            return Ok(Draft::default());
        };
        let given = used.arguments_of(source).into_iter();
        let mut given = given.filter_map(|name| self.endpoint.with.get(name));
        let uses_steps = given.any(|argument| needs_steps(self.renderer, &argument.0));
        // A lookup may have been read too early.
        if uses_steps && self.progress.is_waiting {
            return Ok(Draft::unknown());
        }
        let Some(scope) = self.scope(uses_steps) else {
            return Ok(Draft::unknown());
        };
        match outgoing(used, source, scope, self.relation, request) {
            Ok(values) => Ok(Draft {
                values,
                is_partial: false,
            }),
            Err(_) if self.progress.is_waiting => Ok(Draft::unknown()),
            Err(error) => Err(self.blame(error)),
        }
    }

    /// Adds one of the charm's own values to `draft`.
    fn evaluate(
        &self,
        key: &str,
        expression: &Expression,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        let uses_steps = needs_steps(self.renderer, expression);
        let Some(scope) = self.scope(uses_steps) else {
            draft.is_partial = true;
            return Ok(());
        };
        let scope = scope.for_relation(self.relation);
        match self.renderer.value_in(&scope, expression) {
            Ok(Value::Null) => draft.is_partial |= uses_steps && self.progress.is_waiting,
            Ok(value) => drop(draft.values.insert(key.into(), value)),
            Err(_) if self.progress.is_waiting => draft.is_partial = true,
            Err(error) => return Err(self.blame(error.context(format!("`{key}`")))),
        }
        Ok(())
    }

    /// The names for an expression. `None` if it uses the steps, and they have not run.
    fn scope(&self, uses_steps: bool) -> Option<&Scope> {
        if uses_steps {
            self.progress.after_steps
        } else {
            Some(self.renderer.scope())
        }
    }

    fn blame(&self, error: anyhow::Error) -> Problem {
        Problem::in_charm(error.context(format!("charm.yaml: relations.{}", self.name)))
    }
}

impl Draft {
    fn unknown() -> Self {
        Self {
            values: Data::new(),
            is_partial: true,
        }
    }
}
