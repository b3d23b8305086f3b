//! What a reconcile does before it applies anything: read, decide, check, and record its intent.

use crate::engine::{
    Problem, concurrently,
    id::CRD,
    inventory::Entry,
    planner::{Planner, Target},
    problem::Result,
    reads::Freshness,
    run::Run,
};

impl Run<'_> {
    pub(in crate::engine) fn planner(&self) -> Planner<'_> {
        Planner {
            engine: self.engine,
            policy: self.applier.policy,
            sources: &self.sources,
        }
    }

    /// Plans, reads and checks the steps from `position` on, and records their objects before any exists.
    pub(in crate::engine) async fn prepare(&mut self, position: usize) -> Result<Vec<Target>> {
        let planner = self.planner();
        let mut targets = planner.targets(
            &self.store.inventory,
            &*self.engine.cluster.discovery().await?,
        )?;
        let first = targets.partition_point(|target| target.traits.position < position);
        let ahead = &mut targets[first..];
        self.find_due(ahead).await?;
        planner.load_bodies(ahead)?;

        let checks = ahead
            .iter()
            .filter(|target| target.due && !target.is_settled())
            .map(async |target| {
                self.applier
                    .check_agreement(target)
                    .await
                    .map_err(|problem| problem.about(&target.id))
                    .err()
            });
        if let Some(problem) = Problem::worst(concurrently(checks).await.iter().flatten()) {
            return Err(problem);
        }

        self.recover_inventory(ahead).await?;
        let mut must_save = self.store.inventory.torn_down;
        for target in ahead.iter().filter(|target| !target.is_unresolved()) {
            must_save |= self.enrol(target);
            must_save |= target.due
                && !target.is_settled()
                && self
                    .store
                    .inventory
                    .expect_content(&target.id, &target.digest);
        }
        let inventory = &mut self.store.inventory;
        (inventory.torn_down, inventory.under_juju) = (false, self.engine.under_juju);
        if self.sources.gap.is_none() {
            inventory.sources.clear();
        }
        inventory.sources.extend(Planner::source_counts(&targets));
        if must_save {
            self.store.save().await?;
        }
        Ok(targets)
    }

    /// A missing inventory is a first install, unless the driver knows better or objects bear our mark.
    pub(in crate::engine) async fn recover_inventory(&mut self, targets: &[Target]) -> Result<()> {
        let is_marked = |target: &Target| {
            target
                .live
                .as_ref()
                .is_some_and(|live| self.engine.owner.has_marked(&live.metadata))
        };
        if self.store.is_damaged()
            || (self.store.is_lost()
                && (self.options.follows_install || targets.iter().any(is_marked)))
        {
            self.store.inventory.rebuild(self.engine).await?;
        }
        Ok(())
    }

    /// Reads the targets and decides which have to be applied.
    pub(in crate::engine) async fn find_due(&self, targets: &mut [Target]) -> Result<()> {
        let applied = |target: &Target| {
            self.store
                .inventory
                .applied(&target.id)
                .filter(|_| !self.options.everything)
        };
        let freshness = if self.store.is_lost() {
            Freshness::Consistent
        } else {
            Freshness::CachedDefinitions
        };
        match &self.store.children {
            Some(children) => targets
                .iter_mut()
                .for_each(|target| target.live = children.get(&target.id).cloned()),
            None => {
                self.engine
                    .read_targets(targets.iter_mut().collect(), freshness)
                    .await?
            }
        }
        for target in targets.iter_mut() {
            target.due = self.applier.is_due(target, applied(target)).await?;
        }
        if freshness == Freshness::Consistent || self.store.children.is_some() {
            return Ok(());
        }
        // The cache may tell that a CRD needs nothing, but not what to do about one that does.
        let mut doubtful: Vec<_> = targets
            .iter_mut()
            .filter(|target| target.due && target.id.is(CRD))
            .collect();
        self.engine
            .read_targets(
                doubtful.iter_mut().map(|target| &mut **target).collect(),
                Freshness::Consistent,
            )
            .await?;
        for target in doubtful {
            target.due = self.applier.is_due(target, applied(target)).await?;
        }
        Ok(())
    }

    /// Puts the target in the inventory. Returns whether that has to be saved before it is applied.
    fn enrol(&mut self, target: &Target) -> bool {
        let objects = &mut self.store.inventory.objects;
        let known = objects.get(&target.id);
        let created = match &target.live {
            Some(live) => known.is_some_and(|entry| {
                entry.created && entry.describes(&live.metadata, &self.engine.owner)
            }),
            None => true,
        };
        if known.is_some_and(|entry| entry.created == created && entry.traits == target.traits) {
            return false;
        }
        let mut entry = Entry {
            traits: target.traits.clone(),
            created,
            applied: known.and_then(|entry| entry.applied.clone()),
        };
        entry.forget_source();
        objects.insert(target.id.clone(), entry);
        true
    }
}
