//! Reads a controller's expressions and templates. Without a parent, none of them can be rendered.

use super::templates::Checker;
use crate::charm::{Controller, Expression, Step};

const PARENT_NAMES: [&str; 3] = ["parent", "now", "probes"];
/// What follows the steps sees these too.
const OUTCOME_NAMES: [&str; 5] = ["children", "objects", "problem", "components", "annotated"];

impl<'a> Checker<'a> {
    pub(super) fn controller(&mut self, place: &str, controller: &'a Controller) {
        let outer = self.names.known.len();
        self.read_all(
            &format!("{place}.watch"),
            controller
                .watch
                .namespace
                .iter()
                .chain(&controller.watch.when),
        );
        for (part, steps) in [
            (
                "finalizer.steps",
                controller.finalizer.as_ref().map(|own| &own.steps),
            ),
            ("steps", Some(&controller.steps)),
        ] {
            self.names.known.truncate(outer);
            self.names.known.extend(PARENT_NAMES);
            self.names.lookups.clear();
            for (position, step) in steps.into_iter().flatten().enumerate() {
                self.read_step(&format!("{place}.{part}[{position}]"), step);
            }
        }

        self.names.known.extend(OUTCOME_NAMES);
        for name in controller
            .status
            .iter()
            .map(|status| &status.template)
            .chain(&controller.components)
        {
            self.read_template(name);
        }
        let Controller {
            deletions,
            probes,
            annotate,
            events,
            repeat_events,
            metrics,
            requeue_after,
            ..
        } = controller;
        let parts: [(&str, Vec<&Expression>); 7] = [
            (
                "deletions",
                deletions
                    .iter()
                    .flat_map(|one| one.when.iter().chain([&one.objects]))
                    .collect(),
            ),
            (
                "probes",
                probes
                    .values()
                    .flat_map(|one| one.when.iter().chain([&one.service, &one.path, &one.every]))
                    .collect(),
            ),
            (
                "annotate",
                annotate
                    .iter()
                    .flat_map(|one| one.set.values().chain([&one.when]))
                    .collect(),
            ),
            (
                "events",
                events
                    .iter()
                    .flat_map(|one| [&one.when, &one.message])
                    .collect(),
            ),
            ("repeat-events", repeat_events.iter().collect()),
            (
                "metrics",
                metrics
                    .iter()
                    .flat_map(|one| one.labels.values().chain([&one.value]))
                    .collect(),
            ),
            ("requeue-after", requeue_after.iter().collect()),
        ];
        for (part, expressions) in parts {
            self.read_all(&format!("{place}.{part}"), expressions);
        }
        self.names.known.truncate(outer);
        self.names.lookups.clear();
    }

    fn read_step(&mut self, place: &str, step: &'a Step) {
        for (name, lookup) in &step.lookups {
            let parts = [
                &lookup.namespace,
                &lookup.name,
                &lookup.selector,
                &lookup.when,
                &lookup.pin,
            ];
            self.read_all(
                &format!("{place}.lookups.{name}"),
                parts.into_iter().flatten(),
            );
            self.names.lookups.push(name);
        }
        for (name, expression) in &step.computed {
            self.read_expression(&format!("{place}.computed.{name}"), expression);
            self.names.known.push(name);
        }
        self.read_all(place, step.when.iter().chain(&step.wait_for));
        self.read_checks(place, step);
        for name in self
            .names
            .renderer
            .charm
            .templates
            .matching(&step.templates)
            .into_iter()
            .flatten()
        {
            self.read_template(name);
        }
    }

    pub(super) fn read_checks(&mut self, place: &str, step: &Step) {
        self.read_all(
            &format!("{place}.checks"),
            step.checks
                .iter()
                .flat_map(|check| [&check.that, &check.message]),
        );
    }

    fn read_all<'e>(&mut self, key: &str, expressions: impl IntoIterator<Item = &'e Expression>) {
        expressions
            .into_iter()
            .for_each(|expression| drop(self.read_expression(key, expression)));
    }
}
