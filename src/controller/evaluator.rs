//! A controller's expressions and templates, for one parent.

use std::fmt::Display;

use serde_json::Value;

use super::outcome;
use crate::{
    charm::{Controller, Expression},
    engine::{Problem, Report},
    render::{Renderer, Scope},
};

/// Evaluates a controller's Jinja. In each method, `key` says where in `charm.yaml` the expression is.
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

    /// The expression's value. A failure blocks, and names `key`.
    pub fn value(&self, expression: &Expression, key: &str) -> Result<Value, Problem> {
        self.renderer
            .value_in(&self.scope, expression)
            .map_err(|error| self.blame(key, error))
    }

    /// The expression's value as text. A failure blocks, and names `key`.
    pub fn text(&self, expression: &Expression, key: &str) -> Result<String, Problem> {
        self.renderer
            .text_in(&self.scope, expression)
            .map_err(|error| self.blame(key, error))
    }

    /// Whether the condition holds, as an absent one does.
    pub fn holds(&self, condition: Option<&Expression>, key: &str) -> Result<bool, Problem> {
        self.renderer
            .holds_in(&self.scope, condition)
            .map_err(|error| self.blame(key, error))
    }

    /// The items of the expression's value. Fails unless that is a list.
    pub fn list(&self, expression: &Expression, key: &str) -> Result<Vec<Value>, Problem> {
        match self.value(expression, key)? {
            Value::Array(items) => Ok(items),
            _ => Err(self.blame(key, "it must give a list")),
        }
    }

    /// Renders a template, and parses it as one YAML document.
    pub fn document(&self, template: &str) -> Result<Value, Problem> {
        self.renderer
            .document(&self.scope, template)
            .map_err(Problem::in_charm)
    }

    /// A blocking problem that puts `error` down to this controller's `key` in `charm.yaml`.
    pub fn blame(&self, key: &str, error: impl Display) -> Problem {
        Problem::blocked(format!(
            "charm.yaml: `{key}` of controller `{}`: {error:#}",
            self.spec.name
        ))
    }
}
