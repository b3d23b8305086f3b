//! Removing an application, from its inventory and without its templates.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    ATTEMPTS, Cause, Engine, ObjectId, Outcome, Problem, RemovalPolicy, Report,
    id::Tier,
    inventory::{Applied, Entry, Fingerprint, Inventory, Store, Traits},
    problem::Result,
    removal::{Manner, Removal},
};
use crate::cluster::{Backoff, Live, scaled};

/// How to tear an application down.
pub struct Teardown<'a> {
    /// `None` if it is unknown, in which case the stricter of the recorded one and `keep-data` holds.
    pub policy: Option<RemovalPolicy>,
    /// How long to wait, in all, for objects to go.
    pub timeout: Duration,
    /// Asked before each phase. False stops the teardown where it is.
    pub may_proceed: &'a (dyn Fn() -> bool + Sync),
}

impl Engine {
    /// Deletes what the policy lets go. It is safe to kill at any moment, and running it again resumes.
    pub async fn teardown(&self, options: &Teardown<'_>) -> Report {
        let deadline = Instant::now() + scaled(options.timeout);
        let (mut earlier, mut attempts, mut backoff) = (
            Report::default(),
            1..ATTEMPTS,
            Backoff::from_millis(500, 8000),
        );
        loop {
            let mut report = Report::default();
            let ending = self.try_teardown(options, deadline, &mut report).await;
            // A try that broke off knows less about what is left than the one before it.
            report.carry_over(earlier, |object| {
                object.outcome.is_change() || ending.is_err()
            });
            let raced = ending
                .as_ref()
                .is_err_and(|problem| problem.cause == Cause::Raced);
            let report = report.conclude(ending);
            // No hook follows a removal, so an outage is waited out for as long as time allows.
            let is_outage = report
                .problem
                .as_ref()
                .is_some_and(|problem| problem.cause == Cause::Unavailable);
            // Our own webhook, whose backend may well be broken, could have refused a deletion before it went.
            let has_lost_webhook = report.objects().any(|object| {
                object.id.tier() == Tier::Webhooks && object.outcome == Outcome::Deleted
            });
            let is_held_up = report
                .problem
                .as_ref()
                .is_some_and(|problem| matches!(problem.cause, Cause::Pending | Cause::Blocked));
            let pause = backoff.pause();
            if Instant::now() + pause < deadline
                && (is_outage
                    || (has_lost_webhook
                        && is_held_up
                        && (options.may_proceed)()
                        && attempts.next().is_some()))
            {
                sleep(pause).await;
            } else if !raced || attempts.next().is_none() {
                return report;
            }
            earlier = report;
        }
    }

    /// What a teardown would do with each object. Nothing is written.
    pub async fn preview_teardown(&self, policy: Option<RemovalPolicy>) -> Report {
        let mut report = Report::default();
        let ending = async {
            let mut inventory = Store::load_or_rebuild(self).await?.inventory;
            let (policy, doomed) = (
                RemovalPolicy::resolve(policy, inventory.policy),
                inventory.objects.keys().cloned().collect(),
            );
            Removal::new(self, policy, Manner::Rehearsal)
                .run(&mut inventory, doomed, &mut report)
                .await
        };
        let ending = ending.await;
        report.conclude(ending)
    }

    async fn try_teardown(
        &self,
        options: &Teardown<'_>,
        deadline: Instant,
        report: &mut Report,
    ) -> Result<()> {
        let (mut store, _) = tokio::try_join!(Store::load_or_rebuild(self), async {
            Ok(self.cluster.rediscover().await?)
        })?;
        // Juju's own clean-up follows whether or not we finish, so what must survive it is shielded first.
        let policy = RemovalPolicy::resolve(options.policy, store.inventory.policy);
        let relabelled = self.change_policy(&mut store.inventory, policy).await;
        if let Err(problem) = relabelled.and(self.shield_inherited(policy).await) {
            tracing::warn!("cannot relabel for the policy {policy}: {problem}");
        }
        let doomed = store.inventory.objects.keys().cloned().collect();
        let may_proceed = options.may_proceed;
        let removal = Removal {
            engine: self,
            policy,
            deadline,
            manner: Manner::Teardown,
            may_proceed,
        };
        let ending = removal.run(&mut store.inventory, doomed, report).await;
        if store.inventory.objects.is_empty() {
            return store.delete().await.and(ending);
        }
        store.inventory.paused = false;
        // Leftovers are still ours to finish, but no longer a reason for another application to block.
        // A controller will try again, and finds what it has to finish by the inventory's being live.
        let has_leftovers = report
            .objects()
            .any(|object| object.outcome == Outcome::Left);
        store.inventory.torn_down = if self.inventory_label.is_some() {
            ending.is_ok() && !has_leftovers
        } else {
            ending.is_ok() || has_leftovers
        };
        ending.and(store.save().await)
    }

    /// Deletes objects that are not ours, as a lookup gave them, under the guards that hold for ours.
    pub async fn delete_foreign(
        &self,
        objects: &[serde_json::Value],
        policy: RemovalPolicy,
    ) -> Report {
        let mut report = Report::default();
        let ending = async {
            let (discovery, mut inventory) =
                (self.cluster.discovery().await?, Inventory::default());
            for object in objects {
                let live: Option<Live> = serde_json::from_value(object.clone()).ok();
                let kind = |live: &Live| {
                    discovery.resolve(live["apiVersion"].as_str()?, live["kind"].as_str()?)
                };
                let (Some(live), Some(kind)) = (&live, live.as_ref().and_then(kind)) else {
                    return Err(Problem::blocked("only objects from lookups can be deleted"));
                };
                let id = ObjectId::of(kind, live);
                let applied = Applied {
                    seen: Fingerprint::of(&id, &live.metadata, ""),
                    ..Applied::default()
                };
                let entry = Entry {
                    traits: Traits::recovered(kind, &id, &live.metadata),
                    created: true,
                    applied: Some(applied),
                };
                inventory.objects.insert(id, entry);
            }
            let doomed = inventory.objects.keys().cloned().collect();
            Removal::new(self, policy, Manner::Prune)
                .run(&mut inventory, doomed, &mut report)
                .await
        };
        let ending = ending.await;
        report.conclude(ending)
    }
}
