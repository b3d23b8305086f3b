//! What rests on a lookup, and what is right or wrong whatever the cluster holds.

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
    /// Any of its templates and expressions.
    Container,
}

impl Failure {
    /// A failure while `expression` was evaluated.
    pub(super) fn of(expression: &Expression, error: anyhow::Error) -> Self {
        Self {
            error,
            part: Part::Expression(expression.0.clone()),
        }
    }

    /// A failure while the template `name` was rendered.
    pub(super) fn in_template(name: &str, error: anyhow::Error) -> Self {
        Self {
            error,
            part: Part::Template(name.to_owned()),
        }
    }

    /// A failure anywhere in a container, which is taken to rest on every lookup.
    pub(super) fn in_container(error: anyhow::Error) -> Self {
        Self {
            error,
            part: Part::Container,
        }
    }

    /// Whether what failed in the step at `position`, or its `when`, uses one of `lookups`, even through `computed`.
    pub fn rests_on(&self, lookups: &[&String], renderer: &Renderer, position: usize) -> bool {
        let is_affected = |Mention { name, key, .. }: &Mention, derived: &HashSet<&String>| {
            let is_lookup =
                name == "lookups" && key.as_ref().is_none_or(|key| lookups.contains(&key));
            is_lookup || derived.contains(name)
        };
        let mut derived = HashSet::new();
        for step in &renderer.steps[..=position] {
            for (name, expression) in &step.computed {
                if mentions(expression)
                    .iter()
                    .any(|mention| is_affected(mention, &derived))
                {
                    derived.insert(name);
                }
            }
        }
        let templates = &renderer.charm.templates;
        let mut used = match &self.part {
            Part::Expression(source) => Analysis::of_expression(source),
            Part::Container => return true,
            Part::Template(name) => Analysis::of_template(templates, name),
        };
        used.mentions
            .extend(renderer.steps[position].when.iter().flat_map(mentions));
        used.is_partial
            || used
                .mentions
                .iter()
                .any(|mention| is_affected(mention, &derived))
    }
}

fn mentions(Expression(source): &Expression) -> Vec<Mention> {
    Analysis::of_expression(source).mentions
}

/// Whether the step's `when` uses a name from that step's own `computed`.
pub fn when_uses_computed(step: &Step) -> bool {
    step.when
        .iter()
        .flat_map(mentions)
        .any(|mention| step.computed.contains_key(&mention.name))
}

/// Whether the expression uses a name that only the steps define.
pub fn needs_steps(renderer: &Renderer, expression: &Expression) -> bool {
    let is_from_a_step = |name: &String| {
        name == "lookups"
            || name == "total_requests"
            || renderer
                .steps
                .iter()
                .any(|step| step.computed.contains_key(name))
    };
    mentions(expression)
        .iter()
        .any(|mention| is_from_a_step(&mention.name) && !renderer.scope().has(&mention.name))
}

/// A name under `computed` that the expression uses, and that could not be worked out.
pub fn missing_computed(renderer: &Renderer, expression: &Expression) -> Option<String> {
    let mut names = mentions(expression).into_iter().map(|mention| mention.name);
    names
        .find(|name| renderer.charm.spec.computed.contains_key(name) && !renderer.scope().has(name))
}

/// Whether the expression rests on the cluster or the clock, even through a step's `computed`.
pub(super) fn may_change(renderer: &Renderer, expression: &Expression) -> bool {
    uses_any_of(
        &["lookups", "parent", "probes", "now", "ran"],
        renderer,
        expression,
    )
}

/// Whether the expression uses what an action's Job or command gave, even through a step's `computed`.
pub fn uses_what_ran(renderer: &Renderer, expression: &Expression) -> bool {
    uses_any_of(&["ran"], renderer, expression)
}

fn uses_any_of(names: &[&str], renderer: &Renderer, expression: &Expression) -> bool {
    let mut changing: HashSet<_> = names.iter().copied().collect();
    let uses_any = |expression, names: &HashSet<&str>| {
        let mentions = mentions(expression);
        mentions
            .iter()
            .any(|mention| names.contains(mention.name.as_str()))
    };
    for (name, computed) in renderer.steps.iter().flat_map(|step| &step.computed) {
        if uses_any(computed, &changing) {
            changing.insert(name);
        }
    }
    uses_any(expression, &changing)
}

/// Whether the expression may use an endpoint of which `is_read` does not hold, even through `computed`.
pub fn may_read_relations(
    renderer: &Renderer,
    expression: &Expression,
    is_read: &dyn Fn(&str) -> bool,
) -> bool {
    // The filter `documents` renders a template, which may use anything.
    let mut affected = HashSet::from(["documents"]);
    let is_affected = |expression, affected: &HashSet<&str>| {
        mentions(expression)
            .iter()
            .any(|Mention { name, key, .. }| {
                let is_unread = name == "relations" && !key.as_deref().is_some_and(is_read);
                is_unread || affected.contains(name.as_str())
            })
    };
    let of_steps = renderer.steps.iter().flat_map(|step| &step.computed);
    for (name, computed) in renderer.charm.spec.computed.iter().chain(of_steps) {
        if is_affected(computed, &affected) {
            affected.insert(name);
        }
    }
    is_affected(expression, &affected)
}
