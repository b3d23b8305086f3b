//! The state of an application, from its inventory and without its templates.

use tokio::time::Instant;

use super::{
    Engine, ObjectReport, Outcome, Problem, Report, Standing,
    id::CRD,
    inventory::{Fingerprint, Store},
    planner::Target,
    problem::Result,
    reads::Freshness,
};
use crate::{
    cluster::{Class, Resource},
    render::Redactor,
};

impl Engine {
    /// Each recorded object, with whether it drifted and what ails it. Nothing is written.
    pub async fn inspect(&self, redactor: &Redactor) -> Report {
        let mut report = Report::default();
        let ending = self.try_inspect(redactor, &mut report).await;
        self.add_warnings(&mut report, redactor).await;
        report.conclude(ending)
    }

    /// Whether Juju has an application of this name in this namespace.
    pub async fn is_run_by_juju(&self) -> Result<bool> {
        let sets = self.cluster.api(
            &Resource::well_known("apps", "StatefulSet", true),
            Some(&self.owner.namespace),
        );
        match sets.get(&self.owner.app).await {
            Ok(None) => Ok(false),
            Ok(Some(set))
                if set
                    .metadata
                    .labels
                    .get("app.kubernetes.io/managed-by")
                    .is_some_and(|by| by == "juju") =>
            {
                Ok(true)
            }
            Err(error) if error.class != Class::Forbidden => Err(error.into()),
            _ => Ok(Store::load(self).await?.inventory.under_juju),
        }
    }

    async fn try_inspect(&self, redactor: &Redactor, report: &mut Report) -> Result<()> {
        let store = Store::load_or_rebuild(self).await?;
        let inventory = &store.inventory;
        if store.is_lost() && inventory.objects.is_empty() {
            return Err(Problem::blocked(format!(
                "there is no application {}",
                self.owner
            )));
        }
        report.application = Some(Standing {
            name: self.owner.app.clone(),
            namespace: self.owner.namespace.clone(),
            under_juju: self.under_juju,
            paused: inventory.paused,
            torn_down: inventory.torn_down,
            removal_policy: inventory.policy,
            release: inventory.release.clone(),
        });
        let mut targets: Vec<_> = inventory
            .objects
            .iter()
            .map(|(id, entry)| Target::recorded(id, entry))
            .collect();
        targets.sort_by(Target::order);
        self.read_targets(targets.iter_mut().collect(), Freshness::Consistent)
            .await?;
        let present = targets.iter_mut().filter(|target| target.live.is_some());
        let mut ailments = self.await_health(present.collect(), Instant::now()).await?;
        let crds = targets
            .iter()
            .filter(|target| target.id.is(CRD) && target.live.is_some());
        ailments.extend(self.await_served(crds.collect()).await?);
        self.learn_secrets(inventory, redactor).await?;

        for Target {
            id, traits, live, ..
        } in &targets
        {
            let outcome = match (live, inventory.applied(id)) {
                (None, Some(applied)) if traits.expires && !applied.failed => Outcome::Unchanged,
                (None, _) => Outcome::Missing,
                (Some(_), _) if inventory.torn_down => Outcome::Kept,
                (Some(_), _) if traits.create_only => Outcome::Unchanged,
                (Some(_), Some(applied)) if applied.seen.is_superseded() => Outcome::Held,
                (Some(live), Some(applied))
                    if !applied.seen.has_same_fields(&Fingerprint::of(
                        id,
                        &live.metadata,
                        &self.owner.manager,
                    )) =>
                {
                    Outcome::Drifted
                }
                (Some(_), _) => Outcome::Unchanged,
            };
            let unfinished = match outcome {
                Outcome::Missing => Some(Problem::pending("it does not exist")),
                Outcome::Held => Some(Problem::pending("its new content has not been applied")),
                _ => None,
            };
            let problem = ailments
                .remove(id)
                .or(unfinished)
                .map(|problem| problem.redacted(redactor).about(id));
            report.add(
                &traits.step,
                [ObjectReport {
                    problem,
                    ..ObjectReport::new(id, outcome)
                }],
            );
        }
        let is_unfinished = inventory.release.is_none() && !inventory.torn_down && !store.is_lost();
        if is_unfinished && report.objects().all(|object| object.problem.is_none()) {
            return Err(Problem::pending("not every step has been applied yet"));
        }
        Ok(())
    }
}
