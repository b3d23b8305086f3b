//! Plays scenarios against a model.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::{
    Scenario,
    check::{Check, action_failure},
    expectation::Expectation,
    juju::Juju,
    operator::Operator,
    step::{Apply, Operation, Patch, Step},
    transcript,
};
use crate::{
    sandbox::{
        HookRun, Model, ObjectRef, PatchKind,
        fence::Fence,
        juju::{Deployment, Refresh},
    },
    yaml,
};

const MANAGER: &str = "kubectl";

/// Plays scenarios on one model. It remembers enough between calls that one can be played in pieces.
pub struct Player<J = Model> {
    /// The controllers that run, by application. They end before the model does.
    operators: BTreeMap<String, Operator>,
    model: J,
    /// The charm to deploy unless a step names another.
    charm: PathBuf,
    /// Paths in steps are relative to this.
    folder: PathBuf,
    /// The application of steps that name none.
    pub(super) app: Option<String>,
    /// Options for every deployment of that charm, which override the step's.
    overrides: Map<String, Value>,
    /// Resources, likewise.
    resources: Map<String, Value>,
    /// What each application was last deployed or refreshed from.
    sources: BTreeMap<String, PathBuf>,
    /// Where in the model's history the last Juju operation began.
    first_hook: usize,
    pub(super) uids: BTreeMap<ObjectRef, Value>,
    print: fn(&str),
}

#[expect(private_bounds, reason = "only the sandbox has kinds of Juju")]
impl<J: Juju> Player<J> {
    /// Makes a player for the charm in `folder`. `print` receives the transcript, some lines at a time.
    pub fn new(model: J, folder: &Path, app: Option<String>, print: fn(&str)) -> Self {
        model.transcribe(print);
        let (overrides, sources, uids) = Default::default();
        Self {
            operators: BTreeMap::new(),
            model,
            charm: folder.into(),
            folder: folder.into(),
            app,
            overrides,
            resources: Map::new(),
            sources,
            first_hook: 0,
            uids,
            print,
        }
    }

    /// Has steps deploy this charm in place of the folder's.
    pub fn with_charm(self, charm: &Path) -> Self {
        Self {
            charm: charm.into(),
            ..self
        }
    }

    /// Sets options that override those of each `deploy` step that names no other charm.
    pub fn with_config(self, overrides: Map<String, Value>) -> Self {
        Self { overrides, ..self }
    }

    /// Sets resources that override those of each `deploy` step that names no other charm.
    pub fn with_resources(self, resources: Map<String, Value>) -> Self {
        Self { resources, ..self }
    }

    pub fn model(&self) -> &J {
        &self.model
    }

    /// Plays the steps of a scenario, in which `$MODEL` stands for the model's name, and returns
    /// the hooks that ran. Its settings are not looked at: they were needed to make the model.
    pub async fn play(&mut self, text: &str) -> Result<Vec<HookRun>> {
        let steps = self.steps_in(text)?;
        let first_hook = self.model.hook_count();
        for index in 0..steps.len() {
            self.play_step(&steps, index).await?;
        }
        Ok(self.model.hooks_since(first_hook))
    }

    /// The steps that are played under this Juju, each with its number.
    pub(super) fn steps_in(&self, text: &str) -> Result<Vec<(usize, Step)>> {
        let steps = Scenario::parse(&text.replace("$MODEL", self.model.name()))?.steps;
        let (major, is_real) = (
            self.model.major_version(),
            self.model.simulation().is_none(),
        );
        let mut steps: Vec<_> = (1..).zip(steps).collect();
        steps.retain(|(_, step)| step.juju.is_none_or(|only| only.admits(major, is_real)));
        Ok(steps)
    }

    /// Plays one of `steps`. The expectations that follow it say which trouble is meant.
    pub(super) async fn play_step(&mut self, steps: &[(usize, Step)], index: usize) -> Result<()> {
        let (number, step) = &steps[index];
        let following: Vec<_> = steps[index + 1..]
            .iter()
            .map_while(|(_, step)| step.expectation())
            .collect();
        let outcome = match step.expectation() {
            Some(expected) => {
                let follows_step = steps[..index]
                    .iter()
                    .any(|(_, step)| step.expectation().is_none());
                ensure!(
                    follows_step || expected.refused.is_none(),
                    "nothing was refused"
                );
                self.expect(step, expected).await
            }
            None => self.attempt(step, &following).await,
        };
        let fence = self.model.cluster().fence();
        let outcome = fence.map_or(Ok(()), Fence::check).and(outcome);
        outcome.with_context(|| format!("step {number} ({})", step.name()))
    }

    /// Warns of each fault in force that has never struck, and so has tested nothing.
    pub fn report_idle_faults(&self) {
        let Some(model) = self.model.simulation() else {
            return;
        };
        for armed in model.proxy().faults_in_force() {
            if !armed.has_struck {
                (self.print)(&transcript::warning(&format!(
                    "the fault {} never struck",
                    armed.fault
                )));
            }
        }
    }

    async fn expect(&mut self, step: &Step, expected: &Expectation) -> Result<()> {
        let app = step
            .app
            .as_deref()
            .or(self.app.as_deref())
            .unwrap_or_default();
        let hooks = &self.model.hooks_since(self.first_hook);
        let check = Check {
            expected,
            model: &self.model,
            app,
            first_hook: self.first_hook,
            hooks,
            uids: &mut self.uids,
        };
        let differences = check.differences().await?;
        ensure!(
            differences.is_empty(),
            "not as expected\n  {}{}",
            differences.join("\n  "),
            String::from_iter(self.operators.values().map(Operator::troubles))
        );
        if expected.http.is_some() && !self.model.runs_containers() {
            (self.print)(&transcript::warning(
                "`http` is not checked, as no container runs here; `try --cluster` checks it",
            ));
            if !expected.asks_for_more_than_http() {
                return Ok(());
            }
        }
        (self.print)(&transcript::met(step));
        Ok(())
    }

    /// Performs a step. Any trouble fails the scenario, unless an expectation that follows asks for it.
    async fn attempt(&mut self, step: &Step, following: &[&Expectation]) -> Result<()> {
        (self.print)(&transcript::step(step));
        for object in following.iter().flat_map(|expected| &expected.same_uid) {
            if !self.uids.contains_key(object)
                && let Some(found) = self.model.cluster().get(object).await?
            {
                self.uids
                    .insert(object.clone(), found["metadata"]["uid"].clone());
            }
        }
        let first_hook = self.model.hook_count();
        if step.involves_juju() {
            self.first_hook = first_hook;
        }

        let refusal = following
            .iter()
            .find_map(|expected| expected.refused.as_ref());
        match (self.perform(step).await, refusal) {
            (Err(error), Some(text)) if format!("{error:#}").contains(text) => {}
            (Ok(()), Some(text)) => bail!("expected a refusal with {text:?}, but it succeeded"),
            (outcome, _) => outcome?,
        }
        for run in self.model.hooks_since(first_hook) {
            let expects_error = following
                .iter()
                .any(|e| e.status.as_deref() == Some("error"));
            ensure!(
                !run.failed() || expects_error,
                "{} failed on {}",
                run.hook,
                run.unit
            );
            if let Some(failure) = action_failure(&run) {
                let expects_failure = following.iter().any(|expected| expected.failed.is_some());
                ensure!(expects_failure, "the action failed: {failure}");
            }
        }
        Ok(())
    }

    pub(super) async fn perform(&mut self, step: &Step) -> Result<()> {
        let named = step.app.clone().or(self.app.clone());
        let app = || named.as_deref().context("nothing is deployed yet");
        let model = &self.model;
        match &step.operation {
            Operation::Deploy {
                charm,
                config,
                trust,
                units,
                resources,
            } => {
                let source = self.resolve(charm.as_deref());
                let archive = self.pack(&source).await?;
                let mut deployment = Deployment {
                    app: named.as_deref(),
                    config: config.clone(),
                    resources: self.with_paths(resources),
                    trust: *trust,
                    units: units.unwrap_or(1),
                };
                if charm.is_none() {
                    deployment.config.extend(self.overrides.clone());
                    deployment.resources.extend(self.resources.clone());
                }
                let app = model.deploy(&archive, &deployment).await?;
                self.sources.insert(app.clone(), source);
                self.app.get_or_insert(app);
            }
            Operation::Refresh {
                charm,
                config,
                base,
                resources,
            } => {
                let last = self
                    .sources
                    .get(app()?)
                    .filter(|_| charm.is_none())
                    .cloned();
                let source = last.unwrap_or_else(|| self.resolve(charm.as_deref()));
                let refresh = Refresh {
                    config: config.clone(),
                    base: base.clone(),
                    resources: self.with_paths(resources),
                };
                model
                    .refresh(app()?, &self.pack(&source).await?, &refresh)
                    .await?;
                self.sources.insert(app()?.into(), source);
            }
            Operation::AttachResource(given) => {
                model.attach(app()?, &self.with_paths(given)).await?
            }
            Operation::Remove { .. } => {
                model.perform(named.as_deref(), &step.operation).await?;
                self.operators.remove(app()?);
            }
            Operation::DestroyModel {} => {
                model.perform(named.as_deref(), &step.operation).await?;
                self.operators.clear();
            }
            Operation::Operate { deployment } => {
                self.operate(app()?, deployment.as_deref()).await?
            }
            Operation::Apply(apply) => self.apply(apply).await?,
            Operation::Patch(patch) => self.patch(patch).await?,
            Operation::Delete(object) => {
                ensure!(
                    model.cluster().delete(object).await?,
                    "{object} does not exist"
                );
            }
            Operation::ClearFaults {} => {
                self.report_idle_faults();
                model.perform(named.as_deref(), &step.operation).await?;
            }
            Operation::Sleep(duration) => tokio::time::sleep(*duration).await,
            Operation::Expect(expected) => self.expect(step, expected).await?,
            other => model.perform(named.as_deref(), other).await?,
        }
        Ok(())
    }

    /// Starts the application's controllers, or starts them again with their present settings.
    async fn operate(&mut self, app: &str, deployment: Option<&str>) -> Result<()> {
        let Some(model) = self
            .model
            .simulation()
            .filter(|_| !self.model.runs_containers())
        else {
            (self.print)(&transcript::warning(
                "skipped, as the Deployment's own pod runs here",
            ));
            return Ok(());
        };
        if let Some(running) = self.operators.remove(app) {
            running.stop().await;
        }
        let charm = self
            .sources
            .get(app)
            .with_context(|| format!("{app} is not deployed"))?;
        let deployment = deployment.map_or(format!("{app}-workload"), str::to_owned);
        let operator = Operator::start(model, charm, &deployment).await?;
        self.operators.insert(app.to_owned(), operator);
        Ok(())
    }

    /// A resource that names a file of the charm's folder gets its whole path.
    fn with_paths(&self, resources: &Map<String, Value>) -> Map<String, Value> {
        let mut resources = resources.clone();
        for value in resources.values_mut() {
            let path = self.folder.join(value.as_str().unwrap_or_default());
            if path.is_file() {
                *value = path.to_string_lossy().into();
            }
        }
        resources
    }

    fn resolve(&self, path: Option<&Path>) -> PathBuf {
        path.map_or_else(|| self.charm.clone(), |path| self.folder.join(path))
    }

    /// Packs a folder as it is now. A file is taken to be packed already.
    async fn pack(&self, source: &Path) -> Result<PathBuf> {
        if source.is_file() {
            return Ok(source.into());
        }
        self.model.pack(source).await
    }

    async fn apply(&mut self, apply: &Apply) -> Result<()> {
        let objects = match &apply.file {
            Some(file) => {
                ensure!(
                    apply.object.is_empty(),
                    "give either `file` or an object's fields"
                );
                let path = self.folder.join(file);
                let read = || {
                    let text = fs::read_to_string(&path)?.replace("$MODEL", self.model.name());
                    yaml::documents(&text)
                };
                let documents =
                    read().with_context(|| format!("cannot read {}", path.display()))?;
                let listed = |document: yaml::Document| match document.value {
                    Value::Array(objects) => objects,
                    object => vec![object],
                };
                documents.into_iter().flat_map(listed).collect()
            }
            None => vec![Value::Object(apply.object.clone())],
        };
        for object in objects.iter().filter(|object| !object.is_null()) {
            let applied = self
                .model
                .apply(object, apply.manager.as_deref().unwrap_or(MANAGER))
                .await?;
            let metadata = &applied["metadata"];
            let namespace = metadata["namespace"]
                .as_str()
                .filter(|name| *name != self.model.namespace());
            let reference = ObjectRef {
                kind: applied["kind"].as_str().unwrap_or_default().into(),
                group: None,
                namespace: namespace.map(Into::into),
                name: metadata["name"].as_str().unwrap_or_default().into(),
            };
            self.uids.insert(reference, metadata["uid"].clone());
        }
        Ok(())
    }

    async fn patch(&self, patch: &Patch) -> Result<()> {
        let (kind, body) = match (&patch.merge, &patch.strategic, &patch.json) {
            (Some(body), None, None) => (PatchKind::Merge, body),
            (None, Some(body), None) => (PatchKind::Strategic, body),
            (None, None, Some(body)) => (PatchKind::Json, body),
            _ => bail!("give one of `merge`, `strategic` and `json`"),
        };
        let subresource = patch.subresource.as_deref();
        let manager = patch.manager.as_deref();
        let cluster = self.model.cluster();
        cluster
            .patch(
                &patch.object,
                subresource,
                kind,
                body,
                manager.unwrap_or(MANAGER),
            )
            .await?;
        Ok(())
    }
}
