//! The one reconcile and the one teardown that every driver runs.
//!
//! [`Engine`] has the verbs, and each verb's file tells its story from the top. Each of these
//! uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `model` | The nouns, every stored mark, and the verdict on whose an object is. No requests |
//! | `report` | One outcome for each object |
//! | `observe` | Read objects, judge their health, wait |
//! | `inventory` | Remember what is ours, and what the command line gave |
//! | `generated` | Make passwords, certificates and tokens, and keep them |
//! | `juju_cleanup` | Say what Juju's own clean-up may take |
//! | `guard` | Say what we may delete |
//! | `chart` | Have Helm render a release, keep it with its random values, and run its hooks |
//! | `plan` | Templates to targets |
//! | `apply` | Write one object |
//! | `remove` | Delete recorded objects in a safe order |
//! | `run` | Go through the steps, and prune |
//! | `act` | Go through an action's steps: a Job, or a command in a container |
//! | `reconcile` | The verb that applies |
//! | `follow` | The verb that only runs containers |
//! | `preview` | The verb behind `diff` |
//! | `teardown` | The verb that removes |
//! | `hand_over` | The verb that leaves everything to another manager |
//! | `inspect` | The verb behind `status` |
//! | `maintenance` | Pause and restart |
//!
//! Every verb may be killed at any moment: the next one goes on from there, and nothing is orphaned.
//! Expected trouble is a [`Problem`] in the [`Report`]. Its text may quote a Secret, so a driver
//! redacts it on the way out.

mod act;
mod apply;
mod chart;
mod follow;
mod generated;
mod guard;
mod hand_over;
mod inspect;
mod inventory;
mod juju_cleanup;
mod maintenance;
mod model;
mod observe;
mod plan;
mod preview;
mod reconcile;
mod remove;
mod report;
mod run;
mod teardown;

use std::sync::Arc;

pub use follow::InventorySummary;
pub use generated::{GenerateMode, Values, placeholders};
use indexmap::IndexMap;
pub use inspect::{Listed, applications};
pub use inventory::{children::Child, given::Recalled};
pub use model::{
    Cause, Containers, Converged, Given, GivenResource, Host, JujuRelease, Label, Memory, ObjectId,
    Outcome, Owner, Parent, Problem, Progress, RemovalPolicy, Shown, Turn, digest, marks,
    retry_races,
};
pub use preview::{difference, displacement::Installed};
pub use reconcile::Reconciled;
pub use report::{ObjectReport, Report, Standing};
pub use run::{Options, Wait};
pub use teardown::Teardown;

use self::model::{Application, Result};
use crate::{
    charm::{Charm, Config, DeclaredAction},
    cluster::Cluster,
    render::{Container, Inputs, Renderer, Scope},
};

/// What can be done with one application.
#[derive(Clone)]
pub struct Engine {
    app: Application,
}

impl Engine {
    /// An engine for one application, with no listener and no containers. It makes no request.
    pub fn new(cluster: Cluster, owner: Owner, host: Host) -> Self {
        let listener = Arc::new(|_: Progress| {});
        Self {
            app: Application {
                cluster,
                owner,
                host,
                listener,
                containers: None,
                memory: None,
            },
        }
    }

    /// Has `listener` called as a run applies, waits and deletes.
    pub fn on_progress(mut self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.app.listener = Arc::new(listener);
        self
    }

    /// Lets a run reach the pod's containers. Without this, a charm whose steps have any is refused.
    pub fn with_containers(mut self, containers: Arc<dyn Containers>) -> Self {
        self.app.containers = Some(containers);
        self
    }

    /// Has a reconcile store what the command line gives. It then fails if it loses a race, and does not start over.
    pub fn with_memory(mut self, memory: Memory) -> Self {
        self.app.memory = Some(Arc::new(memory));
        self
    }

    /// What the command line has given the application so far. `None` if Juju runs it, and so remembers that.
    pub async fn recall(&self) -> Result<Option<Recalled>> {
        if self.app.host.is_juju() {
            return Ok(None);
        }
        inventory::given::recall(&self.app).await.map(Some)
    }

    /// The application's name and namespace, and the marks on its objects.
    pub fn owner(&self) -> &Owner {
        &self.app.owner
    }

    pub fn cluster(&self) -> &Cluster {
        &self.app.cluster
    }

    /// Renders the steps and brings the cluster in line with them.
    pub async fn reconcile(&self, renderer: &Renderer<'_>, options: Options) -> Reconciled {
        reconcile::reconcile(&self.app, renderer, options).await
    }

    /// Generates, renders and reconciles, for a driver that has nothing to do in between.
    pub async fn install(&self, charm: &Charm, inputs: &Inputs, options: Options) -> Report {
        if let Err(problem) = run::containers::check_reachable(&self.app, &charm.spec) {
            return problem.into();
        }
        match self.renderer(charm, inputs, GenerateMode::Make).await {
            Ok(renderer) => self.reconcile(&renderer, options).await.report,
            Err(problem) => self.record_policy(problem, &inputs.config).await,
        }
    }

    /// A renderer that has the charm's generated values.
    pub async fn renderer<'a>(
        &self,
        charm: &'a Charm,
        inputs: &Inputs,
        mode: GenerateMode<'_>,
    ) -> Result<Renderer<'a>> {
        let inputs = self.with_generated(charm, inputs, mode).await?;
        Renderer::new(charm, &inputs).map_err(Problem::in_charm)
    }

    /// The charm's generated values, which are stored before they are returned.
    /// What describes them is rendered from `inputs`, as far as that goes without them.
    pub async fn generate(
        &self,
        charm: &Charm,
        inputs: &Inputs,
        mode: GenerateMode<'_>,
    ) -> Result<Values> {
        let (renderer, _) =
            Renderer::as_far_as_possible(charm, inputs).map_err(Problem::in_charm)?;
        generated::values(&self.app, &renderer, mode).await
    }

    async fn with_generated(
        &self,
        charm: &Charm,
        inputs: &Inputs,
        mode: GenerateMode<'_>,
    ) -> Result<Inputs> {
        let mut inputs = inputs.clone();
        if !charm.spec.generated.is_empty() {
            self.generate(charm, &inputs, mode)
                .await?
                .add_to(&mut inputs);
        }
        Ok(inputs)
    }

    /// Runs one of the charm's own actions, which makes no generated value. Returns its results.
    pub async fn act(
        &self,
        charm: &Charm,
        inputs: &Inputs,
        action: &DeclaredAction,
        parameters: Config,
    ) -> Result<IndexMap<String, String>> {
        let inputs = self
            .with_generated(charm, inputs, GenerateMode::Read)
            .await?;
        let (renderer, _) =
            Renderer::as_far_as_possible(charm, &inputs).map_err(Problem::in_charm)?;
        act::act(&self.app, &renderer, action, parameters).await
    }

    /// Reads the inventory, and nothing else.
    pub async fn summary(&self) -> Result<InventorySummary> {
        follow::summary(&self.app).await
    }

    /// Runs the steps' containers, and writes nothing to the cluster. Without a `summary`, it only repairs them.
    pub async fn follow(
        &self,
        renderer: &Renderer<'_>,
        summary: Option<&InventorySummary>,
    ) -> Reconciled {
        follow::follow(&self.app, renderer, summary).await
    }

    /// The steps' containers as they are declared now. Nothing is written.
    pub async fn render_containers(&self, renderer: &Renderer<'_>) -> Result<Vec<Arc<Container>>> {
        let renderer = renderer.for_containers();
        let mut sources = plan::Sources::new(&self.app, &renderer);
        sources.render_from(0).await?;
        Ok(sources.reached.containers)
    }

    /// Records a changed removal policy in place of a reconcile that `problem` rules out, and reports that.
    pub async fn record_policy(&self, problem: Problem, config: &Config) -> Report {
        reconcile::record_policy(&self.app, problem, config).await
    }

    /// Keeps Juju's own clean-up from the CRDs that an earlier charm of the application left.
    pub async fn shield_inherited(&self, config: &Config) -> Result<()> {
        reconcile::shield_inherited(&self.app, config).await
    }

    /// Carries out the lookups of the steps, and returns the names after them. Fails with what they wait for.
    pub async fn look_up(&self, renderer: &Renderer<'_>) -> Result<Scope> {
        reconcile::look_up(&self.app, renderer).await
    }

    /// The outcomes that a reconcile would have, each change with its diff. Nothing is written.
    pub async fn preview(&self, renderer: &Renderer<'_>) -> Report {
        let mut report = Report::default();
        let ending = preview::preview(&self.app, renderer, &mut report).await;
        report.conclude(ending)
    }

    /// What is installed under the application's name, if anything is.
    pub async fn installed(&self) -> Result<Option<Installed>> {
        Installed::read(&self.app).await
    }

    /// Whether the templates give none of what is installed, so that a reconcile would prune it all.
    pub async fn would_displace(&self, renderer: &Renderer<'_>, old: &Installed) -> Result<bool> {
        preview::displacement::would_displace(&self.app, renderer, old).await
    }

    /// Deletes what the policy lets go. Running it again resumes.
    pub async fn teardown(&self, options: &Teardown<'_>) -> Report {
        teardown::teardown(&self.app, options).await
    }

    /// What a teardown would do with each object. Nothing is written.
    pub async fn preview_teardown(&self, policy: Option<RemovalPolicy>) -> Report {
        let mut report = Report::default();
        let ending = teardown::preview(&self.app, policy, &mut report).await;
        report.conclude(ending)
    }

    /// Gives every object's fields to another manager, and forgets the application. Nothing is deleted.
    pub async fn hand_over(&self, manager: &str) -> Report {
        let mut report = Report::default();
        let ending = hand_over::hand_over(&self.app, manager, &mut report).await;
        report.conclude(ending)
    }

    /// Deletes objects that are not ours, as a lookup gave them, under the guards that hold for ours.
    pub async fn delete_foreign(
        &self,
        objects: &[serde_json::Value],
        policy: RemovalPolicy,
    ) -> Report {
        let mut report = Report::default();
        let ending = teardown::delete_foreign(&self.app, objects, policy, &mut report).await;
        report.conclude(ending)
    }

    /// Each recorded object, with whether it drifted and what ails it. Nothing is written.
    pub async fn inspect(&self) -> Report {
        inspect::inspect(&self.app).await
    }

    /// Whether Juju has an application of this name in this namespace.
    pub async fn is_run_by_juju(&self) -> Result<bool> {
        inspect::is_run_by_juju(&self.app).await
    }

    /// A parent's children. Any other application has none.
    pub async fn children(&self) -> Result<Vec<Child>> {
        match &self.app.host {
            Host::Parent(parent) => inventory::children::list(&self.app, parent).await,
            _ => Ok(Vec::new()),
        }
    }

    /// The live applications whose inventory has a label.
    pub async fn applications_labelled(&self, label: &Label) -> Result<Vec<Owner>> {
        inventory::others::labelled(&self.app.cluster, label).await
    }

    /// Whether a component's name is that of a live application which no parent installed.
    pub async fn has_independent_namesake(&self) -> Result<bool> {
        inventory::others::has_independent_namesake(&self.app).await
    }

    /// Pauses or resumes the application. While it is paused, a reconcile applies, repairs and prunes nothing.
    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        maintenance::set_paused(&self.app, paused).await
    }

    /// Rolls every workload as `kubectl rollout restart` does, and returns them.
    pub async fn restart(&self) -> Result<Vec<ObjectId>> {
        maintenance::restart(&self.app).await
    }
}
