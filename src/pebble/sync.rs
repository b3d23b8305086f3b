//! Bringing one container to what is declared.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{
    authorities,
    client::{Client, Result},
    commands::{self, Aim},
    exec::Execution,
    files, health,
    memory::{Version, digest_of, digest_of_content},
    plan, preview,
    services::{self, Failures},
    visit::Visit,
};
use crate::{
    cluster::Ended,
    engine::{ObjectId, Problem, difference},
    redact::traces,
    render::{Command, Container, Layer},
    time::{Backoff, scaled},
};

/// One hook's work on one container: what Pebble has, and what earlier hooks remembered.
pub struct ContainerSync {
    visit: Visit,
    /// Pebble's plan, as last read.
    plan: Layer,
    failures: Failures,
}

impl ContainerSync {
    /// Reads the plan of the container `name`, and what is remembered of it. `None` while its Pebble is not up.
    pub async fn connect(name: &str, socket: PathBuf, charm_dir: &Path) -> Result<Option<Self>> {
        let pebble = Client { socket };
        Ok(pebble.plan_if_up().await?.map(|plan| Self {
            visit: Visit::new(pebble, charm_dir, name),
            plan,
            failures: Failures::new(),
        }))
    }

    /// What was done, such as `restarted web`.
    pub fn deeds(&self) -> &[String] {
        &self.visit.deeds
    }

    /// Whether this pod's container has never been brought to anything.
    pub fn is_new(&self) -> bool {
        self.visit.memory.image.is_none()
    }

    /// Whether the container has yet to get its services since it started.
    pub fn is_empty(&self) -> bool {
        self.is_new() || self.has_lost_its_plan() || self.visit.memory.is_empty
    }

    /// Whether the container has restarted since it got a layer.
    fn has_lost_its_plan(&self) -> bool {
        let memory = &self.visit.memory;
        memory.image.as_ref() == Some(&self.plan)
            && !memory.plan.is_empty()
            && memory.plan != digest_of(&self.plan)
    }

    /// Whether the last [`ContainerSync::converge`] aimed at exactly this.
    pub fn has_had(&self, container: &Container) -> bool {
        self.visit.memory.content == digest_of_content(container)
    }

    /// The files that we may have pushed and not deleted.
    pub fn pushed_paths(&self) -> Vec<String> {
        self.visit.memory.files.keys().cloned().collect()
    }

    /// What each command that has succeeded printed, by its name, as expressions see it.
    pub fn outputs(&self) -> Map<String, Value> {
        let commands = self.visit.memory.commands.iter();
        commands
            .map(|(name, done)| (name.clone(), json!({"output": done.output})))
            .collect()
    }

    /// Takes over the files that an earlier pod left on a volume.
    pub fn inherit(&mut self, paths: Vec<String>) {
        for path in paths {
            let unknown = Version {
                digest: files::UNKNOWN.into(),
                ..Version::default()
            };
            self.visit.memory.files.entry(path).or_insert(unknown);
        }
    }

    /// Brings files, commands, plan, checks and services in line, in that order. It awaits no health.
    /// `announce` is told of whatever may take long.
    pub async fn converge(
        &mut self,
        container: &Container,
        aim: Aim,
        announce: &(dyn Fn(&str) + Sync),
    ) -> Result<()> {
        let has_lost_its_plan = self.has_lost_its_plan();
        self.visit.memory.is_empty = self.is_empty();
        let memory = &mut self.visit.memory;
        memory.image.get_or_insert_with(|| self.plan.clone());
        if has_lost_its_plan {
            memory.plan.clear();
        }
        let content = digest_of_content(container);
        if memory.content != content {
            // The old ones stay, as a killed hook may leave old content.
            memory.traces.extend(traces::of(&container.to_json()));
            memory.content = content;
        }
        commands::take_stock(&mut self.visit, container, has_lost_its_plan).await?;
        let mut services = services::at_rest(&self.visit, &self.plan).await?;
        services::take_stock(&mut self.visit.memory, &self.plan, &services);
        authorities::take_stock(&mut self.visit, &self.plan, container);

        // Services that are about to stop may need their files until then.
        if !container.is_idle() {
            files::remove_dropped(&mut self.visit, container).await?;
        }
        files::push(&mut self.visit, container).await?;
        commands::run(&mut self.visit, container, aim, announce).await?;
        authorities::restart_if_needed(&mut self.visit, container).await?;
        self.send_layer(container).await?;
        self.switch_checks().await?;
        if !self.visit.deeds.is_empty() {
            services = self.visit.pebble.services().await?;
        }
        let unwanted = services::to_stop(&self.plan, &services);
        if !unwanted.is_empty() {
            services::stop(&self.visit.pebble, &unwanted).await?;
            self.visit.did(format!("stopped {}", unwanted.join(", ")));
        }
        files::remove_dropped(&mut self.visit, container).await?;
        let wanted = plan::services_to_run(&self.plan);
        services.retain(|service| wanted.contains(&*service.name));
        self.failures = services::start(&mut self.visit, &self.plan, container, services).await?;
        self.visit.memory.is_empty = false;
        self.visit.remember()
    }

    /// The container's most pressing problem, or `None` if it is healthy. With `patience`, it waits until
    /// that long after the last change for a problem that may pass, and tells `announce` once if it does.
    pub async fn await_health(
        &mut self,
        patience: Option<Duration>,
        announce: &(dyn Fn(&str) + Sync),
    ) -> Result<Option<Problem>> {
        let start = Instant::now();
        let since_change = self.visit.memory.since_change();
        let mut backoff = Backoff::from_millis(50, 500);
        let mut has_waited = false;
        loop {
            let verdict = health::judge(
                &self.visit.pebble,
                &self.plan,
                &mut self.visit.memory,
                &self.failures,
            )
            .await?;
            let (Some(problem), Some(patience)) = (&verdict, patience.map(scaled)) else {
                self.visit.remember()?;
                return Ok(verdict);
            };
            let mut deadline = start + patience.saturating_sub(since_change);
            if let Some(changes_at) = problem.changes_at {
                deadline = deadline.max(changes_at).min(start + patience);
            }
            if problem.needs_a_person() || Instant::now() >= deadline {
                self.visit.remember()?;
                return Ok(verdict);
            }
            if !std::mem::replace(&mut has_waited, true) {
                announce(&problem.message);
            }
            backoff.sleep().await;
        }
    }

    /// What [`ContainerSync::converge`] would change, with confidential values masked.
    pub async fn diff(&self, container: &Container) -> Result<Option<String>> {
        let Visit { pebble, memory, .. } = &self.visit;
        let (before, mut after) =
            preview::before_and_after(pebble, container, &self.plan, memory).await?;
        for name in commands::due(&self.visit, container) {
            after["commands"][name] = "runs".into();
        }
        traces::follow(&Vec::from_iter(memory.traces.iter().cloned()), &before);
        let id = ObjectId::of_container(&container.name);
        Ok(difference::between(&id, Some(before), Some(after)))
    }

    /// Runs one program to its end, or for as long as `limit`. Nothing is remembered of it.
    pub async fn exec(&self, words: &[String], limit: Duration) -> Result<Ended> {
        let line = shlex::try_join(words.iter().map(String::as_str)).map_err(Problem::blocked)?;
        let command = Command {
            command: line,
            ..Command::default()
        };
        let pebble = &self.visit.pebble;
        Execution::request(pebble, &command, limit, true)
            .await?
            .finish(pebble)
            .await
    }

    /// Makes the next [`ContainerSync::converge`] restart every service. Returns their names.
    pub fn call_for_restart(&mut self) -> Result<Vec<String>> {
        for run in self.visit.memory.services.values_mut() {
            run.is_stale = true;
        }
        self.visit.remember()?;
        let running = plan::services_to_run(&self.plan).into_iter();
        Ok(running.map(str::to_owned).collect())
    }

    async fn send_layer(&mut self, container: &Container) -> Result<()> {
        let image = self.visit.memory.image.as_ref().unwrap_or(&self.plan);
        let layer = plan::layer_for(&container.layer, image, &self.plan);
        let is_as_we_left_it = self.visit.memory.plan == digest_of(&self.plan);
        if layer.is_empty() || (is_as_we_left_it && self.visit.memory.sent == digest_of(&layer)) {
            return Ok(());
        }
        if !is_as_we_left_it {
            self.visit.memory.labels += 1;
            // The container may have restarted, and then what runs once has yet to run.
            let plan = &self.plan;
            self.visit
                .memory
                .services
                .retain(|name, _| plan.services.contains_key(name));
        }
        self.visit.remember()?;
        let label = format!("kubecharm-{}", self.visit.memory.labels);
        self.visit.pebble.add_layer(&label, &layer).await?;
        self.plan = self.visit.pebble.plan().await?;
        self.visit.memory.sent = digest_of(&layer);
        self.visit.memory.plan = digest_of(&self.plan);
        self.visit.did("changed the plan".into());
        Ok(())
    }

    /// Starts and stops checks as the plan says. Disabling one does not stop it, and someone may have stopped
    /// one that is enabled.
    async fn switch_checks(&mut self) -> Result<()> {
        if self.plan.checks.is_empty() {
            return Ok(());
        }
        let checks = self.visit.pebble.checks().await?;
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
                self.visit.pebble.switch_checks(action, &names).await?;
                self.visit
                    .did(format!("had the check {} {action}", names.join(", ")));
            }
        }
        Ok(())
    }
}
