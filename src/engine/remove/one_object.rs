//! Carrying out the guard's verdict on one object.

use std::time::Duration;

use jiff::Timestamp;

use super::seal;
use crate::{
    cluster::{Api, Live, kinds::CRD},
    engine::{
        guard::{Dependents, Guard, Verdict, sharing},
        juju_cleanup::{SweepLabels, relabel},
        model::{
            Application, Entry, Host, ObjectId, Outcome, Problem, Progress, RemovalPolicy, Result,
            retry_races,
        },
        observe::{
            definitions,
            reads::{self, Found, Unread},
            tracker::{self, Tracked},
        },
        report::ObjectReport,
    },
    time::scaled,
};

/// Deletion timestamps are in whole seconds, so up to one more passes for this.
const FRESH_DELETION: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum RemovalMode {
    /// Waits for every object to go.
    Teardown,
    /// Does not wait again for an object that has long been stuck.
    Prune,
    /// Only says what would become of each object.
    DryRun,
}

/// An object that is to go, if its guard agrees.
pub struct Doomed {
    pub id: ObjectId,
    pub entry: Entry,
}

/// What became of an object.
pub struct RemovalResult {
    pub report: ObjectReport,
    /// The object, if it is deleted but has yet to go.
    pub lingering: Option<Tracked>,
    /// Whether it stays in the inventory.
    pub is_listed: bool,
    /// Whether it was not there to be deleted.
    pub was_absent: bool,
}

impl RemovalResult {
    fn forgotten(report: ObjectReport) -> Self {
        Self {
            report,
            lingering: None,
            is_listed: false,
            was_absent: false,
        }
    }

    /// The result for an object that stays in the inventory.
    pub fn listed(report: ObjectReport) -> Self {
        Self {
            report,
            lingering: None,
            is_listed: true,
            was_absent: false,
        }
    }

    /// The result for an object that should be gone, but stays in the inventory because of `problem`.
    pub fn left(id: &ObjectId, problem: Problem) -> Self {
        Self::listed(ObjectReport::new(id, Outcome::Left).with_problem(problem))
    }

    fn of_unserved_kind(id: &ObjectId) -> Self {
        let report = ObjectReport::new(id, Outcome::Kept);
        Self::listed(report.because("its kind is not served, so we cannot tell"))
    }

    fn already_gone(id: &ObjectId) -> Self {
        let report = ObjectReport::new(id, Outcome::Deleted).because("it was already gone");
        Self {
            was_absent: true,
            ..Self::forgotten(report)
        }
    }
}

pub struct Remover<'a> {
    pub app: &'a Application,
    pub guard: &'a Guard<'a>,
    pub dependents: &'a Dependents<'a>,
    pub mode: RemovalMode,
    /// Whether a workload counts as gone only once its pods are.
    pub awaits_pods: bool,
}

impl Remover<'_> {
    /// Has the guard judge the object, and carries that out. `found` is what a consistent read has just given.
    pub async fn remove(&self, object: &Doomed, found: Found) -> Result<RemovalResult> {
        let Doomed { id, entry } = object;
        let cluster = &self.app.cluster;
        let found = match found {
            Err(Unread::Failed(problem)) => return Err(problem),
            Err(Unread::NotServed) => None,
            Ok(live) => Some(live),
        };
        if found.is_none() {
            if definitions::is_undefined(cluster, &entry.declared.plural, &id.group).await? {
                return Ok(RemovalResult::already_gone(id));
            }
            // A CRD that a killed run has only just created is served a moment later.
            let crd = entry.declared.definition_name(id);
            if definitions::first_instances(cluster, &crd, 1)
                .await
                .is_err()
            {
                return Ok(RemovalResult::of_unserved_kind(id));
            }
        }
        let discovery = cluster.discovery().await?;
        let Some(api) = reads::api_for(cluster, &discovery, id, &entry.declared.version) else {
            return Ok(RemovalResult::of_unserved_kind(id));
        };
        let mut found = found;
        // If it changed after we judged it, we read and judge it again.
        retry_races(async || {
            let live = match found.take() {
                Some(live) => live,
                None => api.get(&id.name).await?,
            };
            match live {
                Some(live) => self.carry_out(&api, object, live).await,
                None => Ok(RemovalResult::already_gone(id)),
            }
        })
        .await
    }

    /// The verdict, and the object as it then is. A CRD is left sealed exactly if it is to go.
    async fn judge(
        &self,
        api: &Api,
        id: &ObjectId,
        entry: &Entry,
        mut live: Live,
    ) -> Result<(Verdict, Live)> {
        let mut verdict = self.guard.judge(id, entry, &live).await;
        let may_go = matches!(verdict, Ok(Verdict::Delete)) && !live.metadata.is_deleting();
        if may_go && let Some(doubt) = self.dependents.doubt(self.guard).await? {
            verdict = Ok(Verdict::Keep(doubt));
        } else if may_go
            && id.is(CRD)
            && self.mode != RemovalMode::DryRun
            && self.guard.policy != RemovalPolicy::DeleteAll
        {
            live = seal::seal(self.app, api, &live.metadata).await?;
            verdict = self.guard.judge(id, entry, &live).await;
        }
        let stays = !matches!(verdict, Ok(Verdict::Delete));
        if stays && seal::is_sealed(&live.metadata) && self.mode != RemovalMode::DryRun {
            live = seal::open(api, &live.metadata).await?;
        }
        Ok((verdict?, live))
    }

    async fn carry_out(
        &self,
        api: &Api,
        Doomed { id, entry }: &Doomed,
        live: Live,
    ) -> Result<RemovalResult> {
        let (verdict, live) = self.judge(api, id, entry, live).await?;
        let report = match &verdict {
            Verdict::Delete => ObjectReport {
                note: self.dependents.going_with(self.guard, &live).await?,
                ..ObjectReport::new(id, Outcome::Deleted)
            },
            Verdict::Release(why) | Verdict::Withdraw(why) => {
                ObjectReport::new(id, Outcome::Released).because(why)
            }
            Verdict::Keep(why) | Verdict::NotOurs(why) => {
                ObjectReport::new(id, Outcome::Kept).because(why)
            }
        };
        if self.mode == RemovalMode::DryRun {
            return Ok(RemovalResult::listed(report));
        }
        let owner = &self.app.owner;
        let labels = SweepLabels::of_survivor(self.app, id);
        match verdict {
            Verdict::NotOurs(_) => Ok(RemovalResult::forgotten(report)),
            Verdict::Keep(_) => {
                relabel(self.app, api, labels, live).await?;
                Ok(RemovalResult::listed(report))
            }
            Verdict::Release(_) => {
                let live = relabel(self.app, api, labels, live).await?;
                sharing::release(api, &live, owner).await?;
                Ok(RemovalResult::forgotten(report))
            }
            Verdict::Withdraw(_) => {
                sharing::withdraw(api, id, &live, owner).await?;
                // Only now, as our own opt-out has gone with our fields.
                if let Some(live) = api.get(&id.name).await? {
                    relabel(self.app, api, labels, live).await?;
                }
                Ok(RemovalResult::forgotten(report))
            }
            Verdict::Delete => {
                let lingers = self.delete(api, id, &live).await;
                if lingers.is_err() && seal::is_sealed(&live.metadata) {
                    seal::open(api, &live.metadata).await?;
                }
                let mut result = RemovalResult::forgotten(report);
                if lingers? {
                    result.lingering = Some(Tracked {
                        id: id.clone(),
                        api: api.clone(),
                        live,
                    });
                }
                Ok(result)
            }
        }
    }

    /// Deletes the object, and returns whether it lingers and is worth waiting for.
    async fn delete(&self, api: &Api, id: &ObjectId, live: &Live) -> Result<bool> {
        self.dependents.detach_from(self.guard, live).await?;
        let Some(deleted_at) = live.metadata.deletion_timestamp else {
            self.app.announce(Progress::Deleting);
            let lingering = if self.awaits_pods && id.makes_pods() {
                api.delete_after_dependents(&live.metadata).await?
            } else if self.guard.must_go_alone(id).await {
                api.delete_alone(&live.metadata).await?
            } else {
                api.delete(&live.metadata).await?
            };
            // Other hosts have a report to show. A controller has only its log.
            if matches!(self.app.host, Host::Parent(_) | Host::Component(_)) {
                tracing::info!("{}: deleted {id:#}", self.app.name());
            }
            return Ok(lingering.is_some());
        };
        // A run that was killed, or races with this one, may have only just deleted it.
        let age = Timestamp::now().duration_since(deleted_at);
        let is_fresh = age.as_secs_f64() < scaled(FRESH_DELETION).as_secs_f64() + 1.0;
        if self.mode == RemovalMode::Teardown || is_fresh {
            return Ok(true);
        }
        Err(tracker::still_deleting(live))
    }
}
