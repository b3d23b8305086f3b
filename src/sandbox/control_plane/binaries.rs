//! Finds etcd and the Kubernetes servers, installing them once if need be.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

const PACKAGES: [&str; 2] = ["kubernetes-server=1.34", "etcd"];
const PREFIX: &str = "kubernetes-1.34";

pub(super) struct Binaries {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
}

impl Binaries {
    /// Looks in `KUBEBUILDER_ASSETS` and on `PATH`, or else installs from conda-forge into the cache. Blocks.
    pub fn find_or_install() -> Result<Self> {
        let assets: Vec<_> = env::var_os("KUBEBUILDER_ASSETS")
            .into_iter()
            .map(Into::into)
            .collect();
        if let Some(found) = Self::find(&[assets.clone(), search_path()].concat()) {
            return Ok(found);
        }
        let prefix = install_once().context(
            "cannot install the control plane; put etcd, kube-apiserver and \
             kube-controller-manager on PATH, or name their folder in KUBEBUILDER_ASSETS",
        )?;
        Self::find(&[assets, vec![prefix.join("bin")]].concat()).with_context(|| {
            format!(
                "{} is incomplete; delete it and try again",
                prefix.display()
            )
        })
    }

    fn find(folders: &[PathBuf]) -> Option<Self> {
        Some(Self {
            etcd: locate("etcd", folders)?,
            api_server: locate("kube-apiserver", folders)?,
            controller_manager: locate("kube-controller-manager", folders)?,
        })
    }
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

fn locate(program: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let found = folders
        .iter()
        .map(|folder| folder.join(program))
        .find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

fn install_once() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache
        .context("neither XDG_CACHE_HOME nor HOME is set")?
        .join("kubecharm");
    let prefix = cache.join(PREFIX);
    // Written last, so that an interrupted installation is not mistaken for a whole one.
    let complete = prefix.join(".complete");
    if complete.exists() {
        return Ok(prefix);
    }

    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("install.lock"))?;
    lock.lock()?;
    if !complete.exists() {
        eprintln!(
            "Installing etcd and Kubernetes from conda-forge into {}, once",
            prefix.display()
        );
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(&cache, &prefix)?;
        File::create(complete)?;
    }
    Ok(prefix)
}

fn install(cache: &Path, prefix: &Path) -> Result<()> {
    let folders = search_path();
    let conda = ["micromamba", "mamba", "conda"]
        .iter()
        .find_map(|name| locate(name, &folders));
    if let Some(conda) = conda {
        return run(Command::new(conda)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "-c",
                "conda-forge",
                "-p",
            ])
            .arg(prefix)
            .args(PACKAGES));
    }
    let python = locate("python3", &folders);
    let python = python.context("none of micromamba, mamba, conda and python3 is on PATH")?;
    let venv = tempfile::tempdir_in(cache)?;
    run(Command::new(python).args(["-m", "venv"]).arg(venv.path()))?;
    let python = venv.path().join("bin/python");
    run(Command::new(&python).args(["-m", "pip", "install", "--quiet", "py-rattler"]))?;
    run(Command::new(&python)
        .args(["-c", include_str!("install.py")])
        .arg(prefix)
        .args(PACKAGES))
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let said = [output.stdout, output.stderr].concat();
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&said).trim()
    );
    Ok(())
}
