//! Making the cluster equal the render: plan, record, apply step by step, prune.

use super::{
    ATTEMPTS, Cause, Engine, Options, Problem, RemovalPolicy, Report, inventory::Store,
    problem::Result, run::Run, sources::Sources,
};
use crate::{
    charm::Charm,
    render::{Inputs, Renderer},
};

impl Engine {
    /// Renders the charm and brings the cluster in line with it. It is safe to kill at any moment.
    pub async fn reconcile(&self, charm: &Charm, inputs: &Inputs, options: Options) -> Report {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let mut report = Report::default();
            let ending = self
                .try_reconcile(charm, inputs, options, &mut report)
                .await;
            if !ending
                .as_ref()
                .is_err_and(|problem| problem.cause == Cause::Raced)
                || attempts.next().is_none()
            {
                return report.conclude(ending);
            }
            tracing::debug!("another run wrote the inventory; starting over");
        }
    }

    /// Makes a removal policy take effect without rendering anything, for a driver that cannot reconcile.
    pub async fn record_policy(&self, wanted: Option<RemovalPolicy>) -> Result<()> {
        let store = self.adopt_policy(Store::load(self).await?, wanted).await?;
        if store.inventory.paused {
            Err(Problem::paused())
        } else {
            Ok(())
        }
    }

    async fn adopt_policy(&self, mut store: Store, wanted: Option<RemovalPolicy>) -> Result<Store> {
        let policy = RemovalPolicy::resolve(wanted, store.inventory.policy);
        self.change_policy(&mut store.inventory, policy).await?;
        if !store.is_lost() {
            store.save().await?;
        }
        Ok(store)
    }

    /// Starts reading the inventory and discovery, which goes on while the caller computes.
    fn start_loading(&self) -> impl Future<Output = Result<Store>> + use<> {
        let engine = self.clone();
        let task = tokio::spawn(async move {
            let discovery = async { Ok(engine.cluster.discovery().await?) };
            tokio::try_join!(Store::load(&engine), discovery).map(|(store, _)| store)
        });
        async { task.await.map_err(Problem::pending)? }
    }

    async fn try_reconcile(
        &self,
        charm: &Charm,
        inputs: &Inputs,
        options: Options,
        report: &mut Report,
    ) -> Result<()> {
        let loading = self.start_loading();
        let renderer = RemovalPolicy::check(&inputs.config)
            .and_then(|()| Renderer::new(charm, inputs))
            .map_err(Problem::from);
        let sources = async {
            Sources::render(self, renderer.as_ref().map_err(Problem::clone)?, false).await
        }
        .await;
        // A change of policy takes effect even if the charm is about to block.
        let store = async {
            self.adopt_policy(loading.await?, RemovalPolicy::from_config(&inputs.config))
                .await
        }
        .await;
        if store.as_ref().is_ok_and(|store| store.inventory.paused) {
            return Err(Problem::paused());
        }
        let (sources, store) = (sources?, store?);
        let (policy, redactor) = (store.inventory.policy, sources.renderer.redactor.clone());
        let engine = self.redacting(&redactor);
        let ending = Run::new(&engine, sources, store, policy, options)?
            .all_steps(report)
            .await;
        if options.with_warnings {
            self.add_warnings(report, &redactor).await;
        }
        ending
    }
}
