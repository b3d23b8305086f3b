//! What the built-in actions do and answer, under Juju and on the command line alike.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde_json::Value;

use crate::{
    charm::{Charm, Config},
    engine::{Engine, GenerateMode, ObjectReport, Options, Outcome, Problem, Report, placeholders},
    redact,
    render::{Inputs, Renderer},
    yaml,
};

pub type Results = IndexMap<String, String>;

/// The answer that lists each inspected object with its health and drift, and counts them.
pub fn resources(report: &Report) -> Results {
    let lines: String = report.objects().map(describe_resource).collect();
    let count = |is_counted: fn(&ObjectReport) -> bool| {
        report
            .objects()
            .filter(|each| is_counted(each))
            .count()
            .to_string()
    };
    Results::from([
        ("resources".into(), redact::hide(&lines)),
        ("total".into(), count(|_| true)),
        ("unhealthy".into(), count(|object| object.problem.is_some())),
        ("drifted".into(), count(has_drifted)),
    ])
}

/// The answer of `list-images`. It reads no generated value, as no image depends on one.
pub fn images(charm: &Charm, mut inputs: Inputs) -> Result<Results> {
    inputs.generated = placeholders(&charm.spec);
    let images = Renderer::new(charm, &inputs)?.images()?;
    let lines = images.iter().flat_map(|image| [image, "\n"]).collect();
    Ok(Results::from([
        ("images".into(), lines),
        ("total".into(), images.len().to_string()),
    ]))
}

/// The answer for a preview: every object's diff, and what [`changes`] gives.
pub fn differences(report: &Report) -> Results {
    // Each diff is masked already.
    let diff = report
        .objects()
        .filter_map(|object| object.diff.as_deref())
        .collect();
    let mut results = Results::from([("diff".into(), diff)]);
    results.extend(changes(report));
    results
}

/// The answer that lists and counts the objects which were, or would be, written or deleted.
pub fn changes(report: &Report) -> Results {
    let mut lines = Vec::new();
    for object in report.objects().filter(|object| object.outcome.is_change()) {
        lines.push(format!("{} {:#}\n", object.outcome, object.id));
    }
    Results::from([
        ("changes".into(), lines.concat()),
        ("changed".into(), lines.len().to_string()),
    ])
}

/// `config` with the options of the parameter `config`, where null means the default.
pub fn trial_config(charm: &Charm, mut config: Config, parameters: &Config) -> Result<Config> {
    let trial: Config = match parameters.get("config") {
        Some(Value::String(text)) => yaml::from_str(text).context("the parameter `config`")?,
        Some(Value::Object(options)) => options.clone(),
        _ => Config::new(),
    };
    for (name, value) in trial {
        let value = if value.is_null() {
            charm.options.get(&name)?.default.clone()
        } else {
            Some(charm.options.typed(&name, value)?)
        };
        config.shift_remove(&name);
        if let Some(value) = value {
            config.insert(name, value);
        }
    }
    Ok(config)
}

/// How `reconcile` runs: it applies every object, changed or not.
pub fn reconcile_options(parameters: &Config) -> Options {
    Options {
        everything: true,
        force_prune: parameters.get("force-prune") == Some(&Value::Bool(true)),
        adopt: parameters.get("adopt") == Some(&Value::Bool(true)),
        ..Options::default()
    }
}

/// Rolls the application's workloads, and returns a line for each.
pub async fn restart(engine: &Engine) -> Result<String> {
    let restarted = engine.restart().await?;
    Ok(restarted.iter().map(|id| format!("{id:#}\n")).collect())
}

/// Makes the generated value that the parameter `name` names anew. A reconcile then has to put it to use.
pub async fn rotate(
    engine: &Engine,
    charm: &Charm,
    inputs: &Inputs,
    parameters: &Config,
) -> Result<()> {
    let name = value_to_rotate(charm, parameters)?;
    if engine.summary().await?.is_paused {
        return Err(Problem::paused().into());
    }
    engine
        .generate(charm, inputs, GenerateMode::Rotate(name))
        .await?;
    Ok(())
}

fn value_to_rotate<'p>(charm: &Charm, parameters: &'p Config) -> Result<&'p str> {
    let name = parameters
        .get("name")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let known: Vec<_> = charm.spec.generated.keys().map(String::as_str).collect();
    ensure!(
        known.contains(&name),
        "the parameter `name` must be one of the charm's generated values: {}",
        known.join(", ")
    );
    Ok(name)
}

fn describe_resource(object: &ObjectReport) -> String {
    let health = match object.ailment() {
        Some(why) => format!("unhealthy ({why})"),
        None => "healthy".to_owned(),
    };
    let drift = if has_drifted(object) {
        object.outcome.to_string()
    } else {
        "in sync".to_owned()
    };
    format!("{:#}: {health}, {drift}\n", object.id)
}

fn has_drifted(object: &ObjectReport) -> bool {
    matches!(object.outcome, Outcome::Drifted | Outcome::Missing)
}
