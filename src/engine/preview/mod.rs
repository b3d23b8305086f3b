//! What a reconcile would change, from server-side dry runs. Nothing is written.

mod difference;

use super::{
    Engine, ObjectReport, Options, Outcome, Problem, RemovalPolicy, Report,
    applier::Applier,
    concurrently,
    inventory::Store,
    planner::Target,
    problem::Result,
    removal::{Manner, Removal},
    run::Run,
    sources::Sources,
};
use crate::{
    charm::Charm,
    cluster::View,
    render::{Inputs, Renderer},
};

impl Engine {
    /// A report of the outcomes that a reconcile would have, each change with its diff.
    pub async fn preview(&self, charm: &Charm, inputs: &Inputs) -> Report {
        let mut report = Report::default();
        let ending = self.try_preview(charm, inputs, &mut report).await;
        report.conclude(ending)
    }

    async fn try_preview(&self, charm: &Charm, inputs: &Inputs, report: &mut Report) -> Result<()> {
        RemovalPolicy::check(&inputs.config)?;
        let renderer = Renderer::new(charm, inputs)?;
        let store = Store::load(self).await?;
        let policy = RemovalPolicy::resolve(
            RemovalPolicy::from_config(&inputs.config),
            store.inventory.policy,
        );
        // Once the application is up, a lookup that finds nothing would find nothing in a reconcile either.
        let is_up = store.inventory.release.is_some() && !store.inventory.torn_down;
        let mut sources = Sources::render(self, &renderer, !is_up).await?;
        if let Some((_, why)) = sources.gap.as_ref().filter(|_| is_up) {
            let note = format!("{why}, so lookups that find nothing show their stand-ins");
            sources = Sources::render(self, &renderer, true).await?;
            report.notes.extend(sources.gap.is_none().then_some(note));
        }
        let mut run = Run::new(self, sources, store, policy, Options::default())?;
        // Parsing every file teaches the redactor every Secret.
        let mut targets = run
            .planner()
            .targets(&Default::default(), &*self.cluster.discovery().await?)?;
        run.find_due(&mut targets).await?;
        run.recover_inventory(&targets).await?;
        self.learn_secrets(&run.store.inventory, &renderer.redactor)
            .await?;

        let due: Vec<_> = targets.iter().filter(|target| target.due).collect();
        let previews = targets.iter().map(async |target| {
            let failed =
                |problem| ObjectReport::new(&target.id, Outcome::Failed).with_problem(problem);
            self.preview_object(&run.applier, target, &due)
                .await
                .unwrap_or_else(failed)
        });
        for (target, preview) in targets.iter().zip(concurrently(previews).await) {
            report.add(&target.traits.step, [preview]);
        }

        if let Some((_, why)) = &run.sources.gap {
            report.notes.push(format!(
                "{why}, so the steps from there on and any prunes are not shown"
            ));
            return Ok(());
        }
        let mut inventory = run.store.inventory.clone();
        let retired = inventory.retire_all_but(&targets);
        Removal::new(self, policy.for_pruning(), Manner::Rehearsal)
            .run(&mut inventory, retired, report)
            .await?;

        let discovery = self.cluster.discovery().await?;
        let pruned = report
            .steps
            .iter_mut()
            .flat_map(|step| &mut step.objects)
            .filter(|object| object.outcome == Outcome::Deleted);
        let diffs = pruned.map(async |object| {
            let Some(api) = self.api(&discovery, &object.id, "") else {
                return Ok(());
            };
            let live = api
                .view(View::Whole)
                .get(&object.id.name)
                .await?
                .map(|live| live.to_json());
            object.diff = difference::between(&object.id, live, None, &renderer.redactor);
            Ok::<_, Problem>(())
        });
        concurrently(diffs).await.into_iter().collect()
    }

    async fn preview_object(
        &self,
        applier: &Applier<'_>,
        target: &Target,
        due: &[&Target],
    ) -> Result<ObjectReport> {
        if !target.due || target.is_settled() {
            return Ok(ObjectReport::new(&target.id, Outcome::Unchanged));
        }
        let rehearsal = applier.rehearse(target, due).await?;
        let is_ours = target
            .live
            .as_ref()
            .is_some_and(|live| self.owner.has_marked(&live.metadata));
        let existed = rehearsal.before.is_some();
        let diff = difference::between(
            &target.id,
            rehearsal.before,
            Some(rehearsal.after),
            &applier.redactor,
        );
        let outcome = match (existed, is_ours, &diff) {
            (false, ..) => Outcome::Created,
            _ if rehearsal.recreates => Outcome::Recreated,
            (.., None) => Outcome::Unchanged,
            (_, false, _) => Outcome::Adopted,
            _ => Outcome::Updated,
        };
        Ok(ObjectReport {
            diff,
            note: rehearsal.caveat,
            ..ObjectReport::new(&target.id, outcome)
        })
    }
}
