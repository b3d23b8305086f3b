//! A charm's controllers, run on this machine as their Deployment would run them.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{process::Command, time::timeout};

use crate::{
    json,
    sandbox::{
        Model, Session,
        poll::{PATIENCE, until_ok},
        reaper::Process,
    },
    text::of_value as text_of,
};

/// A running `kubecharm operate` process. It is killed when dropped.
pub(super) struct Operator {
    process: Process,
    session: Session,
    dir: TempDir,
}

impl Operator {
    /// Runs `operate` with the Deployment's service account, arguments, ConfigMaps and Secrets. Returns once it leads.
    pub async fn start(model: &Model, charm: &Path, deployment: &str) -> Result<Self> {
        let found = find(model, "Deployment", deployment).await?;
        let pod = &found["spec"]["template"]["spec"];
        let container = json::parts(&pod["containers"])
            .find(|container| json::parts(&container["args"]).any(|word| word == "operate"))
            .with_context(|| {
                format!("no container of Deployment/{deployment} has the argument `operate`")
            })?;

        let dir = tempfile::tempdir_in(model.dir())?;
        let mut words: Vec<_> = json::parts(&container["args"]).map(text_of).collect();
        for mount in json::parts(&container["volumeMounts"]) {
            if let Some(folder) = mount_map(model, pod, mount, dir.path()).await? {
                for word in &mut words {
                    *word = word.replace(&text_of(&mount["mountPath"]), &folder.to_string_lossy());
                }
            }
        }
        let session = model.proxy().open()?;
        let account = pod["serviceAccountName"].as_str().unwrap_or("default");
        let token = model.token_of(account).await?;
        let kubeconfig = dir.path().join("kubeconfig");
        fs::write(
            &kubeconfig,
            session.endpoint().kubeconfig(&token, model.namespace()),
        )?;

        let mut command = Command::new(model.control_plane().executable());
        command
            .arg("-C")
            .arg(charm)
            .args(on_loopback(words))
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .stderr(File::create(dir.path().join("log"))?);
        let process = model.control_plane().reaper().spawn(&mut command)?;
        let mut operator = Self {
            process,
            session,
            dir,
        };
        operator.await_leadership().await?;
        Ok(operator)
    }

    async fn await_leadership(&mut self) -> Result<()> {
        let log = self.dir.path().join("log");
        let leads = until_ok(PATIENCE, || async {
            let text = fs::read_to_string(&log)?;
            let line = text.lines().find(|line| line.ends_with(" leading"));
            line.map(drop).context("it does not lead")
        });
        tokio::select! {
            Ok(()) = leads => return Ok(()),
            _ = timeout(PATIENCE, self.process.wait()) => {}
        }
        bail!("the controller did not start{}", self.troubles())
    }

    /// Ends it as a kubelet would, so that it releases its lease.
    pub async fn stop(mut self) {
        let _ = rustix::process::kill_process(self.process.group(), rustix::process::Signal::TERM);
        let _ = timeout(Duration::from_secs(5), self.process.wait()).await;
    }

    /// Its forbidden requests, warnings and errors, which may explain a failure. Each starts a new line.
    pub fn troubles(&self) -> String {
        let mut lines = BTreeSet::new();
        for request in self.session.requests() {
            if request.status == Some(403) {
                lines.insert(format!("was refused {} {}", request.method, request.path));
            }
        }
        let log = fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
        for line in log.lines() {
            let complaint = line.split_once(" WARN ").or(line.split_once("error: "));
            lines.extend(complaint.map(|(_, message)| format!("says: {message}")));
        }
        let lines = lines.iter().take(10);
        lines
            .map(|line| format!("\n  the controller {line}"))
            .collect()
    }
}

async fn find(model: &Model, kind: &str, name: &str) -> Result<Value> {
    let object = format!("{kind}/{name}").parse()?;
    let found = model.cluster().get(&object).await?;
    found.with_context(|| format!("{object} does not exist"))
}

/// Writes the files of a mounted ConfigMap or Secret under `dir`, and returns their folder.
async fn mount_map(
    model: &Model,
    pod: &Value,
    mount: &Value,
    dir: &Path,
) -> Result<Option<PathBuf>> {
    let volume = json::parts(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]);
    let volume = volume.unwrap_or_default();
    let (kind, name) = match (
        volume["configMap"]["name"].as_str(),
        volume["secret"]["secretName"].as_str(),
    ) {
        (Some(name), _) => ("ConfigMap", name),
        (_, Some(name)) => ("Secret", name),
        _ => return Ok(None),
    };
    let folder = dir.join("volumes").join(name);
    fs::create_dir_all(&folder)?;
    let map = find(model, kind, name).await?;
    for (file, content) in map["data"].as_object().into_iter().flatten() {
        let mut content = text_of(content).as_bytes().to_vec();
        if kind == "Secret" {
            content = BASE64_STANDARD.decode(content)?;
        }
        fs::write(folder.join(file), content)?;
    }
    Ok(Some(folder))
}

/// Its metrics go to a free port, and its probes to one where nothing listens: no pod runs here.
fn on_loopback(words: Vec<String>) -> Vec<String> {
    const FLAGS: [&str; 2] = ["--listen", "--probe-address"];
    let mut kept = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((flag, _)) if FLAGS.contains(&flag) => {}
            None if FLAGS.contains(&word.as_str()) => drop(words.next()),
            _ => kept.push(word),
        }
    }
    kept.extend(FLAGS.map(|flag| format!("{flag}=127.0.0.1:0")));
    kept
}
