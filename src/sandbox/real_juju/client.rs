//! The user's own `juju` command.

use std::{
    env,
    io::ErrorKind,
    path::PathBuf,
    process::{Output, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::text;

/// The controller that `juju` points at.
pub(crate) struct Controller {
    pub name: String,
    pub version: String,
    pub(super) major_version: u32,
    /// The names of the models that the user can see.
    pub models: Vec<String>,
}

impl Controller {
    /// Asks `juju` for its current controller, with its version and models. Fails if there is none.
    pub async fn current() -> Result<Self> {
        let known = json(&["controllers", "--format=json"]).await?;
        let me = json(&["whoami", "--format=json"]).await.unwrap_or_default();
        let Some(name) = me["controller"]
            .as_str()
            .or(known["current-controller"].as_str())
        else {
            bail!("`juju` points at no controller; see `juju bootstrap` and `juju switch`");
        };
        let version = text::of_value(&known["controllers"][name]["agent-version"]);
        let major = version
            .split('.')
            .next()
            .and_then(|major| major.parse().ok());
        let listed = json(&["models", "--controller", name, "--format=json"]).await?;
        let models = crate::json::parts(&listed["models"]);
        Ok(Self {
            name: name.into(),
            major_version: major
                .with_context(|| format!("`juju` does not know the version of {name}"))?,
            version,
            models: models
                .map(|model| text::of_value(&model["short-name"]))
                .collect(),
        })
    }

    /// Runs `juju add-model` with these `KEY=VALUE` settings, without switching the user's current model.
    pub(super) async fn add_model(&self, name: &str, config: &[&str]) -> Result<Client> {
        let mut words = vec!["add-model", "--controller", &self.name, "--no-switch", name];
        words.extend(config.iter().flat_map(|setting| ["--config", setting]));
        succeed(&words).await?;
        Ok(Client {
            model: format!("{}:{name}", self.name),
        })
    }
}

/// Runs commands in one model.
#[derive(Clone)]
pub(super) struct Client {
    /// The model as `CONTROLLER:NAME`.
    pub model: String,
}

/// How an action, or a command in a unit, ended.
pub(super) struct Task {
    pub id: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// The action's results, without Juju's own keys.
    pub results: serde_json::Map<String, Value>,
    pub failure: Option<String>,
}

impl Client {
    /// Runs a `juju` command in the model, and returns what it printed. The error has Juju's own words.
    pub async fn run(&self, command: &str, arguments: &[&str]) -> Result<String> {
        succeed(&[&[command, "--model", &self.model], arguments].concat()).await
    }

    /// Runs a `juju` command in the model with `--format=json`, and parses what it printed.
    pub async fn json(&self, command: &str, arguments: &[&str]) -> Result<Value> {
        json(
            &[
                &[command, "--model", &self.model, "--format=json"],
                arguments,
            ]
            .concat(),
        )
        .await
    }

    /// Runs `juju run` or `juju exec` on one unit. A task that fails is no error.
    pub async fn task(&self, command: &str, arguments: &[&str]) -> Result<Task> {
        let flags = [
            command,
            "--model",
            &self.model,
            "--format=json",
            "--wait=1h",
        ];
        let output = start(&[&flags, arguments].concat()).await?;
        let by_unit: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let Some(task) = by_unit.as_object().and_then(|units| units.values().next()) else {
            bail!("{}", complaint(command, &output));
        };
        // Juju 4 makes a task even of an action that it refuses.
        ensure!(
            task["status"] != "error",
            "{}",
            text::of_value(&task["message"])
        );
        let mut results = task["results"].as_object().cloned().unwrap_or_default();
        let mut take = |key| results.shift_remove(key).unwrap_or_default();
        let failure = task["message"].as_str().unwrap_or("it gave no reason");
        Ok(Task {
            id: text::of_value(&task["id"]),
            code: take("return-code")
                .as_i64()
                .unwrap_or_default()
                .try_into()?,
            stdout: take("stdout").as_str().unwrap_or_default().into(),
            stderr: take("stderr").as_str().unwrap_or_default().into(),
            results,
            failure: (task["status"] == "failed").then(|| failure.into()),
        })
    }

    /// Runs a shell script in a unit's charm container, between its hooks and with their tools.
    pub async fn try_exec(&self, unit: &str, script: &str) -> Result<Task> {
        self.task("exec", &["--parallel=false", "--unit", unit, "--", script])
            .await
    }

    /// Runs a script as [`Client::try_exec`] does, and returns what it printed. Fails unless it exits with 0.
    pub async fn exec(&self, unit: &str, script: &str) -> Result<String> {
        let task = self.try_exec(unit, script).await?;
        ensure!(task.code == 0, "on {unit}: {}", task.stderr.trim());
        Ok(task.stdout)
    }

    /// The model's UUID, from `juju show-model`. Fails unless it is a Kubernetes model.
    pub async fn uuid(&self) -> Result<String> {
        let by_name = json(&["show-model", &self.model, "--format=json"]).await?;
        let model = by_name
            .as_object()
            .and_then(|models| models.values().next());
        let model = model.context("`juju show-model` printed no model")?;
        ensure!(
            model["model-type"] == "caas",
            "the controller's default cloud is no Kubernetes cluster"
        );
        Ok(text::of_value(&model["model-uuid"]))
    }

    /// The units' whole log so far. Juju 4 can lose lines of a log that is followed with `--tail`.
    pub async fn debug_log(&self) -> Result<String> {
        let flags = ["--replay", "--no-tail", "--date", "--ms", "--utc"];
        let modules = [
            "--include-module=unit",
            "--include-module=juju.worker.uniter",
        ];
        self.run("debug-log", &[&flags[..], &modules].concat())
            .await
    }

    /// Runs `juju destroy-model` with these further flags. It does not prompt, and destroys the storage too.
    pub async fn destroy_model(&self, flags: &[&str]) -> Result<()> {
        let words = [
            "destroy-model",
            &self.model,
            "--no-prompt",
            "--destroy-storage",
        ];
        succeed(&[&words, flags].concat()).await?;
        Ok(())
    }
}

/// Quotes text so that a shell takes it as one literal word.
pub(super) fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A new folder that `juju` can read. As a snap, it has a /tmp of its own.
pub(super) fn readable_folder() -> Result<TempDir> {
    let data_home = env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let data_home = data_home.or_else(|| Some(env::home_dir()?.join(".local/share")));
    let own = env::var_os("JUJU_DATA")
        .map(PathBuf::from)
        .or(data_home.map(|home| home.join("juju")));
    let parent = own
        .filter(|folder| folder.is_dir())
        .unwrap_or_else(env::temp_dir);
    Ok(TempDir::with_prefix_in(
        "kubecharm-",
        std::path::absolute(parent)?,
    )?)
}

fn command(words: &[&str]) -> Command {
    let mut command = Command::new("juju");
    // Ctrl-C is ours to handle: it must not end `add-model` or `destroy-model` halfway.
    command
        .args(words)
        .stdin(Stdio::null())
        .process_group(0)
        .kill_on_drop(true);
    command
}

async fn start(words: &[&str]) -> Result<Output> {
    match command(words).output().await {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("--juju needs `juju` on PATH"),
        output => output.context("cannot run `juju`"),
    }
}

async fn succeed(words: &[&str]) -> Result<String> {
    let output = start(words).await?;
    ensure!(output.status.success(), "{}", complaint(words[0], &output));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

async fn json(words: &[&str]) -> Result<Value> {
    let printed = succeed(words).await?;
    serde_json::from_str(&printed).with_context(|| format!("`juju {}` printed no JSON", words[0]))
}

fn complaint(command: &str, output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    let error = said.split_once("ERROR ").map_or(&*said, |(_, error)| error);
    format!("juju {command}: {}", error.trim())
}
