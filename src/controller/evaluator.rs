//! A controller's expressions and templates, for one parent.

use std::fmt::Display;

use serde_json::Value;

use super::outcome;
use crate::{
    charm::{Controller, Expression},
    engine::{Problem, Report},
    render::{Renderer, Scope},
};

/// In each method, `key` says where in `charm.yaml` the expression is.
pub struct Evaluator<'a> {
    pub spec: &'a Controller,
    pub renderer: Renderer<'a>,
    /// What expressions and templates see.
    pub scope: Scope,
}

impl<'a> Evaluator<'a> {
    pub fn new(spec: &'a Controller, renderer: Renderer<'a>) -> Self {
        Self {
            spec,
            scope: renderer.scope().clone(),
            renderer,
        }
    }

    /// Defines a name that tells how the pass has gone.
    pub fn tell(&mut self, name: &str, value: Value) {
        self.scope.define_json([(name, value)]);
    }

    /// Tells of each object, and of the most pressing problem.
    pub fn tell_of(&mut self, report: &Report) {
        let problem = outcome::problem(report, self.scope.refusal.as_ref());
        self.tell("objects", outcome::objects(report));
        self.tell("problem", problem);
    }

    pub fn value(&self, expression: &Expression, key: &str) -> Result<Value, Problem> {
        self.renderer
            .value_in(&self.scope, expression)
            .map_err(|error| self.blame(key, error))
    }

    pub fn text(&self, expression: &Expression, key: &str) -> Result<String, Problem> {
        self.renderer
            .text_in(&self.scope, expression)
            .map_err(|error| self.blame(key, error))
    }

    /// An absent condition holds.
    pub fn holds(&self, condition: Option<&Expression>, key: &str) -> Result<bool, Problem> {
        self.renderer
            .holds_in(&self.scope, condition)
            .map_err(|error| self.blame(key, error))
    }

    pub fn list(&self, expression: &Expression, key: &str) -> Result<Vec<Value>, Problem> {
        match self.value(expression, key)? {
            Value::Array(items) => Ok(items),
            _ => Err(self.blame(key, "it must give a list")),
        }
    }

    pub fn document(&self, template: &str) -> Result<Value, Problem> {
        self.renderer
            .document(&self.scope, template)
            .map_err(Problem::in_charm)
    }

    pub fn blame(&self, key: &str, error: impl Display) -> Problem {
        Problem::blocked(format!(
            "charm.yaml: `{key}` of controller `{}`: {error:#}",
            self.spec.name
        ))
    }
}
