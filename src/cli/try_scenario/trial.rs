//! A scenario, and all that it takes to play it but a model.

use std::{path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use console::style;
use serde_json::{Map, Value};

use super::{Arguments, output::print};
use crate::{
    charm::Charm,
    cli::{messages, session::Destination},
    sandbox::{HookRun, Scenario, default_scenario},
    text,
};

pub struct Trial<'a> {
    /// The charm's folder, or its archive.
    pub charm: &'a Path,
    pub name: String,
    pub text: String,
    pub scenario: Scenario,
    /// The name from `--app`. Without one, the first application that the scenario deploys is its default.
    pub app: Option<String>,
    pub overrides: Map<String, Value>,
    pub resources: Map<String, Value>,
}

impl<'a> Trial<'a> {
    /// Reads the scenario that is named, or else the charm's `scenarios/default.yaml`, or else the built-in one.
    pub fn new(target: Destination<'a>, arguments: &Arguments) -> Result<Self> {
        let Destination {
            charm_dir,
            archive,
            application,
            ..
        } = target;
        let charm = Charm::load(charm_dir)?;
        let app = application.name(&charm)?.to_owned();
        let overrides = application.overrides(&charm)?.into_iter().collect();
        let resources = application.resources(&charm)?.into_iter();
        let own_default =
            Some(charm_dir.join("scenarios/default.yaml")).filter(|path| path.exists());
        let (name, text) = match arguments.scenario.as_deref().or(own_default.as_deref()) {
            Some(path) => {
                let name = path.strip_prefix(".").unwrap_or(path);
                (name.display().to_string(), text::read(path)?)
            }
            None => (
                "the default scenario".into(),
                default_scenario(&charm.spec, arguments.against.is_some()),
            ),
        };
        let mut scenario = Scenario::parse(&text).context(name.clone())?;
        if let Some(namespace) = &application.namespace {
            scenario.settings.model.clone_from(namespace);
        }
        Ok(Self {
            charm: archive.unwrap_or(charm_dir),
            name,
            text,
            scenario,
            app: application.app.is_some().then_some(app),
            overrides,
            resources: resources
                .map(|(name, value)| (name, value.into()))
                .collect(),
        })
    }

    /// Prints which scenario is about to be played, and in which model.
    pub fn announce(&self, model: &str) {
        print(&format!("Playing {} in the model {model}.", self.name));
    }

    /// Prints that the scenario passed, or why it failed, and returns the exit code.
    pub fn conclude(&self, played: Result<Vec<HookRun>>) -> ExitCode {
        let hooks = match played {
            Ok(hooks) => hooks,
            Err(error) => {
                messages::say("\n");
                messages::error("error:", &format!("{}: {error:#}", self.name));
                return ExitCode::FAILURE;
            }
        };
        let time: Duration = hooks.iter().map(|hook| hook.duration).sum();
        print(&format!(
            "\n{} {} hooks took {:.2} s.",
            style("Passed.").green().bold(),
            hooks.len(),
            time.as_secs_f64()
        ));
        ExitCode::SUCCESS
    }
}
