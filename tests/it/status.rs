//! `kubecharm status`.

use std::fs;

use crate::{
    fixtures::*,
    harness::Charm,
    output::Run,
    shell::{Shell, assert_shows, outcomes},
};

#[test]
fn it_needs_no_charm_and_tells_what_was_applied_and_when() {
    let charm = charm(&[&config_map("a"), &config_map("b"), SERVICE]);
    let spec = fs::read_to_string(charm.path().join("charm.yaml")).unwrap();
    charm.write("charm.yaml", &format!("{spec}version: 1.2.3\n"));
    let (mut model, nothing) = (charm.model(), Charm::new(&[]));
    let (author, operator) = (
        Shell::new(charm.path(), &model),
        Shell::new(nothing.path(), &model),
    );
    operator
        .run("status --app app")
        .fails_with("there is no application app");

    let before = jiff::Timestamp::now();
    author.run("up").succeeds();
    let release = || operator.report("status --app app", 0)["application"]["release"].clone();
    let first = release();
    assert!(
        first["applied"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            > before
    );
    assert_shows(
        &operator.run("status --app app").succeeds(),
        &["Charm: app 1.2.3", "Applied: 20", "3 healthy"],
    );
    author.run("up").succeeds();
    assert_eq!(release(), first);
    charm.write("charm.yaml", &format!("{spec}version: 1.3.0\n"));
    author.run("up").succeeds();
    assert_eq!(release()["version"], "1.3.0");
    assert_ne!(release()["applied"], first["applied"]);

    model.play("[patch: {object: ConfigMap/a, merge: {data: {key: edited}}}]");
    assert_shows(
        &operator.run("status --app app").succeeds(),
        &["2 healthy, 1 drifted"],
    );
    model.play("[delete: ConfigMap/b]");
    let expected = [
        "drifted ConfigMap/a",
        "missing ConfigMap/b",
        "unchanged Service/web",
    ];
    assert_eq!(outcomes(&operator.report("status --app app", 3)), expected);
}

#[test]
fn content_that_a_run_held_back_is_not_taken_for_drift() {
    let charm = charm_of_steps(&[("", &[&deployment()]), ("", &[&config_map("a")])]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    model.play("[node: {image: second, pods: NeverReady}]");
    shell
        .run("up --set value=second --timeout 0s")
        .exits_with(3);
    assert_shows(
        &shell.run("status").exits_with(3),
        &[
            "its new content has not been applied",
            "1 unhealthy, 1 held",
        ],
    );
}

#[test]
fn a_pods_reason_shows_no_secret() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: '$VALUE'}}";
    let charm = charm(&[secret, &deployment()]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    // The reason names the image, which here is the Secret's value.
    model.play("[node: {image: hunter, pods: ImagePullBackOff}]");
    for command in ["up --set value=hunter", "status"] {
        let output = shell.run(command).fails_with("ImagePullBackOff");
        assert!(
            output.contains("***") && !output.contains("hunter"),
            "{output}"
        );
    }
}
