//! The parts of a step one by one, for a caller that goes on after a failure.

use std::sync::Arc;

use anyhow::Result;
use minijinja::{Value, value::Serde};

use super::{RenderedFile, Renderer, Role, Scope};
use crate::charm::{Expression, Step};

impl Renderer<'_> {
    /// The functions that every template has.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.environment.globals().map(|(name, _)| name)
    }

    /// Whether there is a filter, or else a test, of this name.
    pub fn has_builtin(&self, role: Role, name: &str) -> bool {
        let question = Expression(format!(
            "{name:?} is {}",
            if role == Role::Filter {
                "filter"
            } else {
                "test"
            }
        ));
        self.is_true(&self.scope, &question).unwrap_or_default()
    }

    pub fn is_true(&self, scope: &Scope, expression: &Expression) -> Result<bool> {
        Ok(self.evaluate(scope, expression)?.is_true())
    }

    /// Gives the step's lookups their stand-ins.
    pub fn enter(&self, scope: &mut Scope, step: &Step) {
        let found = step
            .lookups
            .iter()
            .map(|(name, lookup)| (name.clone(), Serde(self.stand_in(name, lookup)).into()));
        scope.lookups.extend(found.collect::<Vec<(_, Value)>>());
        scope.define([
            ("lookups", Value::from_pairs(scope.lookups.clone())),
            self.total_requests(scope),
        ]);
    }

    /// Defines `name`, which is undefined if its expression fails.
    pub fn compute(&self, scope: &mut Scope, name: &str, expression: &Expression) {
        scope.define([(name, self.evaluate(scope, expression).unwrap_or_default())]);
    }

    /// Counts a file among those rendered so far.
    pub fn add(&self, scope: &mut Scope, file: Arc<RenderedFile>) {
        scope.files.push(file);
        scope.define([self.total_requests(scope)]);
    }
}
