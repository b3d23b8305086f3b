//! `kubecharm run`: an action, without Juju.

use std::{io::Write, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    Application,
    application::require_relations,
    memory,
    report::Output,
    session::{self, Access, Destination, Writing},
    up,
};
use crate::{
    actions::{self, Results},
    charm::{self, Action, Charm, Config, complete_parameters},
    engine::{Cause, Engine, GenerateMode, Options, Report, Wait},
    render::Inputs,
    text::did_you_mean,
    yaml,
};

const STEP_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Arguments {
    /// One of the actions in actions.yaml
    action: String,
    /// Its parameters
    #[arg(value_name = "KEY=VALUE")]
    parameters: Vec<String>,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

/// Checks the parameters against `actions.yaml`, performs the action, and prints its results.
pub fn run(target: Destination, arguments: &Arguments) -> Result<ExitCode> {
    let charm = Charm::load(target.charm_dir)?;
    let name = arguments.action.as_str();
    let listed = charm::listed_actions(&charm)?;
    let entry = listed.get(name).with_context(|| {
        let hint = did_you_mean(name, listed.keys().map(String::as_str));
        format!("actions.yaml has no action `{name}`{hint}")
    })?;
    let parameters = complete_parameters(entry, &parse(entry, &arguments.parameters)?)?;
    let declared = charm.spec.actions.get(name);
    let access = match (declared, Action::named(name)) {
        (Some(action), _) if !action.runs_something() => Access::Read,
        (None, Some(action)) if action.only_reads() => Access::Read,
        _ => Access::Write(arguments.writing),
    };
    session::run(async |display| {
        let engine = target.engine(access, display).await?;
        let (engine, inputs) = memory::recall(&engine, target.application, &charm).await?;
        let (results, report) = match declared {
            Some(action) => match engine.act(&charm, &inputs, action, parameters).await {
                Ok(results) => (results, Report::default()),
                Err(problem) => (Results::new(), problem.into()),
            },
            None => {
                let action = Action::named(name)
                    .with_context(|| format!("charm.yaml has no `actions.{name}`"))?;
                let inputs = require_relations(&charm, inputs)?;
                built_in(
                    &engine,
                    target.application,
                    &charm,
                    inputs,
                    action,
                    &parameters,
                )
                .await?
            }
        };
        display.finish();
        let text = if !arguments.output.is_text() {
            format!("{:#}\n", json!(results))
        } else if results.is_empty() {
            String::new()
        } else {
            yaml::to_string(&json!(results))
        };
        std::io::stdout().write_all(text.as_bytes())?;
        Ok(session::conclude(&report))
    })
}

/// Parses `KEY=VALUE` words. A parameter of the type `string` is taken as it is, and any other as YAML.
fn parse(entry: &Value, words: &[String]) -> Result<Config> {
    let mut parameters = Config::new();
    for word in words {
        let (key, text) = word
            .split_once('=')
            .context("a parameter is written KEY=VALUE")?;
        let value = if entry["params"][key]["type"] == "string" {
            text.into()
        } else {
            yaml::value(text).with_context(|| format!("the parameter `{key}`"))?
        };
        parameters.insert(key.to_owned(), value);
    }
    Ok(parameters)
}

async fn built_in(
    engine: &Engine,
    application: &Application,
    charm: &Charm,
    mut inputs: Inputs,
    action: Action,
    parameters: &Config,
) -> Result<(Results, Report)> {
    let mut options = Options::default();
    let mut results = Results::new();
    if !action.only_reads() {
        ensure!(
            up::may_displace(engine, charm, &inputs).await?,
            "nothing was changed"
        );
    }
    match action {
        Action::ListResources => {
            let report = engine.inspect().await;
            if report.steps.is_empty() {
                return Ok((results, report));
            }
            return Ok((actions::resources(&report), Report::default()));
        }
        Action::ListImages => return Ok((actions::images(charm, inputs)?, Report::default())),
        Action::Diff => {
            inputs.config = actions::trial_config(charm, inputs.config, parameters)?;
            let renderer = engine
                .renderer(charm, &inputs, GenerateMode::Pretend)
                .await?;
            let report = engine.preview(&renderer).await;
            return Ok((actions::differences(&report), report));
        }
        Action::Reconcile => options = actions::reconcile_options(parameters),
        Action::Restart => {
            let restarted = actions::restart(engine).await?;
            ensure!(
                !restarted.is_empty(),
                "the application has no Deployment, StatefulSet or DaemonSet"
            );
            results.insert("restarted".into(), restarted);
        }
        Action::Rotate => actions::rotate(engine, charm, &inputs, parameters).await?,
        Action::Pause | Action::Resume => engine.set_paused(action == Action::Pause).await?,
    }
    options.wait = Wait::EachStep(STEP_TIMEOUT);
    let mut report = memory::install((engine.clone(), inputs), application, charm, options).await?;
    if action == Action::Pause {
        report
            .problem
            .take_if(|problem| problem.cause == Cause::Paused);
    }
    results.extend(actions::changes(&report));
    Ok((results, report))
}
