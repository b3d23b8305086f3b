//! A folder of dashboards, as Grafana's charm takes it.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use lzma_rust2::{XzOptions, XzWriter};
use serde_json::{Map, Value, json};
use shake::{
    Shake256,
    digest::{ExtendableOutput, XofReader},
};

use super::{python_json::python_json, topology::Topology};
use crate::charm::Charm;

/// Fails if the file `name` under `templates/` has a dashboard's extension, and is no JSON object.
pub fn check(charm: &Charm, name: &str) -> Result<()> {
    if dashboard_stem(name).is_none() {
        return Ok(());
    }
    let text = charm.templates.read(name)?.unwrap_or_default();
    if let Err(error) = serde_json::from_str::<Map<_, _>>(&text) {
        bail!(
            "line {}: a dashboard must be a JSON object: {error}",
            error.line().max(1)
        );
    }
    Ok(())
}

/// The path without its extension, if that is one of a dashboard.
/// Only the last one goes, so `a.json.tmpl` keeps the key and UID that a Python charm gave it.
fn dashboard_stem(path: &str) -> Option<&str> {
    [".json", ".tmpl"]
        .iter()
        .find_map(|extension| path.strip_suffix(extension))
}

/// Every dashboard in `folder`, compressed.
pub fn pack(
    charm: &Charm,
    folder: Option<&str>,
    keeps_uids: bool,
    topology: &Topology,
) -> Result<Value> {
    let mut templates = Map::new();
    for (name, path) in folder
        .into_iter()
        .flat_map(|folder| charm.templates.under(folder))
    {
        let Some(stem) = dashboard_stem(path) else {
            continue;
        };
        let key = format!("file:{stem}");
        let dashboard = json!({
            "charm": charm.spec.name,
            "content": compress(&with_own_uid(charm, name, path, keeps_uids)?)?,
            "juju_topology": topology,
            "inject_dropdowns": true,
            "dashboard_alt_uid": hex::encode(shake::<8>(&format!("{}-{key}", charm.spec.name))),
        });
        templates.insert(key, dashboard);
    }
    if let Some(folder) = folder {
        ensure!(
            !templates.is_empty(),
            "templates/{folder} has no .json or .tmpl file"
        );
    }
    // Python charms draw it at random. Ours follows the content, so that unchanged data is not written again.
    let id = hex::encode(shake::<16>(&python_json(&templates)));
    let uuid = format!(
        "{}-{}-4{}-8{}-{}",
        &id[..8],
        &id[8..12],
        &id[13..16],
        &id[17..20],
        &id[20..]
    );
    Ok(json!({"templates": templates, "uuid": uuid}))
}

/// The dashboard, with a UID that no other charm's has. It is the one that the Python library gives it, which also
/// keeps a UID of that form.
fn with_own_uid(charm: &Charm, name: &str, path: &str, keeps_uid: bool) -> Result<String> {
    check(charm, name).with_context(|| format!("templates/{name}"))?;
    let mut dashboard: Value =
        serde_json::from_str(&charm.templates.read(name)?.unwrap_or_default())?;
    let uid = dashboard["uid"].as_str().unwrap_or_default();
    if !keeps_uid && (uid.len() != 40 || hex::decode(uid).is_err()) {
        let place = format!("{}-src/grafana_dashboards/{path}", charm.spec.name);
        dashboard["uid"] = hex::encode(shake::<20>(&place)).into();
    }
    Ok(python_json(&dashboard))
}

fn compress(dashboard: &str) -> Result<String> {
    // Higher presets take tens of megabytes of memory, for a file of a few kilobytes.
    let mut writer = XzWriter::new(Vec::new(), XzOptions::with_preset(0))?;
    writer.write_all(dashboard.as_bytes())?;
    Ok(BASE64_STANDARD.encode(writer.finish()?))
}

fn shake<const BYTES: usize>(text: &str) -> [u8; BYTES] {
    let mut hasher = Shake256::default();
    let mut digest = [0; BYTES];
    shake::digest::Update::update(&mut hasher, text.as_bytes());
    hasher.finalize_xof().read(&mut digest);
    digest
}
