//! The names that templates see, which grow from step to step.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::{Value, value::Serde};

use super::{ChartValues, Container, Labelling, RenderedFile, jinja::convert};

/// What has been defined and rendered up to some step. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Scope {
    names: Arc<IndexMap<Value, Value>>,
    pub(super) lookups: IndexMap<String, Value>,
    pub(super) files: Vec<Arc<RenderedFile>>,
    /// The containers of every step so far. One whose step is off is idle.
    pub containers: Vec<Arc<Container>>,
    /// The values of a step whose chart is on, until whoever runs Helm takes them.
    pub chart: Option<ChartValues>,
    pub labellings: Vec<Arc<Labelling>>,
    /// The check that failed, if one did.
    pub refusal: Option<Refusal>,
    /// Whether every step was rendered.
    pub is_complete: bool,
}

#[derive(Clone)]
pub struct Refusal {
    pub reason: String,
    pub retry: bool,
}

impl Scope {
    /// Adds names, or replaces their values. Earlier clones of the scope do not see the change.
    pub(super) fn define<'n>(&mut self, values: impl IntoIterator<Item = (&'n str, Value)>) {
        let values = values.into_iter().map(|(name, value)| (name.into(), value));
        Arc::make_mut(&mut self.names).extend(values);
    }

    /// The names as Jinja takes them. What is defined later does not show in it.
    pub(super) fn context(&self) -> Value {
        Value::from_dyn_object(self.names.clone())
    }

    /// Adds names with JSON values, or replaces their values.
    pub fn define_json<'n>(
        &mut self,
        values: impl IntoIterator<Item = (&'n str, serde_json::Value)>,
    ) {
        self.define(
            values
                .into_iter()
                .map(|(name, value)| (name, Serde(value).into())),
        );
    }

    /// A copy of the scope in which `relation` is the one that something is published on.
    pub fn for_relation(&self, relation: &serde_json::Value) -> Self {
        let mut scope = self.clone();
        scope.define([("relation", Serde(relation).into())]);
        scope
    }

    /// Whether `name` is in the scope, even with an undefined value.
    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains_key(&Value::from(name))
    }

    /// What a lookup found.
    pub fn lookup(&self, name: &str) -> Option<serde_json::Value> {
        convert::to_json(self.lookups.get(name)?).ok()
    }

    /// The size of all the files rendered so far, which counts against the limit on output.
    pub(super) fn rendered_bytes(&self) -> usize {
        self.files.iter().map(|file| file.text.len()).sum()
    }
}
