//! The names that templates see, which grow from step to step.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;

use super::RenderedFile;

/// What has been defined and rendered up to some step. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Scope {
    names: IndexMap<String, Value>,
    pub(super) context: Value,
    pub(super) lookups: IndexMap<String, Value>,
    pub(super) files: Vec<Arc<RenderedFile>>,
}

impl Scope {
    pub(super) fn define<'n>(&mut self, values: impl IntoIterator<Item = (&'n str, Value)>) {
        self.names.extend(values.into_iter().map(|(name, value)| (name.to_owned(), value)));
        self.context = Value::from_pairs(self.names.clone());
    }

    pub(super) fn rendered_bytes(&self) -> usize {
        self.files.iter().map(|file| file.text.len()).sum()
    }
}
