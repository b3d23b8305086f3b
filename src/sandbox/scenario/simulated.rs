//! Steps as the simulated Juju plays them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::{
    juju::{Juju, RelationRef},
    step::{NamedHook, Operation, Switch},
    transcript,
};
use crate::{
    charm::Charm,
    pack::{PeerEndpoint, pack_for_this_machine},
    sandbox::{
        Cluster, HookRun, Model, Status,
        juju::{Bag, Deployment, Refresh},
        pebble::ContainerView,
    },
};

impl Juju for Model {
    fn name(&self) -> &str {
        self.name()
    }

    fn namespace(&self) -> &str {
        self.namespace()
    }

    fn major_version(&self) -> u32 {
        self.juju_version().0
    }

    fn cluster(&self) -> &Cluster {
        self.cluster()
    }

    fn runs_containers(&self) -> bool {
        self.control_plane().is_users()
    }

    fn simulation(&self) -> Option<&Model> {
        Some(self)
    }

    fn transcribe(&self, print: fn(&str)) {
        self.on_hook(move |run| print(&transcript::hook(run)));
    }

    fn hook_count(&self) -> usize {
        self.hook_count()
    }

    fn hooks_since(&self, first: usize) -> Vec<HookRun> {
        self.hooks_since(first)
    }

    async fn pack(&self, folder: &Path) -> Result<PathBuf> {
        let archive = self.dir().join(format!("{:x}.charm", fastrand::u64(..)));
        let folder = folder.to_owned();
        let dispatch = self.control_plane().executable().to_owned();
        tokio::task::spawn_blocking(move || {
            pack_for_this_machine(
                &Charm::load(&folder)?,
                &dispatch,
                PeerEndpoint::Added,
                &archive,
            )?;
            Ok(archive)
        })
        .await?
    }

    async fn deploy(&self, archive: &Path, deployment: &Deployment<'_>) -> Result<String> {
        let Deployment {
            app,
            config,
            resources,
            trust,
            units,
        } = deployment;
        let app = self
            .add_application(archive, *app, config, *trust, resources)
            .await?;
        self.scale(&app, *units).await?;
        Ok(app)
    }

    async fn refresh(&self, app: &str, archive: &Path, refresh: &Refresh) -> Result<()> {
        self.refresh(app, archive, refresh).await
    }

    async fn attach(&self, app: &str, resources: &Map<String, Value>) -> Result<()> {
        self.attach(app, resources).await
    }

    async fn apply(&self, object: &Value, manager: &str) -> Result<Value> {
        self.apply(object, manager).await
    }

    async fn perform(&self, app: Option<&str>, operation: &Operation) -> Result<()> {
        let app = || app.context("nothing is deployed yet");
        let unit_or_leader = |unit: &Option<u32>| self.unit_or_main(app()?, *unit);
        match operation {
            Operation::RestartContainer { name, unit } => {
                self.restart_container(app()?, unit_or_leader(unit)?, name.as_deref())
                    .await
            }
            Operation::Pebble(settings) => self.set_pebble(settings.clone()).await,
            Operation::Config(changes) => self.configure(app()?, changes).await,
            Operation::Trust(trusted) => self.trust(app()?, *trusted).await,
            Operation::Scale(units) => self.scale(app()?, *units).await,
            Operation::Elect(unit) => self.elect(app()?, *unit).await,
            Operation::ReplacePod { unit, crash } => {
                self.replace_pod(app()?, unit_or_leader(unit)?, *crash)
                    .await
            }
            Operation::UpdateStatus {} => self.update_status(app()?).await,
            Operation::Remove { force } => self.remove(app()?, *force).await,
            Operation::DestroyModel {} => self.destroy().await,
            Operation::RestartController {} => self.restart_controller().await,
            Operation::Model(quirks) => self.set_quirks(*quirks).await,
            Operation::Resolve { retry } => self.resolve(app()?, retry.unwrap_or(true)).await,
            Operation::Hook(hook) => race(self, app()?, std::slice::from_ref(hook)).await,
            Operation::Race(hooks) => race(self, app()?, hooks).await,
            Operation::Integrate(remote) => self.integrate(app()?, remote).await,
            Operation::RemoteData(remote) => self.set_remote_data(app()?, remote).await,
            Operation::RemoveRelation {
                endpoint,
                remote,
                force,
            } => {
                self.remove_relation(app()?, endpoint, remote.as_deref(), *force)
                    .await
            }
            Operation::Secret {
                name,
                content,
                grant,
            } => {
                self.set_secret(app()?, name, content, grant.unwrap_or(true))
                    .await
            }
            Operation::Action { name, unit, params } => self
                .run_action(app()?, unit_or_leader(unit)?, name, params)
                .await
                .map(drop),
            Operation::Node(settings) => self.set_node(settings.clone()).await,
            Operation::Fault(fault) => {
                self.proxy().inject(fault.clone());
                Ok(())
            }
            Operation::ToolFault(fault) => self.spoil_tool(fault.clone()),
            Operation::ClearFaults {} => {
                self.clear_faults();
                Ok(())
            }
            Operation::ApiServer(Switch::Stop) => self.control_plane().stop_api_server().await,
            Operation::ApiServer(Switch::Start) => self.control_plane().start_api_server().await,
            _ => bail!("it is no operation of Juju's"),
        }
    }

    async fn unit_or_main(&self, app: &str, unit: Option<u32>) -> Result<u32> {
        self.unit_or_main(app, unit)
    }

    async fn unit_status(&self, app: &str, unit: u32) -> Result<Status> {
        self.unit_status(app, unit)
    }

    async fn app_status(&self, app: &str) -> Result<Status> {
        self.app_status(app)
    }

    async fn workload_version(&self, app: &str) -> Result<String> {
        self.workload_version(app)
    }

    async fn opened_ports(&self, app: &str, unit: u32) -> Result<BTreeSet<String>> {
        self.opened_ports(app, unit)
    }

    async fn bags(&self, of: RelationRef<'_>) -> Result<BTreeMap<String, Bag>> {
        self.relation_data(of.app, of.endpoint, of.remote)
    }

    async fn shared_secrets(&self, of: RelationRef<'_>) -> Result<Value> {
        self.shared_secrets(of.app, of.endpoint, of.remote)
    }

    async fn container(
        &self,
        (app, unit): (&str, u32),
        name: Option<&str>,
        paths: &[&str],
        first: usize,
    ) -> Result<Option<ContainerView>> {
        let since = self.hooks_since(first).first().map(|run| run.started);
        Ok(self
            .daemon(app, unit, name)?
            .with(|daemon| daemon.view(paths, since)))
    }
}

async fn race(model: &Model, app: &str, hooks: &[NamedHook]) -> Result<()> {
    let mut resolved = Vec::new();
    for hook in hooks {
        let app = hook.app.as_deref().unwrap_or(app);
        let unit = model.unit_or_main(app, hook.unit)?;
        resolved.push((app, unit, hook.name.as_str()));
    }
    model.run_hooks(&resolved).await.map(drop)
}
