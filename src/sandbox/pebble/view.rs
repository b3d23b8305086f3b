//! What an expectation can see of a container, whether its Pebble is simulated or real.

use std::{collections::BTreeMap, time::Instant};

use serde::Deserialize;
use serde_json::Value;

use super::Daemon;

/// A snapshot of one container. Services, checks and the `info` of a file are as Pebble's API gives them.
#[derive(Deserialize)]
pub(in crate::sandbox) struct ContainerView {
    pub plan: Value,
    pub services: Vec<Value>,
    pub checks: Vec<Value>,
    /// The files that were asked for and exist, by path.
    pub files: BTreeMap<String, FileView>,
    /// The services that the last operation started, in alphabetical order.
    #[serde(default)]
    pub started: Vec<String>,
    /// The command lines that it ran, and the signals that it sent, in order. A real Pebble keeps no such record.
    pub ran: Option<Vec<String>>,
    pub signals: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(in crate::sandbox) struct FileView {
    pub text: String,
    pub info: Value,
}

impl Daemon {
    /// A snapshot with the files at `paths`, or `None` if Pebble is down.
    /// `since` is when the last operation began, if it ran a hook.
    pub fn view(&self, paths: &[&str], since: Option<Instant>) -> Option<ContainerView> {
        let mut files = BTreeMap::new();
        for path in paths {
            if let Some(file) = self.files.get(path) {
                let text = String::from_utf8_lossy(&file.content).into();
                files.insert(
                    (*path).to_owned(),
                    FileView {
                        text,
                        info: file.info.clone(),
                    },
                );
            }
        }
        let recent = |events: &[(Instant, String)]| {
            let recent = events
                .iter()
                .filter(|(at, _)| since.is_some_and(|since| *at >= since));
            Some(recent.map(|(_, what)| what.clone()).collect())
        };
        self.is_up.then(|| ContainerView {
            plan: self.plan.clone(),
            services: self.services(),
            checks: self.checks(),
            files,
            ran: recent(&self.ran),
            signals: recent(&self.signals),
            started: since
                .map(|since| self.starts_since(since))
                .unwrap_or_default(),
        })
    }
}
