//! Runs `dispatch` once, and records what it does.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tokio::{net::UnixListener, process::Command};

use super::{Exit, HookRun, LogLine, Model, Status, record, state::Event, tools::HookContext};
use crate::sandbox::{Session, reaper::Process};

impl Model {
    /// Runs one hook or action now, commits its changes if it exits with 0, and records it.
    /// A hook that fails is no error; one that outlasts the hook timeout is.
    pub(super) async fn run(&self, app: &str, unit: u32, event: &Event) -> Result<HookRun> {
        let mut context = self
            .state
            .with(|state| HookContext::open(state, app, unit, event))?;
        context.resources_dir = self.charm_dir(app, unit).with_file_name("resources");
        context.model_uuid = self.uuid().into();
        let dir = tempfile::tempdir_in(self.dir())?;
        let socket = UnixListener::bind(dir.path().join("socket"))
            .context("cannot make a socket for hook tools; is TMPDIR a very long path?")?;
        let session = self.settings.proxy.then(|| self.proxy.open()).transpose()?;
        let server = session
            .as_ref()
            .map_or(self.control_plane.endpoint(), Session::endpoint);
        let revision = self.cluster.revision().await;

        let charm_dir = self.charm_dir(app, unit);
        let mut words = self.pod_wrapper(app, unit, dir.path());
        words.extend(self.settings.wrapper.iter().map(Into::into));
        words.push(charm_dir.join("dispatch").into());
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(&charm_dir)
            .env_clear()
            .envs(self.environment((app, unit), event, server, dir.path())?)
            .stdout(File::create(dir.path().join("stdout"))?)
            .stderr(File::create(dir.path().join("stderr"))?);

        let (mut process, started) = self.spawn(&mut command).await?;
        if let Some(session) = &session {
            session.aim_at(Some(process.group()));
        }
        self.pebble_rules
            .with(|rules| rules.victim = Some(process.group()));
        let limit = self.settings.hook_timeout;
        let mut exit = tokio::select! {
            status = process.wait() => exit(status?),
            error = context.serve(&socket, &self.state) => return Err(error.into()),
            () = tokio::time::sleep(limit) => {
                let limit = humantime::format_duration(limit);
                bail!("{} on {app}/{unit} did not end within {limit}", event.name);
            }
        };
        let duration = started.elapsed();
        if let Some(session) = &session {
            session.aim_at(None);
        }
        self.pebble_rules.with(|rules| rules.victim = None);

        if exit == Exit::Code(0)
            && let Err(refusal) = self.state.with(|state| context.check_secrets(state))
        {
            exit = Exit::Code(1);
            context.log.push(LogLine {
                level: "ERROR".into(),
                message: format!("cannot apply changes: {refusal}"),
            });
        }
        let mut published = Vec::new();
        if exit == Exit::Code(0) {
            published = self.state.with(|state| context.publications(state));
            if self.state.with(|state| context.commit(state))? {
                self.update_service(app).await?;
            }
        }
        if !published.is_empty() && !self.learn_secrets().await {
            published
                .iter_mut()
                .flat_map(|(_, bag)| bag.values_mut())
                .for_each(|value| *value = "***".into());
        }
        let mut status = self
            .state
            .with(|state| state.app(app)?.unit(unit).map(|unit| unit.status.clone()))?;
        if matches!(exit, Exit::Code(1..)) && event.params.is_none() {
            status = Status::hook_failed(&event.name);
        }
        let requests = session
            .map(|session| session.requests())
            .unwrap_or_default();
        let mut changes =
            record::changes(&requests, revision, &self.cluster, self.namespace()).await;
        changes.extend(self.containers_changed(app, unit, started)?);
        let output = |name| fs::read(dir.path().join(name));
        let run = HookRun {
            unit: format!("{app}/{unit}"),
            hook: event.name.clone(),
            is_action: event.params.is_some(),
            started,
            duration,
            exit,
            stdout: String::from_utf8_lossy(&output("stdout")?).into(),
            stderr: String::from_utf8_lossy(&output("stderr")?).into(),
            log: context.log,
            tool_calls: context.calls,
            statuses: context.statuses,
            status,
            changes,
            published,
            requests,
            results: context.results,
            failure: context.failure,
        };
        if !run.is_worth_telling() {
            return Ok(run);
        }
        self.observer.with(|observer| {
            if let Some(observe) = observer {
                observe(&run);
            }
        });
        self.history.with(|history| history.push(run.clone()));
        Ok(run)
    }

    async fn spawn(&self, command: &mut Command) -> Result<(Process, Instant)> {
        let first_attempt = Instant::now();
        loop {
            let started = Instant::now();
            match self.control_plane.reaper().spawn(command) {
                // A fork on another thread can briefly hold the unpacked file open for writing.
                Err(error)
                    if error.kind() == ErrorKind::ExecutableFileBusy
                        && first_attempt.elapsed() < Duration::from_secs(5) =>
                {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                outcome => {
                    let program = command.as_std().get_program().display();
                    return Ok((
                        outcome.with_context(|| format!("cannot run {program}"))?,
                        started,
                    ));
                }
            }
        }
    }
}

fn exit(status: ExitStatus) -> Exit {
    match status.signal() {
        Some(signal) if [Signal::KILL.as_raw(), Signal::TERM.as_raw()].contains(&signal) => {
            Exit::Killed
        }
        Some(signal) => Exit::Code(128 + signal),
        None => Exit::Code(status.code().unwrap_or(1)),
    }
}
