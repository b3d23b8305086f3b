//! An endpoint's use of an interface: its arguments, and its templates for one relation.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value as Json, json};

use super::{Inputs, Layer, Renderer, Scope, fragment, missing_computed};
use crate::{
    charm::{Charm, Endpoint, Interface},
    redact,
};

#[derive(Clone, Copy)]
pub struct InterfaceUse<'a> {
    pub renderer: &'a Renderer<'a>,
    pub name: &'a str,
    pub endpoint: &'a Endpoint,
    pub interface: &'a Interface,
}

impl<'a> InterfaceUse<'a> {
    /// The interface that the endpoint `name` speaks, or `None` unless it has `use`.
    pub fn of(renderer: &'a Renderer<'a>, name: &'a str) -> Option<Self> {
        let endpoint = renderer.charm.spec.relations.get(name)?;
        Some(Self {
            renderer,
            name,
            endpoint,
            interface: endpoint.interface.as_ref()?,
        })
    }

    /// One for each endpoint that has `use`, whether or not it is related.
    pub fn all(renderer: &'a Renderer<'a>) -> impl Iterator<Item = Self> {
        let names = renderer.charm.spec.relations.keys();
        names.filter_map(|name| Self::of(renderer, name))
    }

    /// The endpoint's relations, as templates see them.
    pub fn relations(&self) -> &'a [Json] {
        self.renderer.relations_on(self.name)
    }

    /// The value of `args` for the template `source`. Only those that it names are evaluated, so one
    /// that needs a lookup does not hold up a template that has no use for it.
    pub fn arguments(
        &self,
        source: &str,
        scope: &Scope,
        relation: &Json,
    ) -> Result<Map<String, Json>> {
        let scope = scope.for_relation(relation);
        let mut arguments = Map::new();
        for name in self.arguments_of(source) {
            let parameter = &self.interface.arguments[name];
            let mut value = Json::Null;
            if let Some(argument) = self.endpoint.with.get(name) {
                // A value that failed must not pass for one that was left out.
                if let Some(computed) = missing_computed(self.renderer, &argument.0) {
                    bail!("with.{name}: `computed.{computed}` has no value");
                }
                let given = self.renderer.optional_value_in(&scope, &argument.0);
                value = given.with_context(|| format!("with.{name}"))?;
            }
            if value.is_null() {
                let default = parameter.default.clone();
                value = default.with_context(|| format!("with.{name} has no value"))?;
            }
            // Jinja would go through a string by its characters, and through a map by its keys.
            if parameter.default.as_ref().is_some_and(Json::is_array) && !value.is_array() {
                value = json!([value]);
            }
            if parameter.secret {
                redact::learn(value.as_str().unwrap_or_default());
            }
            arguments.insert(name.clone(), value);
        }
        Ok(arguments)
    }

    /// The arguments that the template `source` may read.
    pub fn arguments_of(&self, source: &str) -> Vec<&'a String> {
        let mut names: Vec<_> = self.interface.arguments.keys().collect();
        // The last two are made from the folders that arguments name.
        let readers = ["args", "alert_rules", "dashboards"];
        if !readers.iter().any(|name| source.contains(name)) {
            names.clear();
        }
        names
    }

    /// Renders one of the interface's templates. It sees the built-in names, and none of the charm's own.
    pub fn render(
        &self,
        source: &str,
        relation: &Json,
        more: Vec<(&str, Json)>,
    ) -> Result<Map<String, Json>> {
        let mut scope = self.renderer.built_in.clone();
        scope.define_json([
            ("endpoint", json!(self.name)),
            ("relation", relation.clone()),
            (
                "has_containers",
                self.renderer.charm.spec.has_workloads().into(),
            ),
            ("topology", self.renderer.topology.clone()),
        ]);
        scope.define_json(more);
        fragment::render(source, scope.context())
    }

    /// What a template gives for each relation that is ready.
    pub fn for_each_ready(&self, source: &str, scope: &Scope) -> Result<Vec<Map<String, Json>>> {
        let mut outputs = Vec::new();
        for relation in self.relations().iter().filter(|each| each["ready"] == true) {
            let rendered = self
                .arguments(source, scope, relation)
                .and_then(|args| self.render(source, relation, vec![("args", args.into())]));
            outputs.push(rendered.with_context(|| format!("charm.yaml: relations.{}", self.name))?);
        }
        Ok(outputs)
    }
}

/// The value of `args` for an interface's `read`. It comes before the relations, so it is empty if one needs them.
pub fn arguments_for_reading(
    charm: &Charm,
    inputs: impl FnOnce() -> Inputs,
    endpoint: &str,
) -> Json {
    let evaluate = || {
        let interface = charm.spec.relations[endpoint].interface.as_ref()?;
        let source = interface
            .read
            .as_ref()
            .filter(|source| source.contains("args"))?;
        let (renderer, _) = Renderer::as_far_as_possible(charm, &inputs()).ok()?;
        let used = InterfaceUse::of(&renderer, endpoint)?;
        used.arguments(source, renderer.scope(), &Json::Null).ok()
    };
    evaluate().unwrap_or_default().into()
}

/// Adds to `layer` what the relations give every container. The charm's own entries win.
pub(super) fn add_to_layer(renderer: &Renderer, scope: &Scope, layer: &mut Layer) -> Result<()> {
    for used in InterfaceUse::all(renderer) {
        let Some(source) = &used.interface.layer else {
            continue;
        };
        for output in used.for_each_ready(source, scope)? {
            let added = Layer::from_document(output.into());
            let added = added.with_context(|| format!("the layer of relations.{}", used.name))?;
            for (own, added) in [
                (&mut layer.services, added.services),
                (&mut layer.checks, added.checks),
                (&mut layer.log_targets, added.log_targets),
            ] {
                for (name, entry) in added {
                    own.entry(name).or_insert(entry);
                }
            }
        }
    }
    Ok(())
}
