//! The OCI archive of an image that runs a charm's controllers.

use std::{collections::BTreeSet, fs, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use super::{
    archive::{Files, own_files, write_whole},
    executable,
};
use crate::charm::{BUNDLED, Charm, ImageRef, Templates, inside};

const EXECUTABLE: &str = "kubecharm";
/// The image's user. It is a number, as there is no `/etc/passwd`, and `runAsNonRoot` cannot check a name.
const USER: &str = "65532:65532";

/// Packs `charm` with the static executable at `dispatch`. The same inputs always give the same bytes.
pub fn pack_image(charm: &Charm, dispatch: &Path, name: &str, out: &Path) -> Result<()> {
    let names = name_annotations(name).with_context(|| format!("`{name}` cannot name an image"))?;
    let executable =
        fs::read(dispatch).with_context(|| format!("cannot read {}", dispatch.display()))?;
    let architecture = executable::architecture_alone(&executable)
        .with_context(|| format!("{} cannot run in an image", dispatch.display()))?;
    let mut folder: Files = within("charm", charm_files(charm)?).collect();
    for name in charm.spec.bundle.keys() {
        let files =
            bundled_files(charm, name).with_context(|| format!("charm.yaml: bundle.{name}"))?;
        folder.extend(within(&format!("charm/{BUNDLED}/{name}"), files));
    }
    // The executable has a layer to itself, which the images of all charms share.
    let layers = [
        tar_of(&Files::from([(EXECUTABLE.into(), executable)]))?,
        tar_of(&folder)?,
    ];
    let archive = tar_of(&layout(&layers, architecture, names)?)?;
    write_whole(out, |mut file| Ok(file.write_all(&archive)?))
}

/// The annotations that name the image. OCI's tools look for the tag, and containerd for the whole name.
fn name_annotations(name: &str) -> Result<Value> {
    let image = ImageRef::parse(name)?;
    ensure!(
        image.digest.is_none(),
        "the digest comes from the content; leave it out"
    );
    let tag = image.tag.unwrap_or("latest");
    // containerd does not complete a short name on import, though the kubelet asks for the completed one.
    let registry = image.registry.unwrap_or("docker.io");
    let library = if registry == "docker.io" && !image.repository.contains('/') {
        "library/"
    } else {
        ""
    };
    Ok(json!({
        "io.containerd.image.name": format!("{registry}/{library}{}:{tag}", image.repository),
        "org.opencontainers.image.ref.name": tag,
    }))
}

fn charm_files(charm: &Charm) -> Result<Files> {
    let mut files = own_files(charm)?;
    for name in ["actions.yaml", "config.yaml"]
        .into_iter()
        .filter(|name| charm.dir.join(name).exists())
    {
        files.insert(
            name.into(),
            fs::read(inside(&charm.dir, name)?).context(name)?,
        );
    }
    Ok(files)
}

fn bundled_files(charm: &Charm, name: &str) -> Result<Files> {
    ensure!(
        Path::new(name).file_name().is_some_and(|last| last == name),
        "the key must be a plain folder name"
    );
    let source = charm.resolve(&Path::new(BUNDLED).join(name));
    ensure!(source.is_dir(), "{} is not a folder", source.display());
    if source.join("charm.yaml").exists() {
        return charm_files(&Charm::load(&source)?);
    }
    let source = source.canonicalize()?;
    let templates = Templates::list_in(&source, source.clone())?;
    ensure!(
        templates.names().next().is_some(),
        "{} has no templates",
        source.display()
    );
    templates
        .names()
        .map(|name| {
            Ok((
                name.into(),
                fs::read(source.join(name)).context(name.to_owned())?,
            ))
        })
        .collect()
}

fn within(folder: &str, files: Files) -> impl Iterator<Item = (String, Vec<u8>)> {
    files
        .into_iter()
        .map(move |(name, content)| (format!("{folder}/{name}"), content))
}

/// The files of an image layout that holds one image.
fn layout(layers: &[Vec<u8>], architecture: &str, names: Value) -> Result<Files> {
    let mut files = Files::new();
    let mut add_blob = |kind: &str, content: Vec<u8>| {
        let digest = digest(&content);
        let descriptor =
            json!({"mediaType": media_type(kind), "digest": digest, "size": content.len()});
        files.insert(format!("blobs/{}", digest.replace(':', "/")), content);
        descriptor
    };
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {"User": USER, "Entrypoint": [format!("/{EXECUTABLE}"), "-C", "/charm"], "Cmd": ["operate"]},
        "rootfs": {"type": "layers", "diff_ids": layers.iter().map(|layer| digest(layer)).collect::<Vec<_>>()},
    });
    let layers = layers
        .iter()
        .map(|layer| Ok(add_blob("layer.v1.tar+gzip", gzip(layer)?)));
    let layers: Vec<_> = layers.collect::<Result<_>>()?;
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type("manifest.v1+json"),
        "config": add_blob("config.v1+json", config.to_string().into()),
        "layers": layers,
    });
    let mut image = add_blob("manifest.v1+json", manifest.to_string().into());
    image["platform"] = json!({"architecture": architecture, "os": "linux"});
    image["annotations"] = names;
    let index =
        json!({"schemaVersion": 2, "mediaType": media_type("index.v1+json"), "manifests": [image]});
    files.insert("index.json".into(), index.to_string().into());
    files.insert(
        "oci-layout".into(),
        json!({"imageLayoutVersion": "1.0.0"}).to_string().into(),
    );
    Ok(files)
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

fn gzip(content: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content)?;
    Ok(encoder.finish()?)
}

/// A tar archive in which everything belongs to root, has no date, and can be read by all.
fn tar_of(files: &Files) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut append = |name: &str, kind, mode, content: &[u8]| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(content.len() as u64);
        archive
            .append_data(&mut header, name, content)
            .context(name.to_owned())
    };
    let folders = files
        .keys()
        .flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..=at]));
    for folder in folders.collect::<BTreeSet<_>>() {
        append(folder, EntryType::Directory, 0o755, &[])?;
    }
    for (name, content) in files {
        append(
            name,
            EntryType::Regular,
            if name == EXECUTABLE { 0o755 } else { 0o644 },
            content,
        )?;
    }
    Ok(archive.into_inner()?)
}
