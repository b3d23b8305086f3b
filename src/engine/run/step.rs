//! Running one step: apply its objects tier by tier, then wait for their health.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::{obstacles::Obstacle, patience::Patience};
use crate::{
    charm::Step,
    cluster::{
        concurrently,
        kinds::{CRD, SECRET},
    },
    engine::{
        apply::{Applier, Written, lacks_its_ttl},
        inventory::Inventory,
        model::{
            Application, Applied, Cause, Fingerprint, Outcome, Problem, Progress, Result, Target,
            Tier, ownership,
        },
        observe::{
            definitions,
            health::{self, Ailments},
            reads::{self, Freshness},
        },
        report::ObjectReport,
    },
    redact::traces,
    time::{Backoff, scaled},
};

/// Even long after the last change, a webhook or a kind that is just coming up gets this long.
const LEAST_RETRY: Duration = Duration::from_secs(5);

/// How much of a step may be applied.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    Open,
    /// An earlier step is unhealthy, so only what was applied before is repaired.
    RepairOnly,
    /// An earlier step failed.
    Closed,
}

impl Gate {
    /// The gate for the step that follows `step`.
    pub fn after(self, step: &Step, objects: &[ObjectReport]) -> Self {
        if objects
            .iter()
            .any(|object| object.outcome == Outcome::Failed)
        {
            return Self::Closed;
        }
        if step.wait && objects.iter().any(|object| object.problem.is_some()) {
            return Self::RepairOnly;
        }
        self
    }
}

pub struct StepRun<'a> {
    pub app: &'a Application,
    pub applier: &'a Applier<'a>,
    pub inventory: &'a mut Inventory,
    pub patience: &'a mut Patience,
    pub step: &'a Step,
    pub gate: Gate,
    /// A failure that one of these causes will not pass by itself.
    pub obstacles: &'a [Obstacle],
}

/// A target, and what has become of it so far.
struct Item<'t> {
    target: &'t mut Target,
    report: ObjectReport,
}

impl Item<'_> {
    fn hold(&mut self, why: &str) {
        self.report = ObjectReport::new(&self.target.id, Outcome::Held).because(why);
    }

    fn fail(&mut self, problem: Problem) {
        self.report = ObjectReport::new(&self.target.id, Outcome::Failed).with_problem(problem);
    }

    fn has_failed(&self) -> bool {
        self.report.outcome == Outcome::Failed
    }

    /// Whether another try could go better, as when a webhook's pod is still starting.
    fn may_pass(&self) -> bool {
        let problem = self.report.problem.as_ref();
        !self.target.is_unresolved()
            && problem.is_some_and(|problem| problem.cause == Cause::Pending)
    }

    fn is_applied(&self) -> bool {
        !self.report.outcome.is_unapplied()
    }
}

impl StepRun<'_> {
    /// Applies and awaits the targets as far as the gate allows, and returns a report for each, in order.
    pub async fn run(mut self, targets: &mut [Target]) -> Vec<ObjectReport> {
        let mut items: Vec<_> = targets
            .iter_mut()
            .map(|target| self.admit(target))
            .collect();
        let due = items.iter().filter(|item| item.target.due).count();
        if due > 0 {
            self.app.announce(Progress::Applying {
                step: &self.step.name,
                objects: due,
            });
        }
        if self.gate != Gate::Closed
            && let Err(problem) = self.converge(&mut items).await
        {
            break_off(&mut items, problem);
        }
        items.into_iter().map(|item| item.report).collect()
    }

    /// Gives a target the outcome that it has unless it is applied, and bars it if the gate does.
    fn admit<'t>(&mut self, target: &'t mut Target) -> Item<'t> {
        let mut item = Item {
            report: ObjectReport::new(&target.id, Outcome::Unchanged),
            target,
        };
        if self.gate == Gate::Closed {
            item.target.due = false;
            item.hold("an earlier step failed");
            return item;
        }
        match self.inventory.applied_mut(&item.target.id) {
            Some(applied) if applied.digest == item.target.digest => {
                applied.source = Some(item.target.source.clone());
            }
            _ if item.target.is_settled() => {}
            _ => {
                item.target.due &= self.gate == Gate::Open;
                item.hold("an earlier step is not healthy");
            }
        }
        item
    }

    /// Applies until nothing is left that is worth another try, and then waits for health.
    async fn converge(&mut self, items: &mut [Item<'_>]) -> Result<()> {
        let start = Instant::now();
        let mut backoff = Backoff::from_millis(200, 4000);
        loop {
            let unserved = self.apply_tiers(items).await?;
            let applied_at = Instant::now();
            let deadline = self.deadline(start);

            let has_failures = items.iter().any(Item::has_failed);
            let will_retry =
                has_failures && self.may_retry(items, deadline.max(start + scaled(LEAST_RETRY)));
            let failure = items.iter().find_map(|item| item.report.problem.as_ref());
            if let Some(problem) = failure.filter(|_| will_retry) {
                self.app.announce(Progress::Waiting(&problem.message));
            }
            let next_try = applied_at + backoff.pause();
            let is_awaited = self.step.wait && self.may_wait();
            let until = if will_retry {
                // Watching health between tries ends them early if the webhook's own pod cannot start.
                Some(next_try)
            } else if is_awaited && !has_failures && unserved.is_empty() {
                Some(deadline)
            } else {
                None
            };
            let mut ailments = self.await_health(items, until).await?;
            ailments.extend(unserved);

            if !will_retry || ailments.values().any(Problem::needs_a_person) {
                self.let_jobs_expire(items).await?;
                self.record_health(items, ailments, applied_at);
                return Ok(());
            }
            sleep_until(next_try).await;
            self.read_due_again(items).await?;
        }
    }

    fn may_wait(&self) -> bool {
        self.patience.may_wait() && self.gate == Gate::Open
    }

    fn deadline(&mut self, start: Instant) -> Instant {
        if !self.may_wait() {
            return Instant::now();
        }
        self.patience
            .deadline(self.step.timeout, start, self.inventory)
    }

    fn may_retry(&self, items: &[Item], give_up: Instant) -> bool {
        let mut failures = items.iter().filter(|item| item.has_failed());
        let is_stopped = |item: &Item| {
            self.obstacles
                .iter()
                .any(|each| each.has_stopped(&item.report))
        };
        !items.iter().any(is_stopped)
            && self.may_wait()
            && Instant::now() < give_up
            && failures.all(Item::may_pass)
    }

    /// Applies what is due. A failure does not stop the rest. Returns the CRDs that are not served.
    async fn apply_tiers(&mut self, items: &mut [Item<'_>]) -> Result<Ailments> {
        let mut unserved = Ailments::new();
        let mut has_failed = false;
        for tier in items.chunk_by_mut(|a, b| a.target.id.tier() == b.target.id.tier()) {
            let mut due = Vec::new();
            for item in tier.iter_mut().filter(|item| item.target.due) {
                // A new webhook whose backend is missing could refuse every request that it matches.
                let is_new_webhook =
                    item.target.id.tier() == Tier::Webhooks && item.target.live.is_none();
                // Pods roll once for a rotation, so their Secret has to be in place.
                let entry = self.inventory.objects.get(&item.target.id);
                let may_roll = entry.is_some_and(|entry| entry.rotated.is_some())
                    && !item.target.past.had_this_content;
                if has_failed && (is_new_webhook || may_roll) {
                    item.hold("an object before it failed");
                } else {
                    due.push(item);
                }
            }
            self.apply_together(due).await;
            has_failed |= tier.iter().any(Item::has_failed);

            let mut crds: Vec<_> = tier.iter().map(|item| &*item.target).collect();
            crds.retain(|target| target.id.is(CRD) && !target.due && target.live.is_some());
            unserved.extend(definitions::await_served(&self.app.cluster, crds).await?);
        }
        Ok(unserved)
    }

    async fn apply_together(&mut self, items: Vec<&mut Item<'_>>) {
        let applies = items.iter().map(async |item| {
            let start = Instant::now();
            let result = self.applier.apply(item.target).await;
            (result, start.elapsed())
        });
        let results = concurrently(applies).await;
        for (item, (result, elapsed)) in items.into_iter().zip(results) {
            match result {
                Ok(written) => {
                    item.report = ObjectReport::new(&item.target.id, written.outcome);
                    self.record(item.target, written);
                }
                Err(problem) => item.fail(problem),
            }
            item.report.elapsed = elapsed;
            self.app.announce(Progress::Done {
                id: &item.target.id,
                outcome: item.report.outcome,
            });
        }
    }

    async fn read_due_again(&self, items: &mut [Item<'_>]) -> Result<()> {
        self.app.cluster.rediscover().await?;
        let mut due: Vec<_> = items.iter_mut().map(|item| &mut *item.target).collect();
        due.retain(|target| target.due);
        reads::read_targets(self.app, &mut due, Freshness::Consistent).await
    }

    /// Says what ails the applied objects, after waiting `until` then. Without that, it only looks.
    async fn await_health(
        &self,
        items: &mut [Item<'_>],
        until: Option<Instant>,
    ) -> Result<Ailments> {
        let mut targets = Vec::new();
        for item in items {
            if item.is_applied() && !self.has_expired(item.target) {
                targets.push(&mut *item.target);
            }
        }
        let Some(until) = until else {
            let targets: Vec<_> = targets.iter().map(|target| &**target).collect();
            return Ok(health::look(&self.app.cluster, &targets).await);
        };
        health::await_health(self.app, targets, until).await
    }

    /// Whether it is a Job that succeeded, and that the cluster has since cleared away.
    fn has_expired(&self, target: &Target) -> bool {
        let has_succeeded = self
            .inventory
            .applied(&target.id)
            .is_some_and(|applied| !applied.failed);
        target.declared.expires && target.live.is_none() && has_succeeded
    }

    /// Gives their TTL to the Jobs that finished while we waited.
    async fn let_jobs_expire(&mut self, items: &mut [Item<'_>]) -> Result<()> {
        for item in items {
            if item.is_applied() && lacks_its_ttl(item.target) && item.target.body.is_some() {
                let written = self.applier.apply(item.target).await?;
                self.record(item.target, written);
            }
        }
        Ok(())
    }

    fn record(&mut self, target: &mut Target, written: Written) {
        // A settled object only had its marks written, so it must not pass for having its template's content.
        if !target.is_settled() {
            let known = self.inventory.applied(&target.id);
            let is_new_content = known.is_none_or(|applied| applied.digest != target.digest);
            if written.outcome.is_change() || is_new_content {
                self.inventory.changed = Some(Timestamp::now());
            }
            if let Some(entry) = self.inventory.objects.get_mut(&target.id) {
                if target.live.is_none() {
                    // Someone else may have created it between our read and our write.
                    entry.created = written.outcome != Outcome::Adopted;
                }
                entry.applied = Some(Applied {
                    digest: target.digest.clone(),
                    source: Some(target.source.clone()),
                    seen: Fingerprint::of(
                        &target.id,
                        &written.live.metadata,
                        &self.app.owner.manager,
                    ),
                    keys: target.id.has_keys().then(|| {
                        ownership::digest_of_keys(&written.live.metadata, |manager| {
                            manager == self.app.owner.manager
                        })
                    }),
                    traces: traces_in(target),
                    autoscaled: written.autoscaled,
                    failed: target.declared.expires,
                });
            }
        }
        target.live = Some(written.live);
        target.due = false;
    }

    fn record_health(&mut self, items: &mut [Item], mut ailments: Ailments, since: Instant) {
        for item in items {
            let target = &*item.target;
            let ailment = ailments.remove(&target.id);
            let is_expiring_job = target.declared.expires && target.live.is_some();
            if is_expiring_job
                && item.is_applied()
                && let Some(applied) = self.inventory.applied_mut(&target.id)
            {
                applied.failed = ailment.is_some();
            }
            if let Some(problem) = ailment {
                item.report.problem = Some(problem.about(&target.id));
                item.report.elapsed += since.elapsed();
            } else if let Some(healthy_at) = target.healthy_at {
                item.report.elapsed += healthy_at.saturating_duration_since(since);
            }
        }
    }
}

/// Where the body holds confidential values. A Secret is masked by its kind, and a CRD is large and has none.
fn traces_in(target: &Target) -> Vec<String> {
    let body = target
        .body
        .as_ref()
        .filter(|_| !target.id.is(SECRET) && !target.id.is(CRD));
    body.map(traces::of).unwrap_or_default()
}

/// Reports a problem that ended the step, rather than one object's apply.
fn break_off(items: &mut [Item], problem: Problem) {
    for item in items.iter_mut() {
        if item.target.due && !item.has_failed() {
            item.fail(problem.clone());
        }
    }
    // We cannot tell how the others fare, which must not read as their being healthy.
    if let Some(item) = items.iter_mut().find(|item| item.report.problem.is_none()) {
        item.report.problem = Some(problem);
    }
}
