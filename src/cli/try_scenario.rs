//! `kubecharm try`: plays a scenario in the sandbox.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use console::style;

use super::{
    Application, messages,
    session::{INTERRUPTED, interruption},
};
use crate::{
    charm::Charm,
    sandbox::{ControlPlane, Model, Player, Scenario},
    text,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario file [default: the charm's scenarios/default.yaml, else deploy, refresh, remove]
    scenario: Option<PathBuf>,
    /// Leave the control plane running afterwards, until Ctrl-C
    #[arg(long)]
    keep: bool,
}

pub fn run(charm_dir: &Path, application: &Application, arguments: &Arguments) -> Result<ExitCode> {
    // Mistakes in these should not have to wait for a control plane.
    let charm = Charm::load(charm_dir)?;
    let app = application.name(&charm)?;
    let overrides = application.overrides(&charm)?.into_iter().collect();
    let own_default = Some(charm_dir.join("scenarios/default.yaml")).filter(|path| path.exists());
    let (name, text) = match arguments.scenario.clone().or(own_default) {
        Some(path) => (
            path.strip_prefix(".")
                .unwrap_or(&path)
                .display()
                .to_string(),
            text::read(&path)?,
        ),
        None => ("the default scenario".into(), Scenario::DEFAULT.into()),
    };
    let mut settings = Scenario::parse(&text).context(name.clone())?.settings;
    if let Some(namespace) = &application.namespace {
        settings.model.clone_from(namespace);
    }

    let session = async {
        let start = Instant::now();
        let control_plane =
            ControlPlane::start(&std::env::current_exe()?, settings.webhook_admission).await?;
        let kubernetes = control_plane
            .cluster()
            .client()
            .apiserver_version()
            .await?
            .git_version;
        let juju = settings.juju_version;
        let seconds = start.elapsed().as_secs_f64();
        let model = Model::new(control_plane, settings).await?;
        print(&format!(
            "Kubernetes {kubernetes} is up after {seconds:.1} s, with stand-ins for a node and for Juju {juju}.\n\
             Playing {name} in the model {}.",
            model.name()
        ));

        // The first application that a scenario deploys is its default, unless `--app` names one.
        let app = application.app.is_some().then(|| app.to_owned());
        let mut player = Player::new(model, charm_dir, app, print).with_config(overrides);
        let outcome = player.play(&text).await.context(name);
        if let Ok(hooks) = &outcome {
            player.report_idle_faults();
            let seconds = hooks
                .iter()
                .map(|hook| hook.duration)
                .sum::<Duration>()
                .as_secs_f64();
            print(&format!(
                "\n{} {} hooks took {seconds:.2} s.",
                style("Passed.").green().bold(),
                hooks.len()
            ));
        }
        anyhow::Ok((player, outcome))
    };

    let runtime = tokio::runtime::Runtime::new()?;
    let code = runtime.block_on(async {
        let mut stop = std::pin::pin!(interruption()?);
        let (player, outcome) = tokio::select! {
            played = session => played?,
            () = &mut stop => return Ok(INTERRUPTED.into()),
        };
        if let Err(error) = &outcome {
            messages::say("\n");
            messages::error("error:", &format!("{error:#}"));
        }
        if arguments.keep {
            let kubeconfig = player.model().kubeconfig()?;
            print(&format!(
                "\nThe cluster runs until Ctrl-C:\n  export KUBECONFIG={}",
                kubeconfig.display()
            ));
            stop.await;
        }
        Ok(if outcome.is_ok() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    });
    // An interrupted installation of the control plane must not hold up the exit.
    runtime.shutdown_background();
    code
}

/// A closed pipe does not stop the scenario, whose exit code still counts.
fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}
