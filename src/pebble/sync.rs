//! Bringing one container to what is declared.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    client::{Client, Result, Service},
    files, health,
    memory::{Memory, Run, digest_of, digest_of_content},
    plan, preview,
    services::{self, Failures},
};
use crate::{
    engine::{ObjectId, Problem, difference},
    redact::traces,
    render::{Container, Layer},
    state_file::StateFile,
    time::{Backoff, scaled},
};

/// One hook's work on one container: what is declared, what Pebble has, and what earlier hooks remembered.
pub struct ContainerSync<'a> {
    container: &'a Container,
    pebble: Client,
    /// Pebble's plan, as last read.
    plan: Layer,
    state_file: StateFile,
    memory: Memory,
    failures: Failures,
    /// What was done, such as `restarted web`.
    pub deeds: Vec<String>,
}

impl<'a> ContainerSync<'a> {
    /// Reads the container's plan and what is remembered of it. `None` while its Pebble is not up.
    pub async fn connect(
        container: &'a Container,
        socket: PathBuf,
        charm_dir: &Path,
    ) -> Result<Option<Self>> {
        let pebble = Client { socket };
        let Some(plan) = pebble.plan_if_up().await? else {
            return Ok(None);
        };
        let (state_file, memory) =
            StateFile::open(charm_dir, &format!("container-{}", container.name));
        Ok(Some(Self {
            container,
            pebble,
            plan,
            state_file,
            memory,
            failures: Failures::new(),
            deeds: Vec::new(),
        }))
    }

    /// Whether this pod's container has never been brought to anything.
    pub fn is_new(&self) -> bool {
        self.memory.image.is_none()
    }

    /// Whether the last [`ContainerSync::converge`] aimed at exactly the present layer and files.
    pub fn has_had_this_content(&self) -> bool {
        self.memory.content == digest_of_content(self.container)
    }

    /// The files that we may have pushed and not deleted.
    pub fn pushed_paths(&self) -> Vec<String> {
        self.memory.files.keys().cloned().collect()
    }

    /// Takes over the files that an earlier pod left on a volume.
    pub fn inherit(&mut self, paths: Vec<String>) {
        for path in paths {
            self.memory.files.entry(path).or_insert(false);
        }
    }

    /// Brings files, plan, checks and services in line, and lists each change in `deeds`. It awaits no health.
    pub async fn converge(&mut self) -> Result<()> {
        self.memory.image.get_or_insert_with(|| self.plan.clone());
        let content = digest_of_content(self.container);
        if self.memory.content != content {
            // The old ones stay, as a killed hook may leave old content.
            self.memory
                .traces
                .extend(traces::of(&self.container.to_json()));
            self.memory.content = content;
        }
        let services = self.pebble.services().await?;
        services::take_stock(&mut self.memory, &self.plan, &services);

        self.push_files().await?;
        self.send_layer().await?;
        self.switch_checks().await?;
        let unwanted = services::to_stop(&self.plan, &services);
        if !unwanted.is_empty() {
            services::stop(&self.pebble, &unwanted).await?;
            self.did(format!("stopped {}", unwanted.join(", ")));
        }
        self.remove_files().await?;
        self.start_services(&services).await?;
        self.remember()
    }

    /// The container's most pressing problem, or `None` if it is healthy. With `patience`, it waits until
    /// that long after the last change for a problem that may pass, and calls `on_wait` once if it does.
    pub async fn await_health(
        &mut self,
        patience: Option<Duration>,
        on_wait: impl Fn(&Problem),
    ) -> Result<Option<Problem>> {
        let start = Instant::now();
        let since_change = self
            .memory
            .changed
            .map(|at| Timestamp::now().duration_since(at));
        let since_change = since_change.map_or(Duration::MAX, |age| age.unsigned_abs());
        let mut backoff = Backoff::from_millis(50, 500);
        let mut has_waited = false;
        loop {
            let verdict =
                health::judge(&self.pebble, &self.plan, &mut self.memory, &self.failures).await?;
            let (Some(problem), Some(patience)) = (&verdict, patience.map(scaled)) else {
                self.remember()?;
                return Ok(verdict);
            };
            let mut deadline = start + patience.saturating_sub(since_change);
            if let Some(changes_at) = problem.changes_at {
                deadline = deadline.max(changes_at).min(start + patience);
            }
            if problem.needs_a_person() || Instant::now() >= deadline {
                self.remember()?;
                return Ok(verdict);
            }
            if !std::mem::replace(&mut has_waited, true) {
                on_wait(problem);
            }
            backoff.sleep().await;
        }
    }

    /// What [`ContainerSync::converge`] would change, with confidential values masked.
    pub async fn diff(&self) -> Result<Option<String>> {
        let (before, after) =
            preview::before_and_after(&self.pebble, self.container, &self.plan, &self.memory)
                .await?;
        traces::follow(&Vec::from_iter(self.memory.traces.iter().cloned()), &before);
        let id = ObjectId::of_container(&self.container.name);
        Ok(difference::between(&id, Some(before), Some(after)))
    }

    /// Makes the next [`ContainerSync::converge`] restart every service. Returns their names.
    pub fn call_for_restart(&mut self) -> Result<Vec<String>> {
        self.mark_stale();
        self.remember()?;
        let running = plan::services_to_run(&self.plan).into_iter();
        Ok(running.map(str::to_owned).collect())
    }

    async fn push_files(&mut self) -> Result<()> {
        let container = self.container;
        let outdated = files::outdated(&self.pebble, container).await?;
        for (path, file) in &container.files {
            if !outdated.contains(&path.as_str()) {
                self.memory.files.insert(path.clone(), file.restarts);
            }
        }
        for path in outdated {
            let file = &container.files[path];
            let before = self.memory.clone();
            self.memory.files.insert(path.to_owned(), file.restarts);
            if file.restarts {
                self.mark_stale();
            }
            self.remember()?;
            if let Err(problem) = self.pebble.push(path, file).await {
                // A write that Pebble refused has changed nothing, and the file is not ours to delete.
                if problem.needs_a_person() {
                    self.memory = before;
                    self.remember()?;
                }
                return Err(problem);
            }
            self.did(format!("wrote {path}"));
        }
        Ok(())
    }

    async fn remove_files(&mut self) -> Result<()> {
        let mut dropped = self.memory.files.clone();
        dropped.retain(|path, _| !self.container.files.contains_key(path));
        for (path, restarts) in dropped {
            if self.pebble.file_info(&path).await?.is_some() {
                if restarts {
                    self.mark_stale();
                }
                self.remember()?;
                self.pebble.remove(&path).await?;
                self.did(format!("deleted {path}"));
            }
            self.memory.files.remove(&path);
        }
        Ok(())
    }

    async fn send_layer(&mut self) -> Result<()> {
        let image = self.memory.image.as_ref().unwrap_or(&self.plan);
        let layer = plan::layer_for(&self.container.layer, image, &self.plan);
        let is_as_we_left_it = self.memory.plan == digest_of(&self.plan);
        if layer.is_empty() || (is_as_we_left_it && self.memory.sent == digest_of(&layer)) {
            return Ok(());
        }
        if !is_as_we_left_it {
            self.memory.labels += 1;
            // The container may have restarted, and then what runs once has yet to run.
            let plan = &self.plan;
            self.memory
                .services
                .retain(|name, _| plan.services.contains_key(name));
        }
        self.remember()?;
        let label = format!("kubecharm-{}", self.memory.labels);
        self.pebble.add_layer(&label, &layer).await?;
        self.plan = self.pebble.plan().await?;
        self.memory.sent = digest_of(&layer);
        self.memory.plan = digest_of(&self.plan);
        self.did("changed the plan".into());
        Ok(())
    }

    /// Starts and stops checks as the plan says. Disabling one does not stop it, and someone may have stopped
    /// one that is enabled.
    async fn switch_checks(&mut self) -> Result<()> {
        if self.plan.checks.is_empty() {
            return Ok(());
        }
        let checks = self.pebble.checks().await?;
        for (action, is_wanted) in [("stop", false), ("start", true)] {
            let mut names = Vec::new();
            for check in &checks {
                let is_running = check.status != "inactive";
                if plan::is_check_enabled(&self.plan, &check.name) == is_wanted
                    && is_running != is_wanted
                {
                    names.push(check.name.as_str());
                }
            }
            if !names.is_empty() {
                self.pebble.switch_checks(action, &names).await?;
                self.did(format!("had the check {} {action}", names.join(", ")));
            }
        }
        Ok(())
    }

    /// Starts or restarts the services that are due. `before` is how they stood when this run began.
    async fn start_services(&mut self, before: &[Service]) -> Result<()> {
        let plan = self.plan.clone();
        let due = services::with_dependents(&plan, services::to_start(&self.memory, &plan, before));
        if due.is_empty() {
            return Ok(());
        }
        let mut is_any_started = false;
        for service in before.iter().filter(|each| due.contains(&&*each.name)) {
            is_any_started |= service.is_started();
            if let Some(run) = self.memory.services.get_mut(&service.name) {
                // One in a crash loop also changes by itself, and is then no newer than it was.
                run.is_restarting = service.is_active();
                run.since = service.current_since;
            }
        }
        self.did(format!(
            "{} {}",
            if is_any_started {
                "restarted"
            } else {
                "started"
            },
            due.join(", ")
        ));
        self.remember()?;
        let change = self
            .pebble
            .begin(if is_any_started { "restart" } else { "start" }, &due)
            .await?;

        // From here on Pebble sees it through, whatever becomes of us.
        for name in &due {
            let run = Run {
                definition: digest_of(&plan.services.get(*name)),
                ..Run::default()
            };
            self.memory.services.insert((*name).to_owned(), run);
        }
        self.remember()?;
        let change = self.pebble.wait_for(&change).await?;
        self.failures = services::failures_in(&change, &plan);
        for name in services::held_in(&change) {
            self.memory.services.remove(name);
        }
        self.note_start(&due).await
    }

    /// Records the start and the checks' counts, as only what checks find from now on speaks of these services.
    async fn note_start(&mut self, started: &[&str]) -> Result<()> {
        for service in self.pebble.services().await? {
            if self.failures.contains_key(&service.name) {
                if !service.is_started() {
                    self.memory.services.remove(&service.name);
                }
            } else if started.contains(&&*service.name)
                && let Some(run) = self.memory.services.get_mut(&service.name)
            {
                run.since = service.current_since;
            }
        }
        self.memory.changed = Some(Timestamp::now());
        if !self.plan.checks.is_empty() {
            for check in self.pebble.checks().await? {
                self.memory
                    .counts
                    .insert(check.name, (check.successes, check.failures));
            }
        }
        Ok(())
    }

    fn mark_stale(&mut self) {
        for run in self.memory.services.values_mut() {
            run.is_stale = true;
        }
    }

    fn did(&mut self, deed: String) {
        self.memory.changed = Some(Timestamp::now());
        self.deeds.push(deed);
    }

    fn remember(&mut self) -> Result<()> {
        self.state_file
            .save(&self.memory)
            .map_err(Problem::in_charm)
    }
}
