//! Steps as a real Juju plays them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::{
    juju::{Juju, RelationRef},
    step::Operation,
    transcript,
};
use crate::{
    charm::Charm,
    pack::{PeerEndpoint, pack},
    sandbox::{
        Cluster, HookRun, Model, RealModel, Status,
        juju::{Bag, Deployment, Refresh},
        pebble::ContainerView,
        real_juju::News,
    },
};

impl Juju for RealModel {
    fn name(&self) -> &str {
        self.name()
    }

    fn namespace(&self) -> &str {
        self.name()
    }

    fn major_version(&self) -> u32 {
        self.major_version()
    }

    fn cluster(&self) -> &Cluster {
        self.cluster()
    }

    fn runs_containers(&self) -> bool {
        true
    }

    fn simulation(&self) -> Option<&Model> {
        None
    }

    fn transcribe(&self, print: fn(&str)) {
        self.on_news(move |news| match news {
            News::Hook(run) => print(&transcript::hook(run)),
            News::Changes([]) => {}
            News::Changes(changes) => print(&transcript::changes(changes)),
            News::Waiting(what) => print(&transcript::waiting(what)),
        });
    }

    fn hook_count(&self) -> usize {
        self.hook_count()
    }

    fn hooks_since(&self, first: usize) -> Vec<HookRun> {
        self.hooks_since(first)
    }

    async fn pack(&self, folder: &Path) -> Result<PathBuf> {
        let (folder, archive) = (folder.to_owned(), self.new_file("charm"));
        tokio::task::spawn_blocking(move || {
            pack(
                &Charm::load(&folder)?,
                &std::env::current_exe()?,
                None,
                PeerEndpoint::Added,
                &archive,
            )?;
            Ok(archive)
        })
        .await?
    }

    async fn deploy(&self, archive: &Path, deployment: &Deployment<'_>) -> Result<String> {
        self.deploy(archive, deployment).await
    }

    async fn refresh(&self, app: &str, archive: &Path, refresh: &Refresh) -> Result<()> {
        self.refresh(app, archive, refresh).await
    }

    async fn attach(&self, app: &str, resources: &Map<String, Value>) -> Result<()> {
        self.attach(app, resources).await
    }

    async fn apply(&self, object: &Value, manager: &str) -> Result<Value> {
        self.cluster().apply(object, manager).await
    }

    async fn perform(&self, app: Option<&str>, operation: &Operation) -> Result<()> {
        let app = app.context("nothing is deployed yet")?;
        let unit_or_leader = async |unit: &Option<u32>| self.unit_or_main(app, *unit).await;
        match operation {
            Operation::RestartContainer { name, unit } => {
                self.restart_container(app, unit_or_leader(unit).await?, name.as_deref())
                    .await
            }
            Operation::Config(changes) => self.configure(app, changes).await,
            Operation::Trust(trusted) => self.trust(app, *trusted).await,
            Operation::Scale(units) => self.scale(app, *units).await,
            Operation::ReplacePod { unit, crash } => {
                self.replace_pod(app, unit_or_leader(unit).await?, *crash)
                    .await
            }
            Operation::UpdateStatus {} => self.update_status(app).await,
            Operation::Remove { force } => self.remove(app, *force).await,
            Operation::DestroyModel {} => self.destroy_in_order().await,
            Operation::Resolve { retry } => self.resolve(app, retry.unwrap_or(true)).await,
            Operation::Hook(hook) => {
                let app = hook.app.as_deref().unwrap_or(app);
                let unit = format!("{app}/{}", self.unit_or_main(app, hook.unit).await?);
                self.dispatch(&[unit], &hook.name).await
            }
            Operation::Integrate(remote) => self.integrate(app, remote).await,
            Operation::RemoteData(remote) => self.set_remote_data(app, remote).await,
            Operation::RemoveRelation {
                endpoint,
                remote,
                force,
            } => {
                self.remove_relation(app, endpoint, remote.as_deref(), *force)
                    .await
            }
            Operation::Secret {
                name,
                content,
                grant,
            } => {
                self.set_secret(app, name, content, grant.unwrap_or(true))
                    .await
            }
            Operation::Action { name, unit, params } => {
                self.run_action(app, unit_or_leader(unit).await?, name, params)
                    .await
            }
            _ => bail!("only the simulated Juju can play it"),
        }
    }

    async fn unit_or_main(&self, app: &str, unit: Option<u32>) -> Result<u32> {
        match unit {
            Some(unit) => Ok(unit),
            None => self.main_unit(app).await,
        }
    }

    async fn unit_status(&self, app: &str, unit: u32) -> Result<Status> {
        self.unit_status(app, unit).await
    }

    async fn app_status(&self, app: &str) -> Result<Status> {
        self.app_status(app).await
    }

    async fn workload_version(&self, app: &str) -> Result<String> {
        self.workload_version(app).await
    }

    async fn opened_ports(&self, app: &str, unit: u32) -> Result<BTreeSet<String>> {
        self.opened_ports(app, unit).await
    }

    async fn bags(&self, of: RelationRef<'_>) -> Result<BTreeMap<String, Bag>> {
        self.relation_data(of.app, of.endpoint, of.remote).await
    }

    async fn shared_secrets(&self, of: RelationRef<'_>) -> Result<Value> {
        self.shared_secrets(of.app, of.endpoint, of.remote).await
    }

    async fn container(
        &self,
        unit: (&str, u32),
        name: Option<&str>,
        paths: &[&str],
        first: usize,
    ) -> Result<Option<ContainerView>> {
        self.container(unit, name, paths, first).await
    }
}
