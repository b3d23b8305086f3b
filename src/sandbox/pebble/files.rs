//! A container's files, which exist only in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};

#[derive(Default)]
pub(in crate::sandbox) struct Files {
    files: BTreeMap<String, File>,
    /// The folders that exist, besides those that every image has.
    folders: BTreeSet<String>,
}

pub(in crate::sandbox) struct File {
    pub content: Bytes,
    /// Its owner, permissions and so on, as Pebble lists them.
    pub info: Value,
}

/// What went wrong for one path.
pub(super) struct Failure {
    pub kind: &'static str,
    pub message: String,
}

impl Files {
    /// The file at exactly this path. `None` if there is none, or it is a folder.
    pub fn get(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }

    /// Every file, by its path.
    pub fn all(&self) -> &BTreeMap<String, File> {
        &self.files
    }

    /// Drops everything outside `mounts`, as a container's restart does, and makes those folders exist.
    pub(super) fn keep_only(&mut self, mounts: &[String]) {
        self.files.retain(|path, _| is_under_any(path, mounts));
        self.folders.retain(|path| is_under_any(path, mounts));
        self.folders.extend(mounts.iter().cloned());
    }

    /// The file at this path, or Pebble's `not-found` failure.
    pub(super) fn read(&self, path: &str) -> Result<&File, Failure> {
        self.get(path).ok_or_else(|| missing("stat", path))
    }

    /// Describes the files directly in a folder, without its subfolders, or the one file at `path`.
    pub(super) fn list(&self, path: &str) -> Result<Vec<Value>, Failure> {
        if !self.is_folder(path) {
            return Ok(vec![self.read(path)?.info.clone()]);
        }
        let within = self
            .files
            .iter()
            .filter(|(each, _)| parent_of(each) == path);
        Ok(within.map(|(_, file)| file.info.clone()).collect())
    }

    /// Describes the folder at `path`, if there is one.
    pub(super) fn folder_info(&self, path: &str) -> Option<Value> {
        let name = path.rsplit('/').next();
        let info = json!({"path": path, "name": name, "type": "directory", "permissions": "755", "last-modified": Timestamp::now()});
        self.is_folder(path).then_some(info)
    }

    /// Makes a folder, and those above it.
    pub(super) fn make_folder(&mut self, path: &str) {
        self.folders.extend(
            Path::new(path)
                .ancestors()
                .map(|folder| folder.display().to_string()),
        );
    }

    /// Writes a file as a push with these `options` does, or fails as Pebble would. `uid` is Pebble's own.
    pub(super) fn write(
        &mut self,
        options: &Value,
        content: Bytes,
        uid: u64,
        read_only: &[String],
    ) -> Result<(), Failure> {
        let path = options["path"].as_str().unwrap_or_default();
        check_absolute(path)?;
        let permissions = options["permissions"].as_str().unwrap_or("644");
        if permissions.len() != 3 || !permissions.chars().all(|digit| digit.is_digit(8)) {
            return Err(generic(format!(
                "permissions must be a 3-digit octal string, got {permissions:?}"
            )));
        }
        let draft = format!(
            "{path}.{}~",
            std::iter::repeat_with(fastrand::alphanumeric)
                .take(12)
                .collect::<String>()
        );
        if is_under_any(path, read_only) {
            return Err(denied(format!("open {draft}: permission denied")));
        }
        if options["make-dirs"] == true {
            self.make_folder(parent_of(path));
        }
        if !self.is_folder(parent_of(path)) {
            return Err(missing("open", &draft));
        }
        if self.is_folder(path) {
            return Err(generic(format!("rename {draft} {path}: file exists")));
        }
        if options["user-id"].is_u64()
            && options["group-id"].is_null()
            && options["group"].is_null()
        {
            return Err(generic(
                "cannot look up user and group: must specify group, not just UID".into(),
            ));
        }
        let owner = options["user-id"].as_u64().unwrap_or(uid);
        if uid != 0 && (owner != uid || options["user"] == "root") {
            return Err(denied(format!("chown {draft}: operation not permitted")));
        }
        let info = json!({
            "path": path,
            "name": path.rsplit('/').next(),
            "type": "file",
            "size": content.len(),
            "permissions": permissions,
            "last-modified": Timestamp::now(),
            "user-id": owner,
            "user": options["user"].as_str().unwrap_or_default(),
            "group-id": options["group-id"].as_u64().unwrap_or(uid),
            "group": options["group"].as_str().unwrap_or_default(),
        });
        self.files.insert(path.to_owned(), File { content, info });
        Ok(())
    }

    /// Removes a file or folder, or fails as Pebble would. A missing path is no error if `is_recursive`.
    pub(super) fn remove(
        &mut self,
        path: &str,
        is_recursive: bool,
        read_only: &[String],
    ) -> Result<(), Failure> {
        check_absolute(path)?;
        let is_within = |each: &String| each != path && Path::new(each).starts_with(path);
        let exists = self.files.contains_key(path) || self.is_folder(path);
        if !exists && !is_recursive {
            return Err(missing("remove", path));
        }
        if exists && is_under_any(path, read_only) {
            return Err(denied(format!("remove {path}: permission denied")));
        }
        if !is_recursive && self.files.keys().chain(&self.folders).any(is_within) {
            return Err(generic(format!("remove {path}: directory not empty")));
        }
        self.files
            .retain(|each, _| !Path::new(each).starts_with(path));
        self.folders
            .retain(|each| !Path::new(each).starts_with(path));
        Ok(())
    }

    fn is_folder(&self, path: &str) -> bool {
        ["/", "/etc", "/tmp"].contains(&path) || self.folders.contains(path)
    }
}

fn parent_of(path: &str) -> &str {
    Path::new(path)
        .parent()
        .and_then(Path::to_str)
        .unwrap_or("/")
}

fn is_under_any(path: &str, folders: &[String]) -> bool {
    folders
        .iter()
        .any(|folder| Path::new(path).starts_with(folder))
}

fn check_absolute(path: &str) -> Result<(), Failure> {
    if path.starts_with('/') {
        return Ok(());
    }
    Err(generic(format!("paths must be absolute, got {path:?}")))
}

fn missing(call: &str, path: &str) -> Failure {
    Failure {
        kind: "not-found",
        message: format!("{call} {path}: no such file or directory"),
    }
}

fn denied(message: String) -> Failure {
    Failure {
        kind: "permission-denied",
        message,
    }
}

fn generic(message: String) -> Failure {
    Failure {
        kind: "generic-file-error",
        message,
    }
}
