//! One pass over one parent.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{
    components::{self, ComponentSpec},
    evaluator::Evaluator,
    events::{self, Notice},
    limits,
    memory::Memory,
    operator::Operator,
    outcome,
    parent::ParentObject,
    probes,
    queue::{ComponentKey, ParentKey, Work},
    status,
};
use crate::{
    charm::Controller,
    cluster::Live,
    engine::{
        Cause, Child, Engine, Host, Options, Outcome, Owner, Parent, Problem, Reconciled, Report,
    },
    text,
    time::scaled,
};

/// No request of a pass outlives this.
const DEADLINE: Duration = Duration::from_secs(60);
const LONGEST_REQUEUE: f64 = 86_400.0;

pub struct Pass<'a> {
    operator: &'a Operator<'a>,
    key: &'a ParentKey,
    spec: &'a Controller,
    parent: ParentObject<'a>,
    engine: Engine,
    evaluator: Evaluator<'a>,
    /// Whether the pass has changed any object but the parent.
    has_written: bool,
    /// The limit that the parent passes, if it passes one.
    excess: Option<Problem>,
}

impl<'a> Pass<'a> {
    /// Builds the engine and the renderer for one parent. Fails if it is gone, or discovery fails.
    pub async fn new(
        operator: &'a Operator<'a>,
        key: &'a ParentKey,
        mut live: Live,
    ) -> Result<Self, Problem> {
        let watched = &operator.controllers[key.controller];
        let spec = watched.spec;
        let resource = &watched.resource;
        let namespace = key.namespace.as_deref().unwrap_or(operator.namespace);
        // The items of a list come without these.
        live.rest
            .insert("apiVersion".into(), resource.api_version().into());
        live.rest
            .insert("kind".into(), resource.kind.as_str().into());

        let remembered = operator.memories.recall(key, |memory| {
            (
                memory.subscriber.clone(),
                memory.pinned.clone(),
                memory.probes.results(),
            )
        });
        let Some((subscriber, pinned, probes)) = remembered else {
            return Err(Problem::new(Cause::Raced, "the parent is gone"));
        };
        let cluster = operator
            .cluster
            .through(&operator.cache, &subscriber)
            .until(Some(Instant::now() + scaled(DEADLINE)));
        let discovery = cluster.discovery().await?;
        let child_kinds = spec
            .children
            .iter()
            .filter_map(|child| discovery.resolve(&child.api_version, &child.kind));
        let parent = Parent {
            resource: resource.clone(),
            metadata: live.metadata.clone(),
            child_kinds: child_kinds.cloned().collect(),
        };
        let owner = Owner::of_parent(&spec.name, namespace, &live.metadata);
        let engine = Engine::new(cluster, owner, Host::Parent(Arc::new(parent)));

        let steps = match &spec.finalizer {
            Some(finalizer) if live.metadata.is_deleting() => &finalizer.steps,
            _ => &spec.steps,
        };
        let mut shown = live.to_json();
        let excess = limits::excess_of(&shown);
        if excess.is_some() {
            limits::shrink(&mut shown);
        }
        let names = [
            ("parent", shown),
            ("now", Timestamp::now().as_second().into()),
            ("probes", probes),
        ];
        let renderer = operator
            .renderer
            .for_parent(steps, namespace, pinned, names);
        Ok(Self {
            operator,
            key,
            spec,
            parent: ParentObject::new(live, resource, &engine),
            engine,
            evaluator: Evaluator::new(spec, renderer),
            excess,
            has_written: false,
        })
    }

    /// Reconciles or finalizes the parent. Fails with the problem that calls for another try, if any does.
    pub async fn run(mut self) -> Result<(), Problem> {
        if self.parent.live.metadata.is_deleting() {
            return self.finalize().await;
        }
        if let Some(excess) = self.excess.take() {
            return self.turn_away(excess).await;
        }
        if let Some(finalizer) = &self.spec.finalizer
            && !self.parent.has_finalizer(&finalizer.name)
        {
            // That write brings on the next pass.
            return self.parent.add_finalizer(&finalizer.name).await;
        }

        let mut report = self.reconcile_children().await?;
        let children = self.tell_of_children().await;
        self.describe(&mut report);

        if self.evaluator.scope.is_complete
            && let Err(problem) = self.act(&mut report, &children).await
        {
            if problem.is_race() {
                return Err(problem);
            }
            report.problem = Problem::worst(report.problem.iter().chain([&problem]));
        }
        self.describe(&mut report);
        self.present(report.problem.as_ref()).await?;

        // A failed check is retried by the watches on what it looked at, unless it asks for more.
        let is_watched = self
            .evaluator
            .scope
            .refusal
            .as_ref()
            .is_some_and(|refusal| !refusal.retry);
        match &report.problem {
            // A tenant's pod that crashes is no error of the controller's.
            Some(problem)
                if outcome::is_about_health(&report, problem) && !report.has(Outcome::Left) =>
            {
                Err(Problem::pending(problem))
            }
            Some(problem) if !is_watched => Err(problem.clone()),
            _ => Ok(()),
        }
    }

    /// Says why, and leaves its children as they are. Only a change of the parent can help.
    async fn turn_away(&mut self, excess: Problem) -> Result<(), Problem> {
        self.recall(|memory| memory.probes.stop_all());
        self.tell_of_children().await;
        self.describe(&mut excess.clone().into());
        self.present(Some(&excess)).await
    }

    async fn tell_of_children(&mut self) -> Vec<Child> {
        let children = self.engine.children().await.unwrap_or_default();
        self.evaluator
            .tell("children", outcome::children(&children));
        self.evaluator.tell("annotated", json!({}));
        children
    }

    /// Runs the engine. Fails only with a problem that is not the parent's, and has no place in its status.
    async fn reconcile_children(&mut self) -> Result<Report, Problem> {
        let Reconciled { report, scope } = self
            .engine
            .reconcile(&self.evaluator.renderer, Options::default())
            .await;
        self.evaluator.scope = scope;
        self.has_written = report.has_changes();
        if let Some(at) = report.changes_at() {
            self.pass_again_after(at.saturating_duration_since(Instant::now()));
        }
        if self.has_written || report.has(Outcome::Failed) {
            self.recall(|memory| memory.throttle.charge());
        }
        if let Some(problem) = &report.problem
            && (problem.is_race() || problem.is_the_servers())
        {
            return Err(problem.clone());
        }
        if self.evaluator.scope.refusal.is_some() {
            // A parent that fails a check may have lost its components to another.
            self.recall(|memory| memory.components.let_go());
        }
        self.remember_pins();
        Ok(report)
    }

    fn remember_pins(&self) {
        let mut pinned = Map::new();
        for (name, lookup) in self.spec.steps.iter().flat_map(|step| &step.lookups) {
            if lookup.pin.is_some()
                && let Some(found) = self.evaluator.scope.lookup(name)
                && found != lookup.nothing()
            {
                pinned.insert(name.clone(), found);
            }
        }
        self.recall(|memory| memory.pinned = pinned);
    }

    /// Lets expressions see how the pass has gone. They may put any of it on the parent.
    fn describe(&mut self, report: &mut Report) {
        report.redact();
        self.evaluator.tell_of(report);
        let components = self.recall(|memory| memory.components.states());
        self.evaluator
            .tell("components", components.unwrap_or(json!({})));
    }

    /// Everything that a parent asks for besides its children. It needs every step's names.
    async fn act(&mut self, report: &mut Report, children: &[Child]) -> Result<(), Problem> {
        // Nothing goes while what should take its place is not there. Health does not count, as deleting
        // a pod is how a parent restarts one that ails.
        let may_delete = report.is_all_applied();
        if may_delete && let Some(template) = &self.spec.components {
            self.steer_components(components::listed_in(template, &self.evaluator)?)
                .await?;
        }
        for (name, probe) in &self.spec.probes {
            let target = probes::ProbeTarget::of(name, probe, &self.evaluator, children)?;
            if self.recall(|memory| memory.probes.aim(name, target)) == Some(true) {
                self.operator
                    .queue
                    .add(Work::Probe(self.key.clone(), name.clone()));
            }
        }
        let deleted = if may_delete {
            self.delete(report).await
        } else {
            Ok(())
        };
        self.describe(report);
        self.annotate().await?;
        if let Some(after) = &self.spec.requeue_after
            && let Some(seconds) = self.evaluator.value(after, "requeue-after")?.as_f64()
        {
            self.pass_again_after(Duration::from_secs_f64(seconds.clamp(0.1, LONGEST_REQUEUE)));
        }
        deleted
    }

    /// Whatever is installed and not among `wanted` is to go. Returns what is installed.
    async fn steer_components(
        &self,
        wanted: Vec<ComponentSpec>,
    ) -> Result<Vec<ComponentKey>, Problem> {
        let label = self.engine.owner().component_label(&self.spec.name);
        let mut installed = Vec::new();
        for owner in self.engine.applications_labelled(&label).await? {
            installed.push(ComponentKey {
                namespace: owner.namespace,
                name: owner.app,
            });
        }
        let queue = &self.operator.queue;
        self.recall(|memory| {
            memory
                .components
                .want(wanted, &installed, &label, self.key, queue)
        });
        Ok(installed)
    }

    async fn delete(&mut self, report: &mut Report) -> Result<(), Problem> {
        for deletion in &self.spec.deletions {
            if !self.evaluator.holds(deletion.when.as_ref(), "deletions")? {
                break;
            }
            let objects = self.evaluator.list(&deletion.objects, "deletions")?;
            let deleted = self
                .engine
                .delete_foreign(&objects, self.operator.policy)
                .await;
            self.has_written |= deleted.has(Outcome::Deleted);
            report.steps.extend(deleted.steps);
            if let Some(problem) = deleted.problem {
                return Err(problem);
            }
        }
        Ok(())
    }

    async fn annotate(&mut self) -> Result<(), Problem> {
        let mut changes = Map::new();
        for rule in &self.spec.annotate {
            if !self.evaluator.holds(Some(&rule.when), "annotate")? {
                continue;
            }
            for (key, expression) in &rule.set {
                let wanted = match self.evaluator.value(expression, "annotate")? {
                    Value::Null => None,
                    value => Some(text::of_value(&value)),
                };
                if wanted.as_ref() != self.parent.live.metadata.annotations.get(key) {
                    changes.insert(key.clone(), wanted.into());
                }
            }
        }
        if !changes.is_empty() {
            self.parent.annotate(changes.clone()).await?;
            self.evaluator.tell("annotated", changes.into());
        }
        Ok(())
    }

    /// Writes the status, the metrics and the events. Each is tried whatever became of the others.
    async fn present(&mut self, problem: Option<&Problem>) -> Result<(), Problem> {
        let is_too_early = self.awaits_components();
        let status = if is_too_early || self.puts_off_first_status(problem) {
            Ok(())
        } else {
            status::write(&mut self.parent, &self.evaluator, problem).await
        };
        let metrics = self.operator.metrics.measure(self.key, &self.evaluator);
        let mut notices = HashSet::new();
        let events = events::collect(
            &self.evaluator,
            problem.or(status.as_ref().err()),
            &mut notices,
        );
        if !is_too_early {
            self.send_new(notices).await;
        }
        // Without every step's names, an expression may fail without being wrong.
        if !self.evaluator.scope.is_complete {
            return status;
        }
        status.and(metrics).and(events)
    }

    /// Whether a new parent's status can wait for its next pass, as other parents still lack their children.
    /// It would only say that the children are on their way.
    fn puts_off_first_status(&self, problem: Option<&Problem>) -> bool {
        let parents = self
            .operator
            .controllers
            .iter()
            .map(|watched| watched.parents.count());
        let is_put_off = self.has_written
            && self.parent.live["status"].is_null()
            && problem.is_some_and(|problem| problem.cause == Cause::Pending)
            && self.operator.memories.count() < parents.sum();
        if is_put_off {
            self.pass_again_after(Duration::ZERO);
        }
        is_put_off
    }

    /// Whether a status that exists should stand for a moment, because we have only just started.
    fn awaits_components(&self) -> bool {
        let has_status = self.parent.live["status"]["conditions"].is_array();
        if has_status && let Some(Some(left)) = self.recall(|memory| memory.components.grace_left())
        {
            self.pass_again_after(left);
            return true;
        }
        false
    }

    async fn send_new(&self, notices: HashSet<Notice>) {
        let has_written = self.has_written || self.parent.was_written;
        let news = self.recall(|memory| memory.events.news_among(notices, has_written));
        for notice in news.unwrap_or_default() {
            notice
                .send(&self.parent.live, &self.spec.name, &self.engine)
                .await;
        }
    }

    /// Runs none of the controller's own steps, so nothing that they need can hold up a deletion.
    async fn finalize(&mut self) -> Result<(), Problem> {
        self.recall(|memory| memory.probes.stop_all());
        let finalizer = match &self.spec.finalizer {
            Some(finalizer) if self.parent.has_finalizer(&finalizer.name) => finalizer,
            _ => return Ok(()),
        };
        if let Err(problem) = self.clean_up().await {
            if !problem.is_the_servers() {
                self.send_new(HashSet::from([Notice::of_hold_up(&problem)]))
                    .await;
            }
            return Err(problem);
        }
        self.parent.remove_finalizer(&finalizer.name).await
    }

    /// Fails with what is left, until the finalizer's steps have passed and every component is gone.
    async fn clean_up(&self) -> Result<(), Problem> {
        self.engine.look_up(&self.evaluator.renderer).await?;
        if self.spec.components.is_none() {
            return Ok(());
        }
        let installed = self.steer_components(Vec::new()).await?;
        self.recall(|memory| memory.components.check_removed(&installed))
            .unwrap_or(Ok(()))
    }

    fn pass_again_after(&self, delay: Duration) {
        self.operator
            .queue
            .add_after(Work::Pass(self.key.clone()), delay);
    }

    fn recall<T>(&self, with: impl FnOnce(&mut Memory) -> T) -> Option<T> {
        self.operator.memories.recall(self.key, with)
    }
}
