//! `pack --image`.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
    time::UNIX_EPOCH,
};

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    commands::{small_charm, tiny_executable},
    harness::Charm,
    output::Run,
};

const AMD64: u16 = 62;
const POWER: u16 = 21;

type Files = BTreeMap<String, Vec<u8>>;

fn pack(charm: &Charm, machine: u16) -> Command {
    fs::write(charm.path().join("static"), tiny_executable(machine)).unwrap();
    let mut command = charm.command();
    command
        .args(["pack", "--image", "--dispatch", "static"])
        .current_dir(charm.path());
    command
}

fn digest(content: &[u8]) -> String {
    Sha256::digest(content)
        .iter()
        .fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}

fn untar(archive: &[u8]) -> Files {
    let mut files = Files::new();
    for entry in tar::Archive::new(archive).entries().unwrap() {
        let mut entry = entry.unwrap();
        let (name, header) = (
            entry.path().unwrap().display().to_string(),
            entry.header().clone(),
        );
        let mode = if name == "kubecharm" || header.entry_type().is_dir() {
            0o755
        } else {
            0o644
        };
        assert_eq!(
            (
                header.mode().unwrap(),
                header.uid().unwrap(),
                header.mtime().unwrap()
            ),
            (mode, 0, 0),
            "{name}"
        );
        if header.entry_type().is_file() {
            entry.read_to_end(files.entry(name).or_default()).unwrap();
        }
    }
    files
}

struct Image {
    descriptor: Value,
    config: Value,
    files: Files,
}

/// Follows the index to the files, checking each digest and size on the way.
fn image_of(charm: &Charm) -> Image {
    let mut layout = untar(&fs::read(charm.path().join("app.oci.tar")).unwrap());
    let parse = |content: Vec<u8>| serde_json::from_slice::<Value>(&content).unwrap();
    assert_eq!(
        parse(layout.remove("oci-layout").unwrap()),
        json!({"imageLayoutVersion": "1.0.0"})
    );
    let descriptor = parse(layout.remove("index.json").unwrap())["manifests"][0].take();
    let mut blob = |descriptor: &Value, kind: &str| {
        let content = layout
            .remove(&format!(
                "blobs/sha256/{}",
                &descriptor["digest"].as_str().unwrap()[7..]
            ))
            .unwrap();
        assert_eq!(
            descriptor["mediaType"],
            format!("application/vnd.oci.image.{kind}")
        );
        assert_eq!(descriptor["digest"], digest(&content));
        assert_eq!(descriptor["size"], content.len());
        content
    };
    let manifest = parse(blob(&descriptor, "manifest.v1+json"));
    let (config, mut files) = (
        parse(blob(&manifest["config"], "config.v1+json")),
        Files::new(),
    );
    for (at, layer) in manifest["layers"].as_array().unwrap().iter().enumerate() {
        let mut archive = Vec::new();
        GzDecoder::new(&blob(layer, "layer.v1.tar+gzip")[..])
            .read_to_end(&mut archive)
            .unwrap();
        assert_eq!(config["rootfs"]["diff_ids"][at], digest(&archive));
        files.extend(untar(&archive));
    }
    assert!(layout.is_empty(), "nothing refers to {:?}", layout.keys());
    Image {
        descriptor,
        config,
        files,
    }
}

fn bundling(bundle: Value) -> Charm {
    let charm = small_charm();
    let steps = json!([{"name": "all", "templates": ["*"]}]);
    let spec = json!({"name": "app", "summary": "s", "description": "d", "autoescape": false, "steps": steps, "bundle": bundle});
    charm.write("charm.yaml", &spec.to_string());
    charm
}

#[test]
fn the_image_operates_the_charm_as_a_plain_user_and_holds_nothing_else() {
    let charm = small_charm();
    [
        "kubeconfig",
        "scenarios/default.yaml",
        "templates/.a.j2.swp",
    ]
    .iter()
    .for_each(|name| charm.write(name, "{}"));
    pack(&charm, AMD64).succeeds();
    let Image {
        descriptor,
        config,
        files,
    } = image_of(&charm);
    let process = json!({"User": "65532:65532", "Entrypoint": ["/kubecharm", "-C", "/charm"], "Cmd": ["operate"]});
    assert_eq!(config["config"], process);
    assert_eq!(
        descriptor["platform"],
        json!({"architecture": "amd64", "os": "linux"})
    );
    assert_eq!(
        descriptor["annotations"]["io.containerd.image.name"],
        "docker.io/library/app:latest"
    );
    let own = ["charm.yaml", "config.yaml", "templates/a.j2"].map(|name| {
        (
            format!("charm/{name}"),
            fs::read(charm.path().join(name)).unwrap(),
        )
    });
    assert_eq!(
        files,
        own.into_iter()
            .chain([("kubecharm".into(), tiny_executable(AMD64))])
            .collect()
    );
}

#[test]
fn the_image_has_the_given_name_and_its_executables_architecture() {
    let charm = small_charm();
    pack(&charm, POWER)
        .args(["--tag", "localhost:5000/shop:1.2"])
        .succeeds();
    let image = image_of(&charm);
    assert_eq!(image.config["architecture"], "ppc64le");
    let names = json!({"io.containerd.image.name": "localhost:5000/shop:1.2", "org.opencontainers.image.ref.name": "1.2"});
    assert_eq!(image.descriptor["annotations"], names);
}

#[test]
fn the_folder_dates_and_modes_do_not_change_the_image() {
    let charms = [small_charm(), small_charm()];
    let template = fs::File::open(charms[0].path().join("templates/a.j2")).unwrap();
    template.set_modified(UNIX_EPOCH).unwrap();
    template
        .set_permissions(fs::Permissions::from_mode(0o700))
        .unwrap();
    let [first, second] = charms.map(|charm| {
        pack(&charm, AMD64).args(["-o", "out"]).succeeds();
        fs::read(charm.path().join("out")).unwrap()
    });
    assert_eq!(first, second);
}

#[test]
fn an_image_that_could_not_run_or_be_named_is_refused() {
    let charm = small_charm();
    let build = "cargo build --release";
    charm
        .command()
        .args(["pack", "--image", "--dispatch", "/bin/sh"])
        .current_dir(charm.path())
        .fails_with(build);
    pack(&charm, 258).fails_with("Kubernetes does not run on its architecture");
    pack(&charm, AMD64)
        .args(["--tag", "Shop"])
        .fails_with("`Shop` cannot name an image");
    pack(&charm, AMD64)
        .args(["--tag", &format!("shop@{}", digest(b""))])
        .fails_with("leave it out");
    assert!(!charm.path().join("app.oci.tar").exists());
}

#[test]
fn bundled_charms_and_plain_folders_are_added() {
    let other = small_charm();
    other.write("notes.txt", "not a file of the charm");
    let charm = bundling(json!({"other": other.path(), "plain": "manifests"}));
    let long = format!("{}/b.yaml", "deep".repeat(30));
    for name in ["a.yaml", &long, ".git/config"] {
        charm.write(&format!("manifests/{name}"), "{}");
    }
    pack(&charm, AMD64).succeeds();
    let files = image_of(&charm).files;
    let bundled: Vec<_> = files
        .keys()
        .filter_map(|name| name.strip_prefix("charm/bundled/"))
        .collect();
    let long = format!("plain/{long}");
    assert_eq!(
        bundled,
        [
            "other/charm.yaml",
            "other/config.yaml",
            "other/templates/a.j2",
            "plain/a.yaml",
            &long
        ]
    );
}

#[test]
fn a_bundle_that_is_missing_or_strays_is_refused() {
    let cases = [
        (json!({"a": "nowhere"}), "nowhere is not a folder"),
        (
            json!({"../a": "templates"}),
            "the key must be a plain folder name",
        ),
        (json!({"a": "linked"}), "leads outside"),
    ];
    for (bundle, cause) in cases {
        let charm = bundling(bundle);
        charm.write("linked/a.yaml", "{}");
        symlink("../config.yaml", charm.path().join("linked/b.yaml")).unwrap();
        pack(&charm, AMD64).fails_with(cause);
    }
}
