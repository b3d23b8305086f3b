//! `pack` and `render`.

use std::{fs, io::Read, path::Path};

use serde_json::{Value, json};
use zip::ZipArchive;

use crate::{
    harness::{Charm, EXECUTABLE, ROOT},
    output::Run,
};

pub fn small_charm() -> Charm {
    let charm = Charm::of_templates(&[(
        "a.j2",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ app_name }}-{{ namespace }} }, data: {n: '{{ config.n + 1 }}'}}",
    )]);
    charm.write("config.yaml", "options: {n: {type: int, default: 1}}");
    charm
}

/// The smallest ELF file that passes for a static program, which is quick to pack.
pub fn tiny_executable(machine: u16) -> Vec<u8> {
    let mut header = b"\x7fELF\x02\x01\x01".to_vec();
    header.resize(64, 0);
    (header[16], header[20], header[24], header[52]) = (2, 1, 1, 64);
    header[18..20].copy_from_slice(&machine.to_le_bytes());
    header
}

fn member(archive: &Path, name: &str) -> (Vec<u8>, u32) {
    let mut archive = ZipArchive::new(fs::File::open(archive).unwrap()).unwrap();
    let (mut file, mut content) = (archive.by_name(name).unwrap(), Vec::new());
    file.read_to_end(&mut content).unwrap();
    (content, file.unix_mode().unwrap() & 0o777)
}

fn text_of(archive: &Path, name: &str) -> String {
    String::from_utf8(member(archive, name).0).unwrap()
}

#[test]
fn the_archive_is_what_juju_reads_and_holds_only_the_charm() {
    let folder = tempfile::tempdir().unwrap();
    std::process::Command::new(EXECUTABLE)
        .args(["-C", ROOT, "pack"])
        .current_dir(&folder)
        .succeeds();
    let archive = folder.path().join("training-operator.charm");
    assert!(member(&archive, "dispatch") == (fs::read(EXECUTABLE).unwrap(), 0o755));
    assert!(
        text_of(&archive, "manifest.yaml")
            .starts_with("bases:\n- name: ubuntu\n  channel: \"24.04\"\n")
    );
    let metadata = text_of(&archive, "metadata.yaml");
    assert!(
        metadata.contains("charm-user: non-root")
            && metadata.contains("interface: prometheus_scrape")
    );
    assert!(
        !metadata.contains("steps") && !metadata.contains("null"),
        "{metadata}"
    );
    assert!(text_of(&archive, "config.yaml").starts_with("options:\n  training-operator-image:"));

    let zip = ZipArchive::new(fs::File::open(&archive).unwrap()).unwrap();
    let names: Vec<_> = (0..zip.len())
        .map(|at| zip.name_for_index(at).unwrap().unwrap().to_string())
        .collect();
    let top_level: Vec<_> = names
        .iter()
        .filter(|name| !name.starts_with("templates/"))
        .collect();
    let expected = [
        "LICENSE",
        "README.md",
        "actions.yaml",
        "charm.yaml",
        "config.yaml",
        "dispatch",
        "manifest.yaml",
        "metadata.yaml",
    ];
    assert_eq!(top_level, expected);
}

#[test]
fn packing_is_reproducible_and_names_the_dispatchs_own_architecture() {
    let archives = [small_charm(), small_charm()].map(|charm| {
        fs::write(charm.path().join("arm"), tiny_executable(183)).unwrap();
        let template = fs::File::open(charm.path().join("templates/a.j2")).unwrap();
        template
            .set_modified(
                std::time::UNIX_EPOCH + std::time::Duration::from_secs(fastrand::u64(..1 << 30)),
            )
            .unwrap();
        charm
            .command()
            .args(["pack", "--dispatch", "arm", "-o", "out"])
            .current_dir(charm.path())
            .succeeds();
        assert!(
            text_of(&charm.path().join("out"), "manifest.yaml")
                .ends_with("architectures:\n  - arm64\n")
        );
        fs::read(charm.path().join("out")).unwrap()
    });
    assert_eq!(archives[0], archives[1]);
}

#[test]
fn our_own_build_packs_for_every_base_and_into_an_image() {
    let charm = small_charm();
    for base in ["20.04", "22.04", "24.04", "26.04"] {
        let spec =
            format!("{{name: app, summary: s, description: d, base: ubuntu@{base}, steps: []}}");
        charm.write("charm.yaml", &spec);
        charm
            .command()
            .args(["pack", "-o", "out"])
            .current_dir(charm.path())
            .succeeds();
        assert!(text_of(&charm.path().join("out"), "manifest.yaml").contains(base));
    }
    charm
        .command()
        .args(["pack", "--image"])
        .current_dir(charm.path())
        .succeeds();
}

#[test]
fn a_dispatch_that_cannot_run_on_the_base_is_refused() {
    // Unlike kubecharm, this program is linked dynamically.
    let ours = fs::read(std::env::current_exe().unwrap()).unwrap();
    let with = |old: &[u8], new: &[u8]| {
        let at = ours
            .windows(old.len())
            .position(|window| window == old)
            .unwrap();
        [&ours[..at], new, &ours[at + new.len()..]].concat()
    };
    let cases = [
        (b"#!/bin/sh\n".to_vec(), "not a 64-bit Linux executable"),
        (
            tiny_executable(258),
            "Juju does not run on its architecture",
        ),
        (
            with(b"GLIBC_2.28\0", b"GLIBC_2.99"),
            "needs glibc 2.99 and the base has 2.39",
        ),
        (with(b"libgcc_s.so.1\0", b"libodd"), "needs libodd_s.so.1"),
        (with(b"/lib", b"/nix"), "needs the loader /nix"),
    ];
    let charm = small_charm();
    for (executable, cause) in cases {
        fs::write(charm.path().join("other"), executable).unwrap();
        charm
            .command()
            .args(["pack", "--dispatch", "other"])
            .current_dir(charm.path())
            .fails_with(cause);
        assert!(!charm.path().join("app.charm").exists());
    }
}

#[test]
fn render_prints_what_the_templates_say_for_the_given_application() {
    let charm = small_charm();
    let output = charm
        .command()
        .args([
            "render", "-o", "json", "-n", "shop", "--app", "web", "--set", "n=41",
        ])
        .succeeds();
    let expected = json!([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web-shop"}, "data": {"n": "42"}}]);
    assert_eq!(serde_json::from_str::<Value>(&output).unwrap(), expected);

    for config in ["n: 6", "app: {n: 6}"] {
        charm.write("values.yaml", config);
        let output = charm
            .command()
            .args(["render", "--config"])
            .arg(charm.path().join("values.yaml"))
            .succeeds();
        assert_eq!(
            output,
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app-default\ndata:\n  \"n\": \"7\"\n"
        );
    }
}

#[test]
fn mistakes_are_named_with_their_place_and_the_nearest_fix() {
    small_charm()
        .command()
        .args(["render", "--set", "n=two"])
        .fails_with("option `n` must be a whole number");
    small_charm()
        .command()
        .args(["render", "--set", "nn=2"])
        .fails_with("unknown option `nn`; did you mean `n`?");
    Charm::new(&[])
        .command()
        .arg("render")
        .fails_with("has no charm.yaml");
    let head = "name: app\nsummary: s\ndescription: d\n";
    let cases = [
        (
            "stepz: []",
            "charm.yaml: line 4: stepz: unknown key `stepz`; did you mean `steps`?",
        ),
        (
            "steps:\n- name: a\n  templates: [a.j2]\n  timeout: soon",
            "charm.yaml: line 7: steps[0].timeout",
        ),
        (
            "steps: [{name: a, templates: [a.j3]}]",
            "`a.j3` matches no file in templates/; did you mean `a.j2`?",
        ),
        (
            "steps: []\ncomputed: {x: nope.deeper}",
            "charm.yaml: computed.x",
        ),
        (
            "steps: [{name: a, templates: []}, {name: a, templates: []}]",
            "two steps are named `a`",
        ),
    ];
    for (tail, message) in cases {
        let charm = small_charm();
        charm.write("charm.yaml", &format!("{head}{tail}"));
        charm.command().arg("render").fails_with(message);
    }
}

#[test]
fn no_template_can_change_a_computed_value() {
    let spec = "{name: app, summary: s, description: d, context: {base: [1]}, computed: {all: base.copy()},
      steps: [{name: all, templates: [a.j2]}]}";
    let charm = Charm::new(&[
        ("charm.yaml", spec),
        ("templates/a.j2", "{% do all.append(2) %}"),
    ]);
    charm
        .command()
        .arg("render")
        .fails_with("no method named append");
}
