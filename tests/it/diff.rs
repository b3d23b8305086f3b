//! `kubecharm diff`.

use base64::prelude::*;

use crate::{
    fixtures::*,
    output::Run,
    shell::{Shell, assert_shows, outcomes},
};

const SECRET: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: '$VALUE'}}";

#[test]
fn a_first_install_shows_even_what_the_server_cannot_try_yet() {
    let elsewhere = with_metadata(&config_map("a"), "namespace: $MODEL-extra");
    let charm = charm(&[NAMESPACE, CRD, &elsewhere, &thing("one"), SERVICE]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let writes = shell.writes_during(|| {
        let output = shell.run("diff").exits_with(1);
        let kinds = [
            "+kind: Namespace",
            "+kind: ConfigMap",
            "+ sessionAffinity: None",
            "+kind: Thing",
        ];
        assert_shows(&output, &kinds);
        assert_shows(
            &output,
            &[
                "its kind is not served yet",
                "its namespace does not exist yet",
                "5 to create",
            ],
        );
        shell
            .run(&format!("diff -n {}-new", model.name()))
            .fails_with("5 to create");
    });
    assert_eq!(writes, [""; 0]);
    shell.run("up").succeeds();
    shell.run("diff").succeeds_with_no_stdout();
}

#[test]
fn what_an_earlier_object_would_put_right_is_no_failure() {
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}";
    let schema = "properties: {spec: {type: object, properties: { $VALUE: {type: string} } } }";
    let definition = CRD.replace("x-kubernetes-preserve-unknown-fields: true", schema);
    let instance = thing("one").replace("kind: Thing", "kind: Thing, spec: { $VALUE: set}");
    let charm = charm(&[
        account,
        &workload("Pod", "serviceAccountName: runner"),
        &definition,
        &instance,
    ]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    assert_shows(
        &shell.run("diff").exits_with(1),
        &["it needs ServiceAccount/runner to be applied first"],
    );
    shell.run("up").succeeds();
    assert_shows(
        &shell.run("diff --set value=second").exits_with(1),
        &["it needs CustomResourceDefinition/things"],
    );
}

#[test]
fn changes_drift_and_prunes_show() {
    let charm = charm_of_steps(&[("", &[&config_map("a")]), (OPTIONAL, &[SERVICE, CLAIM])]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    let header = format!(
        "--- live/ConfigMap/{0}/a\n+++ wanted/ConfigMap/{0}/a\n@@ ",
        model.name()
    );
    let output = shell
        .run("diff --set value=second --set enabled=false")
        .fails_with(&header);
    assert_shows(
        &output,
        &[
            "- key: first + key: second",
            "-kind: Service",
            "would be kept: it holds data",
        ],
    );
    let expected = [
        "unchanged ConfigMap/a",
        "kept PersistentVolumeClaim/data",
        "deleted Service/web",
    ];
    assert_eq!(
        outcomes(&shell.report("diff --set enabled=false", 1)),
        expected
    );
    model.get("Service/web");

    model.play("[patch: {object: ConfigMap/a, merge: {data: {key: edited}}}]");
    shell
        .run("diff")
        .fails_with("-  key: edited\n+  key: first\n");
}

#[test]
fn no_value_of_a_secret_shows_when_it_is_created_changed_or_pruned() {
    let charm = charm_of_steps(&[(OPTIONAL, &[SECRET, &config_map("copy")])]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let assert_masked = |flags: &str| {
        for format in ["text", "json"] {
            let output = shell
                .run(&format!("diff -o {format} {flags}"))
                .fails_with("***");
            for password in ["old-password", "new-password"] {
                assert!(
                    !output.contains(password)
                        && !output.contains(&BASE64_STANDARD.encode(password)),
                    "{output}"
                );
            }
        }
    };
    assert_masked("--set value=old-password");
    shell.run("up --set value=old-password").succeeds();
    assert_masked("--set value=new-password");
    assert_masked("--set enabled=false");
}

#[test]
fn an_error_exits_with_2() {
    let charm = charm(&[&SERVICE.replace("443", "70000")]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    assert_shows(&shell.run("diff").exits_with(2), &["Service/web", "70000"]);
    assert_shows(
        &shell.run("diff --set unknown=1").exits_with(2),
        &["unknown"],
    );
    assert_shows(
        &shell.run("diff --kubeconfig missing").exits_with(2),
        &["missing"],
    );
}

#[test]
fn all_of_an_objects_metadata_is_compared() {
    use crate::fixtures::{charm, config_map, create, owned_by, write_step};
    let charm = charm(&[]);
    let mut model = charm.model();
    create(&mut model, &config_map("owner"));
    let owned = owned_by(&config_map("a"), &model.get("ConfigMap/owner"));
    write_step(&charm, 0, &[&owned]);
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    let controlled = owned.replace("\"uid\"", "\"controller\": true, \"uid\"");
    let named = owned.replacen("metadata: {", "metadata: {generateName: a-, ", 1);
    for (changed, line) in [
        (controlled, "controller: true"),
        (named, "generateName: a-"),
    ] {
        write_step(&charm, 0, &[&changed]);
        let diff = shell.run("diff").exits_with(1);
        assert!(
            diff.lines()
                .any(|shown| shown.starts_with('+') && shown.contains(line)),
            "{diff}"
        );
    }
}
