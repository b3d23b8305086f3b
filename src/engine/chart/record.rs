//! What is stored of a release. These types are its stored form, so their fields keep their names.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{Read, Write},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields::name_of;
use crate::{
    engine::{
        inventory::vault::{self, Vault},
        model::{Application, ObjectId, Problem, Result},
    },
    helm, json, redact,
    render::RenderedFile,
    text::MAX_BYTES,
};

const FORMAT: &str = "1";
const KEY: &str = "release.json.gz";
/// A Secret holds 1 MiB.
const MOST_BYTES: usize = 1_040_000;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Record {
    pub naming: Naming,
    /// A digest of the chart and the values. It is empty if nothing is installed.
    pub inputs: String,
    pub capabilities: Capabilities,
    pub is_upgrade: bool,
    /// Whether its objects have been applied, and its hooks have run.
    pub is_finished: bool,
    /// Whether a teardown has begun.
    pub is_removing: bool,
    /// Whether a release that Helm installed was taken over.
    pub has_predecessor: bool,
    /// The values of that release.
    pub inherited: Option<Value>,
    /// Whether Helm has yet to be made to forget that release.
    pub is_known_to_helm: bool,
    pub files: helm::Output,
    pub made: Made,
    /// In the order in which they run, and as the overrides with the fingerprint `overrides` make them.
    pub hooks: Vec<Value>,
    pub overrides: String,
    /// It counts releases and retries, so that a hook's Job tells which it belongs to.
    pub attempt: u64,
    /// The events that are over, and as `EVENT KIND/NAME` the hooks that have succeeded.
    pub done: BTreeSet<String>,
    /// Why a hook failed.
    pub failure: Option<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Naming {
    pub release: String,
    /// Whether the value `nameOverride` is the release's name.
    pub overrides_name: bool,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Capabilities {
    /// That of Kubernetes.
    pub version: String,
    /// For each API group, a digest of its versions and kinds.
    pub groups: BTreeMap<String, String>,
}

/// What the chart has made at random in any release, and what its Secrets have held.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Made {
    /// Each field that held such a value, in base64, by its place.
    pub fields: BTreeMap<String, String>,
    /// The values that messages must hide.
    pub secrets: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub enum Phase {
    Before,
    After,
}

/// The release that is to be in force, which may not be stored yet.
pub struct ChartRelease {
    pub record: Record,
    stored: Record,
    pub(super) vault: Vault,
}

impl ChartRelease {
    /// Reads the record, and learns its secrets. Fails if it is damaged, or of a newer format.
    pub async fn load(app: &Application) -> Result<Self> {
        let vault = Vault::load(app, vault::RELEASE).await?;
        let mut record = Record::default();
        if vault.exists() {
            if vault.text("format")?.is_some_and(|format| format != FORMAT) {
                return Err(Problem::blocked(format!(
                    "a newer kubecharm wrote {}; use that one",
                    vault.id
                )));
            }
            record =
                decode(&vault.bytes(KEY).unwrap_or_default()).ok_or_else(|| vault.damaged(KEY))?;
        }
        record.learn_secrets();
        Ok(Self {
            stored: record.clone(),
            record,
            vault,
        })
    }

    /// Whether the record is as it was last read or written.
    pub fn is_stored(&self) -> bool {
        self.record == self.stored
    }

    /// Writes the record if it changed. It fails if someone else has written it since it was read.
    pub async fn save(&mut self) -> Result<()> {
        if self.is_stored() {
            return Ok(());
        }
        let bytes = encode(&self.record).map_err(Problem::blocked)?;
        if bytes.len() > MOST_BYTES {
            return Err(Problem::blocked(
                "the chart's objects pass the limit of 1 MB when compressed",
            ));
        }
        self.vault.set_text("format", FORMAT);
        self.vault.set_bytes(KEY, &bytes);
        self.vault.save().await?;
        self.stored = self.record.clone();
        Ok(())
    }
}

impl Record {
    pub fn is_installed(&self) -> bool {
        !self.inputs.is_empty() && !self.is_removing
    }

    pub fn rendered_files(&self) -> impl Iterator<Item = RenderedFile> {
        self.files
            .iter()
            .map(|(path, text)| RenderedFile::of_chart(path, text))
    }

    /// Helm's name for that phase of this release.
    pub fn event(&self, phase: Phase) -> &'static str {
        match (phase, self.is_upgrade) {
            (Phase::Before, false) => "pre-install",
            (Phase::Before, true) => "pre-upgrade",
            (Phase::After, false) => "post-install",
            (Phase::After, true) => "post-upgrade",
        }
    }

    /// The hooks for `event`, unless that is over.
    pub fn pending_hooks(&self, event: &str) -> Vec<Value> {
        let is_pending = |hook: &&Value| {
            !self.done.contains(event) && helm::hook_events(hook).iter().any(|its| its == event)
        };
        self.hooks.iter().filter(is_pending).cloned().collect()
    }

    /// Says which hooks are still to run around the apply.
    pub fn describe_hooks(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for event in [Phase::Before, Phase::After].map(|phase| self.event(phase)) {
            let names: Vec<_> = self.pending_hooks(event).iter().map(name_of).collect();
            if !self.is_finished && !names.is_empty() {
                notes.push(format!(
                    "the chart's {event} hooks would run: {}",
                    names.join(", ")
                ));
            }
        }
        notes
    }

    /// Takes the chart's hooks out of what is to be pruned. One that was applied as a template may be in use.
    pub fn spare_hooks(&self, retired: &mut Vec<ObjectId>) {
        let is_hook = |id: &ObjectId| {
            self.hooks
                .iter()
                .any(|hook| hook["kind"] == *id.kind && hook["metadata"]["name"] == *id.name)
        };
        retired.retain(|id| !is_hook(id));
    }

    pub(super) fn learn_secrets(&self) {
        self.made
            .secrets
            .iter()
            .for_each(|secret| redact::learn_written(secret));
        self.inherited.iter().for_each(redact::learn_by_name);
        self.hooks.iter().for_each(redact::learn_secret);
    }
}

fn encode(record: &Record) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(json!(record).to_string().as_bytes())?;
    encoder.finish()
}

/// Reads gzipped JSON, which is also how Helm stores a release.
pub(super) fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let mut text = Vec::new();
    GzDecoder::new(bytes)
        .take(4 * MAX_BYTES as u64)
        .read_to_end(&mut text)
        .ok()?;
    json::decode(&text).ok()
}
