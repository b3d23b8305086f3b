//! The files under `templates/`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use globset::{GlobBuilder, GlobMatcher};
use indexmap::IndexSet;
use walkdir::{DirEntry, WalkDir};

use super::inside;
use crate::text;

/// The templates that every charm can include. A file of the same name takes the place of one.
const BUILT_IN: [(&str, &str); 2] = [
    (
        "kubecharm/operator.yaml.j2",
        include_str!("operator.yaml.j2"),
    ),
    ("kubecharm/rights.yaml.j2", include_str!("rights.yaml.j2")),
];

/// The names of a charm's templates. Only these can be read, so no path can leave the folder.
#[derive(Clone)]
pub struct Templates {
    root: PathBuf,
    names: Vec<String>,
}

impl Templates {
    /// Lists the files under the charm's `templates/`, which may be missing. A hidden file counts only if one of
    /// the globs in `pushed` names it, as a container may need its `.htaccess`.
    pub(super) fn list(charm_dir: &Path, pushed: &[&str]) -> Result<Self> {
        let globs: Vec<_> = pushed
            .iter()
            .filter_map(|pattern| glob(pattern.trim_start_matches("./")).ok())
            .collect();
        Self::list_with(charm_dir, charm_dir.join("templates"), &globs)
    }

    /// Lists the files under `root`, but for hidden ones and backups. Fails if a link leaves `charm_dir`.
    pub fn list_in(charm_dir: &Path, root: PathBuf) -> Result<Self> {
        Self::list_with(charm_dir, root, &[])
    }

    fn list_with(charm_dir: &Path, root: PathBuf, hidden: &[GlobMatcher]) -> Result<Self> {
        let is_listed = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            !is_editor_litter(&name)
                && (!name.starts_with('.') || hidden.iter().any(|glob| glob.is_match(path)))
        };
        let mut names = Vec::new();
        if root.exists() {
            let walk = WalkDir::new(&root)
                .follow_links(true)
                .sort_by_file_name()
                .into_iter();
            for entry in walk.filter_entry(is_listed) {
                let entry = entry.context("cannot list templates/")?;
                if entry.path_is_symlink() || entry.depth() == 0 {
                    inside(charm_dir, entry.path().strip_prefix(charm_dir)?)?;
                }
                if entry.file_type().is_file() {
                    let name = entry.path().strip_prefix(&root)?;
                    names.push(
                        name.to_str()
                            .with_context(|| format!("{name:?} is not a UTF-8 name"))?
                            .to_owned(),
                    );
                }
            }
        }
        Ok(Self { root, names })
    }

    /// Every template, relative to `templates/`, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// The files in a folder and below it, each as its name and its path within the folder.
    pub fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.names().filter_map(|name| {
            Some((
                name,
                name.strip_prefix(folder.trim_end_matches('/'))?
                    .strip_prefix('/')?,
            ))
        })
    }

    /// The templates that `patterns` name, in the patterns' order. Each must match something.
    pub fn matching(&self, patterns: &[String]) -> Result<IndexSet<&str>> {
        let mut found = IndexSet::new();
        for pattern in patterns {
            ensure!(
                !pattern.starts_with('/') && !pattern.split('/').any(|part| part == ".."),
                "`{pattern}` leads outside templates/"
            );
            let pattern = pattern.trim_start_matches("./");
            if let Some(name) = self.names().find(|name| *name == pattern) {
                found.insert(name);
                continue;
            }
            let glob = glob(pattern)?;
            let mut matches = self.names().filter(|name| glob.is_match(name)).peekable();
            if matches.peek().is_none() {
                bail!(
                    "`{pattern}` matches no file in templates/{}",
                    text::did_you_mean(pattern, self.names())
                );
            }
            found.extend(matches);
        }
        Ok(found)
    }

    /// The one template that `pattern` names.
    pub fn one(&self, pattern: &str) -> Result<&str> {
        let found = self.matching(&[pattern.to_owned()])?;
        ensure!(found.len() == 1, "`{pattern}` matches more than one file");
        Ok(found[0])
    }

    /// As [`Templates::matching`], for a charm whose faults are reported already: a bad pattern gives nothing.
    pub fn matching_any(&self, patterns: &[String]) -> IndexSet<&str> {
        let matches = patterns
            .chunks(1)
            .filter_map(|pattern| self.matching(pattern).ok());
        matches.flatten().collect()
    }

    /// The text of a template, or `None` if there is no such template.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        if self.names().any(|known| known == name) {
            return Ok(Some(text::read(&self.root.join(name))?));
        }
        let built_in = BUILT_IN.iter().find(|(known, _)| *known == name);
        Ok(built_in.map(|(_, text)| (*text).to_owned()))
    }
}

fn glob(pattern: &str) -> Result<GlobMatcher> {
    Ok(GlobBuilder::new(pattern)
        .literal_separator(true)
        .build()?
        .compile_matcher())
}

fn is_editor_litter(name: &str) -> bool {
    let is_swap_file = name.starts_with('.') && name.ends_with(".swp");
    [".#", "._", ".git", ".DS_Store"]
        .iter()
        .any(|start| name.starts_with(start))
        || name.ends_with('~')
        || is_swap_file
}
