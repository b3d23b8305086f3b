//! The provider's side of `grafana_dashboard`.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use lzma_rust2::{XzOptions, XzWriter};
use serde_json::{Map, json};
use shake::{
    Shake256,
    digest::{ExtendableOutput, XofReader},
};

use super::publish::python_json;
use crate::{
    charm::{Charm, dashboard_stem},
    juju::context::Unit,
    text,
};

/// The value of the key `dashboards`.
pub fn dashboards(charm: &Charm, folder: &str, unit: &Unit) -> Result<String> {
    let mut templates = Map::new();
    for (name, path) in charm.templates.under(folder) {
        let Some(stem) = dashboard_stem(path) else {
            continue;
        };
        let key = format!("file:{stem}");
        let dashboard = json!({
            "charm": charm.spec.name,
            "content": compress(&charm.templates.read(name)?.unwrap_or_default())?,
            "juju_topology": unit.topology(),
            "inject_dropdowns": true,
            "dashboard_alt_uid": text::hex(&shake::<8>(&format!("{}-{key}", charm.spec.name))),
        });
        templates.insert(key, dashboard);
    }
    // Python charms draw it at random. Ours follows the content, so that unchanged data is not written again.
    let id = text::hex(&shake::<16>(&python_json(&templates)));
    let uuid = format!(
        "{}-{}-4{}-8{}-{}",
        &id[..8],
        &id[8..12],
        &id[13..16],
        &id[17..20],
        &id[20..]
    );
    Ok(python_json(&json!({"templates": templates, "uuid": uuid})))
}

fn compress(dashboard: &str) -> Result<String> {
    // Higher presets take tens of megabytes of memory, for a file of a few kilobytes.
    let mut writer = XzWriter::new(Vec::new(), XzOptions::with_preset(0))?;
    writer.write_all(dashboard.as_bytes())?;
    Ok(BASE64_STANDARD.encode(writer.finish()?))
}

fn shake<const BYTES: usize>(text: &str) -> [u8; BYTES] {
    let (mut hasher, mut digest) = (Shake256::default(), [0; BYTES]);
    shake::digest::Update::update(&mut hasher, text.as_bytes());
    hasher.finalize_xof().read(&mut digest);
    digest
}
