//! Cleans up after the sandbox however it ends.
//!
//! Destructors run neither on SIGKILL nor for a static. So a second process reads a pipe that
//! only the sandbox holds open; when that closes, it kills every process group it was told of
//! and removes the sandbox's folder.

use std::{
    collections::HashSet,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, ExitCode, ExitStatus, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

pub(super) const PROGRAM: &str = "kubecharm-reaper";

/// A private temporary folder, and the right to start processes that end with this one.
pub(super) struct Reaper {
    process: process::Child,
    dir: PathBuf,
}

impl Reaper {
    /// Makes the private folder, and starts `executable` as the reaper process that will remove it.
    pub fn start(executable: &Path) -> Result<Arc<Self>> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let dir = tempfile::Builder::new()
            .prefix("kubecharm-")
            .permissions(private)
            .tempdir()?;
        let process = process::Command::new(executable)
            .arg0(PROGRAM)
            .arg(dir.path())
            // Its own group, so that Ctrl-C does not end it before it has cleaned up.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {}", executable.display()))?;
        Ok(Arc::new(Self {
            process,
            dir: dir.keep(),
        }))
    }

    /// The private folder, which is removed when the sandbox ends.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Starts a command in a new process group with no stdin, and registers that group with the reaper.
    pub fn spawn(self: &Arc<Self>, command: &mut Command) -> io::Result<Process> {
        let child = command.process_group(0).stdin(Stdio::null()).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let group = group.ok_or_else(|| io::Error::other("the process has no id"))?;
        let process = Process {
            child,
            group,
            reaper: self.clone(),
            ended: false,
        };
        self.tell('+', group)?;
        Ok(process)
    }

    fn tell(&self, sign: char, group: Pid) -> io::Result<()> {
        let mut pipe = self
            .process
            .stdin
            .as_ref()
            .ok_or(io::ErrorKind::BrokenPipe)?;
        // One write, so that lines from different threads do not interleave.
        pipe.write_all(format!("{sign}{}\n", group.as_raw_nonzero()).as_bytes())
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.process.wait();
    }
}

/// A process group that is killed when this is dropped, or else by the reaper.
pub(super) struct Process {
    child: Child,
    group: Pid,
    reaper: Arc<Reaper>,
    ended: bool,
}

impl Process {
    /// The process group's id, which is also the pid of the process that was started.
    pub fn group(&self) -> Pid {
        self.group
    }

    /// Waits for the process to exit, and then kills whatever is left of its group.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await?;
        self.end();
        Ok(status)
    }

    /// Sends SIGKILL to the whole group, and waits for the process to exit.
    pub async fn kill(mut self) -> io::Result<()> {
        self.end();
        self.child.wait().await.map(drop)
    }

    /// Acts once only: afterwards the id may be another process's.
    fn end(&mut self) {
        if !std::mem::replace(&mut self.ended, true) {
            let _ = kill_process_group(self.group, Signal::KILL);
            let _ = self.reaper.tell('-', self.group);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Runs the reaper process: reads `+GROUP` and `-GROUP` lines until stdin closes, and then cleans up.
pub(super) fn main() -> ExitCode {
    let Some(dir) = std::env::args_os().nth(1).map(PathBuf::from) else {
        return ExitCode::FAILURE;
    };
    let mut groups = HashSet::new();
    for line in io::stdin().lines().map_while(Result::ok) {
        match line.parse::<i32>() {
            Ok(group) if group > 1 => groups.insert(group),
            Ok(group) => groups.remove(&group.saturating_neg()),
            Err(_) => continue,
        };
    }
    for group in groups.into_iter().filter_map(Pid::from_raw) {
        let _ = kill_process_group(group, Signal::KILL);
    }
    // A dying process can still add a file.
    for _ in 0..50 {
        if std::fs::remove_dir_all(&dir).is_ok() || !dir.exists() {
            return ExitCode::SUCCESS;
        }
        thread::sleep(Duration::from_millis(20));
    }
    ExitCode::FAILURE
}
