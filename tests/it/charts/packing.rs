//! Helm in the archive, and a newer chart in the charm.

use std::fs;

use super::{LOGIN, SETTINGS, charm_of, chart_workload, helm};
use crate::{
    harness::{Charm, EXECUTABLE},
    output::Run,
    shell::assert_shows,
};

#[test]
fn only_a_chart_brings_helm_and_only_helm_4_for_the_same_architecture() {
    let charm = charm_of(&[("settings.yaml", SETTINGS)]);
    let archive = charm.path().join("app.charm");
    let pack = |charm: &Charm, words: &[&str]| {
        let mut command = charm.command();
        command
            .args(["pack", "--no-lint", "-o"])
            .arg(&archive)
            .args(words);
        command
    };
    pack(&charm, &["--helm", EXECUTABLE]).fails_with("not the Linux executable of Helm 4");
    let mut bytes = fs::read(helm()).unwrap();
    // The ELF header's machine: s390x.
    bytes[18] = 22;
    let foreign = charm.path().join("foreign");
    fs::write(&foreign, bytes).unwrap();
    pack(&charm, &["--helm", foreign.to_str().unwrap()]).fails_with("it is for s390x");
    let plain = Charm::of_templates(&[("a.yaml", "")]);
    pack(&plain, &["--helm", helm().to_str().unwrap()]).fails_with("needs no Helm");

    pack(&charm, &[]).succeeds();
    let mut zip = zip::ZipArchive::new(fs::File::open(&archive).unwrap()).unwrap();
    for name in [
        "bin/helm.LICENSE",
        "chart/templates/settings.yaml",
        "values.yaml",
    ] {
        assert!(zip.index_for_name(name).is_some(), "{name}");
    }
    assert_eq!(
        zip.by_name("bin/helm").unwrap().unix_mode().unwrap() & 0o777,
        0o755
    );
    let deploy = serde_json::json!({"deploy": {"trust": true, "charm": archive}});
    charm.model().play(&format!(
        "[{deploy}, expect: {{status: active, present: [ConfigMap/settings]}}]"
    ));
}

#[test]
fn import_replaces_the_chart_and_says_what_changed() {
    let web = chart_workload("Deployment", "web", "");
    let charm = charm_of(&[
        ("settings.yaml", SETTINGS),
        ("web.yaml", &web),
        ("login.yaml", LOGIN),
    ]);
    let newer = Charm::new(&[
        ("Chart.yaml", "{apiVersion: v2, name: app, version: 2.0.0}"),
        ("values.yaml", "{colour: red, image: 'shop.example/web:2'}"),
        (".helmignore", "private.txt"),
        ("private.txt", "not for the charm"),
        ("templates/web.yaml", &web),
        ("templates/login.yaml", LOGIN),
    ]);
    let import = |code| {
        charm
            .command()
            .arg("import")
            .arg(newer.path())
            .exits_with(code)
    };
    assert_shows(
        &import(0),
        &[
            "Changed: Deployment/web Removed: ConfigMap/settings",
            "shop.example/web: 1 -> 2",
            "random values: Secret/login",
        ],
    );
    assert!(!charm.path().join("chart/private.txt").exists());

    newer.write(
        "Chart.yaml",
        "{apiVersion: v2, name: app, version: 3.0.0, dependencies: [{name: db, version: 1.0.0}]}",
    );
    assert_shows(&import(1), &["helm dependency build"]);
    assert!(
        fs::read_to_string(charm.path().join("chart/Chart.yaml"))
            .unwrap()
            .contains("2.0.0")
    );
}
