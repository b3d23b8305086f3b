//! Finding the programs that kubecharm runs, and installing them from conda-forge into the user's cache.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// The folders on `PATH`.
pub fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// The absolute path of `program` in the first of `folders` that has it.
pub fn locate(program: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let found = folders
        .iter()
        .map(|folder| folder.join(program))
        .find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

/// Installs the `packages` into the folder `name` of the cache unless they are there, and returns it. Blocks.
pub fn install_once(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache
        .context("neither XDG_CACHE_HOME nor HOME is set")?
        .join("kubecharm");
    let prefix = cache.join(name);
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
            "Installing {} from conda-forge into {}, once",
            packages.join(" and "),
            prefix.display()
        );
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(&cache, &prefix, packages)?;
        File::create(complete)?;
    }
    Ok(prefix)
}

fn install(cache: &Path, prefix: &Path, packages: &[&str]) -> Result<()> {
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
            .args(packages));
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
        .args(packages))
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
