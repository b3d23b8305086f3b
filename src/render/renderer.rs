//! A charm's templates, bound to validated inputs.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use minijinja::{Environment, Value, value::Serde};
use serde_json::{Map, Value as Json, json};

use super::{
    Analysis, Facts, Inputs, Manifest, RenderedFile, Role, Scope, exposure, is_of_the_chart,
    jinja::{
        compiler::Compiler,
        convert, environment,
        file_kind::FileKind,
        printing::{Printed, opening},
        quoting::has_a_sign,
    },
    overrides::Overrides,
    path_of, watchdog,
    wholeness::{self, INSIDE_OTHER_TEXT},
};
use crate::{
    charm::{Charm, Config, Expression, Lookup, Step},
    helm, redact, text, yaml,
};

#[derive(Clone)]
pub struct Renderer<'a> {
    pub charm: &'a Charm,
    pub steps: &'a [Step],
    pub config: Arc<Config>,
    pub overrides: Arc<Overrides>,
    /// Where objects and lookups go that name none.
    pub namespace: String,
    stand_ins: Map<String, Json>,
    pinned: Map<String, Json>,
    pub facts: Arc<dyn Facts>,
    /// Whether steps give only their containers, and no objects.
    pub(super) skips_objects: bool,
    compiler: Arc<Compiler>,
    /// For pushed files that are not YAML, by their [`FileKind`].
    other_environments: Arc<[OnceLock<Environment<'static>>; FileKind::Unknown as usize + 1]>,
    /// The names before the first step.
    scope: Scope,
    /// Only kubecharm's names, without the charm's own, which may shadow them.
    pub(super) built_in: Scope,
    /// Whether a `computed` value may remember what a template does with it.
    keeps_state: bool,
    relations: Arc<Map<String, Json>>,
    /// The version of the generated values, while a rotation has yet to reach whatever serves them.
    pub rotation: Option<String>,
    /// Where the unit is, as the observability charms expect it.
    pub topology: Json,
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
        inputs.learn_secrets(charm);
        let mut inputs = inputs.clone();
        charm.options.restore_floats(&mut inputs.config);
        for (name, rules) in &charm.spec.validate {
            if let Some(value) = inputs.config.get_mut(name) {
                rules.tidy(value);
            }
            let enforced = rules.enforce(inputs.config.get(name));
            enforced.map_err(|error| anyhow!("option `{name}` {error}"))?;
        }
        let overrides = Overrides::new(&charm.spec.overrides, &inputs.config, &inputs.decoration)?;
        let built_in = inputs.built_in_scope(charm);
        let mut computed = charm.spec.computed.values();
        let keeps_state = computed.any(|each| Analysis::of_expression(&each.0).keeps_state());
        let mut renderer = Self {
            charm,
            steps: &charm.spec.steps,
            config: Arc::new(inputs.config.clone()),
            overrides: Arc::new(overrides),
            namespace: inputs.namespace.clone(),
            stand_ins: inputs.stand_ins.clone(),
            pinned: Map::new(),
            facts: inputs.facts.clone(),
            skips_objects: false,
            compiler: Arc::new(Compiler::with(environment::new(charm, FileKind::Yaml))),
            other_environments: Arc::default(),
            scope: Scope::default(),
            built_in,
            keeps_state,
            relations: Arc::new(inputs.relations.clone()),
            rotation: inputs.rotation.clone(),
            topology: json!({
                "model": inputs.juju["model"],
                "model_uuid": inputs.juju["model_uuid"],
                "application": inputs.app,
                "unit": inputs.juju["unit"],
                "charm_name": charm.spec.name,
            }),
        };
        let failure = renderer.define_own_names();
        let patched = renderer.add_own_patches();
        Ok((renderer, failure.or(patched.err())))
    }

    /// Defines `context` and `computed` afresh, and returns the first failure.
    fn define_own_names(&mut self) -> Option<anyhow::Error> {
        let charm = self.charm;
        self.scope = self.built_in.clone();
        let context = charm.spec.context.iter();
        self.scope
            .define(context.map(|(name, value)| (name.as_str(), Serde(value).into())));
        let mut failure = None;
        // Together, as they are all kept.
        let _watched = watchdog::watch("charm.yaml: computed");
        for (name, expression) in &charm.spec.computed {
            let value = self.evaluate(&self.scope, expression);
            match value.and_then(|value| self.scope.keep(name, value)) {
                Ok(()) => {}
                Err(error) if failure.is_none() => {
                    let place = match self.option_that_breaks(expression) {
                        Some(option) => format!("option `{option}`"),
                        None => format!("charm.yaml: computed.{name}"),
                    };
                    failure = Some(error.context(place));
                }
                Err(_) => {}
            }
        }
        failure
    }

    /// The option with whose default a failed expression would have a value.
    fn option_that_breaks(&self, expression: &Expression) -> Option<String> {
        let defaults = self.charm.options.defaults();
        for mention in Analysis::of_expression(&expression.0).mentions {
            let Some(option) = mention.key.filter(|_| mention.name == "config") else {
                continue;
            };
            let mut config = Config::clone(&self.config);
            config.shift_remove(&option);
            config.extend(
                defaults
                    .get(&option)
                    .map(|value| (option.clone(), value.clone())),
            );
            let mut scope = self.scope.clone();
            scope.define_json([("config", config.into())]);
            if self.evaluate(&scope, expression).is_ok() {
                return Some(option);
            }
        }
        None
    }

    /// Puts the author's patches before the operator's, which so have the last word.
    fn add_own_patches(&mut self) -> Result<()> {
        let charm = self.charm;
        for name in charm
            .templates
            .matching_any(&charm.spec.patches)
            .iter()
            .rev()
        {
            let text = self.file(&self.scope, name)?.text;
            Arc::make_mut(&mut self.overrides).put_first(&text, &format!("templates/{name}"))?;
        }
        Ok(())
    }

    /// A renderer of a controller's `steps` for one parent, whose objects go to `namespace` by default.
    /// The charm's overrides are for what it deploys itself, and not for what tenants ask for.
    pub fn for_parent<'n>(
        &self,
        steps: &'a [Step],
        namespace: &str,
        pinned: Map<String, Json>,
        names: impl IntoIterator<Item = (&'n str, Json)>,
    ) -> Self {
        let mut renderer = Self {
            steps,
            namespace: namespace.to_owned(),
            pinned,
            overrides: Arc::default(),
            ..self.clone()
        };
        if self.keeps_state {
            // No parent may see what another left behind. Any failure was reported the first time.
            renderer.define_own_names();
        }
        renderer
            .scope
            .define_json(names.into_iter().chain([("lookups", json!({}))]));
        renderer
    }

    /// A renderer of no more than a unit needs for its containers.
    pub fn for_containers(&self) -> Self {
        let last = self
            .steps
            .iter()
            .rposition(|step| !step.containers.is_empty());
        Self {
            steps: &self.steps[..last.map_or(0, |position| position + 1)],
            ..self.without_objects()
        }
    }

    /// A renderer of every step's lookups and expressions.
    pub fn without_objects(&self) -> Self {
        Self {
            skips_objects: true,
            ..self.clone()
        }
    }

    /// A renderer of an action's `steps`.
    pub fn for_action(&self, steps: &'a [Step], parameters: Map<String, Json>) -> Self {
        let names = [("params", parameters.into()), ("ran", json!({}))];
        Self {
            overrides: self.overrides.clone(),
            ..self.for_parent(steps, &self.namespace, Map::new(), names)
        }
    }

    /// Whether the charm has generated values, and they could not be had.
    pub fn lacks_generated(&self) -> bool {
        !self.charm.spec.generated.is_empty() && !self.built_in.has("generated")
    }

    /// The relations of one endpoint, as templates see them.
    pub fn relations_on(&self, endpoint: &str) -> &[Json] {
        let relations = self.relations.get(endpoint).and_then(Json::as_array);
        relations.map_or(&[], Vec::as_slice)
    }

    /// The names that exist before the first step: the built-in ones, `context` and `computed`.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The value of an expression of `charm.yaml`.
    pub fn value_in(&self, scope: &Scope, expression: &Expression) -> Result<Json> {
        convert::to_json(&self.evaluate(scope, expression)?).map_err(describe)
    }

    /// As [`Renderer::value_in`], but an undefined value, such as an option that is not set, gives null.
    pub fn optional_value_in(&self, scope: &Scope, expression: &Expression) -> Result<Json> {
        let value = self.evaluate(scope, expression)?;
        if value.is_undefined() {
            return Ok(Json::Null);
        }
        convert::to_json(&value).map_err(describe)
    }

    /// The value as text: a string as it is, and anything else as JSON.
    pub fn text_in(&self, scope: &Scope, expression: &Expression) -> Result<String> {
        Ok(text::of_value(&self.value_in(scope, expression)?))
    }

    /// Whether the expression's value is true by Jinja's rules.
    pub fn is_true(&self, scope: &Scope, expression: &Expression) -> Result<bool> {
        Ok(self.evaluate(scope, expression)?.is_true())
    }

    /// Whether an optional condition is true. An absent one holds.
    pub fn holds_in(&self, scope: &Scope, condition: Option<&Expression>) -> Result<bool> {
        match condition {
            Some(condition) => self.is_true(scope, condition),
            None => Ok(true),
        }
    }

    fn evaluate(&self, scope: &Scope, expression: &Expression) -> Result<Value> {
        self.try_evaluate(scope, expression).map_err(describe)
    }

    /// Evaluates under the watchdog, and keeps Jinja's own error, whose kind tells an undefined value.
    pub(super) fn try_evaluate(
        &self,
        scope: &Scope,
        expression: &Expression,
    ) -> Result<Value, minijinja::Error> {
        let _watched = watchdog::watch("charm.yaml: an expression");
        self.compiler.evaluate(&expression.0, scope.context())
    }

    /// The version for `juju status`, if the charm has one to show that needs no command's output.
    pub fn workload_version(&self) -> Result<Option<String>> {
        if self.has_version_from_commands() {
            return Ok(None);
        }
        self.workload_version_in(&self.scope)
    }

    /// Whether the version can only be told once the containers' commands have run.
    pub fn has_version_from_commands(&self) -> bool {
        let spec = &self.charm.spec;
        spec.has_commands()
            && spec.workload_version.as_ref().is_some_and(|version| {
                let mentions = Analysis::of_expression(&version.0).mentions;
                mentions.iter().any(|mention| mention.name == "ran")
            })
    }

    /// The version for `juju status`, given the output of each command that `ran`.
    pub fn workload_version_after(&self, ran: Json) -> Result<Option<String>> {
        let mut scope = self.scope.clone();
        scope.define_json([("ran", ran)]);
        self.workload_version_in(&scope)
    }

    fn workload_version_in(&self, scope: &Scope) -> Result<Option<String>> {
        let Some(expression) = &self.charm.spec.workload_version else {
            return Ok(None);
        };
        let version = self
            .evaluate(scope, expression)
            .context("charm.yaml: workload-version")?;
        // It is stored in the inventory, and shown by processes that know no secrets.
        Ok(version
            .is_true()
            .then(|| redact::hide(&version.to_string())))
    }

    /// The field managers whose fields this application takes over.
    pub fn previous_managers(&self) -> Result<Vec<String>> {
        let mut managers = Vec::new();
        for source in &self.charm.spec.previous_managers {
            let manager = self
                .compiler
                .environment()
                .render_str(source, self.scope.context());
            managers.push(
                manager
                    .map_err(describe)
                    .context("charm.yaml: previous-managers")?,
            );
        }
        Ok(managers)
    }

    /// The result that a lookup is pinned to, if it is.
    pub fn pinned(&self, scope: &Scope, name: &str, lookup: &Lookup) -> Result<Option<Json>> {
        if let Some(result) = self.pinned.get(name)
            && let Some(pin) = &lookup.pin
            && self.is_true(scope, pin)?
        {
            return Ok(Some(result.clone()));
        }
        Ok(None)
    }

    /// What commands without a cluster take for the result of a lookup.
    pub fn stand_in(&self, name: &str, lookup: &Lookup) -> Json {
        let given = self.stand_ins.get(name).or(lookup.stand_in.as_ref());
        given.cloned().unwrap_or_else(|| lookup.nothing())
    }

    /// The stand-in for each of the step's lookups, by the lookup's name.
    pub fn stand_ins_of(&self, step: &Step) -> Map<String, Json> {
        let lookups = step.lookups.iter();
        lookups
            .map(|(name, lookup)| (name.clone(), self.stand_in(name, lookup)))
            .collect()
    }

    /// Renders one template.
    pub fn file(&self, scope: &Scope, name: &str) -> Result<RenderedFile> {
        RenderedFile::new(
            self.compiler.environment(),
            &self.charm.templates,
            scope.context(),
            scope.room(),
            name,
        )
    }

    /// Renders a template to be pushed into a container. It ends in a line break only if its source does.
    pub(super) fn pushed_text(&self, scope: &Scope, name: &str, kind: FileKind) -> Result<String> {
        let environment = match kind {
            FileKind::Yaml => self.compiler.environment(),
            _ => self.other_environments[kind as usize]
                .get_or_init(|| environment::new(self.charm, kind)),
        };
        let templates = &self.charm.templates;
        let file = RenderedFile::new(environment, templates, scope.context(), scope.room(), name)?;
        let Printed {
            quoted, unquoted, ..
        } = &file.printed;
        let mut secrets = unquoted
            .iter()
            .filter(|text| redact::is_from_a_source(text));
        if !matches!(kind, FileKind::Yaml | FileKind::Json) {
            ensure!(
                !secrets.any(|text| has_a_sign(text)),
                "templates/{name}: a printed secret holds a quote or a shell's sign; pass it through a filter such as tojson or safe"
            );
        } else if !quoted.is_empty() || secrets.next().is_some() {
            let documents =
                yaml::of_any_dialect(&file.text).map_err(|error| self.blame(&file, &error))?;
            wholeness::check(environment, &file, &Vec::from_iter(&documents))
                .map_err(|error| self.blame(&file, &error))?;
        }
        let mut text = file.text;
        if !templates.read(name)?.unwrap_or_default().ends_with('\n') {
            text.pop();
        }
        Ok(text)
    }

    /// Renders a template that gives one YAML document of any shape.
    pub fn document(&self, scope: &Scope, name: &str) -> Result<Json> {
        self.first_document(&self.file(scope, name)?)
    }

    /// The first document of a rendered file, or an empty map.
    pub(super) fn first_document(&self, file: &RenderedFile) -> Result<Json> {
        let Some(document) = yaml::stream(&file.text).next() else {
            return Ok(json!({}));
        };
        let value = document.map_err(|error| self.blame(file, &error))?.value;
        wholeness::check(self.compiler.environment(), file, &[&value])
            .map_err(|error| self.blame(file, &error))?;
        Ok(value)
    }

    /// The objects to apply from a rendered file. From here on, the values of its Secrets are known as such.
    pub fn parse(&self, file: &RenderedFile) -> Result<Vec<Manifest>> {
        let mut manifests = self.parse_all(file)?;
        manifests.retain(|manifest| !manifest.is_omitted());
        if is_of_the_chart(&file.name) {
            // They are run, and not applied.
            manifests.retain(|manifest| helm::hook_events(&manifest.object).is_empty());
        }
        for hook in manifests.extract_if(.., |each| helm::is_for_another_time(&each.object)) {
            tracing::warn!(
                "{}/{} is left out, as it is Helm's hook for {}",
                hook.kind(),
                hook.name(),
                helm::hook_events(&hook.object).join(", ")
            );
        }
        Ok(manifests)
    }

    /// As [`Renderer::parse`], but with omitted objects, and those of Helm's hooks that are never applied.
    pub fn parse_all(&self, file: &RenderedFile) -> Result<Vec<Manifest>> {
        let manifests = file.manifests().map_err(|error| self.blame(file, &error))?;
        let objects: Vec<_> = manifests.iter().map(|manifest| &manifest.object).collect();
        wholeness::check(self.compiler.environment(), file, &objects)
            .map_err(|error| self.blame(file, &error))?;
        let manifests = self.overrides.apply(manifests, &self.namespace)?;
        for manifest in &manifests {
            redact::allow_name(manifest.name());
            redact::learn_secret(&manifest.object);
            exposure::learn_options_in(&manifest.object, self.charm, &self.config);
        }
        Ok(manifests)
    }

    /// The template and line that produced a line of output. It renders again, so it is for errors.
    pub fn locate(&self, file: &RenderedFile, line: usize) -> String {
        if is_of_the_chart(&file.name) {
            // Helm does not tell which line gave what.
            return path_of(&file.name);
        }
        let source = file.source_of(self.compiler.environment(), line);
        source.unwrap_or_else(|| format!("templates/{}:{line}", file.name))
    }

    fn blame(&self, file: &RenderedFile, error: &yaml::Error) -> anyhow::Error {
        let line = file
            .text_from(error.line)
            .lines()
            .next()
            .unwrap_or_default();
        let mut after_quotes = line.split('"').skip(1);
        let has_printed_text = after_quotes.any(|rest| file.printed.quoted.contains(opening(rest)));
        // The parser's own words for a quote too many name no cause.
        let is_syntax = ["did not find", "could not find", "found "]
            .iter()
            .any(|start| error.message.starts_with(start));
        let hint = if has_printed_text && is_syntax {
            format!("; {INSIDE_OTHER_TEXT}")
        } else {
            String::new()
        };
        anyhow!("{}: {}{hint}", self.locate(file, error.line), error.message)
    }

    /// The functions that every template has.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.compiler.environment().globals().map(|(name, _)| name)
    }

    /// Whether there is a filter, or else a test, of this name.
    pub fn has_builtin(&self, role: Role, name: &str) -> bool {
        let what = if role == Role::Filter {
            "filter"
        } else {
            "test"
        };
        let question = Expression(format!("{name:?} is {what}"));
        self.is_true(&self.scope, &question).unwrap_or_default()
    }
}

fn describe(error: minijinja::Error) -> anyhow::Error {
    anyhow!(environment::describe(&error))
}
