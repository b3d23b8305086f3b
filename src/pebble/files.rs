//! Bringing a container's files in line. A file of the image that one of ours replaces comes back when ours goes.

use std::{collections::BTreeMap, path::Path};

use super::{
    client::{Client, FileInfo, Result},
    memory::{Version, digest_of_file},
    visit::Visit,
};
use crate::{
    engine::Problem,
    render::{Container, Effect, PushedFile},
    state_file::StateFile,
};

/// The digest of a file that someone else has written, which equals no other.
pub const UNKNOWN: &str = "unknown";

/// Writes the files that are not as they are declared.
pub async fn push(visit: &mut Visit, container: &Container) -> Result<()> {
    for (path, file) in &container.files {
        let known = visit
            .memory
            .files
            .get(path)
            .map(|known| known.digest.clone());
        if known.is_none() {
            keep_original(visit, container, path).await?;
        }
        let version = Version {
            digest: digest_of_file(file),
            effect: file.effect.clone(),
        };
        if is_current(&visit.pebble, path, file).await? {
            visit.memory.files.insert(path.clone(), version);
            continue;
        }
        let before = visit.memory.clone();
        let digest = match known {
            Some(known) if known == version.digest => UNKNOWN.into(),
            known => known.unwrap_or_default(),
        };
        note_change(
            visit,
            path,
            Version {
                digest,
                ..version.clone()
            },
        );
        visit.memory.files.insert(path.clone(), version);
        visit.remember()?;
        if let Err(problem) = visit.pebble.push(path, file).await {
            // A write that Pebble refused has changed nothing, and the file is not ours to delete.
            if problem.needs_a_person() {
                visit.memory = before;
                visit.remember()?;
            }
            return Err(problem);
        }
        visit.did(format!("wrote {path}"));
    }
    Ok(())
}

/// Takes away the files of ours that are no longer declared.
pub async fn remove_dropped(visit: &mut Visit, container: &Container) -> Result<()> {
    let mut dropped = visit.memory.files.clone();
    dropped.retain(|path, _| !container.files.contains_key(path));
    for (path, version) in dropped {
        if visit.pebble.file_info(&path).await?.is_some() {
            note_change(visit, &path, version);
            visit.remember()?;
            if let Some(original) = originals(visit, container).1.get(&path) {
                visit.pebble.push(&path, original).await?;
                visit.did(format!("put back the image's {path}"));
            } else {
                visit.pebble.remove(&path).await?;
                visit.did(format!("deleted {path}"));
            }
        }
        // A file may take the place of its folder. Pebble removes only an empty one.
        let folders: Vec<_> = Path::new(&path)
            .ancestors()
            .skip(1)
            .filter_map(Path::to_str)
            .collect();
        if let Some(last) = folders
            .iter()
            .position(|folder| container.files.contains_key(*folder))
        {
            for folder in &folders[..=last] {
                let _ = visit.pebble.remove(folder).await;
            }
        }
        visit.memory.files.remove(&path);
    }
    Ok(())
}

/// Notes that each service has read the file as it was `before`, unless it has read an earlier version still.
fn note_change(visit: &mut Visit, path: &str, before: Version) {
    for run in visit.memory.services.values_mut() {
        run.has_read.entry(path.into()).or_insert(before.clone());
    }
}

/// Stores the image's own file at this path, if there is one.
async fn keep_original(visit: &Visit, container: &Container, path: &str) -> Result<()> {
    let info = visit.pebble.file_info(path).await?;
    let Some(info) = info.filter(|info| info.kind == "file") else {
        return Ok(());
    };
    let Some(content) = visit.pebble.pull(path).await? else {
        return Ok(());
    };
    let (mut state_file, mut originals) = originals(visit, container);
    originals.entry(path.into()).or_insert(PushedFile {
        content: content.into(),
        permissions: info.permissions,
        user: info.user_id.map(|id| id.to_string()),
        group: info.group_id.map(|id| id.to_string()),
        effect: Effect::Nothing,
    });
    state_file.save(&originals).map_err(Problem::in_charm)
}

fn originals(visit: &Visit, container: &Container) -> (StateFile, BTreeMap<String, PushedFile>) {
    StateFile::open(&visit.charm_dir, &format!("originals-{}", container.name))
}

/// The paths of the container's files that are missing, or differ in content, mode or owner.
pub async fn outdated<'c>(pebble: &Client, container: &'c Container) -> Result<Vec<&'c str>> {
    let mut paths = Vec::new();
    for (path, file) in &container.files {
        if !is_current(pebble, path, file).await? {
            paths.push(path.as_str());
        }
    }
    Ok(paths)
}

async fn is_current(pebble: &Client, path: &str, file: &PushedFile) -> Result<bool> {
    let Some(info) = pebble.file_info(path).await? else {
        return Ok(false);
    };
    if info.size != Some(file.content.len()) || !has_settings(&info, file) {
        return Ok(false);
    }
    let content = pebble.pull(path).await?;
    Ok(content.is_some_and(|content| content == file.content))
}

fn has_settings(info: &FileInfo, file: &PushedFile) -> bool {
    let is = |wanted: &Option<String>, name: &str, id: Option<u32>| match wanted {
        Some(wanted) => wanted == name || id.is_some_and(|id| wanted.parse() == Ok(id)),
        None => true,
    };
    info.permissions == file.permissions
        && is(&file.user, &info.user, info.user_id)
        && is(&file.group, &info.group, info.group_id)
}
