//! A packed charm, read as Juju reads it.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufReader},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use tempfile::NamedTempFile;
use zip::{ZipArchive, result::ZipError};

use super::secret::Secret;
use crate::{sandbox::pebble::Image, yaml};

pub(in crate::sandbox) struct Archive {
    path: PathBuf,
    metadata: Value,
    /// Such as `ubuntu@24.04`. There is at least one.
    pub bases: Vec<String>,
    options: Map<String, Value>,
    pub actions: Value,
}

impl Archive {
    /// Reads a `.charm`'s metadata, config and actions. Fails if it lacks `dispatch`, a name or a base.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path).with_context(|| format!("cannot read the charm {}", path.display()))
    }

    fn read(path: &Path) -> Result<Self> {
        let mut zip = ZipArchive::new(BufReader::new(File::open(path)?))?;
        ensure!(zip.by_name("dispatch").is_ok(), "it has no dispatch");
        let mut read = |name: &'static str| match zip.by_name(name) {
            Ok(file) => yaml::from_str::<Value>(&io::read_to_string(file)?).context(name),
            Err(ZipError::FileNotFound) => Ok(Value::Null),
            Err(error) => Err(error.into()),
        };
        let metadata = read("metadata.yaml")?;
        let config = read("config.yaml")?;
        ensure!(metadata["name"].is_string(), "metadata.yaml has no name");
        let bases = bases_in(&read("manifest.yaml")?);
        ensure!(!bases.is_empty(), "manifest.yaml has no bases");
        ensure!(
            config.is_null() || config.get("options").is_some(),
            "config.yaml has no options"
        );
        let options = config["options"].as_object().cloned().unwrap_or_default();
        Ok(Self {
            path: path.into(),
            metadata,
            bases,
            options,
            actions: read("actions.yaml")?,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The charm's name in `metadata.yaml`.
    pub fn name(&self) -> &str {
        self.metadata["name"].as_str().unwrap_or_default()
    }

    /// A map of the metadata, such as `storage`.
    pub fn section(&self, name: &str) -> Map<String, Value> {
        self.metadata[name].as_object().cloned().unwrap_or_default()
    }

    /// The workload containers that the metadata declares, each with its user and its mount points.
    pub fn containers(&self) -> Vec<Image> {
        let mut images = Vec::new();
        for (name, container) in self.section("containers") {
            let mounts = container["mounts"].as_array().into_iter().flatten();
            images.push(Image {
                name,
                uid: container["uid"].as_u64().unwrap_or(0),
                mounts: mounts
                    .map(|mount| crate::text::of_value(&mount["location"]))
                    .collect(),
            });
        }
        images
    }

    /// The content of `dispatch`. For a symbolic link it is that of the target, or empty if unreadable.
    pub fn dispatch(&self) -> Result<Vec<u8>> {
        let mut zip = ZipArchive::new(BufReader::new(File::open(&self.path)?))?;
        let mut entry = zip.by_name("dispatch")?;
        if entry.is_symlink() {
            return Ok(fs::read(io::read_to_string(entry)?).unwrap_or_default());
        }
        let mut content = Vec::new();
        io::copy(&mut entry, &mut content)?;
        Ok(content)
    }

    /// Replaces `dir` with the archive's files. Each different `dispatch` is written once, into `shared`,
    /// and hard-linked, as it is most of an archive's size.
    pub fn unpack(&self, dir: &Path, shared: &Path) -> Result<()> {
        if dir.exists() {
            fs::remove_dir_all(dir)?;
        }
        let mut zip = ZipArchive::new(BufReader::new(File::open(&self.path)?))?;
        for index in 0..zip.len() {
            let mut entry = zip.by_index(index)?;
            let name = entry
                .enclosed_name()
                .context("a name in the archive leads outside it")?;
            let path = dir.join(&name);
            if entry.is_dir() {
                fs::create_dir_all(path)?;
                continue;
            }
            fs::create_dir_all(path.parent().unwrap_or(dir))?;
            let mode = entry.unix_mode().unwrap_or(0o644);
            if entry.is_symlink() {
                symlink(io::read_to_string(entry)?, path)?;
            } else if name == Path::new("dispatch") {
                let copy = shared.join(format!(
                    "dispatch-{:x}-{}-{mode:o}",
                    entry.crc32(),
                    entry.size()
                ));
                if !copy.exists() {
                    write_file(&mut entry, mode, &copy)?;
                }
                fs::hard_link(copy, path)?;
            } else {
                write_file(&mut entry, mode, &path)?;
            }
        }
        Ok(())
    }

    /// An endpoint's role and interface.
    pub fn endpoint(&self, name: &str) -> Option<(&'static str, &Value)> {
        ["provides", "requires", "peers"]
            .into_iter()
            .find_map(|role| {
                let endpoint = self.metadata[role].get(name)?;
                Some((role, endpoint.get("interface").unwrap_or(endpoint)))
            })
    }

    /// The names of all endpoints.
    pub fn endpoints(&self) -> impl Iterator<Item = &String> {
        let roles = ["provides", "requires", "peers"].map(|role| self.metadata[role].as_object());
        roles.into_iter().flatten().flat_map(Map::keys)
    }

    /// The endpoint's `limit` on its number of relations. `None` if it has none, or does not exist.
    pub fn relation_limit(&self, endpoint: &str) -> Option<u64> {
        self.metadata[self.endpoint(endpoint)?.0][endpoint]["limit"].as_u64()
    }

    /// The names of the peer endpoints.
    pub fn peers(&self) -> impl Iterator<Item = &String> {
        self.metadata["peers"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
    }

    /// Every option's value, which is null if it has neither a setting nor a default.
    pub fn effective_config(&self, set: &Map<String, Value>) -> Map<String, Value> {
        let value = |(name, option): (&String, &Value)| {
            (
                name.clone(),
                set.get(name).unwrap_or(&option["default"]).clone(),
            )
        };
        self.options.iter().map(value).collect()
    }

    /// `set` with `changes` checked and made; null resets an option. Settings that do not suit
    /// this charm, left by an earlier one, are dropped.
    pub(super) fn configure(
        &self,
        set: &Map<String, Value>,
        changes: &Map<String, Value>,
        secrets: &[Secret],
    ) -> Result<Map<String, Value>> {
        let kept = |(name, value): (&String, _)| {
            Some((name.clone(), self.typed(name, value, secrets).ok()?))
        };
        let mut config: Map<_, _> = set.iter().filter_map(kept).collect();
        for (name, value) in changes {
            match self.typed(name, value, secrets)? {
                Value::Null => config.remove(name),
                value => config.insert(name.clone(), value),
            };
        }
        Ok(config)
    }

    /// The options and actions that it has and `next` lacks, and the options whose default `next` changes.
    pub fn dropped_by(&self, next: &Self) -> Vec<String> {
        let mut dropped = Vec::new();
        for (name, option) in &self.options {
            match next.options.get(name) {
                None => dropped.push(format!("the option `{name}`")),
                Some(other) if other["default"] != option["default"] => {
                    dropped.push(format!("its default of `{name}`"))
                }
                Some(_) => {}
            }
        }
        let actions = self.actions.as_object().into_iter().flat_map(Map::keys);
        dropped.extend(
            actions
                .filter(|name| next.actions.get(name).is_none())
                .map(|name| format!("the action `{name}`")),
        );
        dropped
    }

    /// Fails for an unknown option, or a value of the wrong type.
    pub fn check_config(&self, changes: &Map<String, Value>) -> Result<()> {
        self.configure(&Map::new(), changes, &[]).map(drop)
    }

    fn typed(&self, name: &str, value: &Value, secrets: &[Secret]) -> Result<Value> {
        let option = self
            .options
            .get(name)
            .with_context(|| format!("unknown option {name:?}"))?;
        Ok(match (option["type"].as_str().unwrap_or("string"), value) {
            (_, Value::Null) | ("string", Value::String(_)) | ("boolean", Value::Bool(_)) => {
                value.clone()
            }
            ("int", Value::Number(number)) if number.is_i64() => value.clone(),
            ("float", Value::Number(number)) => number.as_f64().into(),
            ("secret", Value::String(uri)) if uri.starts_with("secret:") => {
                // A scenario cannot know the URI, so it gives the secret's name.
                let named = secrets
                    .iter()
                    .find(|s| uri.strip_prefix("secret:") == Some(&s.name));
                named.map_or(uri, |secret| &secret.uri).as_str().into()
            }
            (kind, _) => bail!("option {name:?} expected {kind}, got {value}"),
        })
    }
}

fn bases_in(manifest: &Value) -> Vec<String> {
    let mut bases = Vec::new();
    for base in manifest["bases"].as_array().into_iter().flatten() {
        let channel = crate::text::of_value(&base["channel"]);
        let track = channel.split('/').next().unwrap_or_default();
        bases.push(format!(
            "{}@{track}",
            base["name"].as_str().unwrap_or_default()
        ));
    }
    bases
}

/// The file appears whole or not at all. If another model was quicker, its copy stays.
fn write_file(content: &mut impl io::Read, mode: u32, path: &Path) -> Result<()> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::copy(content, &mut draft)?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    match draft.into_temp_path().persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.into()),
        _ => Ok(()),
    }
}
