//! A lookup with its expressions evaluated, for a driver to carry out.

use anyhow::Result;
use serde_json::Value;

use super::{Renderer, Scope};
use crate::{
    charm::{Expression, Lookup},
    text,
};

pub struct Search<'a> {
    pub lookup: &'a Lookup,
    /// `None` means every namespace.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub selector: Option<String>,
    /// The name of the object whose events are wanted.
    pub about: Option<String>,
}

impl<'a> Search<'a> {
    /// Evaluates the lookup's namespace, name and selector. A blank namespace means the renderer's.
    pub fn new(renderer: &Renderer, scope: &Scope, lookup: &'a Lookup) -> Result<Self> {
        let evaluate = |expression: &Option<Expression>| -> Result<Option<String>> {
            match expression {
                Some(expression) => Ok(Some(as_text(&renderer.value_in(scope, expression)?))),
                None => Ok(None),
            }
        };
        let namespace = match evaluate(&lookup.namespace)?.as_deref() {
            Some("*") => None,
            Some("") | None => Some(renderer.namespace.clone()),
            Some(name) => Some(name.to_owned()),
        };
        Ok(Self {
            about: evaluate(&lookup.about)?,
            lookup,
            namespace,
            name: evaluate(&lookup.name)?,
            selector: evaluate(&lookup.selector)?,
        })
    }

    /// Whether its name, its selector or its subject came out blank. To the server, that would mean every object.
    pub fn is_aimless(&self) -> bool {
        let has_no_term = |text: &str| text.split(',').all(|term| term.trim().is_empty());
        matches!(self.name.as_deref(), Some("" | "." | ".."))
            || self.about.as_deref() == Some("")
            || self.selector.as_deref().is_some_and(has_no_term)
    }
}

/// A map becomes a label selector.
fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(labels) => {
            let terms = labels
                .iter()
                .map(|(key, value)| format!("{key}={}", text::of_value(value)));
            terms.collect::<Vec<_>>().join(",")
        }
        other => text::of_value(other),
    }
}
