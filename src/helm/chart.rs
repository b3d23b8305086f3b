//! The chart that a charm holds.

use std::{fs, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use walkdir::WalkDir;

use crate::{
    charm::{CHART, inside},
    text::MAX_BYTES,
};

/// Each file of the chart, by its path in the charm, in alphabetical order.
pub struct Files(pub Vec<(String, Vec<u8>)>);

impl Files {
    /// Reads the chart of the charm in `dir`. No link may lead out of that.
    pub fn read(dir: &Path) -> Result<Self> {
        let walk = WalkDir::new(dir.join(CHART))
            .follow_links(true)
            .sort_by_file_name();
        let mut files = Vec::new();
        let mut size = 0;
        for entry in walk
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
        {
            let entry = entry.with_context(|| format!("cannot list {CHART}/"))?;
            let name = entry.path().strip_prefix(dir)?;
            if entry.path_is_symlink() || entry.depth() == 0 {
                inside(dir, name)?;
            }
            if entry.file_type().is_file() {
                size += entry.metadata()?.len();
                ensure!(
                    size <= MAX_BYTES as u64,
                    "{CHART}/ passes the limit of 64 MiB"
                );
                let name = name.display().to_string();
                let content =
                    fs::read(entry.path()).with_context(|| format!("cannot read {name}"))?;
                files.push((name, content));
            }
        }
        Ok(Self(files))
    }

    /// The names and the contents, for a digest.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.0
            .iter()
            .flat_map(|(name, content)| [name.as_bytes(), content])
    }

    /// Whether the chart or a subchart has one of the `words` anywhere.
    pub fn mention(&self, words: &[&str]) -> bool {
        self.0.iter().any(|(name, content)| {
            let mut unpacked = Vec::new();
            // Helm reports an archive that is damaged.
            let is_unpacked = name.ends_with(".tgz")
                && GzDecoder::new(&content[..])
                    .take(MAX_BYTES as u64)
                    .read_to_end(&mut unpacked)
                    .is_ok();
            let text = String::from_utf8_lossy(if is_unpacked { &unpacked } else { content });
            words.iter().any(|word| text.contains(word))
        })
    }
}

/// Whether a file of Helm's output comes from the folder `crds/` of the chart or of a subchart.
pub fn is_under_crds(path: &str) -> bool {
    let mut parts = path.split('/').skip(1);
    loop {
        match parts.next() {
            Some("charts") => parts.next(),
            other => return other == Some("crds"),
        };
    }
}
