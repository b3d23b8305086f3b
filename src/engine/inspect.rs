//! The state of an application, from its inventory and without its templates.

use tokio::time::Instant;

use super::{
    Engine, ObjectReport, Outcome, Problem, Report,
    id::CRD,
    inventory::{Fingerprint, Inventory, Store},
    plan::Target,
    problem::Result,
    reads::Freshness,
};

impl Engine {
    /// Each recorded object, with whether it drifted and what ails it. Nothing is written.
    pub async fn inspect(&self) -> Report {
        let mut report = Report::default();
        let ending = async { self.inspect_into(&Store::load(self).await?.inventory, &mut report).await }.await;
        report.conclude(ending)
    }

    async fn inspect_into(&self, inventory: &Inventory, report: &mut Report) -> Result<()> {
        let mut targets: Vec<_> = inventory.objects.iter().map(|(id, entry)| Target::recorded(id, entry)).collect();
        targets.sort_by(Target::order);
        self.read_targets(targets.iter_mut().collect(), Freshness::Consistent).await?;
        let present = targets.iter_mut().filter(|target| target.live.is_some());
        let mut ailments = self.await_health(present.collect(), Instant::now()).await?;
        let crds = targets.iter().filter(|target| target.id.is(CRD) && target.live.is_some());
        ailments.extend(self.await_served(crds.collect()).await?);

        for Target { id, traits, live, .. } in &targets {
            let outcome = match (live, inventory.applied(id)) {
                (None, Some(applied)) if traits.expires && !applied.failed => Outcome::Unchanged,
                (None, _) => Outcome::Missing,
                (Some(_), _) if inventory.torn_down => Outcome::Kept,
                (Some(live), Some(applied))
                    if !applied.seen.has_same_fields(&Fingerprint::of(id, &live.metadata, &self.owner.manager)) =>
                {
                    Outcome::Drifted
                }
                (Some(_), _) => Outcome::Unchanged,
            };
            let missing = (outcome == Outcome::Missing).then(|| Problem::pending("it does not exist"));
            let problem = ailments.remove(id).or(missing).map(|problem| problem.about(id));
            report.add(&traits.step, [ObjectReport { problem, ..ObjectReport::new(id, outcome) }]);
        }
        Ok(())
    }
}
