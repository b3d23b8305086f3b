//! Which of a container's files are not as they are declared.

use super::client::{Client, FileInfo, Result};
use crate::render::{Container, PushedFile};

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
