//! The `.charm` archive that `juju deploy` takes.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::executable;
use crate::{
    charm::{Charm, OWN_PEERS, VALUES_FILE, inside, listed_actions, own_file, read_text},
    helm::{self, executable::PACKED},
    yaml,
};

/// The content of each file, by its path.
pub(super) type Files = BTreeMap<String, Vec<u8>>;

/// Whether a packed charm has the endpoint `kubecharm-peers`.
#[derive(Clone, Copy, PartialEq)]
pub enum PeerEndpoint {
    Added,
    /// For an application that was deployed without it, as Juju 4.0 refuses a refresh that adds an endpoint.
    LeftOut,
}

/// Packs `charm` with the executable at `dispatch`, and for a chart with `helm` or else the user's own. The same
/// inputs always give the same bytes.
pub fn pack(
    charm: &Charm,
    dispatch: &Path,
    helm: Option<&Path>,
    peers: PeerEndpoint,
    out: &Path,
) -> Result<()> {
    let executable =
        fs::read(dispatch).with_context(|| format!("cannot read {}", dispatch.display()))?;
    let architecture =
        executable::architecture_on(&charm.spec.base, &executable).with_context(|| {
            format!(
                "{} cannot be the dispatch of a charm on {}",
                dispatch.display(),
                charm.spec.base
            )
        })?;
    let mut files = all_but_dispatch(charm, architecture, peers)?;
    files.insert("dispatch".into(), executable);
    if charm.spec.chart().is_some() {
        files.insert(PACKED.into(), read_helm(charm, helm, architecture)?);
        files.insert(
            format!("{PACKED}.LICENSE"),
            helm::executable::LICENCE.into(),
        );
    } else {
        ensure!(
            helm.is_none(),
            "no step has a `chart`, so the charm needs no Helm"
        );
    }
    write_whole(out, |file| {
        finish(add_files(&files, file, CompressionMethod::Deflated)?)
    })
}

/// The executable of Helm, once it is known to start wherever the dispatch does.
fn read_helm(charm: &Charm, given: Option<&Path>, architecture: &str) -> Result<Vec<u8>> {
    let path = match given {
        Some(path) => path.to_owned(),
        None => helm::executable::for_charm(&charm.dir)?,
    };
    let read = || {
        helm::executable::check(&path)?;
        let bytes = fs::read(&path)?;
        let built_for = executable::architecture_on(&charm.spec.base, &bytes)?;
        ensure!(
            built_for == architecture,
            "it is for {built_for}, and the dispatch for {architecture}; name another with --helm"
        );
        Ok(bytes)
    };
    read().with_context(|| format!("cannot pack {}", path.display()))
}

/// Packs an archive to be unpacked here and at once: its executables are links, and nothing is compressed.
pub fn pack_for_this_machine(
    charm: &Charm,
    dispatch: &Path,
    peers: PeerEndpoint,
    out: &Path,
) -> Result<()> {
    executable::glibc_of(&charm.spec.base)?;
    let files = all_but_dispatch(charm, executable::THIS_ARCHITECTURE, peers)?;
    let dispatch = std::path::absolute(dispatch)?;
    write_whole(out, |file| {
        let mut archive = add_files(&files, file, CompressionMethod::Stored)?;
        let target = dispatch.to_string_lossy();
        archive.add_symlink("dispatch", target, SimpleFileOptions::default())?;
        if charm.spec.chart().is_some() {
            let helm = helm::executable::for_charm(&charm.dir)?;
            archive.add_symlink(PACKED, helm.to_string_lossy(), SimpleFileOptions::default())?;
        }
        finish(archive)
    })
}

/// The files of a `.charm`, but for its executables, in a temporary folder.
pub fn unpack(archive: &Path) -> Result<TempDir> {
    let unpack = || {
        let mut zip = ZipArchive::new(File::open(archive)?).context("it is no .charm")?;
        ensure!(
            zip.index_for_name("charm.yaml").is_some(),
            "it has no charm.yaml, so kubecharm did not pack it"
        );
        let folder = TempDir::new()?;
        for index in 0..zip.len() {
            let mut entry = zip.by_index(index)?;
            let name = entry.enclosed_name().context("a path leads out of it")?;
            if entry.is_file() && !is_executable(&name.to_string_lossy()) {
                let path = folder.path().join(name);
                fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
                io::copy(&mut entry, &mut File::create(path)?)?;
            }
        }
        Ok(folder)
    };
    unpack().with_context(|| format!("cannot read {}", archive.display()))
}

fn is_executable(name: &str) -> bool {
    name == "dispatch" || name == PACKED
}

fn all_but_dispatch(charm: &Charm, architecture: &str, peers: PeerEndpoint) -> Result<Files> {
    let mut files = own_files(charm)?;
    if charm.spec.chart().is_some() {
        files.extend(helm::chart::Files::read(&charm.dir)?.0);
        files.insert(
            VALUES_FILE.into(),
            read_text(&charm.dir, VALUES_FILE)?.into(),
        );
    }
    for (name, content) in files_for_juju(charm, architecture, peers)? {
        files.insert(name.into(), yaml::to_string(&content).into_bytes());
    }
    Ok(files)
}

/// The files that are packed as they are: `charm.yaml`, templates, own interfaces, licence, README and icon.
pub(super) fn own_files(charm: &Charm) -> Result<Files> {
    let extras = ["LICENSE", "README.md", "icon.svg"]
        .into_iter()
        .filter(|name| charm.dir.join(name).is_file());
    let templates = charm
        .templates
        .names()
        .map(|name| format!("templates/{name}"));
    let used = charm
        .spec
        .relations
        .values()
        .flat_map(|endpoint| &endpoint.uses);
    let interfaces = used.filter_map(|name| own_file(&charm.dir, name));
    let names = extras
        .chain(["charm.yaml"])
        .map(str::to_owned)
        .chain(templates)
        .chain(interfaces);
    names
        .map(|name| {
            Ok((
                name.clone(),
                fs::read(inside(&charm.dir, &name)?).context(name)?,
            ))
        })
        .collect()
}

/// The files that Juju reads, written afresh so that it reads what we read however they were saved.
fn files_for_juju(
    charm: &Charm,
    architecture: &str,
    peers: PeerEndpoint,
) -> Result<Vec<(&'static str, Value)>> {
    let mut metadata: Map<String, Value> = serde_json::from_value(json!(charm.spec))?;
    metadata.retain(|_, value| !value.is_null());
    if peers == PeerEndpoint::Added {
        metadata.entry("peers").or_insert(json!({}))[OWN_PEERS] =
            json!({"interface": "kubecharm_peers"});
    }
    let (system, channel) = charm.spec.base.split_once('@').unwrap_or_default();
    let base = json!({"name": system, "channel": channel, "architectures": [architecture]});
    let actions = listed_actions(charm)?;
    Ok(vec![
        ("metadata.yaml", metadata.into()),
        ("manifest.yaml", json!({"bases": [base]})),
        ("config.yaml", json!(charm.options)),
        ("actions.yaml", actions.into()),
    ])
}

type Archive<'a> = ZipWriter<BufWriter<&'a File>>;

fn add_files<'a>(files: &Files, file: &'a File, method: CompressionMethod) -> Result<Archive<'a>> {
    let options = SimpleFileOptions::default()
        .compression_method(method)
        .last_modified_time(DateTime::default());
    let mut archive = ZipWriter::new(BufWriter::new(file));
    for (name, content) in files {
        archive.start_file(
            name,
            options.unix_permissions(if is_executable(name) { 0o755 } else { 0o644 }),
        )?;
        archive.write_all(content)?;
    }
    Ok(archive)
}

fn finish(archive: Archive) -> Result<()> {
    Ok(archive.finish()?.flush()?)
}

/// Writes `out` through a temporary file, as a failure must not leave half an archive in place of a good one.
pub(super) fn write_whole(out: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let folder = out
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let attempt = || -> Result<File> {
        let draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o644))
            .tempfile_in(folder)?;
        write(draft.as_file())?;
        Ok(draft.persist(out)?)
    };
    attempt()
        .map(drop)
        .with_context(|| format!("cannot write {}", out.display()))
}
