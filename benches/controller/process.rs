//! A running controller, and what it uses.

use std::{
    fs::{self, File},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use kubecharm::sandbox::Endpoint;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::{CHARM, KUBECHARM, stage::Stage};

const BASELINE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/benches/controller/kopf_baseline.py"
);
/// The unit of CPU time in /proc.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Controller {
    Kubecharm,
    Kopf,
}

impl Controller {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubecharm => "kubecharm",
            Self::Kopf => "kopf",
        }
    }

    fn command(self) -> Result<Command> {
        let (program, arguments): (String, &[&str]) = match self {
            Self::Kubecharm => (
                KUBECHARM.into(),
                &["-C", CHARM, "operate", "--listen", "127.0.0.1:0"],
            ),
            Self::Kopf => (
                std::env::var("BENCH_PYTHON").context("start the benchmark with benches/run")?,
                &[
                    "-B",
                    "-m",
                    "kopf",
                    "run",
                    "--standalone",
                    "--all-namespaces",
                    "--quiet",
                    BASELINE,
                ],
            ),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        Ok(command)
    }
}

pub struct Process {
    child: Child,
    id: u32,
    dir: TempDir,
}

impl Process {
    pub fn start(controller: Controller, stage: &Stage, endpoint: &Endpoint) -> Result<Self> {
        let dir = TempDir::new()?;
        let (kubeconfig, log) = (
            dir.path().join("kubeconfig"),
            File::create(dir.path().join("log"))?,
        );
        fs::write(
            &kubeconfig,
            endpoint.kubeconfig(stage.control_plane.admin_token(), "default"),
        )?;
        let mut command = controller.command()?;
        // Nothing in the environment may lead it to another cluster.
        command.env_clear().env("KUBECONFIG", kubeconfig);
        let child = command
            .stdout(log.try_clone()?)
            .stderr(log)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self {
            id: child.id().context("the controller ended")?,
            child,
            dir,
        })
    }

    /// Waits for `work`, which the controller must outlive. A failure comes with the end of its log.
    pub async fn during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            status = self.child.wait() => Err(anyhow::anyhow!("the controller ended with {}", status?)),
        };
        outcome.with_context(|| {
            let log = fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            format!(
                "the controller's log ends:\n{}",
                lines[lines.len().saturating_sub(20)..].join("\n")
            )
        })
    }

    /// Waits until it has used next to no CPU for a while.
    pub async fn settle(&self) -> Result<()> {
        for _ in 0..100 {
            let before = self.cpu()?;
            sleep(Duration::from_millis(1500)).await;
            if self.cpu()? - before <= TICK {
                return Ok(());
            }
        }
        bail!("the controller never comes to rest")
    }

    pub fn cpu(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id))?;
        let user_and_system = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .skip(11)
            .take(2);
        Ok(TICK
            * user_and_system
                .map(str::parse::<u32>)
                .sum::<Result<u32, _>>()?)
    }

    pub fn peak_kib(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id))?;
        let peak = status
            .split_whitespace()
            .skip_while(|word| *word != "VmHWM:")
            .nth(1);
        Ok(peak.context("the controller ended")?.parse()?)
    }

    pub async fn stop(mut self) -> Result<()> {
        kill_process(
            Pid::from_raw(self.id.try_into()?).context("no process id")?,
            Signal::TERM,
        )?;
        timeout(Duration::from_secs(60), self.child.wait())
            .await
            .context("the controller ignores SIGTERM")??;
        Ok(())
    }
}
