//! `juju refresh`, and the changes of a charm that each Juju refuses.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::{
    Model,
    archive::Archive,
    resources,
    state::{Relation, State},
};
use crate::pack;

/// What a refresh is given beside the charm.
#[derive(Default)]
pub(in crate::sandbox) struct Refresh {
    pub config: Map<String, Value>,
    pub base: Option<String>,
    pub resources: Map<String, Value>,
}

impl Model {
    /// Stands for `juju refresh`: swaps the charm and replaces every pod. Fails where Juju would refuse.
    pub(in crate::sandbox) async fn refresh(
        &self,
        app: &str,
        charm: &Path,
        refresh: &Refresh,
    ) -> Result<()> {
        let charm = Arc::new(Archive::open(charm)?);
        self.state.with(|state| {
            let base = state.base_after_refresh(app, &charm, refresh)?;
            state
                .check_refresh(app, &charm)
                .with_context(|| format!("cannot refresh {app}"))?;
            let before = state.app(app)?.config.clone();
            let config = charm.configure(&before, &refresh.config, &state.secrets)?;
            for relation in &mut state.relations {
                let is_dropped = relation.is_peer() && charm.endpoint(&relation.endpoint).is_none();
                relation.dying |= relation.app == app && is_dropped;
            }
            let application = state.app(app)?;
            resources::attach(&mut application.resources, &charm, &refresh.resources)?;
            (application.charm, application.config) = (charm.clone(), config);
            application.base = base;
            for unit in application.live_units() {
                unit.replace_pod(false, &charm);
            }
            state.add_peer_relations(app)?;
            anyhow::Ok(())
        })?;
        self.settle(app).await
    }
}

impl State {
    fn base_after_refresh(
        &mut self,
        app: &str,
        charm: &Archive,
        refresh: &Refresh,
    ) -> Result<String> {
        let kept = &self.app(app)?.base;
        let base = refresh.base.as_ref().unwrap_or(kept).clone();
        if charm.bases.contains(&base) {
            return Ok(base);
        }
        let is_tolerated = self.version.is_4() || !charm.containers().is_empty();
        ensure!(
            refresh.base.is_none() && is_tolerated,
            "cannot refresh {app}: the charm does not support the base {base}, but {}; give `base`",
            charm.bases.join(", ")
        );
        // Juju would go ahead, and each hook would then fail.
        let dispatch = charm.dispatch()?;
        if dispatch.starts_with(b"\x7fELF") {
            pack::architecture_on(&base, &dispatch)
                .with_context(|| format!("{app} stays on {base}, where dispatch cannot start"))?;
        }
        Ok(base)
    }

    fn check_refresh(&mut self, app: &str, charm: &Archive) -> Result<()> {
        let old = self.app(app)?.charm.clone();
        ensure!(
            charm.section("storage") == old.section("storage"),
            "the charm's storage differs from the application's"
        );
        // Juju 4.0 checks the new charm's bindings against the old charm.
        if self.version.is_4() {
            for name in charm.endpoints() {
                ensure!(
                    old.endpoint(name).is_some(),
                    "one or more of the provided endpoints {name:?} do not exist"
                );
            }
        }
        for (_, relation) in self.live_relations(app) {
            let Relation {
                endpoint,
                remote_app,
                ..
            } = relation;
            let may_go = relation.is_peer() && !self.version.is_4();
            ensure!(
                may_go || charm.endpoint(endpoint) == old.endpoint(endpoint),
                "would break relation {app}:{endpoint} to {remote_app}"
            );
        }
        Ok(())
    }
}
