//! One run of `helm template`.

use std::{
    env,
    fs::{self, File, Permissions},
    io::Read,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process_group, prlimit};
use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::executable;
use crate::{
    charm::CHART,
    cluster::{Credentials, Login},
    redact,
    text::{self, MAX_BYTES},
    time::scaled,
};

const TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(15);
const MOST_MEMORY: u64 = 2 << 30;
const LONGEST_MESSAGE: usize = 600;
const TOO_MUCH: &str = "Helm's output passes the limit of 64 MiB";
const FOLDER_PREFIX: &str = "kubecharm-helm-";

/// The text of each file that Helm rendered, by the path of its template in the charm.
pub type Output = std::collections::BTreeMap<String, String>;

#[derive(Clone)]
pub struct Call {
    /// The charm's folder.
    pub dir: PathBuf,
    pub release: String,
    pub namespace: String,
    /// Each has the last word over those before it.
    pub values: Vec<Value>,
    pub is_upgrade: bool,
    /// Without one, `lookup` finds nothing, and `.Capabilities` are Helm's defaults.
    pub login: Option<Login>,
}

impl Call {
    /// Renders the chart, with its hooks and CRDs, and without its tests. Blocks.
    pub fn run(&self) -> Result<Output> {
        let folder = private_folder().context("cannot make a folder for Helm's output")?;
        let folder = folder.path();
        let status = wait_for(self.command(folder)?)?;
        if !status.success() {
            bail!("{}", failure(&folder.join("stderr"), status)?);
        }
        read_output(&folder.join("output"))
    }

    fn command(&self, folder: &Path) -> Result<Command> {
        let mut helm = Command::new(executable::for_charm(&self.dir)?);
        // The user's plugins and settings have no say, so that a hook and `up` give the same objects.
        for (name, _) in env::vars_os() {
            if name.to_string_lossy().starts_with("HELM_") {
                helm.env_remove(name);
            }
        }
        for home in [
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
            "KUBECACHEDIR",
        ] {
            helm.env(home, folder.join("home"));
        }
        helm.args(["template", "--include-crds", "--skip-tests"])
            .args(["--namespace", &self.namespace])
            .args(self.is_upgrade.then_some("--is-upgrade"));
        // Printing to stdout, Helm would refuse objects that it does not own, and kinds that are not served yet.
        helm.arg("--output-dir").arg(folder.join("output"));
        for (number, values) in self.values.iter().enumerate() {
            // As JSON, since Helm would type YAML in its own way.
            let file = folder.join(format!("values-{number}.json"));
            fs::write(&file, values.to_string())?;
            helm.arg("--values").arg(file);
        }
        if let Some(login) = &self.login {
            log_in(&mut helm, login, folder)?;
        }
        helm.args(["--", &self.release]).arg(self.dir.join(CHART));
        helm.stdin(Stdio::null())
            .stdout(File::create(folder.join("stdout"))?)
            .stderr(File::create(folder.join("stderr"))?)
            .process_group(0);
        Ok(helm)
    }
}

/// Has Helm read the cluster that we talk to, as the same user.
fn log_in(helm: &mut Command, login: &Login, folder: &Path) -> Result<()> {
    helm.arg("--dry-run=server");
    match &login.credentials {
        Credentials::Kubeconfig { path, context } => {
            helm.envs(path.iter().map(|path| ("KUBECONFIG", path)));
            helm.args(["--kube-context", context]);
        }
        Credentials::ServiceAccount {
            server,
            folder: account,
        } => {
            let cluster =
                json!({"server": server, "certificate-authority": account.join("ca.crt")});
            let kubeconfig = json!({
                "clusters": [{"name": "pod", "cluster": cluster}],
                "users": [{"name": "pod", "user": {"tokenFile": account.join("token")}}],
                "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
                "current-context": "pod",
            });
            fs::write(folder.join("kubeconfig"), kubeconfig.to_string())?;
            helm.env("KUBECONFIG", folder.join("kubeconfig"));
        }
    }
    if login.is_direct {
        helm.env("NO_PROXY", "*");
    }
    Ok(())
}

/// A folder in memory if there can be one, as Secrets land in it. Those of runs that were killed go now.
fn private_folder() -> std::io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(FOLDER_PREFIX)
        .permissions(Permissions::from_mode(0o700));
    let folder = builder
        .tempdir_in("/dev/shm")
        .or_else(|_| builder.tempdir())?;
    for entry in fs::read_dir(folder.path().join(".."))?.flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(FOLDER_PREFIX)
            && age() > Some(2 * time_limit())
        {
            // It may be another user's.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(folder)
}

fn time_limit() -> Duration {
    scaled(TIMEOUT).max(SHORTEST_TIMEOUT)
}

fn wait_for(mut helm: Command) -> Result<ExitStatus> {
    let mut child = helm
        .spawn()
        .with_context(|| format!("cannot run {}", helm.get_program().display()))?;
    let pid = Pid::from_child(&child);
    let limits = [
        (Resource::Fsize, MAX_BYTES as u64 + 1),
        (Resource::Data, MOST_MEMORY),
        // This one ends it even if we are killed.
        (Resource::Cpu, 4 * time_limit().as_secs()),
    ];
    for (resource, limit) in limits {
        let limit = Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        };
        // It may have ended already, or be under a lower limit.
        let _ = prlimit(Some(pid), resource, limit);
    }
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait()));
    if let Ok(status) = ended.recv_timeout(time_limit()) {
        return Ok(status?);
    }
    kill_process_group(pid, Signal::KILL)?;
    ended.recv()??;
    bail!("Helm did not finish within {} s", time_limit().as_secs())
}

/// Why Helm failed, in its own words if it had any.
fn failure(stderr: &Path, status: ExitStatus) -> Result<String> {
    for output in [stderr, &stderr.with_file_name("stdout")] {
        if fs::metadata(output)?.len() > MAX_BYTES as u64 {
            return Ok(TOO_MUCH.into());
        }
    }
    let mut said = Vec::new();
    File::open(stderr)?.take(1 << 20).read_to_end(&mut said)?;
    let said = redact::hide_in_output(&String::from_utf8_lossy(&said));
    let error = match said.split_once("Error: ") {
        Some((_, error)) if error.contains("file too large") => return Ok(TOO_MUCH.into()),
        Some((_, error)) => error.split("Use --debug").next().unwrap_or(error),
        None if said.contains("out of memory") || said.contains("cannot allocate memory") => {
            return Ok("Helm passes the limit of 2 GiB of memory".into());
        }
        None => {
            return Ok(format!(
                "Helm failed ({status}){}",
                redact::last_words(&said)
            ));
        }
    };
    Ok(format!("Helm: {}", text::one_line(error, LONGEST_MESSAGE)))
}

fn read_output(folder: &Path) -> Result<Output> {
    let mut output = Output::new();
    let mut size = 0;
    // A chart that gives nothing leaves no folder.
    if !folder.exists() {
        return Ok(output);
    }
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            size += entry.metadata()?.len();
            ensure!(size <= MAX_BYTES as u64, TOO_MUCH);
            // The first folder has the chart's name.
            let path: PathBuf = entry.path().strip_prefix(folder)?.iter().skip(1).collect();
            let name = format!("{CHART}/{}", path.display());
            let text = fs::read_to_string(entry.path())
                .with_context(|| format!("the output of {name}"))?;
            output.insert(name, text);
        }
    }
    Ok(output)
}
