//! The stages that a hook goes through, from asking Juju how things stand to setting the status.

use anyhow::Result;

use super::{
    context::{Context, Event},
    generate,
    hook::{Hook, Rendering},
    limits, log,
    notes::Notes,
    pod_labels, ports, relations,
    relations::Publisher,
    removal,
    snapshot::Snapshot,
    status::Status,
    steps::Steps,
    tools,
};
use crate::{
    engine::{Options, Problem, Reconciled, Report},
    render::Scope,
};

impl Hook {
    /// Handles any hook that may have news, by running the stages with the default options.
    pub async fn on_change(&self) -> Result<()> {
        self.run_stages(Options::default()).await?;
        Ok(())
    }

    /// Runs the stages in order, each as far as it can whatever became of those before it. A stage that
    /// is only the leader's says so itself. The most pressing problem becomes the status.
    pub async fn run_stages(&self, options: Options) -> Result<Report> {
        // 1. Ask Juju how things stand.
        let Some(notes) = self.open_notes() else {
            return Ok(Report::default());
        };
        let snapshot = Snapshot::take(&self.context, self.charm.as_ref().ok(), notes);
        snapshot.notes.write(&self.context.charm_dir);
        self.is_leader.get_or_init(|| snapshot.is_leader());

        // 2. Bind the templates to that, and to the generated values.
        let (rendering, before_rotation) = self.render(&snapshot).await;

        // 3. Publish before anything can block: the other side may need our data to send its own.
        let published =
            self.publish_early(&snapshot, before_rotation.as_ref().unwrap_or(&rendering));

        // 4. Bring the cluster and this unit's containers in line.
        let steps = Steps::new(self, &snapshot, &rendering);
        let Reconciled { mut report, scope } = steps.run(options).await;

        // 5. Open and close ports.
        let opened = self.open_ports(&snapshot, &rendering, &report).await;

        // 6. Publish what only the steps could tell: a looked-up address, or that a new password is in force.
        let published_again = self
            .publish_again(&snapshot, &rendering, &scope, &report)
            .await;
        let withdrawn = self.withdraw(&snapshot);

        // 7. Label and limit Juju's own pod. That replaces it, so it comes last.
        let labelled = self.label_pod(&snapshot, &rendering, &report).await;
        let limited = self.limit_pod(&snapshot, &rendering, &report).await;

        // 8. Tell Juju how it went.
        let failures: Vec<_> = [
            published,
            withdrawn,
            opened,
            published_again,
            labelled,
            limited,
        ]
        .into_iter()
        .filter_map(Result::err)
        .chain(snapshot.bad_data.clone())
        .collect();
        self.conclude(&snapshot, &mut report, &failures)?;
        Notes::change(&self.context.charm_dir, |notes| {
            notes.grants = snapshot.grants.made()
        });
        Ok(report)
    }

    /// What the unit remembers, with what this event tells it.
    ///
    /// `None` for a unit that is leaving. It sees its relations end although they may live on, so it
    /// must not act on anything.
    fn open_notes(&self) -> Option<Notes> {
        let Context {
            event, charm_dir, ..
        } = &self.context;
        let mut notes = Notes::read(charm_dir);
        match event {
            Event::Action(_) => return Some(notes),
            Event::Install => {
                let is_starting = self.charm.as_deref().is_ok_and(relations::reads_any);
                notes = Notes {
                    is_starting,
                    ..Notes::default()
                };
            }
            Event::UpgradeCharm => {
                notes.are_ports_due = true;
                notes.has_shielded = false;
                notes.has_withdrawn = false;
                notes.recall_pause();
            }
            Event::LeaderElected => notes.has_withdrawn = false,
            _ => {}
        }
        if removal::is_leaving(&self.context, &mut notes) {
            notes.write(charm_dir);
            return None;
        }
        Some(notes)
    }

    /// Binds the templates. While a rotation is under way, it also binds them to the values that clients have.
    async fn render(&self, snapshot: &Snapshot) -> (Rendering<'_>, Option<Rendering<'_>>) {
        let (config, charm) = match (&snapshot.config, &self.charm) {
            (Ok(config), Ok(charm)) => (config, charm),
            (Err(problem), _) | (_, Err(problem)) => {
                return (Rendering::Impossible(problem.clone()), None);
            }
        };
        let mut lack = snapshot.lack.clone();
        let gap = snapshot.bad_data.clone().filter(|_| !snapshot.is_complete);
        let mut inputs = snapshot.inputs(&self.context, config);
        let mut for_clients = None;
        match generate::values(self, snapshot, charm, &inputs).await {
            Ok(Some(values)) => {
                values.add_to(&mut inputs);
                for_clients = values.for_clients();
            }
            Ok(None) => {}
            Err(problem) => lack = lack.or(Some(problem)),
        }
        // The other units change when the clients do, however long the leader is held back.
        if !snapshot.is_leader() && for_clients.is_some() {
            inputs.generated = for_clients.take();
        }
        let rendering = Rendering::new(charm, &inputs, lack.clone(), gap.clone());
        let before_rotation = for_clients.map(|values| {
            inputs.generated = Some(values);
            Rendering::new(charm, &inputs, lack, gap)
        });
        (rendering, before_rotation)
    }

    /// Takes back what only an earlier revision published. It does so once for each pod and each election.
    fn withdraw(&self, snapshot: &Snapshot) -> Result<(), Problem> {
        // These may come before a new unit is told of its relations.
        let is_early = matches!(self.context.event, Event::Install | Event::Pod);
        if let Ok(charm) = &self.charm
            && !snapshot.notes.has_withdrawn
            && !is_early
        {
            relations::withdraw(&self.context, &charm.spec, snapshot.is_leader())?;
            Notes::change(&self.context.charm_dir, |notes| notes.has_withdrawn = true);
        }
        Ok(())
    }

    /// Publishes the relation data that needs no step: each unit its own, and the leader the application's.
    fn publish_early(&self, snapshot: &Snapshot, rendering: &Rendering) -> Result<(), Problem> {
        let mut outcome = Ok(());
        if snapshot.is_leader() {
            if self.context.event == Event::LeaderElected && self.has_leaders_work() {
                outcome = relations::announce_leader(&self.context);
            }
            if let Ok(charm) = &self.charm
                && snapshot.knows_relations
            {
                outcome = outcome.and(relations::unshare(
                    &self.context,
                    charm,
                    &snapshot.relations,
                ));
            }
        }
        let outcome = outcome.map_err(Problem::from);
        let (renderer, is_waiting) = match rendering {
            Rendering::Ready(renderer) => (renderer, false),
            Rendering::Partial(renderer, _) | Rendering::WithGap(renderer, _) => (renderer, true),
            Rendering::Impossible(_) => return outcome,
        };
        let publisher = Publisher {
            context: &self.context,
            snapshot,
            renderer,
        };
        publisher.before_steps(is_waiting).and(outcome)
    }

    async fn open_ports(
        &self,
        snapshot: &Snapshot,
        rendering: &Rendering<'_>,
        report: &Report,
    ) -> Result<(), Problem> {
        match rendering.for_the_pod() {
            Ok(renderer) if !report.is_paused() => ports::converge(self, snapshot, renderer).await,
            _ => Ok(()),
        }
    }

    async fn publish_again(
        &self,
        snapshot: &Snapshot,
        rendering: &Rendering<'_>,
        scope: &Scope,
        report: &Report,
    ) -> Result<(), Problem> {
        let Rendering::Ready(renderer) = rendering else {
            return Ok(());
        };
        let publisher = Publisher {
            context: &self.context,
            snapshot,
            renderer,
        };
        if !snapshot.is_leader() {
            // It has gone through no more steps than its containers need.
            if !publisher.has_unit_data_from_steps() {
                return Ok(());
            }
            let scope = self
                .engine()
                .await?
                .look_up(&renderer.without_objects())
                .await?;
            return publisher.after_steps(&scope, false);
        }
        if let Some(version) = &renderer.rotation {
            if !report.has_finished_rotation {
                return Ok(());
            }
            generate::announce(
                self,
                snapshot,
                renderer.charm,
                &format!("{version}-in-force"),
            );
            publisher.before_steps(false)?;
        }
        if !scope.is_complete {
            return Ok(());
        }
        publisher.after_steps(scope, report.problem.is_some())
    }

    async fn label_pod(
        &self,
        snapshot: &Snapshot,
        rendering: &Rendering<'_>,
        report: &Report,
    ) -> Result<(), Problem> {
        let Ok(renderer) = rendering.ready() else {
            return Ok(());
        };
        if !snapshot.is_leader() || !snapshot.is_complete || report.is_paused() {
            return Ok(());
        }
        let Some(wanted) = pod_labels::wanted(renderer)? else {
            return Ok(());
        };
        let engine = self.engine().await?;
        pod_labels::converge(engine.cluster(), engine.owner(), &wanted).await
    }

    async fn limit_pod(
        &self,
        snapshot: &Snapshot,
        rendering: &Rendering<'_>,
        report: &Report,
    ) -> Result<(), Problem> {
        let Ok(renderer) = rendering.for_the_pod() else {
            return Ok(());
        };
        let wanted = limits::wanted(renderer)?;
        if wanted.is_null() || !snapshot.is_leader() || report.is_paused() {
            return Ok(());
        }
        let engine = self.engine().await?;
        limits::converge(engine.cluster(), engine.owner(), &wanted).await
    }

    /// Logs the report and sets the status. `failures` are those of the stages around the steps.
    fn conclude(
        &self,
        snapshot: &Snapshot,
        report: &mut Report,
        failures: &[Problem],
    ) -> Result<()> {
        let has_own_work = self
            .charm
            .as_ref()
            .is_ok_and(|charm| charm.spec.has_workloads());
        if !snapshot.is_leader() && !has_own_work {
            // The leader has the same config and templates, and its status speaks for them.
            for problem in failures {
                tracing::warn!("{problem}");
            }
            return Status::after(report.problem.as_ref(), &self.context.app).set_on_unit();
        }
        if !report.is_paused() {
            report.problem = Problem::most_pressing(report.problem.iter().chain(failures)).cloned();
        }
        if let Some(facts) = &snapshot.facts {
            report.problem = report.problem.take().map(|problem| facts.excuse(problem));
        }
        log::report(report, report.has_changes());
        let status = Status::after_run(report, &self.context.app);
        if !snapshot.is_leader() {
            return status.set_on_unit();
        }
        if let Some(version) = &report.workload_version
            && let Err(error) = tools::application_version_set(version)
        {
            tracing::warn!("{error}");
        }
        status.set_on_unit_and_application()
    }
}
