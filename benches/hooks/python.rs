//! Packing a Python charm.

use std::{fs::File, io::Write, path::Path};

use anyhow::Result;
use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

pub struct Charm<'a> {
    pub source: &'a str,
    pub metadata: Value,
    pub options: &'a Value,
    /// By their paths.
    pub files: Vec<(String, String)>,
}

impl Charm<'_> {
    pub fn pack(self, out: &Path) -> Result<()> {
        let options = self.options.as_object().cloned().unwrap_or_default();
        let bases = json!({"bases": [{"name": "ubuntu", "channel": "24.04"}]});
        let fixed = [
            ("metadata.yaml", self.metadata.to_string()),
            ("manifest.yaml", bases.to_string()),
            ("config.yaml", json!({"options": options}).to_string()),
            ("dispatch", include_str!("../python-charm/dispatch").into()),
            ("src/charm.py", self.source.into()),
        ];
        let fixed = fixed.map(|(name, text)| (name.to_owned(), text));
        let mut archive = ZipWriter::new(File::create(out)?);
        for (name, text) in self.files.into_iter().chain(fixed) {
            archive.start_file(name, SimpleFileOptions::default().unix_permissions(0o755))?;
            archive.write_all(text.as_bytes())?;
        }
        archive.finish()?;
        Ok(())
    }
}
