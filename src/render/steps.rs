//! Rendering a step: its lookups, its expressions, then its templates.

use std::{io, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use minijinja::{ErrorKind, Value, value::Serde};
use serde_json::{Map, Value as Json};

use super::{
    Failure, Refusal, RenderedFile, Renderer, Scope, convert, dependence::when_uses_computed,
    quantity,
};
use crate::{
    charm::{Expression, Lookup, Step},
    text::MAX_BYTES,
    yaml,
};

/// A lookup with its expressions evaluated, for a driver to carry out.
pub struct Search<'a> {
    pub lookup: &'a Lookup,
    /// `None` means every namespace.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub selector: String,
}

pub enum Rendered {
    /// There are none if the step's `when` is false.
    Files(Vec<Arc<RenderedFile>>),
    /// The step's `wait-for` does not hold. The text says so.
    Waiting(String),
}

impl Renderer<'_> {
    pub fn search<'l>(&self, scope: &Scope, lookup: &'l Lookup) -> Result<Search<'l>> {
        let text = |expression: &Option<Expression>| {
            let Some(expression) = expression else {
                return Ok(None);
            };
            let as_text = |value: &Json| {
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned)
            };
            anyhow::Ok(Some(match self.value_in(scope, expression)? {
                Json::Null => String::new(),
                Json::Object(labels) => labels
                    .iter()
                    .map(|(key, value)| format!("{key}={}", as_text(value)))
                    .collect::<Vec<_>>()
                    .join(","),
                other => as_text(&other),
            }))
        };
        let namespace = text(&lookup.namespace)?
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| self.namespace.clone());
        Ok(Search {
            lookup,
            namespace: Some(namespace).filter(|name| name != "*"),
            name: text(&lookup.name)?,
            selector: text(&lookup.selector)?.unwrap_or_default(),
        })
    }

    /// The result that a lookup is pinned to, if it is.
    pub fn pinned(&self, scope: &Scope, name: &str, lookup: &Lookup) -> Result<Option<Json>> {
        let result = self.pinned.get(name).filter(|_| lookup.pin.is_some());
        Ok(
            if result.is_some() && self.holds_in(scope, lookup.pin.as_ref())? {
                result.cloned()
            } else {
                None
            },
        )
    }

    /// Renders a template that gives one YAML document of any shape.
    pub fn document(&self, scope: &Scope, name: &str) -> Result<Json> {
        let file = self.file(scope, name)?;
        let first = yaml::stream(&file.text, yaml::Quotes::AreMisplaced)
            .next()
            .transpose();
        let first = first
            .map_err(|error| anyhow!("{}: {}", self.locate(&file, error.line), error.message))?;
        Ok(first.map_or(Json::Object(Map::new()), |document| document.value))
    }

    /// What commands without a cluster take for the result of a lookup.
    pub fn stand_in(&self, name: &str, lookup: &Lookup) -> Json {
        self.stand_ins
            .get(name)
            .or(lookup.stand_in.as_ref())
            .cloned()
            .unwrap_or_else(|| lookup.nothing())
    }

    /// Renders a step, given what its lookups `found`, and adds it all to `scope`.
    pub fn step(
        &self,
        scope: &mut Scope,
        step: &Step,
        found: Map<String, Json>,
    ) -> Result<Rendered, Failure> {
        let place = |key: &str| format!("charm.yaml: `{key}` of step `{}`", step.name);
        for (name, result) in found {
            result
                .as_array()
                .map_or(std::slice::from_ref(&result), Vec::as_slice)
                .iter()
                .for_each(|object| self.redactor.learn_secret(object));
            scope.lookups.insert(name, Serde(result).into());
        }
        scope.define([
            ("lookups", Value::from_pairs(scope.lookups.clone())),
            self.total_requests(scope),
        ]);

        // While a step waits, what it waits for is bound to be undefined.
        let evaluate = |scope: &Scope, expression: &Expression, key: &str| match self
            .try_evaluate(scope, expression)
        {
            Err(error) if step.wait_for.is_some() && error.kind() == ErrorKind::UndefinedError => {
                Ok(None)
            }
            result => result.map(Some).map_err(|error| {
                Failure::of(expression, self.describe(&error).context(place(key)))
            }),
        };
        let (mut is_incomplete, mut computed) = (false, Ok(()));
        for (name, expression) in &step.computed {
            let value = evaluate(scope, expression, &format!("computed.{name}"));
            is_incomplete |= matches!(value, Ok(None));
            scope.define([(
                name.as_str(),
                value.as_ref().ok().cloned().flatten().unwrap_or_default(),
            )]);
            computed = computed.and(value.map(drop));
        }
        let holds = |expression: &Option<Expression>, key| match expression {
            Some(expression) => {
                Ok::<_, Failure>(evaluate(scope, expression, key)?.map(|value| value.is_true()))
            }
            None => Ok(Some(true)),
        };
        let when = holds(&step.when, "when");
        // A step that is off need not have its values, unless those that it lacks are why it seems off.
        if matches!(when, Ok(Some(false))) && (computed.is_ok() || !when_uses_computed(step)) {
            return Ok(Rendered::Files(Vec::new()));
        }
        let when = computed.and(when)?;
        if let Some(Expression(awaited)) = &step.wait_for
            && (when.is_none() || is_incomplete || holds(&step.wait_for, "wait-for")? != Some(true))
        {
            return Ok(Rendered::Waiting(format!(
                "step `{}`: `{}` does not hold yet",
                step.name,
                awaited.trim()
            )));
        }
        for check in &step.checks {
            let failure = |error: anyhow::Error| Failure::of(&check.that, error);
            if !self
                .holds_in(scope, Some(&check.that))
                .with_context(|| place("checks"))
                .map_err(failure)?
            {
                let message = self
                    .text_in(scope, &check.message)
                    .with_context(|| place("checks"))
                    .map_err(failure)?;
                scope.refusal = Some(Refusal {
                    reason: check.reason.clone().unwrap_or("CheckFailed".into()),
                    retry: check.retry,
                });
                return Err(failure(anyhow!(self.redactor.redact(&message))));
            }
        }
        let first = scope.files.len();
        for name in self
            .charm
            .templates
            .matching(&step.templates)
            .map_err(|error| Failure::in_template("", error))?
        {
            self.add(
                scope,
                Arc::new(
                    self.file(scope, name)
                        .map_err(|error| Failure::in_template(name, error))?,
                ),
            );
        }
        Ok(Rendered::Files(scope.files[first..].to_vec()))
    }

    /// Renders one template.
    pub fn file(&self, scope: &Scope, name: &str) -> Result<RenderedFile> {
        let room = MAX_BYTES.saturating_sub(scope.rendered_bytes());
        let mut text = match self.plain_text(name).filter(|text| text.len() <= room) {
            Some(text) => text,
            None => self.run_template(scope, name, room)?,
        };
        // Jinja drops the final newline, which a closing block scalar needs back.
        text.push('\n');
        Ok(RenderedFile {
            name: name.to_owned(),
            text,
            context: scope.context.clone(),
        })
    }

    /// What a file without any Jinja gives. Large CRDs are such files, and this spares scanning and copying them.
    fn plain_text(&self, name: &str) -> Option<String> {
        let is_compiled = self
            .environment
            .templates()
            .any(|(compiled, _)| compiled == name);
        let mut text = (!is_compiled)
            .then(|| self.charm.templates.read(name))?
            .ok()??;
        let has_jinja = text
            .split('{')
            .skip(1)
            .any(|rest| rest.is_empty() || rest.starts_with(['%', '#']));
        text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
        (!has_jinja).then_some(text)
    }

    fn run_template(&self, scope: &Scope, name: &str, room: usize) -> Result<String> {
        let template = self
            .environment
            .get_template(name)
            .map_err(|error| match error.line() {
                Some(_) => self.describe(&error),
                None => self.describe(&error).context(format!("templates/{name}")),
            })?;
        let bytes = Vec::with_capacity(template.source().len() + 1);
        let mut output = BoundedOutput { bytes, room };
        match template.render_captured_to(scope.context.clone(), &mut output) {
            Err(error) if error.kind() == ErrorKind::WriteFailure => {
                bail!("templates/{name}: the rendered text passes the limit of 64 MiB")
            }
            Err(error) => return Err(self.describe(&error)),
            Ok(_) => {}
        }
        Ok(String::from_utf8(output.bytes)?)
    }

    /// The function that totals the files rendered so far. They are only parsed if it is called.
    pub(super) fn total_requests(&self, scope: &Scope) -> (&'static str, Value) {
        let (files, overrides, namespace) = (
            scope.files.clone(),
            self.overrides.clone(),
            self.namespace.clone(),
        );
        let total = move || {
            let mut manifests = Vec::new();
            for file in &files {
                let parsed = super::manifest::parse(&file.text, yaml::Quotes::AreText);
                manifests.extend(
                    parsed.with_context(|| format!("templates/{} is not valid", file.name))?,
                );
            }
            manifests
                .iter_mut()
                .try_for_each(|manifest| overrides.apply(manifest, &namespace))?;
            quantity::total_requests(&manifests)
        };
        let function = move || {
            total()
                .map(|total| Value::from(Serde(total)))
                .map_err(|error| convert::invalid(format!("{error:#}")))
        };
        ("total_requests", Value::from_function(function))
    }
}

struct BoundedOutput {
    bytes: Vec<u8>,
    room: usize,
}

impl io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self
            .room
            .checked_sub(bytes.len())
            .ok_or(io::ErrorKind::FileTooLarge)?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
