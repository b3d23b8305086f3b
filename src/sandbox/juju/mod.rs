//! Simulates a Juju controller and its unit agents.
//!
//! Operations change the [`state`] and queue hooks on units; [`agent`] then works through the
//! queues, and [`hook`] runs each one as a real process, answering its [`tools`].
//!
//! It is as strict and as awkward as Juju: a kinder simulation would hide faults.

mod actions;
mod agent;
mod archive;
mod authority;
mod charm_relations;
mod clean_up;
mod containers;
mod controller;
mod environment;
mod hook;
mod objects;
mod operations;
mod outcome;
mod pod_paths;
mod ports;
mod record;
mod refresh;
mod relations;
mod removal;
mod resources;
mod secret;
mod secrets;
mod state;
mod sweep;
mod tool_fault;
mod tools;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
pub(super) use record::Bag;
use serde_json::{Value, json};
pub(super) use state::Quirks;
use tempfile::TempDir;

use self::state::State;
pub(super) use self::{
    archive::Archive,
    authority::Authority,
    operations::Deployment,
    outcome::Outcome,
    refresh::Refresh,
    relations::Integration,
    tool_fault::ToolFault,
    tools::{TOOLS, call_tool},
};
pub use self::{
    record::{Change, Exit, HookRun, LogLine, Status, ToolCall, Verb},
    relations::RemoteData,
};
use super::{
    Cluster, ControlPlane, JujuVersion, Proxy, Settings,
    node::NodeSettings,
    pebble::Rules,
    poll::{PATIENCE, until_ok},
    shared::Shared,
};

const COMPARED_UUID: &str = "c0ffee00-0000-4000-8000-000000000000";

type Observer = Box<dyn Fn(&HookRun) + Send>;

/// A Juju model: a namespace and the applications in it.
///
/// An operation returns once every hook that it caused has run, or is held up behind a failed one.
pub struct Model {
    settings: Settings,
    uuid: String,
    cluster: Cluster,
    proxy: Proxy,
    state: Shared<State>,
    pebble_rules: Shared<Rules>,
    history: Shared<Vec<HookRun>>,
    observer: Shared<Option<Observer>>,
    /// Paths of the cluster-scoped objects made through [`Model::apply`].
    created: Shared<BTreeSet<String>>,
    dir: TempDir,
    control_plane: Arc<ControlPlane>,
}

impl Model {
    /// Stands for `juju add-model`: creates and labels the namespace, and waits until it can admit pods.
    pub async fn new(control_plane: Arc<ControlPlane>, settings: Settings) -> Result<Self> {
        ensure!(
            settings.webhook_admission == control_plane.has_webhook_admission(),
            "the control plane was started with another `webhook-admission` setting"
        );
        let dir = tempfile::tempdir_in(control_plane.reaper().dir())?;
        let tools = dir.path().join("tools");
        fs::create_dir(&tools)?;
        for tool in TOOLS {
            symlink(control_plane.executable(), tools.join(tool))?;
        }

        let cluster = control_plane.cluster().in_namespace(settings.namespace());
        let namespace = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": settings.namespace()},
        });
        let namespace = cluster
            .apply(&namespace, "juju")
            .await
            .context("cannot add the model")?;
        // No pod is admitted without it.
        let account = format!(
            "/api/v1/namespaces/{}/serviceaccounts/default",
            settings.namespace()
        );
        until_ok(PATIENCE, || async {
            cluster
                .read(&account)
                .await?
                .context("the model has no default service account")
        })
        .await?;

        let uuid = match settings.compared {
            Some(_) => COMPARED_UUID,
            None => namespace["metadata"]["uid"].as_str().unwrap_or_default(),
        };
        let model = Self {
            uuid: uuid.into(),
            proxy: Proxy::new(&control_plane)?,
            state: Shared::new(State::new(settings.juju_version)),
            pebble_rules: Shared::default(),
            history: Shared::default(),
            observer: Shared::default(),
            created: Shared::default(),
            settings,
            cluster,
            dir,
            control_plane,
        };
        let is_old = !model.settings.juju_version.counts_successes();
        model.pebble_rules.with(|rules| rules.is_old = is_old);
        model.label_namespace().await?;
        Ok(model)
    }

    /// The model's name, as hooks see it in `JUJU_MODEL_NAME`.
    pub fn name(&self) -> &str {
        &self.settings.model
    }

    /// The model's namespace, which has the model's name, except in the model `controller`.
    pub fn namespace(&self) -> &str {
        self.settings.namespace()
    }

    /// The version of Juju whose behaviour is simulated.
    pub fn juju_version(&self) -> JujuVersion {
        self.settings.juju_version
    }

    /// The model's UUID.
    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    pub fn control_plane(&self) -> &Arc<ControlPlane> {
        &self.control_plane
    }

    /// The administrator's view, with the model's namespace as its default.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The proxy between this model's hooks and the API server, into which faults are injected.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// A folder that lasts as long as the model.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes an administrator's kubeconfig that bypasses the proxy.
    pub fn kubeconfig(&self) -> Result<PathBuf> {
        let path = self.dir().join("kubeconfig");
        let plane = &self.control_plane;
        fs::write(
            &path,
            plane
                .endpoint()
                .kubeconfig(plane.admin_token(), self.namespace()),
        )?;
        Ok(path)
    }

    /// Applies an object as the administrator, noting it for [`Model::clean_up`].
    pub async fn apply(&self, object: &Value, manager: &str) -> Result<Value> {
        let path = self.cluster.path_of(object).await?;
        let is_new = self.cluster.read(&path).await?.is_none();
        let applied = self.cluster.apply(object, manager).await?;
        if is_new && applied["metadata"]["namespace"].is_null() {
            self.created.with(|created| created.insert(path));
        }
        Ok(applied)
    }

    /// Tells the simulated node how this model's pods behave. Fails on a user's cluster.
    pub(super) async fn set_node(&self, settings: NodeSettings) -> Result<()> {
        let scale = self.settings.timeout_scale.unwrap_or(1.0);
        self.control_plane
            .node()?
            .set(self.namespace(), settings, scale)
            .await
    }

    /// Calls `observer` as each hook ends.
    pub fn on_hook(&self, observer: impl Fn(&HookRun) + Send + 'static) {
        self.observer.with(|slot| *slot = Some(Box::new(observer)));
    }

    /// Makes the calls of a hook tool fail as `fault` says. Fails if there is no such tool.
    pub(super) fn spoil_tool(&self, fault: ToolFault) -> Result<()> {
        ensure!(
            TOOLS.contains(&&*fault.tool),
            "there is no hook tool {:?}",
            fault.tool
        );
        self.state.with(|state| state.tool_faults.push(fault));
        Ok(())
    }

    /// Lifts every injected fault: those of the proxy, of Pebble and of the hook tools.
    pub(super) fn clear_faults(&self) {
        self.proxy.clear_faults();
        self.pebble_rules.with(Rules::clear_fault);
        self.state.with(|state| state.tool_faults.clear());
    }

    /// How many hooks and actions the history holds: a position to give [`Model::hooks_since`] later.
    pub fn hook_count(&self) -> usize {
        self.history.with(|history| history.len())
    }

    /// The hooks and actions that have run, from the `first` on.
    pub fn hooks_since(&self, first: usize) -> Vec<HookRun> {
        self.history
            .with(|history| history.iter().skip(first).cloned().collect())
    }

    /// The leader's number, or else the lowest.
    pub fn main_unit(&self, app: &str) -> Result<u32> {
        self.state.with(|state| {
            let application = state.app(app)?;
            let lowest = application.units.keys().next().copied();
            application
                .leader
                .or(lowest)
                .with_context(|| format!("{app} has no units"))
        })
    }

    /// Returns `unit` if it is given, or else the leader's number, or else the lowest.
    pub(super) fn unit_or_main(&self, app: &str, unit: Option<u32>) -> Result<u32> {
        match unit {
            Some(unit) => Ok(unit),
            None => self.main_unit(app),
        }
    }

    /// The status that `juju status` would show for a unit, which is `error` while a failed hook holds it up.
    pub fn unit_status(&self, app: &str, unit: u32) -> Result<Status> {
        self.state
            .with(|state| Ok(state.app(app)?.unit(unit)?.shown_status()))
    }

    /// What a unit has stored with `state-set`.
    pub fn unit_state(&self, app: &str, unit: u32) -> Result<BTreeMap<String, String>> {
        self.state
            .with(|state| Ok(state.app(app)?.unit(unit)?.stored.clone()))
    }

    /// The application status that the leader last set; `unknown` until it sets one.
    pub fn app_status(&self, app: &str) -> Result<Status> {
        self.state.with(|state| Ok(state.app(app)?.status.clone()))
    }

    /// The charm that an application runs.
    pub(super) fn charm_of(&self, app: &str) -> Result<Arc<Archive>> {
        self.state.with(|state| Ok(state.app(app)?.charm.clone()))
    }

    /// What the charm last gave `application-version-set`; empty until then.
    pub fn workload_version(&self, app: &str) -> Result<String> {
        self.state
            .with(|state| Ok(state.app(app)?.workload_version.clone()))
    }
}
