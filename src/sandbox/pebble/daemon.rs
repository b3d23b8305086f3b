//! All that one Pebble knows.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    PebbleSettings, Rules,
    files::Files,
    plan::Layers,
    state::{Check, Execution, Process},
};
use crate::sandbox::shared::Shared;

/// What the charm's metadata says of a container.
#[derive(Clone, Default)]
pub(in crate::sandbox) struct Image {
    pub name: String,
    pub uid: u64,
    pub mounts: Vec<String>,
}

pub(in crate::sandbox) struct Daemon {
    pub image: Image,
    pub is_up: bool,
    /// Whether a service has had it shut down, so that its container is to restart.
    pub has_shut_down: bool,
    pub plan: Value,
    pub files: Files,
    /// When it last got a request that could change anything.
    pub last_write: Option<Instant>,
    /// Each service that a request started, and when.
    pub(super) starts: Vec<(Instant, String)>,
    /// Each program that an `exec` has started, and each signal that was sent, and when.
    pub(super) ran: Vec<(Instant, String)>,
    pub(super) signals: Vec<(Instant, String)>,
    pub(super) executions: IndexMap<String, Execution>,
    /// The checks that have gone down (`false`) or come back (`true`), until Juju has heard.
    pub notices: Vec<(String, bool)>,
    pub(super) boot_id: u64,
    pub(super) rules: Shared<Rules>,
    pub(super) processes: IndexMap<String, Process>,
    pub(super) checks: IndexMap<String, Check>,
    /// Pebble's changes, each with the time from which it is ready. A change's id is its place, from 1.
    pub(super) changes: Vec<(Timestamp, Value)>,
    layers: Layers,
    scale: f64,
}

impl Daemon {
    /// Makes a daemon that is not up yet. `scale` multiplies all its times.
    pub fn new(image: Image, rules: Shared<Rules>, scale: f64) -> Self {
        Self {
            image,
            is_up: false,
            has_shut_down: false,
            plan: json!({}),
            files: Files::default(),
            last_write: None,
            starts: Vec::new(),
            ran: Vec::new(),
            signals: Vec::new(),
            executions: IndexMap::new(),
            notices: Vec::new(),
            boot_id: 0,
            rules,
            processes: IndexMap::new(),
            checks: IndexMap::new(),
            changes: Vec::new(),
            layers: Layers::default(),
            scale,
        }
    }

    /// Comes up as after a container's restart: with only the files on its mounts, and the image's layer.
    pub(super) fn boot(&mut self) -> Result<()> {
        let mut files = std::mem::take(&mut self.files);
        files.keep_only(&self.image.mounts);
        *self = Self {
            is_up: true,
            files,
            boot_id: fastrand::u64(..),
            ..Self::new(self.image.clone(), self.rules.clone(), self.scale)
        };
        for (path, text) in self.rules.with(|rules| rules.image_files(&self.image.name)) {
            let options = json!({"path": path, "make-dirs": true});
            match path.strip_suffix('/') {
                Some(folder) => self.files.make_folder(folder),
                None => self
                    .files
                    .write(&options, text.into(), self.image.uid, &[])
                    .map_err(|failure| anyhow!(failure.message))?,
            }
        }
        if let Some(layer) = self.rules.with(|rules| rules.image_layer(&self.image.name)) {
            self.add_layer("image", false, &layer.to_string())
                .context("the image's layer")?;
        }
        Ok(())
    }

    /// Adds a layer to the plan, as `pebble add` does. That starts its checks, but not its services.
    pub(super) fn add_layer(&mut self, label: &str, may_combine: bool, text: &str) -> Result<()> {
        self.plan = self.layers.add(label, may_combine, text)?;
        self.follow_plan_with_checks();
        Ok(())
    }

    /// Works out what has happened since anyone last looked.
    pub fn catch_up(&mut self) {
        let now = Timestamp::now();
        while let Some(due) = self.next_check_at().filter(|due| *due <= now) {
            self.run_services_until(due);
            self.run_checks_due_at(due);
        }
        self.run_services_until(now);
    }

    /// Makes a new rule hold for what is running already.
    pub fn obey(&mut self, rule: &PebbleSettings) {
        if rule.command.is_some() {
            self.review_fates();
        }
        if let Some(check) = &rule.check {
            self.hasten_check(check);
        }
    }

    /// The services that requests have started from `start` on, once for each start, in alphabetical order.
    pub fn starts_since(&self, start: Instant) -> Vec<String> {
        let starts = self.starts.iter().filter(|(at, _)| *at >= start);
        let mut names: Vec<_> = starts.map(|(_, name)| name.clone()).collect();
        names.sort();
        names
    }

    /// Multiplies a duration by the scenario's `timeout-scale`.
    pub(super) fn scaled(&self, duration: Duration) -> Duration {
        duration.mul_f64(self.scale)
    }

    /// Records a Pebble change that is ready from `ready_at` on, and returns its id.
    pub(super) fn add_change(&mut self, ready_at: Timestamp, mut change: Value) -> String {
        let id = (self.changes.len() + 1).to_string();
        change["id"] = id.as_str().into();
        self.changes.push((ready_at, change));
        id
    }
}
