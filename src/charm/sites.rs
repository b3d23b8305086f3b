//! The one list of the places in `charm.yaml` that hold Jinja.

use super::{Controller, Endpoint, Expression, Port, Spec, Step, Workload};

/// A place in `charm.yaml` that is evaluated or rendered.
pub struct Site<'a> {
    /// Such as `steps[0].when`.
    pub key: String,
    pub code: Code<'a>,
    /// The name that gets its value, if it is under `computed`.
    pub defines: Option<&'a str>,
    pub visible: Visible<'a>,
}

pub enum Code<'a> {
    Expression(&'a Expression),
    /// Files or globs under `templates/`.
    Templates(&'a [String]),
    /// Files or globs that are pushed to `path` in a container. Only YAML and JSON have their values quoted.
    Pushed {
        patterns: &'a [String],
        path: &'a str,
    },
}

/// The names that exist at a site.
#[derive(Clone)]
pub struct Visible<'a> {
    /// How far a run has come at the site, which decides which built-in names there are.
    pub stage: Stage,
    /// The names that `context` and `computed` have defined so far.
    pub defined: Vec<&'a str>,
    pub lookups: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    BeforeSteps,
    Steps,
    /// The steps of a controller, which have a parent.
    ParentSteps,
    /// What a controller evaluates after its steps, which sees how they went.
    ParentOutcome,
}

/// The names that kubecharm defines, each with the stage from which on it exists.
const BUILT_IN_NAMES: [(&str, Stage); 16] = [
    ("app_name", Stage::BeforeSteps),
    ("namespace", Stage::BeforeSteps),
    ("config", Stage::BeforeSteps),
    ("defaults", Stage::BeforeSteps),
    ("juju", Stage::BeforeSteps),
    ("relations", Stage::BeforeSteps),
    ("lookups", Stage::Steps),
    ("total_requests", Stage::Steps),
    ("parent", Stage::ParentSteps),
    ("now", Stage::ParentSteps),
    ("probes", Stage::ParentSteps),
    ("children", Stage::ParentOutcome),
    ("objects", Stage::ParentOutcome),
    ("problem", Stage::ParentOutcome),
    ("components", Stage::ParentOutcome),
    ("annotated", Stage::ParentOutcome),
];

impl Stage {
    /// The names that kubecharm has defined by this stage.
    pub fn built_in_names(self) -> Vec<&'static str> {
        let existing = BUILT_IN_NAMES.iter().filter(|(_, since)| *since <= self);
        existing.map(|(name, _)| *name).collect()
    }
}

impl Spec {
    /// Every expression, and every list of templates, with the names that it may use.
    pub fn expressions(&self) -> Vec<Site<'_>> {
        sites_of(self)
    }

    /// The charm's own names that would hide one of kubecharm's, or be hidden by it. Each comes with its key.
    pub(super) fn taken_names(&self) -> Vec<(String, &str)> {
        let conditional = [
            ("generated", !self.generated.is_empty()),
            (
                "relation",
                self.relations.values().any(Endpoint::has_expressions),
            ),
            ("params", !self.actions.is_empty()),
            ("ran", !self.actions.is_empty() || self.has_commands()),
        ];
        let is_taken = |name, stage| {
            // The charm's own steps and a controller never see each other's names.
            let is_in_controller = stage != Stage::Steps && !self.controllers.is_empty();
            let last = if is_in_controller {
                Stage::ParentOutcome
            } else {
                Stage::Steps
            };
            last.built_in_names().contains(&name) || conditional.contains(&(name, true))
        };
        let mut taken = Vec::new();
        for name in self.context.keys().map(String::as_str) {
            if is_taken(name, Stage::BeforeSteps) {
                taken.push((format!("context.{name}"), name));
            }
        }
        for site in self.expressions() {
            if let Some(name) = site
                .defines
                .filter(|name| is_taken(name, site.visible.stage))
            {
                taken.push((site.key, name));
            }
        }
        taken
    }
}

fn sites_of(spec: &Spec) -> Vec<Site<'_>> {
    let mut walk = Walk {
        sites: Vec::new(),
        visible: Visible {
            stage: Stage::BeforeSteps,
            defined: spec.context.keys().map(String::as_str).collect(),
            lookups: Vec::new(),
        },
    };
    if !spec.generated.is_empty() {
        walk.visible.defined.push("generated");
    }
    for (name, expression) in &spec.computed {
        walk.define("computed", name, expression);
    }
    for (position, port) in spec.ports.iter().enumerate() {
        let key = format!("ports[{position}]");
        match port {
            Port::Same(port) => walk.add(&key, [port]),
            Port::Mapped { port, target, .. } => walk.add(&key, [port].into_iter().chain(target)),
        }
    }
    walk.push("patches".into(), Code::Templates(&spec.patches), None);
    for (position, step) in spec.steps.iter().enumerate() {
        for (name, workload) in &step.containers {
            let limits = workload
                .limits
                .iter()
                .flat_map(|limits| limits.cpu.iter().chain(&limits.memory));
            walk.add(
                &format!("steps[{position}].containers.{name}.limits"),
                limits,
            );
        }
    }
    let without_ran = walk.visible.clone();
    walk.visible
        .defined
        .extend(spec.has_commands().then_some("ran"));
    walk.add("workload-version", &spec.workload_version);
    walk.visible = without_ran;
    let before_steps = walk.visible.clone();
    // These are evaluated before the values exist, or where nothing reads them.
    let mut without_generated = before_steps.clone();
    if !spec.generated.is_empty() {
        without_generated
            .defined
            .retain(|name| *name != "generated");
    }
    walk.visible = without_generated.clone();
    for (name, generated) in &spec.generated {
        for (key, expression) in generated.expressions() {
            walk.add(&format!("generated.{name}.{key}"), [expression]);
        }
    }
    for (position, controller) in spec.controllers.iter().enumerate() {
        walk.controller(&format!("controllers[{position}]"), controller);
        walk.visible = without_generated.clone();
    }
    for (name, action) in &spec.actions {
        walk.visible = before_steps.clone();
        walk.visible.defined.extend(["params", "ran"]);
        walk.steps(
            &format!("actions.{name}.steps"),
            &action.steps,
            Stage::Steps,
        );
        walk.add(&format!("actions.{name}.results"), action.results.values());
    }
    walk.visible = before_steps;
    walk.steps("steps", &spec.steps, Stage::Steps);
    walk.visible.defined.push("relation");
    for (name, endpoint) in &spec.relations {
        for (key, argument) in &endpoint.with {
            walk.add(&format!("relations.{name}.with.{key}"), [&argument.0]);
        }
        for (key, expression) in &endpoint.publish {
            walk.add(&format!("relations.{name}.publish.{key}"), [expression]);
        }
        for (key, expression) in &endpoint.publish_unit {
            walk.add(
                &format!("relations.{name}.publish-unit.{key}"),
                [expression],
            );
        }
    }
    walk.sites
}

struct Walk<'a> {
    sites: Vec<Site<'a>>,
    visible: Visible<'a>,
}

impl<'a> Walk<'a> {
    fn steps(&mut self, under: &str, steps: &'a [Step], stage: Stage) {
        self.visible.stage = stage;
        for (position, step) in steps.iter().enumerate() {
            let place = format!("{under}[{position}]");
            for (name, lookup) in &step.lookups {
                let place = format!("{place}.lookups.{name}");
                self.add(&format!("{place}.namespace"), &lookup.namespace);
                self.add(&format!("{place}.name"), &lookup.name);
                self.add(&format!("{place}.selector"), &lookup.selector);
                self.add(&format!("{place}.about"), &lookup.about);
                self.add(&format!("{place}.when"), &lookup.when);
                // Elsewhere it is never evaluated.
                if stage == Stage::ParentSteps {
                    self.add(&format!("{place}.pin"), &lookup.pin);
                }
                self.visible.lookups.push(name);
            }
            for (name, expression) in &step.computed {
                self.define(&format!("{place}.computed"), name, expression);
            }
            self.add(&format!("{place}.when"), &step.when);
            self.add(&format!("{place}.wait-for"), &step.wait_for);
            self.add(&format!("{place}.wait-message"), &step.wait_message);
            for label in &step.label {
                self.add(
                    &format!("{place}.label"),
                    label.set.values().chain([&label.objects]),
                );
            }
            if let Some(exec) = &step.exec {
                let place = format!("{place}.exec");
                self.add(&place, [&exec.command.0, &exec.container]);
                self.add(&place, exec.pod.iter().chain(&exec.namespace));
            }
            self.push(
                format!("{place}.job"),
                Code::Templates(step.job.as_slice()),
                None,
            );
            for check in &step.checks {
                self.add(&format!("{place}.checks"), [&check.that, &check.message]);
            }
            self.push(
                format!("{place}.templates"),
                Code::Templates(&step.templates),
                None,
            );
            if let Some(chart) = &step.chart {
                self.push(
                    format!("{place}.chart.values"),
                    Code::Templates(chart.values.as_slice()),
                    None,
                );
            }
            for (name, workload) in &step.containers {
                self.workload(&format!("{place}.containers.{name}"), workload);
            }
        }
    }

    fn workload(&mut self, place: &str, workload: &'a Workload) {
        let layer = Code::Templates(workload.layer.as_slice());
        self.push(format!("{place}.layer"), layer, None);
        let commands = Code::Templates(workload.commands.as_slice());
        self.push(format!("{place}.commands"), commands, None);
        for (path, file) in &workload.files {
            let key = format!("{place}.files");
            self.add(&key, &file.content);
            let patterns = file.template.as_slice();
            self.push(key, Code::Pushed { patterns, path }, None);
        }
    }

    fn controller(&mut self, place: &str, controller: &'a Controller) {
        let key = |part: &str| format!("{place}.{part}");
        self.add(&key("watch"), &controller.watch.namespace);
        self.add(&key("watch"), &controller.watch.when);
        if let Some(finalizer) = &controller.finalizer {
            let before_steps = self.visible.clone();
            self.steps(
                &key("finalizer.steps"),
                &finalizer.steps,
                Stage::ParentSteps,
            );
            self.visible = before_steps;
        }
        self.steps(&key("steps"), &controller.steps, Stage::ParentSteps);

        self.visible.stage = Stage::ParentOutcome;
        if let Some(status) = &controller.status {
            let template = std::slice::from_ref(&status.template);
            self.push(key("status"), Code::Templates(template), None);
        }
        self.push(
            key("components"),
            Code::Templates(controller.components.as_slice()),
            None,
        );
        for deletion in &controller.deletions {
            self.add(&key("deletions"), &deletion.when);
            self.add(&key("deletions"), [&deletion.objects]);
        }
        for probe in controller.probes.values() {
            self.add(&key("probes"), &probe.when);
            self.add(&key("probes"), [&probe.service, &probe.path, &probe.every]);
        }
        for rule in &controller.annotate {
            self.add(&key("annotate"), [&rule.when]);
            self.add(&key("annotate"), rule.set.values());
        }
        for event in &controller.events {
            self.add(&key("events"), [&event.when, &event.message]);
        }
        self.add(&key("repeat-events"), &controller.repeat_events);
        for metric in &controller.metrics {
            self.add(&key("metrics"), metric.labels.values());
            self.add(&key("metrics"), [&metric.value]);
        }
        self.add(&key("requeue-after"), &controller.requeue_after);
    }

    fn define(&mut self, under: &str, name: &'a str, expression: &'a Expression) {
        self.push(
            format!("{under}.{name}"),
            Code::Expression(expression),
            Some(name),
        );
        self.visible.defined.push(name);
    }

    fn add(&mut self, key: &str, expressions: impl IntoIterator<Item = &'a Expression>) {
        for expression in expressions {
            self.push(key.to_owned(), Code::Expression(expression), None);
        }
    }

    fn push(&mut self, key: String, code: Code<'a>, defines: Option<&'a str>) {
        self.sites.push(Site {
            key,
            code,
            defines,
            visible: self.visible.clone(),
        });
    }
}
