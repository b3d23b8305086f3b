//! Context, Jinja and YAML to objects. Nothing here uses the network.

mod convert;
mod environment;
mod filters;
mod lenient;
mod manifest;
mod overrides;
mod python;
mod redact;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap},
    io,
};

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexMap;
use minijinja::{Environment, OutputSpanKind, Value, value::Serde};
use serde_json::json;

pub use manifest::{MAX_OBJECTS, Manifest, too_many_objects};
use overrides::Overrides;
pub use redact::Redactor;

use crate::{
    charm::{Charm, Config, Expression, Step},
    text::{self, MAX_BYTES},
    yaml,
};

/// What a driver knows and templates may use.
#[derive(Clone)]
pub struct Inputs {
    pub app: String,
    pub namespace: String,
    pub config: Config,
    /// The value of `juju` in templates.
    pub juju: serde_json::Value,
    /// For each endpoint that is related, a list of its relations.
    pub relations: serde_json::Map<String, serde_json::Value>,
}

impl Inputs {
    /// Inputs for a run outside Juju, where the model is just the namespace.
    pub fn new(app: &str, namespace: &str, config: Config) -> Self {
        let proxies = json!({"http": "", "https": "", "no_proxy": ""});
        let juju = json!({"model": namespace, "model_uuid": "", "unit": "", "proxies": proxies});
        Self { app: app.into(), namespace: namespace.into(), config, juju, relations: Default::default() }
    }
}

/// A template's output, not yet parsed.
pub struct RenderedFile {
    pub name: String,
    pub text: String,
}

/// A charm's templates, bound to validated inputs.
pub struct Renderer<'a> {
    pub charm: &'a Charm,
    pub redactor: Redactor,
    pub overrides: Overrides,
    namespace: String,
    environment: Environment<'static>,
    names: IndexMap<String, Value>,
    context: Value,
}

impl<'a> Renderer<'a> {
    /// Validates the config and evaluates `computed`.
    pub fn new(charm: &'a Charm, inputs: &Inputs) -> Result<Self> {
        match Self::as_far_as_possible(charm, inputs)? {
            (renderer, None) => Ok(renderer),
            (_, Some(failure)) => Err(failure),
        }
    }

    /// As [`Renderer::new`], but a `computed` value that fails is left undefined, and the first failure
    /// is returned too. A charm may have to publish on a relation before it gets what it needs from it.
    pub fn as_far_as_possible(charm: &'a Charm, inputs: &Inputs) -> Result<(Self, Option<anyhow::Error>)> {
        for (name, rules) in &charm.spec.validate {
            rules.enforce(inputs.config.get(name)).map_err(|error| anyhow!("option `{name}` {error}"))?;
        }
        let mut renderer = Self {
            charm,
            redactor: Redactor::default(),
            overrides: Overrides::new(&charm.spec.overrides, &inputs.config)?,
            namespace: inputs.namespace.clone(),
            environment: environment::new(charm),
            names: IndexMap::new(),
            context: Value::UNDEFINED,
        };
        let secrets = charm.options.secrets().filter_map(|name| inputs.config.get(name)?.as_object());
        secrets
            .flat_map(|content| content.values())
            .filter_map(|value| value.as_str())
            .for_each(|value| renderer.redactor.learn(value));
        let relations =
            charm.spec.relations.keys().map(|name| (name, inputs.relations.get(name).cloned().unwrap_or(json!([]))));
        renderer.define([
            ("app_name", Value::from(&inputs.app)),
            ("namespace", Value::from(&inputs.namespace)),
            ("config", Serde(&inputs.config).into()),
            ("defaults", Serde(charm.options.defaults()).into()),
            ("juju", Serde(&inputs.juju).into()),
            ("relations", Serde(relations.collect::<IndexMap<_, _>>()).into()),
        ]);
        renderer.define(charm.spec.context.iter().map(|(name, value)| (name.as_str(), Serde(value).into())));
        let mut failure = None;
        for (name, expression) in &charm.spec.computed {
            match renderer.evaluate(&expression.0).with_context(|| format!("charm.yaml: computed.{name}")) {
                Ok(value) => renderer.define([(name.as_str(), value)]),
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
        Ok((renderer, failure))
    }

    /// The value of an expression of `charm.yaml`.
    pub fn value(&self, expression: &Expression) -> Result<serde_json::Value> {
        convert::to_json(&self.evaluate(&expression.0)?).map_err(|error| self.describe(&error))
    }

    /// Every container image that the templates name, sorted.
    pub fn images(&self) -> Result<BTreeSet<String>> {
        let mut manifests = self.all()?;
        Ok(manifests
            .iter_mut()
            .flat_map(|manifest| overrides::images_mut(&mut manifest.object))
            .map(|image| image.clone())
            .collect())
    }

    fn define<'n>(&mut self, values: impl IntoIterator<Item = (&'n str, Value)>) {
        self.names.extend(values.into_iter().map(|(name, value)| (name.to_owned(), value)));
        self.context = Value::from_pairs(self.names.clone());
    }

    fn evaluate(&self, expression: &str) -> Result<Value> {
        let compiled = self.environment.compile_expression_owned(lenient::expression(expression));
        compiled.and_then(|compiled| compiled.eval(self.context.clone())).map_err(|error| self.describe(&error))
    }

    fn describe(&self, error: &minijinja::Error) -> anyhow::Error {
        anyhow!(self.redactor.redact(&environment::describe(error)))
    }

    /// The version for `juju status`, if the charm has one to show.
    pub fn workload_version(&self) -> Result<Option<String>> {
        let Some(expression) = &self.charm.spec.workload_version else { return Ok(None) };
        let version = self.evaluate(&expression.0).context("charm.yaml: workload-version")?;
        Ok(version.is_true().then(|| self.redactor.redact(&version.to_string())))
    }

    /// The field managers whose fields this application takes over.
    pub fn previous_managers(&self) -> Result<Vec<String>> {
        let render = |source| self.environment.render_str(source, self.context.clone());
        let managers = self.charm.spec.previous_managers.iter().map(|source| render(source));
        managers
            .collect::<Result<_, _>>()
            .map_err(|error| self.describe(&error).context("charm.yaml: previous-managers"))
    }

    /// Renders a step's templates, or none if its `when` is false. `rendered` counts bytes across steps.
    pub fn step(&self, step: &Step, rendered: &mut usize) -> Result<Vec<RenderedFile>> {
        if let Some(when) = &step.when
            && !self.evaluate(&when.0).with_context(|| format!("charm.yaml: `when` of step `{}`", step.name))?.is_true()
        {
            return Ok(Vec::new());
        }
        self.charm.templates.matching(&step.templates)?.into_iter().map(|name| self.file(name, rendered)).collect()
    }

    fn file(&self, name: &str, rendered: &mut usize) -> Result<RenderedFile> {
        let template = self.environment.get_template(name).map_err(|error| self.describe(&error))?;
        let bytes = Vec::with_capacity(template.source().len() + 1);
        let mut output = BoundedOutput { bytes, room: MAX_BYTES.saturating_sub(*rendered) };
        match template.render_captured_to(self.context.clone(), &mut output) {
            Err(error) if error.kind() == minijinja::ErrorKind::WriteFailure => {
                bail!("templates/{name}: the rendered text passes the limit of 64 MiB")
            }
            Err(error) => return Err(self.describe(&error)),
            Ok(_) => {}
        }
        // Jinja drops the final newline, which a closing block scalar needs back.
        output.bytes.push(b'\n');
        *rendered += output.bytes.len();
        Ok(RenderedFile { name: name.to_owned(), text: String::from_utf8(output.bytes)? })
    }

    /// The objects in a rendered file. From here on, the values of its Secrets are redacted.
    pub fn parse(&self, file: &RenderedFile) -> Result<Vec<Manifest>> {
        let at = |line, message: &str| anyhow!("{}: {}", self.locate(file, line), self.redactor.redact(message));
        let mut manifests = Vec::new();
        let quotes = if self.charm.spec.autoescape { yaml::Quotes::AreMisplaced } else { yaml::Quotes::AreText };
        for document in yaml::stream(&file.text, quotes) {
            let yaml::Document { line, value } = document.map_err(|error| at(error.line, &error.message))?;
            manifest::expand(value, line, &mut manifests).map_err(|error| at(line, &error.to_string()))?;
        }
        for manifest in &mut manifests {
            self.overrides.apply(manifest, &self.namespace)?;
            self.redactor.learn_secret(&manifest.object);
        }
        Ok(manifests)
    }

    /// The template and line that produced a line of output. It renders again, so it is for errors.
    pub fn locate(&self, file: &RenderedFile, line: usize) -> String {
        let lines = file.text.split_inclusive('\n').take(line.saturating_sub(1));
        let offset = lines.map(str::len).sum::<usize>();
        let source_of_line = || {
            let template = self.environment.get_template(&file.name).ok()?;
            let (_, spans) = template.render_with_spans(self.context.clone()).ok()?;
            let span = spans.iter().rfind(|span| span.output_range().start <= offset)?;
            let before = file.text.as_bytes().get(span.output_range().start..offset)?;
            let further = if span.kind() == OutputSpanKind::Raw { text::count_lines(before) } else { 0 };
            Some(format!("templates/{}:{}", span.name(), span.line() + further))
        };
        source_of_line().unwrap_or_else(|| format!("templates/{}:{line}", file.name))
    }

    /// Every object of every step, as the templates give it.
    pub fn all(&self) -> Result<Vec<Manifest>> {
        let mut bytes = 0;
        let steps = self.charm.spec.steps.iter().map(|step| self.step(step, &mut bytes));
        let files: Vec<_> = steps.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let (mut all, mut seen) = (Vec::new(), HashMap::new());
        for file in &files {
            for manifest in self.parse(file)? {
                if let Some((first, line)) = seen.insert(manifest.key(&self.namespace), (file, manifest.line)) {
                    let (first, second) = (self.locate(first, line), self.locate(file, manifest.line));
                    bail!("{}/{} is in both {first} and {second}", manifest.kind(), manifest.name());
                }
                all.push(manifest);
            }
            if all.len() > MAX_OBJECTS {
                return Err(too_many_objects());
            }
        }
        let namespace = self.namespace.as_str();
        self.overrides.check_matched(
            all.iter().map(|object| (object.kind(), object.name(), object.namespace().or(Some(namespace)))),
        )?;
        Ok(all)
    }
}

struct BoundedOutput {
    bytes: Vec<u8>,
    room: usize,
}

impl io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
