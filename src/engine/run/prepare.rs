//! What a reconcile does before it applies anything: read, decide, check, and record its intent.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::{Options, rotation, withdrawal};
use crate::{
    cluster::{
        concurrently,
        kinds::{CRD, NAMESPACE},
    },
    engine::{
        apply::{Applier, dry_run, due},
        inventory::{Inventory, Store, given},
        model::{Application, Entry, Fingerprint, Past, Problem, Result, Target, ownership},
        observe::reads::{self, Freshness},
        plan::{Planner, Sources},
    },
};

pub struct Preparation<'a> {
    pub app: &'a Application,
    pub applier: &'a Applier<'a>,
    pub store: &'a mut Store,
    pub options: Options,
}

impl Preparation<'_> {
    /// Plans every step. Those from `position` on are also read, checked, and recorded before any of
    /// their objects exists.
    pub async fn plan_from(
        &mut self,
        sources: &Sources<'_>,
        position: usize,
    ) -> Result<Vec<Target>> {
        let mut targets = self.plan_and_read(sources, position).await?;
        let mut must_save = false;
        if sources.renderer.rotation.is_some()
            && rotation::note_readers(&mut self.store.inventory, &targets)
        {
            targets = self.plan_and_read(sources, position).await?;
            must_save = true;
        }
        self.note_successors(&mut targets).await?;
        let first = targets.partition_point(|target| target.declared.position < position);
        let ahead = &targets[first..];
        self.check_ownership(ahead).await?;
        self.recover_inventory(ahead).await?;

        given::save(self.app).await?;
        let inventory = &mut self.store.inventory;
        inventory.given = given::show(self.app, sources.renderer, &targets);
        if self.app.host.runs_the_charms_steps() {
            must_save |= inventory.note_generated(&sources.renderer.charm.spec);
        }
        if self.app.host.is_juju() {
            must_save |= withdrawal::note_ready(inventory, sources.renderer);
        }
        must_save |= self.record_intent(ahead);
        let creates = ahead
            .iter()
            .any(|target| target.due && target.live.is_none());
        count_sources(&mut self.store.inventory, &targets, sources.is_complete());
        if must_save {
            self.store.save().await?;
        } else if self.app.host.has_stored_inventory() && creates {
            // Another run may have pruned and forgotten what we are about to create.
            self.store.fence().await?;
        }
        Ok(targets)
    }

    /// The targets of every step. Those from `position` on are read, and have a body if they are due.
    async fn plan_and_read(&self, sources: &Sources<'_>, position: usize) -> Result<Vec<Target>> {
        let inventory = &self.store.inventory;
        let planner = Planner::new(self.app, sources, inventory.policy, inventory);
        let discovery = self.app.cluster.discovery().await?;
        let mut targets = planner
            .targets(inventory, &discovery)
            .map_err(Problem::in_charm)?;
        let first = targets.partition_point(|target| target.declared.position < position);
        let ahead = &mut targets[first..];
        self.find_due(ahead).await?;
        planner.load_bodies(ahead).map_err(Problem::in_charm)?;
        Ok(targets)
    }

    /// Reads the targets and decides which have to be applied.
    pub async fn find_due(&self, targets: &mut [Target]) -> Result<()> {
        let mut targets: Vec<_> = targets.iter_mut().collect();
        if let Some(children) = self.store.children() {
            for target in &mut targets {
                target.live = children.get(&target.id).cloned();
            }
            return self.decide(&mut targets).await;
        }
        if !self.store.is_lost() {
            reads::read_targets(self.app, &mut targets, Freshness::CachedDefinitions).await?;
            self.decide(&mut targets).await?;
            // The cache may tell that a CRD needs nothing, but not what to do about one that does.
            targets.retain(|target| target.due && target.id.is(CRD));
        }
        reads::read_targets(self.app, &mut targets, Freshness::Consistent).await?;
        self.decide(&mut targets).await
    }

    async fn decide(&self, targets: &mut [&mut Target]) -> Result<()> {
        for target in targets {
            target.past = self.past_of(target);
            // Its pods may still run with a secret that we no longer have.
            if let Some((entry, live)) = self
                .store
                .inventory
                .objects
                .get(&target.id)
                .zip(target.live.as_ref())
            {
                entry.learn_secrets_in(live);
            }
            // After a restore the inventory's word is not enough, and without a proof that is all there is.
            let is_in_doubt = self.store.is_damaged()
                && target
                    .live_metadata()
                    .is_some_and(|live| self.app.owner.proven_digest(live).is_none());
            let applied = if self.options.everything || is_in_doubt {
                None
            } else {
                self.store.inventory.applied(&target.id)
            };
            target.due = due::is_due(self.applier, target, applied).await?;
        }
        Ok(())
    }

    fn past_of(&self, target: &Target) -> Past {
        let owner = &self.app.owner;
        let known = self.store.inventory.objects.get(&target.id);
        let Some(live) = target.live_metadata() else {
            // An instance may only be unreadable, so one that we adopted is not taken for ours.
            let was_adopted = target.id.is_custom() && known.is_some_and(|entry| !entry.created);
            return Past {
                created: !was_adopted,
                ..Past::default()
            };
        };
        let entry = known.filter(|entry| entry.describes(live, owner));
        let applied = entry.and_then(|entry| entry.applied.as_ref());
        let last_digest = owner
            .proven_digest(live)
            .or(applied.map(|applied| &*applied.digest));
        // A namespace may hold what others have put there since.
        let is_inherited = !target.id.is(NAMESPACE)
            && self
                .applier
                .takeover
                .ownership
                .was_made_by_a_predecessor(live);
        let is_edited = |seen: &Fingerprint| {
            !seen.is_superseded()
                && !seen.has_same_fields(&Fingerprint::of(&target.id, live, &owner.manager))
        };
        let had_this_content = last_digest == Some(&target.digest);
        Past {
            created: is_inherited || entry.is_some_and(|entry| entry.created),
            had_this_content,
            expects_status: false,
            // Only new content needs to know, and an idle run is spared the work.
            was_edited: !had_this_content
                && applied.is_some_and(|applied| is_edited(&applied.seen)),
            has_added_keys: !had_this_content
                && entry.is_some_and(|entry| {
                    entry.created
                        && ownership::loser_by_deletion(&target.id, entry, live, &owner.manager)
                            .is_some()
                }),
        }
    }

    /// Marks each custom resource that takes the place of one with a status. Many kinds never get a status, but this
    /// one does, so the old one must not go before its controller has seen the new one.
    async fn note_successors(&self, targets: &mut [Target]) -> Result<()> {
        let wanted: HashSet<_> = targets.iter().map(|target| &target.id).collect();
        let kinds: HashSet<_> = wanted.iter().map(|id| id.group_kind()).collect();
        let mut retired = Vec::new();
        for (id, entry) in &self.store.inventory.objects {
            if id.is_custom()
                && !wanted.contains(id)
                && kinds.contains(&id.group_kind())
                && !entry
                    .declared
                    .may_be_kept(self.store.inventory.policy.for_pruning())
            {
                retired.push(Target::recorded(id, entry));
            }
        }
        if retired.is_empty() {
            return Ok(());
        }
        reads::read_targets(
            self.app,
            &mut Vec::from_iter(&mut retired),
            Freshness::Consistent,
        )
        .await?;
        retired.retain(|old| {
            old.live
                .as_ref()
                .is_some_and(|live| !live["status"].is_null())
        });
        for target in targets {
            let kind = target.id.group_kind();
            target.past.expects_status = retired.iter().any(|old| old.id.group_kind() == kind);
        }
        Ok(())
    }

    /// Fails if an apply would take what is someone else's, or if an application that shares the object disagrees.
    async fn check_ownership(&self, targets: &[Target]) -> Result<()> {
        let changing = targets.iter().filter(|target| target.awaits_content());
        let checks = changing.map(async |target| {
            let live = target.live_metadata()?;
            let check = async {
                self.applier
                    .check_trespass(target, live, target.past)
                    .await?;
                dry_run::check_agreement(self.applier, target).await
            };
            Some(check.await.err()?.about(&target.id))
        });
        let problems: Vec<_> = concurrently(checks).await.into_iter().flatten().collect();
        // Whoever answers the first with `--adopt` should have seen the others.
        for problem in problems
            .iter()
            .skip(1)
            .filter(|problem| problem.needs_a_person())
        {
            tracing::warn!("{problem}");
        }
        match Problem::worst(&problems) {
            Some(problem) => Err(problem),
            None => Ok(()),
        }
    }

    /// Rebuilds a lost inventory. A missing one is a first install, unless the driver or our marks deny it.
    pub async fn recover_inventory(&mut self, targets: &[Target]) -> Result<()> {
        if !self.store.is_lost() {
            return Ok(());
        }
        let mut live = targets.iter().filter_map(Target::live_metadata);
        let bears_our_mark = live.any(|metadata| self.app.owner.has_marked(metadata));
        if self.store.is_damaged() || self.options.follows_install || bears_our_mark {
            self.store.rebuild(self.app).await?;
        }
        Ok(())
    }

    /// Records the targets in the inventory, and returns whether it has to be saved before any is applied.
    fn record_intent(&mut self, targets: &[Target]) -> bool {
        let inventory = &mut self.store.inventory;
        let mut must_save = inventory.torn_down;
        for target in targets.iter().filter(|target| !target.is_unresolved()) {
            must_save |= enrol(inventory, target);
            if target.awaits_content() {
                must_save |= inventory.expect_content(&target.id, &target.digest);
            }
        }
        // Waits count from here even if nothing can be written, so that each hook does not start anew.
        if must_save || inventory.changed.is_none() {
            inventory.changed = Some(Timestamp::now());
        }
        inventory.torn_down = false;
        inventory.under_juju = self.app.host.is_juju();
        must_save
    }
}

/// Puts the target in the inventory. Returns whether that changed its entry.
fn enrol(inventory: &mut Inventory, target: &Target) -> bool {
    let known = inventory.objects.get(&target.id);
    let created = target.past.created;
    if known.is_some_and(|entry| entry.created == created && entry.declared == target.declared) {
        return false;
    }
    let mut entry = Entry {
        declared: target.declared.clone(),
        created,
        applied: known.and_then(|entry| entry.applied.clone()),
        rotated: known.and_then(|entry| entry.rotated.clone()),
    };
    entry.forget_source();
    inventory.objects.insert(target.id.clone(), entry);
    true
}

/// Notes how many objects each file gave. Those of steps that are not rendered yet keep their counts.
fn count_sources(inventory: &mut Inventory, targets: &[Target], is_complete: bool) {
    let mut counts = BTreeMap::new();
    for target in targets {
        *counts.entry(target.source.clone()).or_default() += 1;
    }
    if is_complete {
        inventory.sources.clear();
    }
    inventory.sources.extend(counts);
}
