//! A trial under the simulated Juju, on a throw-away control plane or on the user's cluster.

use std::{process::ExitCode, sync::Arc, time::Instant};

use anyhow::{Context, Result, ensure};

use super::{
    Arguments,
    output::{declined, print, report_leftovers},
    trial::Trial,
};
use crate::{
    cli::session::{self, Connection, Destination, INTERRUPTED, interruption},
    sandbox::{ControlPlane, Model, Player, Settings},
};

/// Plays the trial under the simulated Juju. `stop` ends the scenario early, or the wait of `--keep`.
pub async fn run(
    target: Destination<'_>,
    trial: &Trial<'_>,
    arguments: &Arguments,
    mut stop: impl Future<Output = ()> + Unpin,
) -> Result<ExitCode> {
    let mut settings = trial.scenario.settings.clone();
    if arguments.cluster {
        trial
            .scenario
            .check_for_users_cluster()
            .context(trial.name.clone())?;
        settings.webhook_admission = true;
    }
    let opening = async {
        if arguments.cluster {
            attach(target.connection, settings.namespace(), arguments.yes).await
        } else {
            start(&settings).await.map(Some)
        }
    };
    let control_plane = tokio::select! {
        opened = opening => opened?,
        () = &mut stop => return Ok(INTERRUPTED.into()),
    };
    let Some(control_plane) = control_plane else {
        return Ok(declined());
    };
    let code = play(trial, &control_plane, settings, arguments.keep, stop).await;
    if control_plane.is_users() && !depart(&control_plane).await? {
        return code.and(Ok(ExitCode::FAILURE));
    }
    code
}

async fn play(
    trial: &Trial<'_>,
    control_plane: &Arc<ControlPlane>,
    settings: Settings,
    keep: bool,
    mut stop: impl Future<Output = ()> + Unpin,
) -> Result<ExitCode> {
    let playing = async {
        let model = Model::new(control_plane.clone(), settings).await?;
        trial.announce(model.name());
        let mut player = Player::new(model, trial.charm, trial.app.clone(), print)
            .with_config(trial.overrides.clone())
            .with_resources(trial.resources.clone());
        let played = player.play(&trial.text).await;
        if played.is_ok() {
            player.report_idle_faults();
        }
        anyhow::Ok((player, trial.conclude(played)))
    };
    let (player, code) = tokio::select! {
        played = playing => played?,
        () = &mut stop => return Ok(INTERRUPTED.into()),
    };
    if keep {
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

/// Connects to the user's cluster, says what will happen, and asks. `None` if the user declines.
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

/// Removes what the scenario made, and returns whether everything is gone. Another Ctrl-C gives up.
async fn depart(control_plane: &ControlPlane) -> Result<bool> {
    let stop = interruption()?;
    print("\nRemoving what the scenario made.");
    tokio::select! {
        () = control_plane.clean_up() => {}
        () = stop => {}
    }
    let leftovers = control_plane.leftovers().into_iter();
    let commands: Vec<_> = leftovers
        .map(|object| format!("kubectl delete {object}"))
        .collect();
    Ok(report_leftovers(&commands))
}

async fn kubernetes_version(control_plane: &ControlPlane) -> Result<String> {
    let client = control_plane.cluster().client();
    Ok(client.apiserver_version().await?.git_version)
}
