//! What a scenario says of the things that a container's image would decide.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use rustix::process::Pid;
use serde::Deserialize;
use serde_json::Value;

/// One step `pebble`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(in crate::sandbox) struct PebbleSettings {
    /// Only this container is meant.
    pub container: Option<String>,
    /// A part of the commands that are meant. Without `exits` or `missing`, they run as they should.
    pub command: Option<String>,
    pub exits: Option<Exit>,
    pub missing: bool,
    /// Whether it has no handler for signals.
    pub dies_of_signals: bool,
    /// How long after its start every check still fails.
    #[serde(with = "humantime_serde")]
    pub listens_after: Option<Duration>,
    /// How long it takes to go when a failed check restarts it.
    #[serde(with = "humantime_serde")]
    pub stops_after: Option<Duration>,
    /// A check's name.
    pub check: Option<String>,
    pub fails: Option<bool>,
    /// The folders that Pebble may not write in.
    pub read_only: Option<Vec<String>>,
    /// The image's own layer, from its next start on.
    pub image_layer: Option<Value>,
    /// The text of the image's own files by path, likewise. A path that ends in `/` is a folder.
    pub image_files: Option<BTreeMap<String, String>>,
    pub fault: Option<Fault>,
    /// How many requests pass before the fault.
    pub skip: usize,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::sandbox) struct Exit {
    #[serde(default = "failure")]
    pub code: u8,
    #[serde(default, with = "humantime_serde")]
    pub after: Duration,
    /// What it prints first.
    #[serde(default)]
    pub output: String,
}

impl Exit {
    /// An exit without delay or output.
    pub(super) fn at_once(code: u8) -> Self {
        Self {
            code,
            after: Duration::ZERO,
            output: String::new(),
        }
    }
}

fn failure() -> u8 {
    1
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(in crate::sandbox) enum Fault {
    /// SIGKILL for the hook, in place of an answer.
    KillBefore,
    /// The same, once its request has taken effect.
    KillAfter,
    /// Pebble dies, and stays down until its container is restarted.
    Vanish,
}

/// The steps `pebble` of a whole model. For each matter, the last that applies holds.
#[derive(Default)]
pub(in crate::sandbox) struct Rules {
    /// Whether Pebble is older than 1.23, and so counts no successes of a check.
    pub is_old: bool,
    given: Vec<PebbleSettings>,
    /// The step whose fault has yet to strike.
    armed: Option<PebbleSettings>,
    /// The process group of the hook that is running.
    pub victim: Option<Pid>,
}

impl Rules {
    /// Adds a rule, or arms a fault in place of any earlier one. Fails unless it is about exactly one matter.
    pub fn add(&mut self, settings: PebbleSettings) -> Result<()> {
        let matters = [
            settings.command.is_some(),
            settings.check.is_some(),
            settings.read_only.is_some(),
            settings.image_layer.is_some(),
            settings.image_files.is_some(),
            settings.fault.is_some(),
        ];
        ensure!(
            matters.iter().filter(|given| **given).count() == 1,
            "give one of `command`, `check`, `read-only`, `image-layer`, `image-files` and `fault`"
        );
        ensure!(
            settings.command.is_some()
                || (settings.exits.is_none()
                    && settings.stops_after.or(settings.listens_after).is_none()
                    && !settings.missing
                    && !settings.dies_of_signals),
            "`exits`, `listens-after`, `stops-after`, `dies-of-signals` and `missing` are about a `command`"
        );
        ensure!(
            settings.check.is_some() == settings.fails.is_some(),
            "`check` and `fails` go together"
        );
        if settings.fault.is_some() {
            self.armed = Some(settings);
        } else {
            self.given.push(settings);
        }
        Ok(())
    }

    /// Disarms the fault that has yet to strike. The other rules stay.
    pub fn clear_fault(&mut self) {
        self.armed = None;
    }

    /// Counts a request, and returns the fault if it strikes that.
    pub(super) fn strike(&mut self, container: &str) -> Option<Fault> {
        let armed = self
            .armed
            .as_mut()
            .filter(|armed| armed.is_about(container))?;
        match armed.skip.checked_sub(1) {
            Some(left) => {
                armed.skip = left;
                None
            }
            None => self.armed.take()?.fault,
        }
    }

    /// The last rule that matches a command. Without one, the default, under which it runs as it should.
    pub(super) fn of_command(&self, container: &str, command: &str) -> PebbleSettings {
        let is_meant = |rule: &&PebbleSettings| {
            rule.command
                .as_ref()
                .is_some_and(|part| command.contains(part))
        };
        self.last_first(container)
            .find(is_meant)
            .cloned()
            .unwrap_or_default()
    }

    /// Whether the scenario has told this check to fail or to pass. `None` if it has said neither.
    pub(super) fn fails(&self, container: &str, check: &str) -> Option<bool> {
        let mut rules = self.last_first(container);
        rules
            .find(|rule| rule.check.as_deref() == Some(check))?
            .fails
    }

    /// The folders in which the container's Pebble may not write.
    pub(super) fn read_only(&self, container: &str) -> Vec<String> {
        let mut rules = self.last_first(container);
        rules
            .find_map(|rule| rule.read_only.clone())
            .unwrap_or_default()
    }

    /// The layer that the container's image comes with, if the scenario has given one.
    pub(super) fn image_layer(&self, container: &str) -> Option<Value> {
        self.last_first(container)
            .find_map(|rule| rule.image_layer.clone())
    }

    /// The files that the container's image comes with, as far as the scenario tells.
    pub(super) fn image_files(&self, container: &str) -> BTreeMap<String, String> {
        self.last_first(container)
            .find_map(|rule| rule.image_files.clone())
            .unwrap_or_default()
    }

    fn last_first(&self, container: &str) -> impl Iterator<Item = &PebbleSettings> {
        self.given
            .iter()
            .rev()
            .filter(move |rule| rule.is_about(container))
    }
}

impl PebbleSettings {
    /// Whether the rule applies to this container, as one that names none does to all.
    pub fn is_about(&self, container: &str) -> bool {
        self.container.as_ref().is_none_or(|name| name == container)
    }
}
