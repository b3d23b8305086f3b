//! The Jobs of a charm's actions, rendered without running them.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{Manifest, RenderedFile, Renderer, Scope, steps::StepRenderer};
use crate::charm::{self, DeclaredAction};

impl Renderer<'_> {
    /// Renders the template of an action's `job`, which has to give one Job.
    pub fn job(&self, scope: &Scope, template: &str) -> Result<(RenderedFile, Manifest)> {
        let file = self.file(scope, self.charm.templates.one(template)?)?;
        let mut manifests = self.parse(&file)?;
        match manifests.pop() {
            Some(job) if manifests.is_empty() && job.kind() == "Job" => Ok((file, job)),
            _ => bail!(
                "templates/{} must give one Job, and nothing else",
                file.name
            ),
        }
    }

    /// The Job of every action's step, by the name of its template. Parameters, lookups and what earlier steps
    /// gave are made up.
    pub fn sample_jobs(&self) -> Vec<(&str, Result<(RenderedFile, Manifest)>)> {
        let mut jobs = Vec::new();
        for (name, DeclaredAction { steps, .. }) in &self.charm.spec.actions {
            if steps.iter().all(|step| step.job.is_none()) {
                continue;
            }
            let listed: Value = charm::read(&self.charm.dir, "actions.yaml").unwrap_or_default();
            let renderer = self.for_action(steps, sample_parameters(&listed[name]));
            let mut scope = renderer.scope().clone();
            let output =
                json!({"name": SAMPLE, "log": SAMPLE, "code": 0, "stdout": SAMPLE, "stderr": ""});
            let ran = steps.iter().map(|step| (step.name.clone(), output.clone()));
            scope.define_json([("ran", ran.collect())]);
            for step in steps {
                let mut step_renderer = StepRenderer {
                    renderer: &renderer,
                    step,
                    scope: &mut scope,
                };
                step_renderer.enter(renderer.stand_ins_of(step));
                for (name, expression) in &step.computed {
                    // The name stays undefined, which fails only a Job that uses it.
                    let _ = step_renderer.compute(name, expression);
                }
                jobs.extend(
                    step.job
                        .as_deref()
                        .map(|template| (template, renderer.job(&scope, template))),
                );
            }
        }
        jobs
    }
}

/// What a made-up text is. It would do as a name, a label or an argument.
pub const SAMPLE: &str = "sample-value";

/// For each of an action's parameters its default, its first choice, or else some value of its type.
fn sample_parameters(action: &Value) -> Map<String, Value> {
    let sample = |schema: &Value| match schema["type"].as_str() {
        _ if !schema["default"].is_null() => schema["default"].clone(),
        _ if !schema["enum"][0].is_null() => schema["enum"][0].clone(),
        Some("integer" | "number") => json!(1),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => json!({}),
        _ => json!(SAMPLE),
    };
    let parameters = action["params"].as_object().into_iter().flatten();
    parameters
        .map(|(name, schema)| (name.clone(), sample(schema)))
        .collect()
}
