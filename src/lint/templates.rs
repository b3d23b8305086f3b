//! Reads and renders every expression and template, going on after each failure.

use std::{collections::HashSet, sync::Arc};

use anyhow::Error;
use indexmap::IndexSet;

use super::{Findings, Severity, inputs::Gap, names::Names, quoting::Quoting};
use crate::{
    charm::{Expression, Step},
    render::{
        Analysis, BUILT_IN_NAMES, Manifest, RenderedFile, Renderer, STEP_NAMES, Scope,
        when_uses_computed,
    },
};

const STEP_IS_OFF: &str = "its step's `when` is not true";

/// What a template gave.
pub struct Output {
    pub file: Arc<RenderedFile>,
    pub manifests: Vec<Manifest>,
    /// Whether its step's `when` holds.
    pub is_active: bool,
}

pub struct Rendered {
    pub outputs: Vec<Output>,
    /// Whether every template of an active step is among them.
    pub is_complete: bool,
}

pub(super) struct Checker<'a> {
    pub names: Names<'a>,
    scope: Scope,
    quoting: Quoting<'a>,
    gaps: Vec<Gap>,
    /// Whether the expressions at hand are those of a step that is off.
    is_in_idle_step: bool,
    findings: &'a mut Findings,
    rendered: Rendered,
}

pub fn check<'a>(
    renderer: &'a Renderer,
    gaps: Vec<Gap>,
    constrained: &'a HashSet<String>,
    findings: &'a mut Findings,
) -> Rendered {
    let spec = &renderer.charm.spec;
    let given = renderer
        .functions()
        .chain(BUILT_IN_NAMES)
        .chain(spec.context.keys().map(String::as_str));
    let mut checker = Checker {
        names: Names {
            renderer,
            known: given.collect(),
            lookups: Vec::new(),
        },
        scope: renderer.scope().clone(),
        quoting: Quoting::new(renderer.charm, constrained),
        gaps,
        is_in_idle_step: false,
        findings,
        rendered: Rendered {
            outputs: Vec::new(),
            is_complete: true,
        },
    };
    for (name, expression) in &spec.computed {
        checker.computed("computed", name, expression);
    }
    if let Err(error) = renderer.previous_managers() {
        let message = format!("previous-managers: {}", error.root_cause());
        checker.findings.in_file(
            Severity::Error,
            "render",
            "charm.yaml",
            "previous-managers",
            message,
        );
    }
    if let Some(version) = &spec.workload_version {
        checker.evaluate("workload-version", version);
    }
    // These are evaluated only once the endpoint is related.
    for (name, endpoint) in &spec.relations {
        for (part, expressions) in [
            ("publish", &endpoint.publish),
            ("publish-unit", &endpoint.publish_unit),
        ] {
            for (key, expression) in expressions {
                checker.read_expression(&format!("relations.{name}.{part}.{key}"), expression);
            }
        }
        if let Some(scrape) = &endpoint.scrape {
            checker.read_expression(&format!("relations.{name}.scrape.targets"), &scrape.targets);
        }
    }
    checker.names.known.extend(STEP_NAMES);
    for (position, controller) in spec.controllers.iter().enumerate() {
        checker.controller(&format!("controllers[{position}]"), controller);
    }
    for (position, step) in spec.steps.iter().enumerate() {
        checker.step(&format!("steps[{position}]"), step);
    }
    checker.rendered
}

impl<'a> Checker<'a> {
    /// A name whose value is missing or made up is a gap for whatever uses it.
    fn computed(&mut self, under: &str, name: &'a str, expression: &Expression) {
        let has_failed = self
            .evaluate(&format!("{under}.{name}"), expression)
            .is_none();
        let inherited = self
            .gaps_in(&Analysis::of_expression(&expression.0))
            .into_iter();
        let mut causes: Vec<_> = inherited
            .map(|gap| (gap.what.clone(), gap.is_optional && !has_failed))
            .collect();
        if has_failed && causes.is_empty() {
            causes.push((format!("`computed.{name}`"), false));
        }
        let gap = |(what, is_optional)| Gap {
            name: name.into(),
            key: None,
            what,
            is_optional,
        };
        self.gaps.extend(causes.into_iter().map(gap));
        self.names.known.push(name);
    }

    /// Gives the analysis, unless it shows an error.
    pub(super) fn read_expression(
        &mut self,
        key: &str,
        expression: &Expression,
    ) -> Option<Analysis> {
        let analysis = Analysis::of_expression(&expression.0);
        let syntax = analysis
            .errors
            .iter()
            .map(|error| ("syntax", (Severity::Error, error.message.clone())));
        let names = analysis
            .mentions
            .iter()
            .filter_map(|mention| Some(("undefined-name", self.names.judge(mention)?)));
        let mut is_sound = true;
        for (rule, (severity, message)) in syntax.chain(names) {
            is_sound &= severity != Severity::Error;
            self.findings.in_file(
                severity,
                rule,
                "charm.yaml",
                key,
                format!("{key}: {message}"),
            );
        }
        is_sound.then_some(analysis)
    }

    /// Whether the expression is true, if it has a value.
    fn evaluate(&mut self, key: &str, expression: &Expression) -> Option<bool> {
        let analysis = self.read_expression(key, expression)?;
        let outcome = self.names.renderer.is_true(&self.scope, expression);
        if let Err(error) = &outcome {
            let (severity, rule, message) = match self
                .excuse(&analysis)
                .or(self.is_in_idle_step.then(|| STEP_IS_OFF.into()))
            {
                Some(excuse) => (
                    Severity::Note,
                    "not-rendered",
                    format!("{key} is not checked: {excuse}"),
                ),
                None => (Severity::Error, "render", format!("{key}: {error:#}")),
            };
            self.findings
                .in_file(severity, rule, "charm.yaml", key, message);
        }
        outcome.ok()
    }

    fn gaps_in(&self, analysis: &Analysis) -> Vec<&Gap> {
        // With `fail`, a template can insist on a value that it only tests.
        let may_refuse = analysis
            .mentions
            .iter()
            .any(|mention| mention.name == "fail");
        let is_felt = |gap: &&Gap| {
            let mut mentions = analysis.mentions.iter();
            mentions.any(|mention| {
                gap.affects(mention) || may_refuse && gap.is(&mention.name, mention.key.as_ref())
            })
        };
        self.gaps.iter().filter(is_felt).collect()
    }

    /// Why a failure may not be the charm's fault.
    fn excuse(&self, analysis: &Analysis) -> Option<String> {
        let missing: IndexSet<_> = self
            .gaps_in(analysis)
            .into_iter()
            .map(|gap| gap.what.as_str())
            .collect();
        (!missing.is_empty()).then(|| format!("it needs {}", Vec::from_iter(missing).join(" and ")))
    }

    fn look_up(&mut self, place: &str, step: &'a Step) {
        for (name, lookup) in &step.lookups {
            let parts = [
                ("namespace", &lookup.namespace),
                ("name", &lookup.name),
                ("selector", &lookup.selector),
                ("when", &lookup.when),
            ];
            for (part, expression) in parts
                .into_iter()
                .filter_map(|(part, given)| Some((part, given.as_ref()?)))
            {
                self.read_expression(&format!("{place}.lookups.{name}.{part}"), expression);
            }
            self.names.lookups.push(name);
            if self.names.renderer.stand_in(name, lookup) == lookup.nothing() {
                let what = format!("a stand-in for the lookup `{name}`");
                self.gaps.push(Gap {
                    name: "lookups".into(),
                    key: Some(name.clone()),
                    what,
                    is_optional: false,
                });
            }
        }
        self.names.renderer.enter(&mut self.scope, step);
    }

    fn step(&mut self, place: &str, step: &'a Step) {
        self.look_up(place, step);
        // While the step is off, its values need not exist.
        let is_off = step.when.as_ref().is_some_and(|when| {
            self.names
                .renderer
                .is_true(&self.scope, when)
                .is_ok_and(|on| !on)
        });
        self.is_in_idle_step = is_off && !when_uses_computed(step);
        for (name, expression) in &step.computed {
            self.computed(&format!("{place}.computed"), name, expression);
            self.names
                .renderer
                .compute(&mut self.scope, name, expression);
        }
        self.is_in_idle_step = false;
        if let Some(awaited) = &step.wait_for {
            self.read_expression(&format!("{place}.wait-for"), awaited);
        }
        self.read_checks(place, step);
        let key = format!("{place}.when");
        let is_active = step
            .when
            .as_ref()
            .is_none_or(|when| self.evaluate(&key, when) == Some(true));
        let templates = &self.names.renderer.charm.templates;
        // A pattern that matches nothing is reported already.
        let matches = step
            .templates
            .chunks(1)
            .filter_map(|pattern| templates.matching(pattern).ok());
        for name in matches.flatten().collect::<IndexSet<_>>() {
            let analysis = self.read_template(name);
            let renderer = self.names.renderer;
            let output = renderer
                .file(&self.scope, name)
                .map(Arc::new)
                .and_then(|file| {
                    let manifests = renderer.parse(&file)?;
                    Ok(Output {
                        file,
                        manifests,
                        is_active,
                    })
                });
            match output {
                Ok(output) => {
                    if is_active {
                        renderer.add(&mut self.scope, output.file.clone());
                    }
                    self.rendered.outputs.push(output);
                }
                Err(error) => self.report_failure(name, &analysis, is_active, &error),
            }
        }
    }

    pub(super) fn read_template(&mut self, name: &str) -> Analysis {
        let templates = &self.names.renderer.charm.templates;
        let analysis = Analysis::of_template(name, &|name| templates.read(name).ok().flatten());
        for error in &analysis.errors {
            let file = format!("templates/{}", error.template);
            self.findings.add(
                Severity::Error,
                "syntax",
                &file,
                Some(error.line),
                error.message.clone(),
            );
        }
        let mut seen = HashSet::new();
        for mention in &analysis.mentions {
            let Some((severity, message)) = self.names.judge(mention) else {
                continue;
            };
            if severity == Severity::Error || seen.insert((&mention.template, message.clone())) {
                let file = format!("templates/{}", mention.template);
                self.findings.add(
                    severity,
                    "undefined-name",
                    &file,
                    Some(mention.line),
                    message,
                );
            }
        }
        self.quoting.check(&analysis, self.findings);
        analysis
    }

    fn report_failure(&mut self, name: &str, analysis: &Analysis, is_active: bool, error: &Error) {
        self.rendered.is_complete &= !is_active;
        let (file, cause) = (format!("templates/{name}"), format!("{error:#}"));
        if self.findings.explains(&cause) {
            return;
        }
        let excuse = match self.excuse(analysis) {
            Some(excuse) => excuse,
            None if !is_active => STEP_IS_OFF.to_owned(),
            None => {
                return self
                    .findings
                    .in_file(Severity::Error, "render", &file, "", cause);
            }
        };
        let message = format!("{cause}; the template's objects are not checked, as {excuse}");
        self.findings
            .in_file(Severity::Note, "not-rendered", &file, "", message);
    }
}
