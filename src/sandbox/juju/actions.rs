//! Runs an action, after checking its parameters as the controller would.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::{HookRun, Model, state::Event};
use crate::charm::complete_parameters;

impl Model {
    /// Stands for `juju run`. An unknown action or a bad parameter is an error; an action that fails is not.
    pub async fn run_action(
        &self,
        app: &str,
        unit: u32,
        name: &str,
        params: &Map<String, Value>,
    ) -> Result<HookRun> {
        let charm = self
            .state
            .with(|state| state.app(app).map(|app| app.charm.clone()))?;
        let action = charm.actions.get(name);
        let action = action.with_context(|| format!("action {name:?} is not defined on {app}"))?;
        let params =
            complete_parameters(action, params).with_context(|| format!("cannot run {name}"))?;
        let event = Event {
            name: name.into(),
            params: Some(params),
            ..Event::default()
        };
        let run = self.run(app, unit, &event).await?;
        // What it has put in a peer relation gives the other units a hook.
        self.state
            .with(|state| state.stirred.insert(app.to_owned()));
        self.settle_stirred().await?;
        Ok(run)
    }
}
