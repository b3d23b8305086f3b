//! Where a release comes from.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    render::{Manifest, manifests_in},
    scaffold::manifests::{files_in, is_manifest},
    text,
};

pub enum Origin {
    Input,
    File(PathBuf),
    Folder(PathBuf),
    /// A folder, an archive, or a reference that Helm knows.
    Chart {
        chart: PathBuf,
        version: Option<String>,
    },
}

impl Origin {
    /// Tells from `path` what kind of source it is, and refuses a plain URL. `version` is only for a chart.
    pub fn of(path: &Path, version: Option<String>) -> Result<Self> {
        let text = path.to_string_lossy();
        let is_reference = text.starts_with("oci://")
            || (text.split('/').count() == 2 && !text.contains('.') && path.is_relative());
        let is_chart = path.join("Chart.yaml").is_file()
            || text.ends_with(".tgz")
            || (is_reference && !path.exists());
        if is_chart {
            let chart = path.to_owned();
            return Ok(Self::Chart { chart, version });
        }
        ensure!(
            version.is_none(),
            "--version is for a Helm chart, and {text} is none"
        );
        if text == "-" {
            return Ok(Self::Input);
        }
        if text.contains("://") {
            bail!("kubecharm downloads nothing; pipe it in: curl -fsSL {text} | kubecharm … -");
        }
        if path.is_dir() {
            return Ok(Self::Folder(path.to_owned()));
        }
        Ok(Self::File(path.to_owned()))
    }

    /// The objects of anything but a chart.
    pub(super) fn manifests(&self, advice: &mut Vec<String>) -> Result<Vec<Manifest>> {
        let text = match self {
            Self::Input => text::read_input()?,
            Self::File(path) | Self::Chart { chart: path, .. } => text::read(path)?,
            Self::Folder(folder) => return manifests_under(folder, advice),
        };
        manifests_in(&text).with_context(|| self.to_string())
    }
}

fn manifests_under(folder: &Path, advice: &mut Vec<String>) -> Result<Vec<Manifest>> {
    let has_templates = folder.join("templates").is_dir();
    let mut manifests = Vec::new();
    for (name, path) in files_in(folder) {
        if has_templates && !name.starts_with("templates/") {
            advice.push(format!("{name}: outside templates/"));
            continue;
        }
        if path.is_symlink() || !path.is_file() {
            advice.push(format!("{name}: a link or a special file"));
            continue;
        }
        match text::read(&path) {
            Ok(text) if is_manifest(&name, &text) => {
                manifests.extend(manifests_in(&text).with_context(|| path.display().to_string())?);
            }
            Ok(text) if text.contains("kustomize.config.k8s.io/") => advice.push(format!(
                "{name}: Kustomize is not run; if it matters, pipe in `kubectl kustomize`"
            )),
            Ok(_) => advice.push(format!("{name}: not a manifest")),
            // Without it, `import` would have its objects pruned.
            Err(error) if is_manifest(&name, "apiVersion:") => return Err(error),
            Err(error) => advice.push(format!("{name}: {}", error.root_cause())),
        }
    }
    Ok(manifests)
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Input => f.write_str("standard input"),
            Self::File(path) | Self::Folder(path) | Self::Chart { chart: path, .. } => {
                path.display().fmt(f)
            }
        }
    }
}
