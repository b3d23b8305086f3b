//! Evaluates and renders the charm's own steps, going on after each failure.

use std::{collections::HashSet, sync::Arc};

use anyhow::{Error, Result};
use indexmap::IndexSet;

use super::{Findings, Severity, chart, inputs::Gap, interfaces, layers};
use crate::{
    charm::{Chart, Code, Expression, Step, Workload},
    render::{
        ASSUMED_OF_A_CHART, Analysis, Container, INSIDE_OTHER_TEXT, InterfaceUse, Manifest,
        RenderedFile, Renderer, Scope, ports, steps::StepRenderer, when_uses_computed,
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
    /// The Jobs of actions, which are no part of the application's objects.
    pub jobs: Vec<Output>,
    /// Whether every template of an active step is among them.
    pub is_complete: bool,
}

struct Checker<'a> {
    renderer: &'a Renderer<'a>,
    scope: Scope,
    gaps: Vec<Gap>,
    /// The keys of the expressions that are known to have an error.
    unsound: HashSet<String>,
    /// Whether the expressions at hand are those of a step that is off.
    is_in_idle_step: bool,
    /// Whether a check has failed, so that a run would not get to what follows.
    is_behind_a_check: bool,
    findings: &'a mut Findings,
    rendered: Rendered,
}

/// Renders every step, on or off, and reports each failure; one that `gaps` explain is only a note.
/// The expressions at the `unsound` keys are skipped.
pub fn check<'a>(
    renderer: &'a Renderer,
    gaps: Vec<Gap>,
    unsound: HashSet<String>,
    findings: &'a mut Findings,
) -> Rendered {
    let spec = &renderer.charm.spec;
    if let Err(error) = renderer.previous_managers() {
        let key = "previous-managers";
        findings.in_file(
            Severity::Error,
            "render",
            "charm.yaml",
            key,
            format!("{key}: {}", error.root_cause()),
        );
    }
    let mut checker = Checker {
        renderer,
        scope: renderer.scope().clone(),
        gaps,
        unsound,
        is_in_idle_step: false,
        is_behind_a_check: false,
        findings,
        rendered: Rendered {
            outputs: Vec::new(),
            jobs: Vec::new(),
            is_complete: true,
        },
    };
    for (name, expression) in &spec.computed {
        checker.computed("computed", name, expression);
    }
    if let Some(version) = spec
        .workload_version
        .as_ref()
        .filter(|_| !renderer.has_version_from_commands())
    {
        checker.evaluate("workload-version", version);
    }
    checker.ports();
    for (position, step) in spec.steps.iter().enumerate() {
        checker.step(&format!("steps[{position}]"), step);
    }
    checker.jobs_of_actions();
    for interface_use in InterfaceUse::all(renderer) {
        checker.interface(interface_use);
    }
    checker.rendered
}

impl<'a> Checker<'a> {
    fn step(&mut self, place: &str, step: &'a Step) {
        self.look_up(step);
        // While the step is off, its values need not exist.
        let is_off = matches!(
            self.renderer.holds_in(&self.scope, step.when.as_ref()),
            Ok(false)
        );
        self.is_in_idle_step = is_off && !when_uses_computed(step);
        for (name, expression) in &step.computed {
            self.computed(&format!("{place}.computed"), name, expression);
            // A failure has just been reported, and leaves the name undefined.
            let _ = self.step_renderer(step).compute(name, expression);
        }
        self.is_in_idle_step = false;

        let is_active = match &step.when {
            Some(when) => self.evaluate(&format!("{place}.when"), when) == Some(true),
            None => true,
        };
        let mut checks = step.checks.iter().filter(|_| is_active);
        self.is_behind_a_check |= checks
            .any(|check| !matches!(self.renderer.is_true(&self.scope, &check.that), Ok(true)));
        for name in self.renderer.charm.templates.matching_any(&step.templates) {
            match self.render(name, is_active) {
                Ok(output) => {
                    if is_active {
                        self.step_renderer(step).add(output.file.clone());
                    }
                    self.rendered.outputs.push(output);
                }
                Err(error) => self.report_failure(name, is_active, &error),
            }
        }
        if let Some(chart) = &step.chart {
            self.chart(&format!("{place}.chart"), chart, is_active);
        }
        for (name, workload) in &step.containers {
            let idle = Container::idle(name, &step.name);
            let key = format!("{place}.containers.{name}");
            self.container(&key, idle, workload, is_active);
        }
    }

    fn chart(&mut self, key: &str, chart: &Chart, is_active: bool) {
        match chart::render(self.renderer, &self.scope, chart) {
            Ok(files) => {
                let note = ASSUMED_OF_A_CHART.to_owned();
                self.findings
                    .in_file(Severity::Note, "chart", "charm.yaml", key, note);
                let outputs = files.into_iter().map(|(file, manifests)| Output {
                    file: Arc::new(file),
                    manifests,
                    is_active,
                });
                self.rendered.outputs.extend(outputs);
            }
            Err(error) => {
                self.rendered.is_complete = false;
                let template = chart.values.as_deref().unwrap_or_default();
                let used = Analysis::of_template(&self.renderer.charm.templates, template);
                let excuse = chart::excuse(self.renderer, &error).or(self.excuse(&used));
                self.report(
                    key,
                    &format!("{error:#}"),
                    excuse.or((!is_active).then(|| STEP_IS_OFF.into())),
                );
            }
        }
    }

    fn jobs_of_actions(&mut self) {
        for name in ["params", "ran", "lookups"] {
            let what = format!("the real `{name}`");
            self.gaps.push(Gap {
                name: name.into(),
                key: None,
                what,
                is_optional: false,
            });
        }
        for (template, job) in self.renderer.sample_jobs() {
            match job {
                Ok((file, job)) => self.rendered.jobs.push(Output {
                    file: Arc::new(file),
                    manifests: vec![job],
                    is_active: true,
                }),
                // No value can cure these.
                Err(error) if is_about_the_form(&error) => {
                    let file = format!("templates/{template}");
                    self.findings.in_file(
                        Severity::Error,
                        "render",
                        &file,
                        "",
                        format!("{error:#}"),
                    );
                }
                Err(error) => {
                    let is_complete = self.rendered.is_complete;
                    self.report_failure(template, true, &error);
                    self.rendered.is_complete = is_complete;
                }
            }
        }
        self.gaps.truncate(self.gaps.len() - 3);
    }

    fn container(&mut self, key: &str, idle: Container, workload: &Workload, is_active: bool) {
        let error = match Container::render(self.renderer, &mut self.scope.clone(), idle, workload)
        {
            Ok(container) => {
                let file = format!(
                    "templates/{}",
                    workload.layer.as_deref().unwrap_or_default()
                );
                if workload.layer.is_some() {
                    layers::check(&container.layer, &file, self.findings);
                }
                return;
            }
            Err(error) => format!("{error:#}"),
        };
        if self.findings.explains(&error) || self.unsound.contains(&format!("{key}.files")) {
            return;
        }
        let templates = &self.renderer.charm.templates;
        let mut used = Analysis::default();
        let mut patterns: Vec<_> = workload
            .layer
            .iter()
            .chain(&workload.commands)
            .cloned()
            .collect();
        for file in workload.files.values() {
            patterns.extend(file.template.clone());
            let content = file.content.iter();
            used.mentions
                .extend(content.flat_map(|each| Analysis::of_expression(&each.0).mentions));
        }
        for name in templates.matching_any(&patterns) {
            used.mentions
                .extend(Analysis::of_template(templates, name).mentions);
        }
        let excuse = self
            .excuse(&used)
            .or((!is_active).then(|| STEP_IS_OFF.into()));
        self.report(key, &error, excuse);
    }

    fn interface(&mut self, interface_use: InterfaceUse) {
        let key = format!("relations.{}", interface_use.name);
        if self
            .unsound
            .iter()
            .any(|each| each.starts_with(&format!("{key}.with.")))
        {
            return;
        }
        if interfaces::check_files(interface_use, &self.scope, self.findings) {
            return;
        }
        let Err(error) = interfaces::try_out(interface_use, &self.scope) else {
            return;
        };
        let mut used = Analysis::default();
        for argument in interface_use.endpoint.with.values() {
            used.mentions
                .extend(Analysis::of_expression(&argument.0.0).mentions);
        }
        self.report(&key, &format!("{key}: {error:#}"), self.excuse(&used));
    }

    fn ports(&mut self) {
        let Err(error) = ports::wanted(self.renderer) else {
            return;
        };
        if self.unsound.iter().any(|key| key.starts_with("ports[")) {
            return;
        }
        let mut used = Analysis::default();
        for site in self.renderer.charm.spec.expressions() {
            if let (true, Code::Expression(port)) = (site.key.starts_with("ports["), site.code) {
                used.mentions
                    .extend(Analysis::of_expression(&port.0).mentions);
            }
        }
        self.report("ports", &format!("{error:#}"), self.excuse(&used));
    }

    /// Reports a failure in `charm.yaml`, or in the template that its text names. An `excuse` makes it a note.
    fn report(&mut self, key: &str, error: &str, excuse: Option<String>) {
        let error = error.trim_start_matches("charm.yaml: ");
        let (severity, rule, message) = match excuse {
            Some(excuse) => (
                Severity::Note,
                "not-rendered",
                format!("{error}; {key} is not checked, as {excuse}"),
            ),
            None => (Severity::Error, "render", error.to_owned()),
        };
        self.findings
            .in_file(severity, rule, "charm.yaml", key, message);
    }

    fn step_renderer(&mut self, step: &'a Step) -> StepRenderer<'_> {
        StepRenderer {
            renderer: self.renderer,
            step,
            scope: &mut self.scope,
        }
    }

    fn look_up(&mut self, step: &'a Step) {
        let found = self.renderer.stand_ins_of(step);
        for (name, lookup) in &step.lookups {
            if found[name] == lookup.nothing() {
                self.gaps.push(Gap {
                    name: "lookups".into(),
                    key: Some(name.clone()),
                    what: format!("a stand-in for the lookup `{name}`"),
                    is_optional: false,
                });
            }
        }
        self.step_renderer(step).enter(found);
    }

    fn render(&self, name: &str, is_active: bool) -> Result<Output> {
        let file = Arc::new(self.renderer.file(&self.scope, name)?);
        let manifests = self.renderer.parse_all(&file)?;
        Ok(Output {
            file,
            manifests,
            is_active,
        })
    }

    /// Checks one `computed` name. If its value is missing or made up, it is a gap for whatever uses it.
    fn computed(&mut self, under: &str, name: &str, expression: &Expression) {
        let has_failed = self
            .evaluate(&format!("{under}.{name}"), expression)
            .is_none();
        let gap = |what: &str, is_optional| Gap {
            name: name.into(),
            key: None,
            what: what.into(),
            is_optional,
        };
        let mut gaps = Vec::new();
        for cause in self.gaps_in(&Analysis::of_expression(&expression.0)) {
            gaps.push(gap(&cause.what, cause.is_optional && !has_failed));
        }
        if has_failed && gaps.is_empty() {
            gaps.push(gap(&format!("`computed.{name}`"), false));
        }
        self.gaps.extend(gaps);
    }

    /// Whether the expression is true, if it has a value.
    fn evaluate(&mut self, key: &str, expression: &Expression) -> Option<bool> {
        if self.unsound.contains(key) {
            return None;
        }
        let error = match self.renderer.is_true(&self.scope, expression) {
            Ok(is_true) => return Some(is_true),
            Err(error) => error,
        };
        let mut excuse = self.excuse(&Analysis::of_expression(&expression.0));
        if excuse.is_none() && self.is_in_idle_step {
            excuse = Some(STEP_IS_OFF.into());
        }
        if let Some(excuse) = excuse {
            let message = format!("{key} is not checked: {excuse}");
            self.findings
                .in_file(Severity::Note, "not-rendered", "charm.yaml", key, message);
        } else {
            let message = format!("{key}: {error:#}");
            self.findings
                .in_file(Severity::Error, "render", "charm.yaml", key, message);
        }
        None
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
        if missing.is_empty() {
            return self
                .is_behind_a_check
                .then(|| "a check before it does not hold".into());
        }
        Some(format!(
            "it needs {}",
            Vec::from_iter(missing).join(" and ")
        ))
    }

    fn report_failure(&mut self, name: &str, is_active: bool, error: &Error) {
        self.rendered.is_complete &= !is_active;
        let file = format!("templates/{name}");
        let cause = format!("{error:#}");
        if self.findings.explains(&cause) {
            return;
        }
        let excuse = match self.excuse(&Analysis::of_template(&self.renderer.charm.templates, name))
        {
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

fn is_about_the_form(error: &Error) -> bool {
    let message = error.to_string();
    message.ends_with(INSIDE_OTHER_TEXT) || message.ends_with("and nothing else")
}
