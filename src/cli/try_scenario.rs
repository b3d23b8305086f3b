//! `kubecharm try`: plays a scenario in the sandbox, or on the user's cluster.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    pin::pin,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use console::style;
use serde_json::{Map, Value};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    messages,
    session::{self, Connection, INTERRUPTED, Target, interruption},
};
use crate::{
    charm::Charm,
    sandbox::{ControlPlane, Model, Player, Scenario, Settings},
    text,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario file [default: the charm's scenarios/default.yaml, else deploy, refresh, remove]
    scenario: Option<PathBuf>,
    /// Play it on the kubeconfig's cluster, where containers really run, in a new namespace
    #[arg(long)]
    cluster: bool,
    /// Do not ask before using the cluster
    #[arg(short, long, requires = "cluster")]
    yes: bool,
    /// Leave everything running afterwards, until Ctrl-C
    #[arg(long)]
    keep: bool,
}

/// A scenario, and all that it takes to play it but a cluster.
struct Trial<'a> {
    charm_dir: &'a Path,
    name: String,
    text: String,
    settings: Settings,
    /// Without one, the first application that the scenario deploys is its default.
    app: Option<String>,
    overrides: Map<String, Value>,
    resources: Map<String, Value>,
    keep: bool,
}

pub fn run(target: Target, arguments: &Arguments) -> Result<ExitCode> {
    // Mistakes in the charm or the scenario should not have to wait for a control plane.
    let trial = Trial::new(target, arguments)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let code = runtime.block_on(async {
        let mut stop = pin!(interruption_or_hang_up()?);
        let opening = async {
            if arguments.cluster {
                attach(target.connection, trial.settings.namespace(), arguments.yes).await
            } else {
                start(&trial.settings).await.map(Some)
            }
        };
        let control_plane = tokio::select! {
            opened = opening => opened?,
            () = &mut stop => return Ok(INTERRUPTED.into()),
        };
        let Some(control_plane) = control_plane else {
            messages::say("Nothing was changed.\n");
            return Ok(ExitCode::FAILURE);
        };
        let code = trial.play(&control_plane, stop).await;
        if control_plane.is_users() && !depart(&control_plane).await? {
            return code.and(Ok(ExitCode::FAILURE));
        }
        code
    });
    // Neither an installation of the control plane nor a question may hold up the exit.
    runtime.shutdown_background();
    code
}

impl<'a> Trial<'a> {
    fn new(target: Target<'a>, arguments: &Arguments) -> Result<Self> {
        let Target {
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
        let (name, text) = match arguments.scenario.clone().or(own_default) {
            Some(path) => {
                let name = path.strip_prefix(".").unwrap_or(&path);
                (name.display().to_string(), text::read(&path)?)
            }
            None => ("the default scenario".into(), Scenario::DEFAULT.into()),
        };
        let mut scenario = Scenario::parse(&text).context(name.clone())?;
        if arguments.cluster {
            scenario.check_for_users_cluster().context(name.clone())?;
            scenario.settings.webhook_admission = true;
        }
        if let Some(namespace) = &application.namespace {
            scenario.settings.model.clone_from(namespace);
        }
        Ok(Self {
            charm_dir: archive.unwrap_or(charm_dir),
            name,
            text,
            settings: scenario.settings,
            app: application.app.is_some().then_some(app),
            overrides,
            resources: resources
                .map(|(name, value)| (name, value.into()))
                .collect(),
            keep: arguments.keep,
        })
    }

    /// `stop` ends the scenario early, or else the wait that `--keep` asks for.
    async fn play(
        &self,
        control_plane: &Arc<ControlPlane>,
        mut stop: impl Future<Output = ()> + Unpin,
    ) -> Result<ExitCode> {
        let playing = async {
            let model = Model::new(control_plane.clone(), self.settings.clone()).await?;
            print(&format!(
                "Playing {} in the model {}.",
                self.name,
                model.name()
            ));
            let mut player = Player::new(model, self.charm_dir, self.app.clone(), print)
                .with_config(self.overrides.clone())
                .with_resources(self.resources.clone());
            let code = self.play_steps(&mut player).await;
            anyhow::Ok((player, code))
        };
        let (player, code) = tokio::select! {
            played = playing => played?,
            () = &mut stop => return Ok(INTERRUPTED.into()),
        };
        if self.keep {
            let model = player.model();
            if control_plane.is_users() {
                print(&format!(
                    "\nThe namespace {} stays until Ctrl-C.",
                    model.namespace()
                ));
            } else {
                print(&format!(
                    "\nThe cluster runs until Ctrl-C:\n  export KUBECONFIG={}",
                    model.kubeconfig()?.display()
                ));
            }
            stop.await;
        }
        Ok(code)
    }

    async fn play_steps(&self, player: &mut Player) -> ExitCode {
        let hooks = match player.play(&self.text).await {
            Ok(hooks) => hooks,
            Err(error) => {
                messages::say("\n");
                messages::error("error:", &format!("{}: {error:#}", self.name));
                return ExitCode::FAILURE;
            }
        };
        player.report_idle_faults();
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

async fn start(settings: &Settings) -> Result<Arc<ControlPlane>> {
    let start = Instant::now();
    let executable = std::env::current_exe()?;
    let control_plane = ControlPlane::start(&executable, settings.webhook_admission).await?;
    print(&format!(
        "Kubernetes {} is up after {:.1} s, with a simulated node and Juju {}.",
        kubernetes_version(&control_plane).await?,
        start.elapsed().as_secs_f64(),
        settings.juju_version
    ));
    Ok(control_plane)
}

/// `None` if the user declines.
async fn attach(
    connection: &Connection,
    namespace: &str,
    yes: bool,
) -> Result<Option<Arc<ControlPlane>>> {
    let access = connection.access().await?;
    let cluster = format!("{} ({})", access.context, access.url());
    let executable = std::env::current_exe()?;
    let control_plane =
        ControlPlane::attach(&executable, access.client()?, access.anonymous().client()?)?;
    let version = kubernetes_version(&control_plane)
        .await
        .with_context(|| format!("cannot use the cluster {cluster}"))?;
    let existing = format!("Namespace/{namespace}").parse()?;
    ensure!(
        control_plane.cluster().get(&existing).await?.is_none(),
        "the namespace {namespace} exists already on {cluster}; name a new one with -n"
    );
    print(&format!(
        "The cluster is {cluster}, with Kubernetes {version}. Juju is simulated.\n\
         The scenario creates the namespace {namespace}, and the charm may add objects to the whole cluster.\n\
         All of that is removed at the end, and no hook or step changes what is there now.\n\
         The charm's own pods and webhooks are not held back: they do whatever it lets them."
    ));
    let is_confirmed = yes || session::confirm("Go ahead?".into()).await?;
    Ok(is_confirmed.then_some(control_plane))
}

/// Returns whether everything is gone. Another Ctrl-C gives up.
async fn depart(control_plane: &ControlPlane) -> Result<bool> {
    let stop = interruption()?;
    print("\nRemoving what the scenario made.");
    tokio::select! {
        () = control_plane.depart() => {}
        () = stop => {}
    }
    let leftovers = control_plane.leftovers();
    if !leftovers.is_empty() {
        let list = leftovers.join("\n  kubectl delete ");
        messages::error(
            "error:",
            &format!("not everything is gone. To finish:\n  kubectl delete {list}"),
        );
    }
    Ok(leftovers.is_empty())
}

/// A closed terminal must not leave a scenario's objects on a user's cluster.
fn interruption_or_hang_up() -> Result<impl Future<Output = ()>> {
    let interruption = interruption()?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! { () = interruption => {}, _ = hang_up.recv() => {} }
    })
}

async fn kubernetes_version(control_plane: &ControlPlane) -> Result<String> {
    let client = control_plane.cluster().client();
    Ok(client.apiserver_version().await?.git_version)
}

/// A closed pipe does not stop the scenario, whose exit code still counts.
fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}
