//! Rendering a step: its lookups, its expressions, then its templates.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use minijinja::{ErrorKind, Value, value::Serde};
use serde_json::{Map, Value as Json};

pub use super::dependence::Failure;
use super::{
    Container, Refusal, RenderedFile, Renderer, Scope, dependence::may_change,
    jinja::environment::describe, labelling, requests, watchdog, when_uses_computed,
};
use crate::{
    charm::{Expression, Step},
    redact,
};

pub enum Rendered {
    /// The step's rendered templates. There are none if its `when` is false.
    Files(Vec<Arc<RenderedFile>>),
    /// The step's `wait-for` does not hold. The text says so.
    Waiting(String),
}

/// One step being rendered. All that it defines goes into `scope`.
pub struct StepRenderer<'a> {
    pub renderer: &'a Renderer<'a>,
    pub step: &'a Step,
    pub scope: &'a mut Scope,
}

impl StepRenderer<'_> {
    /// Renders the whole step, given what its lookups `found`.
    pub fn render(mut self, found: Map<String, Json>) -> Result<Rendered, Failure> {
        let step = self.step;
        self.enter(found);
        let computed = self.compute_all();
        let when = self.truth_of(step.when.as_ref(), "when");
        // A step that is off need not have its values, unless those that it lacks are why it seems off.
        let may_lack_values = !when_uses_computed(step) && !self.scope.is_overspent();
        if matches!(when, Ok(Some(false))) && (computed.is_ok() || may_lack_values) {
            for name in step.containers.keys() {
                let idle = Container::idle(name, &step.name);
                self.scope.containers.push(Arc::new(idle));
            }
            return Ok(Rendered::Files(Vec::new()));
        }
        let has_all_values = computed?;
        let is_known_to_be_on = when?.is_some();
        if let Some(awaited) = &step.wait_for {
            let holds = has_all_values
                && is_known_to_be_on
                && self.truth_of(Some(awaited), "wait-for")? == Some(true);
            if !holds {
                if is_known_to_be_on {
                    self.run_checks(true)?;
                }
                return Ok(Rendered::Waiting(self.describe_wait(awaited)));
            }
        }
        self.run_checks(false)?;
        self.find_labels()?;
        let files = self.render_templates()?;
        self.render_containers()?;
        Ok(Rendered::Files(files))
    }

    /// Adds what this step's lookups `found` to `lookups`, and learns the values of any Secret among them.
    pub fn enter(&mut self, found: Map<String, Json>) {
        for (name, result) in found {
            let objects = result
                .as_array()
                .map_or(std::slice::from_ref(&result), Vec::as_slice);
            for value in objects.iter().flat_map(redact::values_of_secret) {
                redact::learn(&value);
            }
            self.scope.lookups.insert(name, Serde(result).into());
        }
        let lookups = Value::from_pairs(self.scope.lookups.clone());
        self.scope
            .define([("lookups", lookups), self.total_requests()]);
    }

    /// Defines one name under `computed`, as undefined if it has no value. Returns whether it has one.
    pub fn compute(&mut self, name: &str, expression: &Expression) -> Result<bool, Failure> {
        let evaluated = self.evaluate(expression, &format!("computed.{name}"));
        let value = match &evaluated {
            Ok(Some(value)) => value.clone(),
            _ => Value::UNDEFINED,
        };
        let kept = self.scope.keep(name, value);
        kept.map_err(|error| {
            Failure::of(
                expression,
                error.context(self.place(&format!("computed.{name}"))),
            )
        })?;
        Ok(evaluated?.is_some())
    }

    /// Counts a file among those rendered so far.
    pub fn add(&mut self, file: Arc<RenderedFile>) {
        // It was rendered within the room that was left.
        let _ = self.scope.spend(file.text.len());
        self.scope.files.push(file);
        self.scope.define([self.total_requests()]);
    }

    /// Defines all of the step's `computed`, even after a failure. Returns the first failure, or else whether
    /// every name has a value.
    fn compute_all(&mut self) -> Result<bool, Failure> {
        let _watched = watchdog::watch(format!("charm.yaml: {}", self.step.name));
        let mut outcomes = Vec::new();
        for (name, expression) in &self.step.computed {
            outcomes.push(self.compute(name, expression));
        }
        let mut has_all_values = true;
        for has_value in outcomes {
            has_all_values &= has_value?;
        }
        Ok(has_all_values)
    }

    /// The expression's value. `None` if it uses something undefined in a step that can wait, as what the
    /// step waits for is bound to be undefined at first.
    fn evaluate(&self, expression: &Expression, key: &str) -> Result<Option<Value>, Failure> {
        match self.renderer.try_evaluate(self.scope, expression) {
            Ok(value) => Ok(Some(value)),
            Err(error)
                if self.step.wait_for.is_some() && error.kind() == ErrorKind::UndefinedError =>
            {
                Ok(None)
            }
            Err(error) => Err(Failure::of(
                expression,
                anyhow!(describe(&error)).context(self.place(key)),
            )),
        }
    }

    /// An absent condition is true.
    fn truth_of(&self, condition: Option<&Expression>, key: &str) -> Result<Option<bool>, Failure> {
        let Some(condition) = condition else {
            return Ok(Some(true));
        };
        Ok(self.evaluate(condition, key)?.map(|value| value.is_true()))
    }

    /// Says what the step waits for: in the author's words, unless those need what is awaited.
    fn describe_wait(&self, awaited: &Expression) -> String {
        let message = self.step.wait_message.as_ref();
        match message.map(|message| self.renderer.text_in(self.scope, message)) {
            Some(Ok(message)) => message,
            _ => format!(
                "step `{}`: `{}` does not hold yet",
                self.step.name,
                awaited.0.trim()
            ),
        }
    }

    fn find_labels(&mut self) -> Result<(), Failure> {
        for label in &self.step.label {
            let found = labelling::of(self.renderer, self.scope, &self.step.name, label);
            let found = found
                .map_err(|error| Failure::of(&label.objects, error.context(self.place("label"))))?;
            self.scope
                .labellings
                .extend(found.into_iter().map(Arc::new));
        }
        Ok(())
    }

    /// Fails on the first false check. While the step `is_waiting`, it skips those that a wait could make true.
    fn run_checks(&mut self, is_waiting: bool) -> Result<(), Failure> {
        for check in &self.step.checks {
            if is_waiting && may_change(self.renderer, &check.that) {
                continue;
            }
            let failure = |error: anyhow::Error| Failure::of(&check.that, error);
            let holds = self.renderer.is_true(self.scope, &check.that);
            if holds
                .with_context(|| self.place("checks"))
                .map_err(failure)?
            {
                continue;
            }
            let message = self.renderer.text_in(self.scope, &check.message);
            let message = message
                .with_context(|| self.place("checks"))
                .map_err(failure)?;
            self.scope.refusal = Some(Refusal {
                reason: check.reason.clone().unwrap_or("CheckFailed".into()),
                retry: check.retry,
            });
            return Err(failure(anyhow!(message)));
        }
        Ok(())
    }

    fn render_templates(&mut self) -> Result<Vec<Arc<RenderedFile>>, Failure> {
        if self.renderer.skips_objects {
            return Ok(Vec::new());
        }
        let names = self.renderer.charm.templates.matching(&self.step.templates);
        let mut files = Vec::new();
        for name in names.map_err(|error| Failure::in_template("", error))? {
            let file = self.renderer.file(self.scope, name);
            let file = Arc::new(file.map_err(|error| Failure::in_template(name, error))?);
            self.add(file.clone());
            files.push(file);
        }
        if let Some(chart) = &self.step.chart {
            let values = self.renderer.chart_values(self.scope, chart);
            let template = chart.values.as_deref().unwrap_or_default();
            self.scope.chart = Some(values.map_err(|error| Failure::in_template(template, error))?);
        }
        Ok(files)
    }

    fn render_containers(&mut self) -> Result<(), Failure> {
        for (name, workload) in &self.step.containers {
            let idle = Container::idle(name, &self.step.name);
            let container = Container::render(self.renderer, self.scope, idle, workload);
            let container = container.map_err(Failure::in_container)?;
            self.scope.containers.push(Arc::new(container));
        }
        Ok(())
    }

    fn total_requests(&self) -> (&'static str, Value) {
        let Renderer {
            overrides,
            namespace,
            ..
        } = self.renderer;
        let function = requests::function(
            self.scope.files.clone(),
            overrides.clone(),
            namespace.clone(),
        );
        ("total_requests", function)
    }

    fn place(&self, key: &str) -> String {
        format!("charm.yaml: `{key}` of step `{}`", self.step.name)
    }
}
