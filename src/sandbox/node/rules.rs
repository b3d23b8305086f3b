//! What a scenario tells the simulated node.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub enum PodBehaviour {
    /// Runs and is ready; a Job's pod succeeds.
    Ready,
    /// Runs, but never turns ready or finishes.
    NeverReady,
    Unschedulable,
    ContainerCreating,
    ErrImagePull,
    ImagePullBackOff,
    InvalidImageName,
    /// It has been so for long.
    CreateContainerConfigError,
    /// It has been restarted three times already, and goes on crashing.
    CrashLoopBackOff,
    /// As `CrashLoopBackOff`.
    #[serde(rename = "OOMKilled")]
    OomKilled,
}

/// The step `node`. What it leaves out stays as earlier steps have set it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(in crate::sandbox) struct NodeSettings {
    /// A part of the image names that it is about.
    pub image: String,
    pub pods: Option<PodBehaviour>,
    pub crash: Option<Crash>,
    /// How long a deleted pod runs on, within its grace period.
    #[serde(with = "humantime_serde")]
    pub stop_after: Option<Duration>,
    /// Whether a pod waits for the Secrets and ConfigMaps that it names.
    pub strict_references: Option<bool>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::sandbox) struct Crash {
    pub code: i32,
    /// How long each run lasts.
    #[serde(with = "humantime_serde")]
    pub after: Duration,
    /// After so many crashes it works. By default it never does.
    pub times: Option<u32>,
    /// Its termination message.
    pub message: Option<String>,
}

impl Default for Crash {
    fn default() -> Self {
        Self {
            code: 1,
            after: Duration::ZERO,
            times: None,
            message: None,
        }
    }
}

#[derive(Clone)]
pub(super) struct Rule {
    pub settings: NodeSettings,
    pub since: Timestamp,
}

/// The rules of one namespace. For each setting, the last rule that matches and has it holds.
#[derive(Clone)]
pub(super) struct Rules {
    pub rules: Vec<Rule>,
    /// Multiplies the kubelet's back-off and a crash's run, as it does the hooks' deadlines.
    pub scale: f64,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            scale: 1.0,
        }
    }
}

impl Rules {
    /// The rule that says how a container of this image behaves.
    pub fn conduct(&self, image: &str) -> Option<&Rule> {
        self.rules.iter().rfind(|Rule { settings, .. }| {
            image.contains(&settings.image) && (settings.pods.is_some() || settings.crash.is_some())
        })
    }

    /// A setting for a whole pod that has these images.
    pub fn setting<T>(&self, images: &[&str], of: fn(&NodeSettings) -> Option<T>) -> Option<T> {
        let all = self.rules.iter().rev().map(|rule| &rule.settings);
        all.filter(|settings| images.iter().any(|image| image.contains(&settings.image)))
            .find_map(of)
    }
}
