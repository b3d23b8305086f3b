//! What a player needs of a Juju, simulated or real.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde_json::{Map, Value};

use super::step::Operation;
use crate::sandbox::{
    Cluster, HookRun, Model, Status,
    juju::{Bag, Deployment, Refresh},
    pebble::ContainerView,
};

/// One relation of an application. `remote` is needed only to tell apart several on one endpoint.
#[derive(Clone, Copy)]
pub(super) struct RelationRef<'a> {
    pub app: &'a str,
    pub endpoint: &'a str,
    pub remote: Option<&'a str>,
}

/// A model that a scenario can be played on. An operation returns once every hook that it caused has run.
pub(super) trait Juju {
    /// The model's name.
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn major_version(&self) -> u32;
    fn cluster(&self) -> &Cluster;
    /// Whether a kubelet runs the pods.
    fn runs_containers(&self) -> bool;
    /// The simulated model, or `None` on a real controller.
    fn simulation(&self) -> Option<&Model>;
    /// Has each hook printed as it ends.
    fn transcribe(&self, print: fn(&str));
    fn hook_count(&self) -> usize;
    fn hooks_since(&self, first: usize) -> Vec<HookRun>;

    /// Packs a folder as it is now.
    async fn pack(&self, folder: &Path) -> Result<PathBuf>;
    /// Deploys a packed charm, and returns the application's name.
    async fn deploy(&self, archive: &Path, deployment: &Deployment) -> Result<String>;
    async fn refresh(&self, app: &str, archive: &Path, refresh: &Refresh) -> Result<()>;
    async fn attach(&self, app: &str, resources: &Map<String, Value>) -> Result<()>;
    /// Applies an object as the administrator.
    async fn apply(&self, object: &Value, manager: &str) -> Result<Value>;
    /// Any other operation that is not only the cluster's. `app` is `None` before the first `deploy`.
    async fn perform(&self, app: Option<&str>, operation: &Operation) -> Result<()>;

    /// `unit`, or else the leader's number, or else the lowest.
    async fn unit_or_main(&self, app: &str, unit: Option<u32>) -> Result<u32>;
    async fn unit_status(&self, app: &str, unit: u32) -> Result<Status>;
    async fn app_status(&self, app: &str) -> Result<Status>;
    async fn workload_version(&self, app: &str) -> Result<String>;
    async fn opened_ports(&self, app: &str, unit: u32) -> Result<BTreeSet<String>>;
    /// A relation's bags, by the name of the application or unit that writes each.
    async fn bags(&self, relation: RelationRef) -> Result<BTreeMap<String, Bag>>;
    async fn shared_secrets(&self, relation: RelationRef) -> Result<Value>;
    /// A container with its files at `paths`. `first` is where the last operation began in the history.
    async fn container(
        &self,
        unit: (&str, u32),
        name: Option<&str>,
        paths: &[&str],
        first: usize,
    ) -> Result<Option<ContainerView>>;
}
