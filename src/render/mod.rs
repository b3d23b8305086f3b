//! Context, Jinja and YAML to objects. Nothing here uses the network.

mod dependence;
mod jinja;
mod manifest;
mod overrides;
mod piecemeal;
mod scope;
mod steps;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexMap;
use minijinja::{Environment, OutputSpanKind, Value, value::Serde};
use serde_json::json;

pub use crate::redact::Redactor;
pub use analysis::{Analysis, Mention, Role};
pub use condition::holds;
pub use dependence::{Failure, when_uses_computed};
pub use filters::without_nulls;
use jinja::{analysis, condition, convert, environment, filters, quantity, rewrite};
pub use manifest::{CREATE_ONLY, KEEP, MAX_OBJECTS, Manifest, too_many_objects};
pub use overrides::Decoration;
use overrides::Overrides;
pub use scope::{Refusal, Scope};
pub use steps::{Rendered, Search};

use crate::{
    charm::{Charm, Config, Expression, Step},
    text, yaml,
};

/// The names that every template and expression has.
pub const BUILT_IN_NAMES: [&str; 6] = [
    "app_name",
    "namespace",
    "config",
    "defaults",
    "juju",
    "relations",
];
/// The names that only steps have.
pub const STEP_NAMES: [&str; 2] = ["lookups", "total_requests"];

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
    /// Results for lookups, where there is no cluster to read them from.
    pub stand_ins: serde_json::Map<String, serde_json::Value>,
    pub decoration: Decoration,
}

impl Inputs {
    /// Inputs for a run outside Juju, where the model is just the namespace.
    pub fn new(app: &str, namespace: &str, config: Config) -> Self {
        let proxies = json!({"http": "", "https": "", "no_proxy": ""});
        let juju = json!({"model": namespace, "model_uuid": "", "unit": "", "proxies": proxies});
        Self {
            app: app.into(),
            namespace: namespace.into(),
            config,
            juju,
            relations: Default::default(),
            stand_ins: Default::default(),
            decoration: Decoration::default(),
        }
    }
}

/// A template's output, not yet parsed.
pub struct RenderedFile {
    pub name: String,
    pub text: String,
    /// What it was rendered with.
    context: Value,
}

/// A charm's templates, bound to validated inputs.
#[derive(Clone)]
pub struct Renderer<'a> {
    pub charm: &'a Charm,
    pub steps: &'a [Step],
    pub redactor: Redactor,
    pub overrides: Arc<Overrides>,
    namespace: String,
    stand_ins: serde_json::Map<String, serde_json::Value>,
    pinned: serde_json::Map<String, serde_json::Value>,
    environment: Arc<Environment<'static>>,
    /// The names before the first step.
    scope: Scope,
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
    pub fn as_far_as_possible(
        charm: &'a Charm,
        inputs: &Inputs,
    ) -> Result<(Self, Option<anyhow::Error>)> {
        for (name, rules) in &charm.spec.validate {
            rules
                .enforce(inputs.config.get(name))
                .map_err(|error| anyhow!("option `{name}` {error}"))?;
        }
        let mut renderer = Self {
            charm,
            redactor: Redactor::default(),
            steps: &charm.spec.steps,
            overrides: Arc::new(
                Overrides::new(&charm.spec.overrides, &inputs.config)?
                    .decorating(&inputs.decoration),
            ),
            stand_ins: inputs.stand_ins.clone(),
            pinned: Default::default(),
            namespace: inputs.namespace.clone(),
            environment: Arc::new(environment::new(charm)),
            scope: Scope::default(),
        };
        let secrets = charm
            .options
            .secrets()
            .filter_map(|name| inputs.config.get(name)?.as_object());
        secrets
            .flat_map(|content| content.values())
            .filter_map(|value| value.as_str())
            .for_each(|value| renderer.redactor.learn(value));
        let relations = charm.spec.relations.keys().map(|name| {
            (
                name,
                inputs.relations.get(name).cloned().unwrap_or(json!([])),
            )
        });
        renderer.scope.define([
            ("app_name", Value::from(&inputs.app)),
            ("namespace", Value::from(&inputs.namespace)),
            ("config", Serde(&inputs.config).into()),
            ("defaults", Serde(charm.options.defaults()).into()),
            ("juju", Serde(&inputs.juju).into()),
            (
                "relations",
                Serde(relations.collect::<IndexMap<_, _>>()).into(),
            ),
        ]);
        renderer.scope.define(
            charm
                .spec
                .context
                .iter()
                .map(|(name, value)| (name.as_str(), Serde(value).into())),
        );
        let mut failure = None;
        for (name, expression) in &charm.spec.computed {
            match renderer
                .evaluate(&renderer.scope, expression)
                .with_context(|| format!("charm.yaml: computed.{name}"))
            {
                Ok(value) => renderer.scope.define([(name.as_str(), value)]),
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
        Ok((renderer, failure))
    }

    /// The value of an expression of `charm.yaml`.
    pub fn value(&self, expression: &Expression) -> Result<serde_json::Value> {
        self.value_in(&self.scope, expression)
    }

    pub fn value_in(&self, scope: &Scope, expression: &Expression) -> Result<serde_json::Value> {
        convert::to_json(&self.evaluate(scope, expression)?).map_err(|error| self.describe(&error))
    }

    /// The value as text: a string as it is, and anything else as JSON.
    pub fn text_in(&self, scope: &Scope, expression: &Expression) -> Result<String> {
        self.value_in(scope, expression).map(|value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        })
    }

    /// An absent condition holds.
    pub fn holds_in(&self, scope: &Scope, condition: Option<&Expression>) -> Result<bool> {
        condition.map_or(Ok(true), |condition| {
            Ok(self.evaluate(scope, condition)?.is_true())
        })
    }

    /// A renderer of a controller's `steps` for one parent, whose objects go to `namespace` by default.
    /// The charm's overrides are for what it deploys itself, and not for what tenants ask for.
    pub fn for_parent<'n>(
        &self,
        steps: &'a [Step],
        namespace: &str,
        pinned: serde_json::Map<String, serde_json::Value>,
        names: impl IntoIterator<Item = (&'n str, serde_json::Value)>,
    ) -> Self {
        let (overrides, redactor) = (Arc::default(), self.redactor.fork());
        let mut renderer = Self {
            steps,
            namespace: namespace.to_owned(),
            pinned,
            overrides,
            redactor,
            ..self.clone()
        };
        renderer
            .scope
            .define_json(names.into_iter().chain([("lookups", json!({}))]));
        renderer
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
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

    fn try_evaluate(
        &self,
        scope: &Scope,
        expression: &Expression,
    ) -> Result<Value, minijinja::Error> {
        let source = rewrite::expression(&expression.0)?;
        let may_be_mutable = source.contains("_mutable") || source.contains("copy");
        let value = self
            .environment
            .compile_expression_owned(source)?
            .eval(scope.context.clone())?;
        // Every template shares the result, and in a controller so does every parent.
        Ok(if may_be_mutable && value.as_object().is_some() {
            Serde(convert::to_json(&value)?).into()
        } else {
            value
        })
    }

    fn evaluate(&self, scope: &Scope, expression: &Expression) -> Result<Value> {
        self.try_evaluate(scope, expression)
            .map_err(|error| self.describe(&error))
    }

    fn describe(&self, error: &minijinja::Error) -> anyhow::Error {
        anyhow!(self.redactor.redact(&environment::describe(error)))
    }

    /// The version for `juju status`, if the charm has one to show.
    pub fn workload_version(&self) -> Result<Option<String>> {
        let Some(expression) = &self.charm.spec.workload_version else {
            return Ok(None);
        };
        let version = self
            .evaluate(&self.scope, expression)
            .context("charm.yaml: workload-version")?;
        Ok(version
            .is_true()
            .then(|| self.redactor.redact(&version.to_string())))
    }

    /// The field managers whose fields this application takes over.
    pub fn previous_managers(&self) -> Result<Vec<String>> {
        let render = |source| {
            self.environment
                .render_str(source, self.scope.context.clone())
        };
        let managers = self
            .charm
            .spec
            .previous_managers
            .iter()
            .map(|source| render(source));
        managers.collect::<Result<_, _>>().map_err(|error| {
            self.describe(&error)
                .context("charm.yaml: previous-managers")
        })
    }

    /// The objects in a rendered file. From here on, the values of its Secrets are redacted.
    pub fn parse(&self, file: &RenderedFile) -> Result<Vec<Manifest>> {
        let at = |line, message: &str| {
            anyhow!(
                "{}: {}",
                self.locate(file, line),
                self.redactor.redact(message)
            )
        };
        let quotes = if self.charm.spec.autoescape {
            yaml::Quotes::AreMisplaced
        } else {
            yaml::Quotes::AreText
        };
        let mut manifests =
            manifest::parse(&file.text, quotes).map_err(|error| at(error.line, &error.message))?;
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
            let (_, spans) = template.render_with_spans(file.context.clone()).ok()?;
            let span = spans
                .iter()
                .rfind(|span| span.output_range().start <= offset)?;
            let before = file
                .text
                .as_bytes()
                .get(span.output_range().start..offset)?;
            let further = if span.kind() == OutputSpanKind::Raw {
                text::count_lines(before)
            } else {
                0
            };
            Some(format!(
                "templates/{}:{}",
                span.name(),
                span.line() + further
            ))
        };
        source_of_line().unwrap_or_else(|| format!("templates/{}:{line}", file.name))
    }

    /// Every object of every step, as the templates give it. Lookups give their stand-ins.
    pub fn all(&self) -> Result<Vec<Manifest>> {
        let mut scope = self.scope.clone();
        for step in self.steps {
            let found = step
                .lookups
                .iter()
                .map(|(name, lookup)| (name.clone(), self.stand_in(name, lookup)))
                .collect();
            if let Rendered::Waiting(why) = self
                .step(&mut scope, step, found)
                .map_err(|failure| failure.error)?
            {
                bail!(
                    "{why}; without a cluster, its lookups need a `stand-in` in charm.yaml or from --stand-ins"
                );
            }
        }
        let (mut all, mut seen) = (Vec::new(), HashMap::new());
        for file in &scope.files {
            for manifest in self.parse(file)? {
                if let Some((first, line)) =
                    seen.insert(manifest.key(&self.namespace), (file, manifest.line))
                {
                    let (first, second) =
                        (self.locate(first, line), self.locate(file, manifest.line));
                    bail!(
                        "{}/{} is in both {first} and {second}",
                        manifest.kind(),
                        manifest.name()
                    );
                }
                all.push(manifest);
            }
            if all.len() > MAX_OBJECTS {
                return Err(too_many_objects());
            }
        }
        let namespace = self.namespace.as_str();
        self.overrides.check_matched(all.iter().map(|object| {
            (
                object.kind(),
                object.name(),
                object.namespace().or(Some(namespace)),
            )
        }))?;
        Ok(all)
    }
}
