//! A new model on a real Juju controller, in which a scenario is played.
//!
//! Each of the `operations` runs the user's own `juju` through the `client`, and then waits in `settle`
//! until the model is idle. The `debug_log` tells which hooks ran, and `objects` what they wrote.
//! `relations` deploys the scripted applications, and `containers` asks Pebble.
//!
//! Every command names the model, so the user's current one is never switched or touched. The model is
//! destroyed only by the run that added it.

mod client;
mod containers;
mod debug_log;
mod objects;
mod operations;
mod relations;
mod settle;
mod status;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) use self::client::Controller;
use self::{client::Client, debug_log::DebugLog};
use super::{
    Change, Cluster, HookRun, cluster_cleanup,
    juju::{Archive, Authority, Bag},
    poll::{PATIENCE, until_ok},
    shared::Shared,
};

/// As under the simulated Juju, no hook comes unasked and none is retried. The log has what a
/// transcript needs.
const MODEL_CONFIG: [&str; 3] = [
    "update-status-hook-interval=60m",
    "automatically-retry-hooks=false",
    "logging-config=<root>=INFO;unit=DEBUG;juju.worker.uniter.operation=DEBUG;juju.worker.uniter.context=TRACE",
];

/// A model that this run has added to a real controller. Its clones are the same model.
#[derive(Clone)]
pub(crate) struct RealModel {
    name: String,
    major_version: u32,
    client: Client,
    /// With a fence, which lists what has to go after the model.
    cluster: Cluster,
    hook_timeout: Duration,
    log: DebugLog,
    state: Shared<State>,
    /// For archives and other files that `juju` has to read.
    dir: Arc<TempDir>,
}

#[derive(Default)]
struct State {
    /// When the cluster made the model's namespace.
    born: Option<Timestamp>,
    is_destroyed: bool,
    /// The charm of each application that the scenario has deployed.
    charms: BTreeMap<String, Arc<Archive>>,
    /// The URI of each user secret, by its name.
    secrets: BTreeMap<String, String>,
    /// The secrets and applications of grants that wait for the application to be deployed.
    early_grants: Vec<(String, String)>,
    signers: Vec<Signer>,
    history: Vec<HookRun>,
    /// When each of those began, by the clock of its node.
    beginnings: Vec<Timestamp>,
    observer: Option<Observer>,
}

type Observer = Arc<dyn Fn(News) + Send + Sync>;

/// What a transcript is told while a step goes on.
pub(super) enum News<'a> {
    Hook(&'a HookRun),
    /// What the step's hooks wrote, all together.
    Changes(&'a [Change]),
    Waiting(&'a str),
}

impl RealModel {
    /// Adds the model. Once this has succeeded, [`RealModel::destroy`] has to follow.
    pub async fn add(
        controller: &Controller,
        administrator: kube::Client,
        name: &str,
        hook_timeout: Duration,
    ) -> Result<Self> {
        let dir = Arc::new(client::readable_folder()?);
        let client = controller.add_model(name, &MODEL_CONFIG).await?;
        Ok(Self {
            name: name.into(),
            major_version: controller.major_version,
            client,
            cluster: Cluster::new(administrator).in_namespace(name).fenced(),
            hook_timeout,
            log: DebugLog::default(),
            state: Shared::default(),
            dir,
        })
    }

    /// Fails unless the model lies on the kubeconfig's cluster.
    pub async fn find_namespace(&self) -> Result<()> {
        let uuid = self.client.uuid().await?;
        let path = format!("/api/v1/namespaces/{}", self.name);
        let namespace = until_ok(PATIENCE / 4, || async {
            let found = self.cluster.read(&path).await?;
            let is_models = |namespace: &serde_json::Value| {
                namespace["metadata"]["annotations"]["model.juju.is/id"] == uuid
            };
            found.filter(is_models).context(
                "the model is not on the kubeconfig's cluster; name its cluster with --context or --kubeconfig",
            )
        })
        .await?;
        let born = creation_time(&namespace);
        self.state.with(|state| state.born = born);
        self.note_as_made("", "namespaces", &namespace, &path);
        Ok(())
    }

    /// Destroys the model with its storage, and then what the scenario has left outside it.
    pub async fn destroy(&self) -> Result<()> {
        // After Ctrl-C, the last step's objects have not been noted yet.
        let noted = self
            .look_at_objects()
            .await
            .and(self.note_jujus_roles().await);
        self.destroy_model(&["--force"]).await?;
        if let Some(fence) = self.cluster.fence() {
            cluster_cleanup::clean_up(fence).await;
        }
        noted
    }

    /// The commands that finish what [`RealModel::destroy`] has not.
    pub fn leftovers(&self) -> Vec<String> {
        let mut commands = Vec::new();
        if !self.state.with(|state| state.is_destroyed) {
            commands.push(format!(
                "juju destroy-model {} --destroy-storage --force",
                self.client.model
            ));
        }
        for made in self.cluster.fence().iter().flat_map(|fence| fence.made()) {
            if made.target.name != self.name || !made.target.is_namespace() {
                commands.push(format!("kubectl delete {}", made.target));
            }
        }
        commands
    }

    /// The model's name without its controller, which is also its namespace.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The model's name with its controller, as `juju -m` takes it.
    pub fn full_name(&self) -> &str {
        &self.client.model
    }

    /// The major version of the controller's Juju.
    pub(super) fn major_version(&self) -> u32 {
        self.major_version
    }

    /// The administrator's fenced view, with the model's namespace as its default.
    pub(super) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Sets the one observer that is told of hooks, changes and long waits while a step goes on.
    pub(super) fn on_news(&self, observer: impl Fn(News) + Send + Sync + 'static) {
        self.state
            .with(|state| state.observer = Some(Arc::new(observer)));
    }

    /// The hooks and actions that have ended, from the `first` on. Scripted applications' are left out.
    pub(super) fn hooks_since(&self, first: usize) -> Vec<HookRun> {
        self.state
            .with(|state| state.history.iter().skip(first).cloned().collect())
    }

    /// How many hooks and actions the history holds: a position to give [`RealModel::hooks_since`] later.
    pub(super) fn hook_count(&self) -> usize {
        self.state.with(|state| state.history.len())
    }

    /// A new path at which `juju` can read a file.
    pub(super) fn new_file(&self, extension: &str) -> PathBuf {
        self.dir
            .path()
            .join(format!("{:x}.{extension}", fastrand::u64(..)))
    }

    fn tell(&self, news: News) {
        if let Some(observe) = self.state.with(|state| state.observer.clone()) {
            observe(news);
        }
    }

    fn charm_of(&self, app: &str) -> Result<Arc<Archive>> {
        let charm = self.state.with(|state| state.charms.get(app).cloned());
        charm.with_context(|| format!("application {app:?} not found"))
    }

    async fn destroy_model(&self, flags: &[&str]) -> Result<()> {
        if !self.state.with(|state| state.is_destroyed) {
            self.client.destroy_model(flags).await?;
            self.state.with(|state| state.is_destroyed = true);
        }
        Ok(())
    }
}

/// A path as an argument of `juju`.
fn argument(path: &Path) -> Result<&str> {
    let text = path
        .to_str()
        .with_context(|| format!("{} is not UTF-8", path.display()))?;
    ensure!(path.is_absolute(), "{text} is not an absolute path");
    Ok(text)
}

/// A scripted application that answers the certificate requests on one relation.
pub(super) struct Signer {
    relation: Relation,
    authority: Authority,
    answer: Bag,
}

/// An object's `creationTimestamp`, or `None` if that is missing or malformed.
pub(super) fn creation_time(object: &Value) -> Option<Timestamp> {
    object["metadata"]["creationTimestamp"]
        .as_str()?
        .parse()
        .ok()
}

/// A relation as its application `app` sees it.
#[derive(Clone, PartialEq)]
pub(super) struct Relation {
    app: String,
    endpoint: String,
    remote: String,
    /// Such as `db:3`. Both sides have the same number.
    id: String,
}
