//! Running one step: apply its objects tier by tier, then wait for their health.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use crate::engine::{
    Cause, ObjectId, ObjectReport, Outcome, Problem, Progress, Wait,
    applier::Written,
    concurrently,
    health::Ailments,
    id::{CRD, Tier},
    inventory::{Applied, Fingerprint},
    planner::Target,
    problem::Result,
    reads::Freshness,
    run::Run,
};
use crate::{
    charm::Step,
    cluster::{Backoff, scaled},
};

/// Even long after the last change, a webhook or a kind that is just coming up gets this long.
const LEAST_RETRY: Duration = Duration::from_secs(5);

/// How much of a step may be applied.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    Open,
    /// An earlier step is unhealthy, so only what was applied before is repaired.
    RepairOnly,
}

type Reports = HashMap<ObjectId, ObjectReport>;

impl Run<'_> {
    /// Returns a report for each target, in their order.
    pub(in crate::engine) async fn run_step(
        &mut self,
        step: &Step,
        targets: &mut [Target],
        gate: Gate,
    ) -> Vec<ObjectReport> {
        let mut reports = Reports::new();
        for target in targets.iter_mut() {
            let applied = self
                .store
                .inventory
                .objects
                .get_mut(&target.id)
                .and_then(|entry| entry.applied.as_mut());
            let report = match applied.filter(|applied| applied.digest == target.digest) {
                Some(applied) => {
                    applied.source = Some(target.source.clone());
                    ObjectReport::new(&target.id, Outcome::Unchanged)
                }
                None if target.is_settled() => ObjectReport::new(&target.id, Outcome::Unchanged),
                None => {
                    target.due &= gate == Gate::Open;
                    ObjectReport::new(&target.id, Outcome::Held)
                        .because("an earlier step is not healthy")
                }
            };
            reports.insert(target.id.clone(), report);
        }
        match targets.iter().filter(|target| target.due).count() {
            0 => {}
            objects => self.engine.announce(Progress::Applying {
                step: &step.name,
                objects,
            }),
        }
        if let Err(problem) = self.converge(step, targets, gate, &mut reports).await {
            for target in targets.iter().filter(|target| target.due) {
                if let Some(report) = reports
                    .get_mut(&target.id)
                    .filter(|report| report.outcome != Outcome::Failed)
                {
                    *report = ObjectReport::new(&target.id, Outcome::Failed)
                        .with_problem(problem.clone());
                }
            }
            // We cannot tell how the others fare, which must not read as their being healthy.
            for report in reports
                .values_mut()
                .filter(|report| report.problem.is_none())
                .take(1)
            {
                report.problem = Some(problem.clone());
            }
        }
        targets
            .iter()
            .filter_map(|target| reports.remove(&target.id))
            .collect()
    }

    async fn converge(
        &mut self,
        step: &Step,
        targets: &mut [Target],
        gate: Gate,
        reports: &mut Reports,
    ) -> Result<()> {
        let (start, mut backoff) = (Instant::now(), Backoff::from_millis(200, 4000));
        let may_wait = self.options.wait != Wait::No && gate == Gate::Open;
        loop {
            let unserved = self.apply_tiers(targets, reports).await?;
            let now = Instant::now();
            let deadline = if may_wait {
                self.deadline(step.timeout, start)
            } else {
                now
            };
            let failures = || {
                targets
                    .iter()
                    .filter(|target| reports[&target.id].outcome == Outcome::Failed)
            };
            let has_failures = failures().next().is_some();
            let may_pass = |target: &Target| {
                !target.is_unresolved()
                    && reports[&target.id]
                        .problem
                        .as_ref()
                        .is_some_and(|why| why.cause == Cause::Pending)
            };
            let will_retry = may_wait
                && has_failures
                && failures().all(may_pass)
                && now < deadline.max(start + scaled(LEAST_RETRY));
            // Watching health between tries ends them early if, say, the webhook's own pod cannot start.
            let until = match (
                will_retry,
                step.wait && !has_failures && unserved.is_empty(),
            ) {
                (true, _) => now + backoff.pause(),
                (false, true) => deadline,
                (false, false) => now,
            };
            let is_applied = |target: &&mut Target| {
                let has_succeeded = self
                    .store
                    .inventory
                    .applied(&target.id)
                    .is_some_and(|applied| !applied.failed);
                let has_expired = target.traits.expires && target.live.is_none() && has_succeeded;
                !has_expired
                    && !matches!(reports[&target.id].outcome, Outcome::Held | Outcome::Failed)
            };
            let mut ailments = self
                .engine
                .await_health(targets.iter_mut().filter(is_applied).collect(), until)
                .await?;
            ailments.extend(unserved);
            if !will_retry || ailments.values().any(Problem::needs_a_person) {
                self.let_jobs_expire(targets, reports).await?;
                self.record_health(targets, ailments, now, reports);
                return Ok(());
            }
            sleep_until(until).await;
            self.engine.cluster.rediscover().await?;
            self.engine
                .read_targets(
                    targets.iter_mut().filter(|target| target.due).collect(),
                    Freshness::Consistent,
                )
                .await?;
        }
    }

    /// Applies what is due. A failure does not stop the rest. Returns the CRDs that are not served.
    async fn apply_tiers(
        &mut self,
        targets: &mut [Target],
        reports: &mut Reports,
    ) -> Result<Ailments> {
        let (mut unserved, mut has_failed) = (Ailments::new(), false);
        for tier in targets.chunk_by_mut(|a, b| a.id.tier() == b.id.tier()) {
            // A new webhook whose backend is missing could refuse every request that it matches.
            let is_risky = |target: &Target| {
                has_failed && target.id.tier() == Tier::Webhooks && target.live.is_none()
            };
            let (held, due): (Vec<_>, Vec<_>) = tier
                .iter_mut()
                .filter(|target| target.due)
                .partition(|target| is_risky(target));
            for target in held {
                let report = ObjectReport::new(&target.id, Outcome::Held)
                    .because("an object before it failed");
                reports.insert(target.id.clone(), report);
            }
            let results = concurrently(due.iter().map(async |target| {
                let start = Instant::now();
                (self.applier.apply(target).await, start.elapsed())
            }));
            let results = results.await;
            for (target, (result, elapsed)) in due.into_iter().zip(results) {
                has_failed |= result.is_err();
                let report = match result {
                    Ok(written) => self.record(target, written),
                    Err(problem) => {
                        ObjectReport::new(&target.id, Outcome::Failed).with_problem(problem)
                    }
                };
                self.engine.announce(Progress::Done(&report));
                reports.insert(target.id.clone(), ObjectReport { elapsed, ..report });
            }
            let crds: Vec<_> = tier
                .iter()
                .filter(|target| target.id.is(CRD) && !target.due && target.live.is_some())
                .collect();
            unserved.extend(self.engine.await_served(crds).await?);
        }
        Ok(unserved)
    }

    /// Gives their TTL to the Jobs that finished while we waited.
    async fn let_jobs_expire(&mut self, targets: &mut [Target], reports: &Reports) -> Result<()> {
        let is_applied = |target: &Target| {
            !matches!(reports[&target.id].outcome, Outcome::Held | Outcome::Failed)
        };
        for job in targets
            .iter_mut()
            .filter(|target| target.lacks_its_ttl() && target.body.is_some() && is_applied(target))
        {
            let written = self.applier.apply(job).await?;
            self.record(job, written);
        }
        Ok(())
    }

    fn record(
        &mut self,
        target: &mut Target,
        Written {
            live,
            outcome,
            autoscaled,
        }: Written,
    ) -> ObjectReport {
        if target.is_settled() {
            // Only its marks were written, so it must not pass for having the template's content.
            (target.live, target.due) = (Some(live), false);
            return ObjectReport::new(&target.id, outcome);
        }
        let inventory = &mut self.store.inventory;
        let is_new_content = inventory
            .applied(&target.id)
            .is_none_or(|applied| applied.digest != target.digest);
        if outcome.is_change() || is_new_content {
            inventory.changed = Some(Timestamp::now());
        }
        if let Some(entry) = inventory.objects.get_mut(&target.id) {
            entry.applied = Some(Applied {
                digest: target.digest.clone(),
                source: Some(target.source.clone()),
                seen: Fingerprint::of(&target.id, &live.metadata, &self.engine.owner.manager),
                autoscaled,
                failed: target.traits.expires,
            });
        }
        (target.live, target.due) = (Some(live), false);
        ObjectReport::new(&target.id, outcome)
    }

    fn record_health(
        &mut self,
        targets: &[Target],
        ailments: Ailments,
        since: Instant,
        reports: &mut Reports,
    ) {
        for Target { id, healthy_at, .. } in targets {
            let end = if ailments.contains_key(id) {
                Instant::now()
            } else {
                healthy_at.unwrap_or(since)
            };
            reports
                .entry(id.clone())
                .and_modify(|report| report.elapsed += end.saturating_duration_since(since));
        }
        for Target { id, .. } in targets
            .iter()
            .filter(|target| target.traits.expires && target.live.is_some())
        {
            if !matches!(reports[id].outcome, Outcome::Held | Outcome::Failed)
                && let Some(applied) = self
                    .store
                    .inventory
                    .objects
                    .get_mut(id)
                    .and_then(|entry| entry.applied.as_mut())
            {
                applied.failed = ailments.contains_key(id);
            }
        }
        for (id, problem) in ailments {
            if let Some(report) = reports.get_mut(&id) {
                report.problem = Some(problem.redacted(&self.applier.redactor).about(&id));
            }
        }
    }
}
