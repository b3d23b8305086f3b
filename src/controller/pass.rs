//! One pass over one parent.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{
    Operator, Watched, outcome,
    queue::{ParentKey, Work},
};
use crate::{
    charm::{Controller, Expression},
    cluster::{Api, Live, View, scaled},
    engine::{Cause, Engine, Outcome, Parent, Problem, Report},
    render::{Renderer, Scope},
};

/// No request of a pass outlives this.
const DEADLINE: Duration = Duration::from_secs(60);
const LONGEST_REQUEUE: f64 = 86_400.0;

pub struct Pass<'a> {
    pub operator: &'a Operator<'a>,
    pub key: &'a ParentKey,
    pub spec: &'a Controller,
    /// The parent as we last read or wrote it.
    pub parent: Live,
    pub api: Api,
    pub engine: Engine,
    pub renderer: Renderer<'a>,
    /// What expressions and the status template see.
    pub scope: Scope,
    /// Whether the pass has changed anything in the cluster.
    pub has_written: bool,
}

impl Operator<'_> {
    pub async fn pass(&self, key: &ParentKey) {
        let (watched, start) = (&self.controllers[key.controller], Instant::now());
        let Some(parent) = watched.parents.get(key.namespace.as_deref(), &key.name) else {
            return self.forget(key);
        };
        self.meet(key, &parent.metadata);
        if let Some(pause) = self.recall(key, |memory| memory.throttle.pause()).flatten() {
            return self.queue.add_after(Work::Pass(key.clone()), pause);
        }
        let outcome = async { Pass::new(self, key, watched, parent).await?.run().await }.await;

        let problem = outcome.as_ref().err();
        self.metrics
            .count_pass(&watched.spec.name, problem, start.elapsed());
        let place = format!(
            "{} {}/{}",
            watched.resource.kind,
            key.namespace.as_deref().unwrap_or_default(),
            key.name
        );
        match problem {
            Some(problem) if problem.needs_a_person() || problem.is_the_servers() => {
                tracing::warn!("{place}: {problem}")
            }
            Some(problem) => tracing::debug!("{place}: {problem}"),
            None => {}
        }
        let fixed = watched
            .spec
            .retry
            .filter(|_| problem.is_none_or(|problem| problem.cause != Cause::Raced));
        if let Some(pause) = self
            .recall(key, |memory| memory.retries.next(problem.is_some(), fixed))
            .flatten()
        {
            self.queue.add_after(Work::Pass(key.clone()), pause);
        }
    }
}

impl<'a> Pass<'a> {
    async fn new(
        operator: &'a Operator<'a>,
        key: &'a ParentKey,
        watched: &'a Watched<'a>,
        mut parent: Live,
    ) -> Result<Self, Problem> {
        let (spec, resource) = (watched.spec, &watched.resource);
        // The items of a list come without these.
        parent.rest.extend([
            ("apiVersion".into(), resource.api_version().into()),
            ("kind".into(), resource.kind.as_str().into()),
        ]);
        let remembered = operator.recall(key, |memory| {
            (
                memory.subscriber.clone(),
                memory.pinned.clone(),
                super::probe::results(&memory.probes),
            )
        });
        let (subscriber, pinned, probes) =
            remembered.ok_or_else(|| Problem::new(Cause::Raced, "the parent is gone"))?;
        let cluster = operator
            .cluster
            .through(&operator.cache, &subscriber)
            .until(Some(Instant::now() + scaled(DEADLINE)));
        let discovery = cluster.discovery().await?;
        let child_kinds = spec
            .children
            .iter()
            .filter_map(|child| discovery.resolve(&child.api_version, &child.kind))
            .cloned()
            .collect();

        let namespace = key
            .namespace
            .as_deref()
            .unwrap_or(&operator.inputs.namespace);
        let steps = match &spec.finalizer {
            Some(finalizer) if parent.metadata.is_deleting() => &finalizer.steps,
            _ => &spec.steps,
        };
        let names = [
            ("parent", parent.to_json()),
            ("now", Timestamp::now().as_second().into()),
            ("probes", probes),
        ];
        let renderer = operator
            .renderer
            .for_parent(steps, namespace, pinned, names);
        let family = Parent {
            resource: resource.clone(),
            metadata: parent.metadata.clone(),
            child_kinds,
        };
        Ok(Self {
            api: cluster
                .api(resource, key.namespace.as_deref())
                .view(View::Whole),
            engine: Engine::for_parent(cluster, &spec.name, namespace, family),
            scope: renderer.scope().clone(),
            operator,
            key,
            spec,
            parent,
            renderer,
            has_written: false,
        })
    }

    /// Fails with the problem that calls for another try, if any does.
    async fn run(mut self) -> Result<(), Problem> {
        if self.parent.metadata.is_deleting() {
            return self.finalize().await;
        }
        if self.add_finalizer().await? {
            // That write brings on the next pass.
            return Ok(());
        }
        let (mut report, scope) = self
            .engine
            .reconcile_children(&self.renderer, self.operator.policy)
            .await;
        self.scope = scope;
        self.has_written = report.objects().any(|object| object.outcome.is_change());
        if self.has_written
            || report
                .objects()
                .any(|object| object.outcome == Outcome::Failed)
        {
            self.operator
                .recall(self.key, |memory| memory.throttle.charge());
        }
        if let Some(problem) = report
            .problem
            .clone()
            .filter(|problem| problem.cause == Cause::Raced || problem.is_the_servers())
        {
            // It says nothing about the parent, so it has no place in the status.
            return Err(problem);
        }
        if self.scope.refusal.is_some() {
            self.let_go_of_components();
        }
        self.remember_pins();
        let children = self.engine.children().await.unwrap_or_default();
        self.scope.define_json([
            ("children", outcome::children(&children)),
            ("annotated", json!({})),
        ]);
        let services = super::probe::services(&children);
        self.describe(&report);

        let is_rendered = self.scope.is_complete;
        let acted = if is_rendered {
            self.act(&mut report, &services).await
        } else {
            Ok(())
        };
        if let Err(problem) = acted {
            if problem.cause == Cause::Raced {
                return Err(problem);
            }
            report.problem = Problem::worst(report.problem.iter().chain([&problem]));
        }
        self.describe(&report);
        let presented = self.present(report.problem.as_ref()).await;
        // A failed check is retried by the watches on what it looked at, unless it asks for more.
        let is_watched = self
            .scope
            .refusal
            .as_ref()
            .is_some_and(|refusal| !refusal.retry);
        presented.and(report.problem.filter(|_| !is_watched).map_or(Ok(()), Err))
    }

    fn describe(&mut self, report: &Report) {
        let problem = outcome::problem(report, self.scope.refusal.as_ref());
        let components = self.component_states();
        self.scope.define_json([
            ("objects", outcome::objects(report)),
            ("problem", problem),
            ("components", components),
        ]);
    }

    fn remember_pins(&self) {
        let pinnable = self
            .spec
            .steps
            .iter()
            .flat_map(|step| &step.lookups)
            .filter(|(_, lookup)| lookup.pin.is_some());
        let found = pinnable.filter_map(|(name, lookup)| {
            Some((
                name.clone(),
                self.scope
                    .lookup(name)
                    .filter(|found| *found != lookup.nothing())?,
            ))
        });
        let found: Map<_, _> = found.collect();
        self.operator
            .recall(self.key, |memory| memory.pinned = found);
    }

    /// Everything that a parent asks for besides its children. It needs every step's names.
    async fn act(&mut self, report: &mut Report, services: &[String]) -> Result<(), Problem> {
        // As with a prune, nothing goes while what should take its place is not there.
        let is_applied = report
            .objects()
            .all(|object| !matches!(object.outcome, Outcome::Failed | Outcome::Held));
        if is_applied {
            self.steer_components().await?;
        }
        self.steer_probes(services)?;
        let deleted = if is_applied {
            self.delete(report).await
        } else {
            Ok(())
        };
        self.describe(report);
        self.annotate().await?;
        if let Some(seconds) = self
            .spec
            .requeue_after
            .as_ref()
            .map(|after| self.value(after, "requeue-after"))
            .transpose()?
            && let Some(seconds) = seconds.as_f64()
        {
            let delay = Duration::from_secs_f64(seconds.clamp(0.1, LONGEST_REQUEUE));
            self.operator
                .queue
                .add_after(Work::Pass(self.key.clone()), delay);
        }
        deleted
    }

    async fn delete(&mut self, report: &mut Report) -> Result<(), Problem> {
        for deletion in &self.spec.deletions {
            if !self.holds(deletion.when.as_ref(), "deletions")? {
                break;
            }
            let objects = self.value(&deletion.objects, "deletions")?;
            let objects = objects
                .as_array()
                .context("charm.yaml: `objects` of a deletion must give a list")?;
            let deleted = self
                .engine
                .delete_foreign(objects, self.operator.policy)
                .await;
            self.has_written |= deleted
                .objects()
                .any(|object| object.outcome == Outcome::Deleted);
            report.steps.extend(deleted.steps);
            deleted.problem.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn annotate(&mut self) -> Result<(), Problem> {
        let mut changes = Map::new();
        for rule in &self.spec.annotate {
            if !self.holds(Some(&rule.when), "annotate")? {
                continue;
            }
            for (key, expression) in &rule.set {
                let wanted =
                    Some(self.value(expression, "annotate")?).filter(|value| !value.is_null());
                let wanted = wanted.map(|value| {
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned)
                });
                if wanted.as_ref() != self.parent.metadata.annotations.get(key) {
                    changes.insert(key.clone(), wanted.into());
                }
            }
        }
        if !changes.is_empty() {
            self.patch_metadata("annotations", changes.clone().into())
                .await?;
            self.scope.define_json([("annotated", changes.into())]);
        }
        Ok(())
    }

    /// Writes the status, the metrics and the events. Each is tried whatever became of the others.
    async fn present(&mut self, problem: Option<&Problem>) -> Result<(), Problem> {
        let status = self.write_status(problem).await;
        let metrics = self.measure();
        let problem = problem.or(status.as_ref().err());
        let events = self.send_events(problem).await;
        // Without every step's names, an expression may fail without being wrong.
        status.and(if self.scope.is_complete {
            metrics.and(events)
        } else {
            Ok(())
        })
    }

    /// Changes one field of the parent's metadata, if the parent is still as we saw it.
    pub async fn patch_metadata(&mut self, field: &str, value: Value) -> Result<(), Problem> {
        let patch = json!({"metadata": {"resourceVersion": self.parent.metadata.resource_version, field: value}});
        let written = self
            .api
            .merge(&self.key.name, &patch, &self.engine.owner().manager)
            .await?;
        self.note_write(written);
        Ok(())
    }

    pub fn note_write(&mut self, parent: Live) {
        let resource = &self.operator.controllers[self.key.controller].resource;
        self.engine
            .cluster()
            .remember((&resource.group, &resource.kind), &parent);
        (self.parent, self.has_written) = (parent, true);
    }

    /// `key` says where in `charm.yaml` the expression is.
    pub fn value(&self, expression: &Expression, key: &str) -> Result<Value, Problem> {
        Ok(self
            .renderer
            .value_in(&self.scope, expression)
            .with_context(|| self.place(key))?)
    }

    pub fn text(&self, expression: &Expression, key: &str) -> Result<String, Problem> {
        Ok(self
            .renderer
            .text_in(&self.scope, expression)
            .with_context(|| self.place(key))?)
    }

    /// An absent condition holds.
    pub fn holds(&self, condition: Option<&Expression>, key: &str) -> Result<bool, Problem> {
        Ok(self
            .renderer
            .holds_in(&self.scope, condition)
            .with_context(|| self.place(key))?)
    }

    pub fn place(&self, key: &str) -> String {
        format!("charm.yaml: `{key}` of controller `{}`", self.spec.name)
    }
}
