//! The files of a new charm, before they are written.

use std::{collections::BTreeMap, fs, io::Write, path::Path};

use anyhow::{Context, Result, ensure};

use crate::charm::CHART;

/// A charm that is not written yet.
#[derive(Default)]
pub struct Draft {
    /// The text of each file, by its path in the charm.
    pub files: BTreeMap<String, String>,
    /// The files of its Helm chart, by their paths in that.
    pub chart: BTreeMap<String, Vec<u8>>,
    /// What the templates need.
    pub variables: Vec<Variable>,
    /// What was not carried over, or not as it was.
    pub remarks: Vec<String>,
    /// What the author should know of a release.
    pub advice: Vec<String>,
}

/// Creates the files and their folders under `dir`. It stops at the first file that exists already.
pub(super) fn write_files(files: &BTreeMap<String, impl AsRef<[u8]>>, dir: &Path) -> Result<()> {
    for (name, text) in files {
        let path = dir.join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(dir))?;
            fs::File::create_new(&path)?.write_all(text.as_ref())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

impl Draft {
    /// Writes the files into `dir`, or none of them if one is there already.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let chart = (!self.chart.is_empty()).then_some(CHART);
        for path in self
            .files
            .keys()
            .map(String::as_str)
            .chain(chart)
            .map(|name| dir.join(name))
        {
            ensure!(
                path.symlink_metadata().is_err(),
                "{} exists already; nothing was written",
                path.display()
            );
        }
        write_files(&self.chart, &dir.join(CHART))?;
        write_files(&self.files, dir)
    }
}

/// A name that the templates use.
pub struct Variable {
    pub name: String,
    pub source: Source,
}

#[derive(PartialEq)]
pub enum Source {
    BuiltIn,
    /// An expression under `computed`.
    Computed(String),
    /// The author has to fill it in under `context`.
    Placeholder,
    /// It is used only where it may be undefined, so it is left so.
    Optional,
}
