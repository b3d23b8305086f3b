//! A first pass over a sample parent, without a cluster.
//!
//! Lookups give their stand-ins. Every child counts as created and healthy, and has no status.

use std::{collections::HashSet, sync::Arc};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Definition, evaluator::Evaluator, events, metrics::Metrics, queue::ParentKey, status};
use crate::{
    charm::Controller,
    cluster::{Live, group_of},
    engine::{ObjectId, ObjectReport, Outcome, Problem, Report},
    render::{
        Manifest, RenderedFile, Renderer,
        steps::{Rendered, StepRenderer},
    },
};

pub struct Sample<'a> {
    evaluator: Evaluator<'a>,
    /// The children, by the file that gives them.
    pub children: Vec<(Arc<RenderedFile>, Vec<Manifest>)>,
    /// Absent if the controller has no template for it.
    pub status: Option<Value>,
    /// The check that the parent fails, or what a step waits for.
    pub stop: Option<Problem>,
}

impl<'a> Sample<'a> {
    /// Runs a pass for each controller of the parent's kind, or fails. `objects` are the charm's own.
    pub fn all(
        renderer: &Renderer<'a>,
        parent: &Manifest,
        objects: &[&Value],
    ) -> Result<Vec<Self>> {
        let definition = Definition::among(objects, parent.api_version(), parent.kind());
        let namespace = parent.namespace().unwrap_or(&renderer.namespace);
        let mut object = parent.object.clone();
        if definition.as_ref().is_none_or(|crd| crd.is_namespaced) {
            object["metadata"]["namespace"] = namespace.into();
        }
        if let Some(definition) = &definition {
            definition.fill_in_defaults(&mut object);
        }
        let object = as_stored(&object)?;

        let mut samples = Vec::new();
        for spec in &renderer.charm.spec.controllers {
            let watch = &spec.watch;
            if (group_of(&watch.api_version), &*watch.kind) != (parent.group(), parent.kind()) {
                continue;
            }
            let names = [
                ("parent", object.clone()),
                ("now", Timestamp::now().as_second().into()),
                ("probes", json!({})),
            ];
            let renderer = renderer.for_parent(&spec.steps, namespace, Map::new(), names);
            samples.push(Self::of(Evaluator::new(spec, renderer))?);
        }
        ensure!(
            !samples.is_empty(),
            "no controller watches {} of {}",
            parent.kind(),
            parent.api_version()
        );
        Ok(samples)
    }

    /// The controller whose pass this is.
    pub fn controller(&self) -> &'a Controller {
        self.evaluator.spec
    }

    fn of(evaluator: Evaluator<'a>) -> Result<Self> {
        let mut sample = Self {
            evaluator,
            children: Vec::new(),
            status: None,
            stop: None,
        };
        let report = sample.render_steps()?;
        let mut children = json!({});
        for child in sample.children.iter().flat_map(|(_, manifests)| manifests) {
            children[child.kind()][child.name()] = as_stored(&child.object)?;
        }
        let evaluator = &mut sample.evaluator;
        evaluator.tell("children", children);
        evaluator.tell("annotated", json!({}));
        evaluator.tell("components", json!({}));
        evaluator.tell_of(&report);
        if let Some(declared) = &evaluator.spec.status {
            sample.status = Some(status::render(declared, evaluator)?);
        }
        if report.problem.is_none() {
            sample.try_events_and_metrics()?;
        }
        sample.stop = report.problem;
        Ok(sample)
    }

    fn render_steps(&mut self) -> Result<Report> {
        let Evaluator {
            spec,
            renderer,
            scope,
        } = &mut self.evaluator;
        let mut report = Report::default();
        for step in &spec.steps {
            let step_renderer = StepRenderer {
                renderer,
                step,
                scope,
            };
            let files = match step_renderer.render(renderer.stand_ins_of(step)) {
                Ok(Rendered::Files(files)) => files,
                Ok(Rendered::Waiting(why)) => {
                    report.problem = Some(Problem::pending(why));
                    break;
                }
                Err(failure) if scope.refusal.is_some() => {
                    self.children.clear();
                    return Ok(Problem::in_charm(failure.error).into());
                }
                Err(failure) => return Err(failure.error),
            };
            for file in files {
                let manifests = renderer.parse(&file)?;
                for child in &manifests {
                    let namespace = child.namespace().or(Some(&renderer.namespace));
                    let id = ObjectId::new((child.group(), child.kind()), namespace, child.name());
                    report.add(&step.name, [ObjectReport::new(&id, Outcome::Created)]);
                }
                self.children.push((file, manifests));
            }
        }
        Ok(report)
    }

    fn try_events_and_metrics(&self) -> Result<(), Problem> {
        let evaluator = &self.evaluator;
        events::collect(evaluator, None, &mut HashSet::new())?;
        let metrics = Metrics::new(std::slice::from_ref(evaluator.spec));
        metrics.measure(&ParentKey::default(), evaluator)
    }
}

/// With the metadata that every live object has.
fn as_stored(object: &Value) -> Result<Value> {
    let mut live: Live =
        serde_json::from_str(&object.to_string()).context("its metadata is malformed")?;
    live.metadata.generation.get_or_insert(1);
    let created = &mut live.metadata.creation_timestamp;
    created.get_or_insert(Timestamp::UNIX_EPOCH);
    Ok(live.to_json())
}
