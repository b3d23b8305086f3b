//! Everything that Juju knows and templates may use: config, secrets and relations.

use serde_json::Value;

use super::{
    context::Unit,
    relations::Relations,
    tools::{self, GoalState},
};
use crate::{
    charm::{Charm, Config},
    engine::Problem,
    render::{Inputs, Redactor, Renderer},
};

pub struct Situation {
    inputs: Inputs,
    relations: Relations,
    /// Why the charm cannot be rendered yet.
    unmet: Option<Problem>,
    /// Whether a secret cannot be read, which expressions would take for its being unset.
    lacks_secret: bool,
    /// Whether some remote unit has yet to join this one, as all have when this unit is new.
    pub awaits_units: bool,
}

/// A hook tool fails when the controller is out of reach, which passes.
pub fn juju_failed(error: anyhow::Error) -> Problem {
    Problem::pending(format_args!("{error:#}"))
}

impl Situation {
    pub fn read(
        charm: &Charm,
        unit: &Unit,
        mut config: Config,
        goal: Option<GoalState>,
    ) -> Result<Self, Problem> {
        let secrets = resolve_secrets(charm, unit, &mut config);
        let relations = Relations::find(charm, goal.as_ref()).map_err(juju_failed)?;
        let (data, unmet) = relations.read(charm, unit).map_err(juju_failed)?;
        let awaits_units = data.iter().any(|(endpoint, remotes)| {
            let joined = remotes
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|remote| remote["units"].as_object());
            goal.as_ref().is_some_and(|goal| {
                goal.remote_units_on(endpoint) > joined.map(|units| units.len()).sum()
            })
        });
        let inputs = Inputs {
            relations: data,
            ..unit.inputs(config)
        };
        Ok(Self {
            inputs,
            relations,
            awaits_units,
            lacks_secret: secrets.is_err(),
            unmet: secrets.err().or(unmet),
        })
    }

    /// Writes this unit's data, and as the leader the application's.
    pub fn publish(&self, charm: &Charm, unit: &Unit, is_leader: bool) -> Result<(), Problem> {
        if self.relations.is_empty() || self.lacks_secret {
            return Ok(());
        }
        let (renderer, failure) = Renderer::as_far_as_possible(charm, &self.inputs)?;
        self.relations.publish(
            &renderer,
            unit,
            is_leader,
            self.unmet.is_some() || failure.is_some(),
        )
    }

    pub fn into_inputs(self) -> Result<Inputs, Problem> {
        self.unmet.map_or(Ok(self.inputs), Err)
    }
}

/// Does nothing, and calls no tool, unless a related endpoint has data for each unit.
pub fn publish_as_follower(
    charm: &Charm,
    unit: &Unit,
    config: anyhow::Result<Config>,
    goal: Option<GoalState>,
) -> Result<(), Problem> {
    let has_unit_data = charm.spec.relations.iter().any(|(name, endpoint)| {
        (endpoint.scrape.is_some() || !endpoint.publish_unit.is_empty())
            && Relations::may_be_related(charm, name, goal.as_ref())
    });
    if !has_unit_data {
        return Ok(());
    }
    Situation::read(charm, unit, config.map_err(juju_failed)?, goal)?.publish(charm, unit, false)
}

/// Hides the content of the secrets that `config` names.
pub fn redactor_of(charm: &Charm, config: &Config) -> Redactor {
    let redactor = Redactor::default();
    let contents = charm
        .options
        .secrets()
        .filter_map(|name| tools::secret_get(config.get(name)?.as_str()?).ok());
    for value in contents.flat_map(Config::into_values) {
        redactor.learn(value.as_str().unwrap_or_default());
    }
    redactor
}

/// Replaces each secret's URI with its content. One that cannot be read is left out.
fn resolve_secrets(charm: &Charm, unit: &Unit, config: &mut Config) -> Result<(), Problem> {
    let mut outcome = Ok(());
    for name in charm.options.secrets() {
        // The trial config of `diff` may give the content itself.
        if config.get(name).is_some_and(Value::is_object) {
            continue;
        }
        let Some(uri) = config.shift_remove(name) else {
            continue;
        };
        let Some(uri) = uri.as_str().filter(|uri| !uri.is_empty()) else {
            continue;
        };
        match tools::secret_get(uri) {
            Ok(content) => drop(config.insert(name.to_owned(), content.into())),
            Err(error) if tools::is_absent(&error) => {
                let fix = format!("`juju grant-secret {uri} {}`", unit.app);
                outcome = Err(Problem::blocked(format!(
                    "option `{name}` names a secret that is missing or not granted; run {fix}"
                )));
            }
            Err(error) => outcome = Err(juju_failed(error)),
        }
    }
    outcome
}
