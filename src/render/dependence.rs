//! Whether a step's failure could be due to a lookup, or is a mistake whatever the cluster holds.

use std::collections::HashSet;

use super::{Analysis, Mention, Renderer};
use crate::charm::{Expression, Step};

/// Why a step did not render, and what was being evaluated.
pub struct Failure {
    pub error: anyhow::Error,
    part: Part,
}

enum Part {
    Expression(String),
    Template(String),
}

impl Failure {
    pub(super) fn of(expression: &Expression, error: anyhow::Error) -> Self {
        Self {
            error,
            part: Part::Expression(expression.0.clone()),
        }
    }

    pub(super) fn in_template(name: &str, error: anyhow::Error) -> Self {
        Self {
            error,
            part: Part::Template(name.to_owned()),
        }
    }
}

fn mentions(Expression(source): &Expression) -> Vec<Mention> {
    Analysis::of_expression(source).mentions
}

pub fn when_uses_computed(step: &Step) -> bool {
    step.when
        .iter()
        .flat_map(mentions)
        .any(|mention| step.computed.contains_key(&mention.name))
}

impl Renderer<'_> {
    /// Whether what failed in the step at `position`, or its `when`, uses one of `lookups`, even through `computed`.
    pub fn rests_on(&self, failure: &Failure, position: usize, lookups: &[&String]) -> bool {
        let uses = |mentions: Vec<Mention>, derived: &HashSet<&String>| {
            mentions.iter().any(|Mention { name, key, .. }| {
                derived.contains(name)
                    || (name == "lookups" && key.as_ref().is_none_or(|key| lookups.contains(&key)))
            })
        };
        let mut derived = HashSet::new();
        for (name, expression) in self.steps[..=position]
            .iter()
            .flat_map(|step| &step.computed)
        {
            if uses(mentions(expression), &derived) {
                derived.insert(name);
            }
        }
        let mut used = match &failure.part {
            Part::Expression(source) => Analysis::of_expression(source),
            Part::Template(name) => {
                Analysis::of_template(name, &|name| self.charm.templates.read(name).ok().flatten())
            }
        };
        used.mentions
            .extend(self.steps[position].when.iter().flat_map(mentions));
        used.is_partial || uses(used.mentions, &derived)
    }
}
