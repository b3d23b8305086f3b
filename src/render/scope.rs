//! The names that templates see, which grow from step to step.

use std::sync::Arc;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use minijinja::{Value, value::Serde};

use super::{ChartValues, Container, Labelling, RenderedFile, jinja::convert};
use crate::text::MAX_BYTES;

const LARGE_VALUE: usize = 1 << 20;

/// What has been defined and rendered up to some step. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Scope {
    names: Arc<IndexMap<Value, Value>>,
    pub(super) lookups: IndexMap<String, Value>,
    pub(super) files: Vec<Arc<RenderedFile>>,
    /// The size of the manifests, pushed files and computed values so far.
    spent_bytes: usize,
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

    /// Counts what the scope is to hold against the one limit on all that is rendered.
    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.spent_bytes += bytes;
        ensure!(
            !self.is_overspent(),
            "the rendered text passes the limit of 64 MiB"
        );
        Ok(())
    }

    /// Defines a name with a computed value, which counts against that limit too.
    pub(super) fn keep(&mut self, name: &str, value: Value) -> Result<()> {
        let mut size = convert::size_up_to(&value, 2 * MAX_BYTES);
        // As much as the lookups hold may be theirs, and no copy.
        if size > LARGE_VALUE {
            let lookups = self.lookups.values();
            size = size.saturating_sub(
                lookups
                    .map(|found| convert::size_up_to(found, MAX_BYTES))
                    .sum(),
            );
        }
        self.spend(size)?;
        self.define([(name, value)]);
        Ok(())
    }

    /// Whether something has been refused for passing the limit.
    pub(super) fn is_overspent(&self) -> bool {
        self.spent_bytes > MAX_BYTES
    }

    /// How many bytes may still be rendered.
    pub(super) fn room(&self) -> usize {
        MAX_BYTES.saturating_sub(self.spent_bytes)
    }
}
