//! What the commands that use a cluster share: the connection, progress, Ctrl-C and exit codes.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use tokio::signal::unix::{SignalKind, signal};

use super::{Application, messages, progress::Display};
use crate::{
    cluster::{self, Cluster},
    engine::{Cause, Engine, Host, JujuRelease, Owner, Report},
};

/// The exit code when nothing failed, but something is not healthy or not gone yet.
const UNFINISHED: u8 = 3;
/// What a shell reports for a command that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE", global = true)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME", global = true)]
    context: Option<String>,
}

impl Connection {
    /// A client for the cluster that `--kubeconfig` and `--context` choose.
    pub async fn open(&self) -> Result<Cluster> {
        Cluster::from_kubeconfig(self.kubeconfig.as_deref(), self.context.clone()).await
    }

    /// The address and credentials of the chosen cluster, for the sandbox to make its own clients.
    pub async fn access(&self) -> Result<cluster::Access> {
        cluster::Access::from_kubeconfig(self.kubeconfig.as_deref(), self.context.clone()).await
    }
}

/// The global arguments.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub charm_dir: &'a Path,
    /// The `.charm` that was unpacked to `charm_dir`, if one was.
    pub archive: Option<&'a Path>,
    pub application: &'a Application,
    pub connection: &'a Connection,
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write(Writing),
}

#[derive(Clone, Copy, clap::Args)]
pub struct Writing {
    /// Go ahead although Juju manages the application
    #[arg(long)]
    even_under_juju: bool,
}

impl Destination<'_> {
    /// An engine for the application. If Juju runs that, writing is refused without `--even-under-juju`.
    pub async fn engine(&self, access: Access, display: &Display) -> Result<Engine> {
        let app = self.application.name_in(self.charm_dir)?;
        let cluster = self.connection.open().await?;
        let namespace = self
            .application
            .namespace
            .as_deref()
            .unwrap_or(cluster.default_namespace());
        let owner = Owner::new(namespace, &app);
        let mut engine = Engine::new(cluster.clone(), owner.clone(), Host::Standalone);
        if engine.is_run_by_juju().await? {
            if let Access::Write(writing) = access {
                ensure!(
                    writing.even_under_juju,
                    "Juju manages the application {owner}; use `juju`, or pass --even-under-juju"
                );
            }
            engine = Engine::new(cluster, owner, Host::Juju(JujuRelease::Unknown));
        }
        let Cluster { name, address, .. } = engine.cluster();
        display.open_with(format!("Cluster {name}, at {address}"));
        let display = display.clone();
        Ok(engine.on_progress(move |progress| display.show(&progress)))
    }
}

/// Runs a command until it ends or is interrupted. The engine is safe to stop at any point.
pub fn run(command: impl AsyncFnOnce(&Display) -> Result<ExitCode>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let display = Display::install();
    let code = runtime.block_on(async {
        let interruption = interruption()?;
        tokio::select! {
            code = command(&display) => code,
            () = interruption => {
                display.finish();
                // A terminal has just echoed `^C`.
                if std::io::stderr().is_terminal() {
                    messages::say("\n");
                }
                messages::say("Interrupted. Run the same command again to go on from here.\n");
                Ok(INTERRUPTED.into())
            }
        }
    });
    display.finish();
    // A question may still be waiting for its answer.
    runtime.shutdown_background();
    code
}

/// Ends on Ctrl-C or SIGTERM, which from now on no longer kill the process.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

/// Prints the report's problem, if it has one, as the last line, and returns the exit code.
pub fn conclude(report: &Report) -> ExitCode {
    let Some(problem) = &report.problem else {
        return ExitCode::SUCCESS;
    };
    if problem.cause == Cause::Pending {
        messages::error("not finished:", &problem.message);
        return UNFINISHED.into();
    }
    messages::error("error:", &problem.message);
    ExitCode::FAILURE
}

/// Asks a yes-or-no question on stderr, where no is the default. Fails if stdin is no terminal.
pub async fn confirm(question: String) -> Result<bool> {
    ensure!(
        std::io::stdin().is_terminal(),
        "there is no terminal to ask on; pass --yes"
    );
    let question = messages::line(&format!("{question} [y/N]"));
    messages::say(&format!("{} ", question.trim_end()));
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next())
        .await?
        .transpose()?;
    Ok(answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}
