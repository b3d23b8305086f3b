//! Finds the manifests in a folder, and tells Jinja from text that only looks like it.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::Result;
use regex::Regex;
use walkdir::WalkDir;

use crate::{render::Analysis, text, yaml};

const JINJA_EXTENSIONS: [&str; 3] = [".j2", ".jinja", ".jinja2"];
const OTHER_EXTENSIONS: [&str; 5] = [".yaml", ".yml", ".json", ".tmpl", ".template"];
const DELIMITERS: [&str; 3] = ["{{", "{%", "{#"];

#[derive(Default)]
pub struct Manifests {
    /// The text of each template, by its name under `templates/`.
    pub templates: BTreeMap<String, String>,
    /// The templates that hold objects. The others are included by these.
    pub roots: Vec<String>,
    /// Whether any of those is more than plain text.
    pub has_jinja: bool,
}

/// The files in `folder` and below it that are not hidden, each with its path from there.
pub fn files_in(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let walk = WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter();
    walk.filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        .filter_map(Result::ok)
        .filter(|entry| !entry.file_type().is_dir())
        .filter_map(move |entry| {
            Some((
                entry.path().strip_prefix(folder).ok()?.to_str()?.into(),
                entry.into_path(),
            ))
        })
}

impl Manifests {
    /// Takes the manifests among `files`. `is_supplied` says whether a name is known to be a variable.
    pub fn collect(
        files: impl Iterator<Item = (String, PathBuf)>,
        is_supplied: impl Fn(&str) -> bool,
        remarks: &mut Vec<String>,
    ) -> Result<Self> {
        let mut texts = BTreeMap::new();
        let mut found = Self::default();
        for (path, file) in files {
            let short = ["src/templates/", "templates/", "src/"]
                .iter()
                .find_map(|folder| path.strip_prefix(folder));
            let name = short
                .filter(|name| !texts.contains_key(*name))
                .unwrap_or(&path)
                .to_owned();
            if file.is_symlink() || !file.is_file() {
                remarks.push(format!("{path}: a link or a special file"));
                continue;
            }
            match text::read(&file) {
                Ok(text) => {
                    texts.insert(name, (path, text));
                }
                Err(error) => remarks.push(format!("{path}: {}", error.root_cause())),
            }
        }
        let read = |name: &str| texts.get(name).map(|(_, text)| text.clone());
        let manifests = texts
            .iter()
            .filter(|(name, (_, text))| is_manifest(name, text));
        let analyses: BTreeMap<_, _> = manifests
            .map(|(name, _)| (name, Analysis::of_source(name, &read)))
            .collect();
        let is_surely_jinja = |name: &str| {
            JINJA_EXTENSIONS
                .iter()
                .any(|extension| name.ends_with(extension))
                || read(name)
                    .is_some_and(|text| has_delimiters(&text) && yaml::documents(&text).is_err())
        };
        let sure = analyses.iter().filter(|(name, _)| is_surely_jinja(name));
        let variables: HashSet<_> = sure
            .flat_map(|(_, found)| &found.mentions)
            .map(|found| &found.name)
            .collect();
        let is_included = |name: &String| {
            analyses
                .iter()
                .any(|(by, found)| *by != name && found.templates.contains(name))
        };

        for (name, (path, text)) in &texts {
            let mut text = text.clone();
            if let Some(analysis) = analyses.get(name).filter(|_| !is_included(name)) {
                let mut names = analysis.mentions.iter().map(|mention| &mention.name);
                let has_variable = names.any(|name| is_supplied(name) || variables.contains(name));
                if has_delimiters(&text) && !has_variable && !is_surely_jinja(name) {
                    remarks.push(format!(
                        "{path}: its braces are kept as text; if they are Jinja, take out `raw`"
                    ));
                    text = verbatim(&text);
                } else {
                    found.has_jinja |= has_delimiters(&text) || is_surely_jinja(name);
                }
                found.roots.push(name.clone());
            } else if !is_included(name) {
                remarks.push(format!("{path}: not a manifest"));
                continue;
            }
            found.templates.insert(name.clone(), text);
        }
        Ok(found)
    }
}

/// Guesses from extension and text whether a file gives Kubernetes objects. Kustomize's files do not count.
pub fn is_manifest(name: &str, text: &str) -> bool {
    static HAS_OBJECT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(?m)(^|[{,])\s*"?apiVersion"?\s*:|\{%-?\s*(include|extends)\b"#).ok()
    });
    let mut extensions = JINJA_EXTENSIONS.iter().chain(&OTHER_EXTENSIONS);
    let is_json_list = name.ends_with(".json") && text.trim_start().starts_with('[');
    extensions.any(|extension| name.ends_with(extension))
        && HAS_OBJECT
            .as_ref()
            .is_some_and(|pattern| pattern.is_match(text))
        && !text.contains("kustomize.config.k8s.io/")
        && !is_json_list
}

/// Whether the text holds anything that Jinja would take for the start of a tag.
pub fn has_delimiters(text: &str) -> bool {
    DELIMITERS.iter().any(|delimiter| text.contains(delimiter))
}

/// A template that gives `text`, on the same lines.
fn verbatim(text: &str) -> String {
    raw(text.strip_suffix('\n').unwrap_or(text)) + "\n"
}

/// Jinja that prints `text`.
pub fn raw(text: &str) -> String {
    let text = text.replace("endraw", "end{% endraw %}{% raw %}raw");
    format!("{{% raw %}}{text}{{% endraw %}}")
}
