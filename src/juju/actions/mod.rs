//! The actions that every charm may list in its `actions.yaml`.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{
    hook::{Hook, WAIT_FOR_HEALTH},
    log::MOST_BYTES_PER_CALL,
    snapshot::{self, Situation},
    status::Status,
    tools,
};
use crate::{
    charm::{ACTIONS, Charm, Config},
    engine::{Cause, ObjectReport, Options, Outcome, Problem, Report},
    render::{Inputs, Redactor, Renderer},
    text, yaml,
};

impl Hook {
    /// An action that fails says why, and never puts the unit in error.
    pub(super) async fn act(&self, name: &str) -> Result<()> {
        let outcome = match name {
            "list-resources" => self.list_resources().await,
            "list-images" => self.list_images(),
            "diff" => self.diff().await,
            "reconcile" | "restart" | "pause" | "resume" => self.change(name).await,
            _ => Err(anyhow!(
                "kubecharm has no action `{name}`{}",
                text::did_you_mean(name, ACTIONS)
            )),
        };
        outcome.or_else(|error| {
            let untrusted = error
                .downcast_ref::<Problem>()
                .filter(|problem| problem.cause == Cause::Forbidden);
            let status =
                untrusted.map(|problem| Status::after(Some(problem), &self.unit.app).message);
            tools::action_fail(&text::one_line(
                &status.unwrap_or_else(|| format!("{error:#}")),
                MOST_BYTES_PER_CALL / 4,
            ))
        })
    }

    async fn list_resources(&self) -> Result<()> {
        // A charm that does not load has no secret options, and can still be inspected.
        let redactor = match Charm::load(&self.unit.charm_dir) {
            Ok(charm) => snapshot::redactor_of(&charm, &tools::config_get()?),
            Err(_) => Redactor::default(),
        };
        let report = self.engine().await?.inspect(&redactor).await;
        if let Some(problem) = report.problem.clone().filter(|_| report.steps.is_empty()) {
            return Err(problem.into());
        }
        let has_drifted =
            |object: &&ObjectReport| matches!(object.outcome, Outcome::Drifted | Outcome::Missing);
        let line = |object: &ObjectReport| {
            let drift = if has_drifted(&object) {
                object.outcome.to_string()
            } else {
                "in sync".into()
            };
            format!(
                "{:#}: {}, {drift}\n",
                object.id,
                object
                    .ailment()
                    .map_or("healthy".into(), |why| format!("unhealthy ({why})"))
            )
        };
        set_text("resources", &report.objects().map(line).collect::<String>())?;
        set_count("total", report.objects())?;
        set_count(
            "unhealthy",
            report.objects().filter(|object| object.problem.is_some()),
        )?;
        set_count("drifted", report.objects().filter(has_drifted))
    }

    fn list_images(&self) -> Result<()> {
        let (charm, inputs) = self.inputs(Config::new())?;
        let renderer = Renderer::new(&charm, &inputs)?;
        let images = renderer.images()?;
        set_text(
            "images",
            &images
                .iter()
                .flat_map(|image| [image, "\n"])
                .collect::<String>(),
        )?;
        set_count("total", images.iter())
    }

    async fn diff(&self) -> Result<()> {
        let trial = match tools::action_get()?.shift_remove("config") {
            Some(Value::String(text)) => {
                yaml::from_str(&text).map_err(|error| error.context("the parameter `config`"))?
            }
            Some(Value::Object(options)) => options,
            _ => Config::new(),
        };
        let (charm, inputs) = self.inputs(trial)?;
        let report = self.engine().await?.preview(&charm, &inputs).await;
        let diff: String = report
            .objects()
            .filter_map(|object| object.diff.as_deref())
            .collect();
        // The trial may drop a secret that live objects still hold.
        set_text(
            "diff",
            &snapshot::redactor_of(&charm, &tools::config_get()?).redact(&diff),
        )?;
        set_changes(&report)?;
        report.problem.map_or(Ok(()), |problem| Err(problem.into()))
    }

    async fn change(&self, action: &str) -> Result<()> {
        ensure!(
            tools::is_leader()?,
            "only the leader changes the cluster, and {} is not it; run `juju run {}/leader {action}`",
            self.unit.name,
            self.unit.app
        );
        let engine = self.engine().await?;
        match action {
            "pause" | "resume" => engine.set_paused(action == "pause").await?,
            "restart" => {
                let restarted = engine.restart().await?;
                ensure!(
                    !restarted.is_empty(),
                    "the application has no Deployment, StatefulSet or DaemonSet"
                );
                set_text(
                    "restarted",
                    &restarted
                        .iter()
                        .map(|id| format!("{id:#}\n"))
                        .collect::<String>(),
                )?;
            }
            _ => {}
        }
        let options = Options {
            wait: WAIT_FOR_HEALTH,
            everything: action == "reconcile",
            ..Options::default()
        };
        let report = self
            .lead(
                Charm::load(&self.unit.charm_dir),
                tools::config_get(),
                tools::goal_state().ok(),
                options,
                false,
            )
            .await?;
        set_changes(&report)?;
        let status = Status::after(report.problem.as_ref(), &self.unit.app);
        tools::action_set("status", &status.to_string())?;
        // Pausing and resuming have done their part whatever the state of the workload.
        match report.problem {
            Some(problem) if action == "reconcile" || action == "restart" => bail!(problem),
            _ => Ok(()),
        }
    }

    /// The charm and what its templates would see with the `trial` options, where null means the default.
    fn inputs(&self, trial: Config) -> Result<(Charm, Inputs)> {
        let (charm, mut config) = (Charm::load(&self.unit.charm_dir)?, tools::config_get()?);
        for (name, value) in trial {
            let value = if value.is_null() {
                charm.options.get(&name)?.default.clone()
            } else {
                Some(charm.options.typed(&name, value)?)
            };
            config.shift_remove(&name);
            config.extend(value.map(|value| (name, value)));
        }
        let inputs =
            Situation::read(&charm, &self.unit, config, tools::goal_state().ok())?.into_inputs()?;
        Ok((charm, inputs))
    }
}

fn set_changes(report: &Report) -> Result<()> {
    let changed = || report.objects().filter(|object| object.outcome.is_change());
    set_text(
        "changes",
        &changed()
            .map(|object| format!("{} {:#}\n", object.outcome, object.id))
            .collect::<String>(),
    )?;
    set_count("changed", changed())
}

fn set_count<T>(key: &str, items: impl Iterator<Item = T>) -> Result<()> {
    tools::action_set(key, &items.count().to_string())
}

/// A result is one argument of a process, so long text goes on under `KEY-2`, `KEY-3` and so on.
fn set_text(key: &str, mut text: &str) -> Result<()> {
    for part in 1.. {
        if text.is_empty() {
            break;
        }
        let room = text.floor_char_boundary(MOST_BYTES_PER_CALL);
        let (head, rest) = text.split_at(text[..room].rfind('\n').map_or(room, |end| end + 1));
        tools::action_set(
            &if part == 1 {
                key.to_owned()
            } else {
                format!("{key}-{part}")
            },
            head,
        )?;
        text = rest;
    }
    Ok(())
}
