//! What Helm is told, and when it runs.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use super::{LOGIN, SETTINGS, charm_of, chart_workload, helm};
use crate::{
    fixtures::{definition, deployed},
    harness::Charm,
    output::Run,
    shell::{Shell, assert_shows},
};

/// Puts a script in the place of the charm's own Helm.
fn stand_in_for_helm(charm: &Charm, script: &str) {
    charm.write("bin/helm", &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(
        charm.path().join("bin/helm"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
}

#[test]
fn values_come_from_the_author_the_template_and_the_operator_and_bad_ones_change_nothing() {
    let guard = r#"{{ if eq .Values.colour "black" }}{{ fail (print "not with " .Values.password) }}{{ end }}"#;
    let more = "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}, data: {db: '{{ .Values.db }}', size: '{{ .Values.size }}'}}";
    let charm = charm_of(&[
        ("settings.yaml", SETTINGS),
        ("guard.yaml", guard),
        ("more.yaml", more),
    ]);
    let spec = fs::read_to_string(charm.path().join("charm.yaml")).unwrap();
    assert!(spec.contains("Keeps it in $APP_HOME"));
    let relation = "requires: {db: {interface: postgresql_client}}\nrelations: {db: {use: postgresql, with: {database: app_name}}}";
    charm.write(
        "charm.yaml",
        &format!(
            "{}\n{relation}",
            spec.replace("chart: {}", "chart: {values: values.yaml.j2}")
        ),
    );
    charm.write("values.yaml", "{colour: green, size: small, db: none}");
    charm.write(
        "templates/values.yaml.j2",
        "{% for db in relations.db if db.ready %}db: {{ db.data.host }}{% endfor %}",
    );
    let mut model = deployed(&charm);
    let settings = model.get("ConfigMap/settings");
    let namespace = model.namespace().to_uppercase();
    assert_eq!(
        settings["data"],
        json!({"colour": "green", "install": "true", "release": "app", "namespace": namespace})
    );
    assert_eq!(settings["metadata"]["labels"]["a"], "last");
    model.play(
        "
        - update-status
        - expect: {status: active, wrote: []}
        - integrate: db
        - config: {values: 'colour: blue'}
        - expect:
            objects:
              ConfigMap/settings: {data: {colour: blue, install: 'false'}}
              ConfigMap/more: {data: {db: postgresql-primary.example, size: small}}
        - config: {values: '{colour: black, password: hunter2-hunter2}'}
        - expect: {status: blocked, message: [Helm, 'not with ***'], wrote: []}
        - config: {values: 'colour'}
        - expect: {status: blocked, message: [option `values`, YAML map], wrote: []}
        - config: {values: 'colour: blue'}
        - expect: {status: active, wrote: []}
        ",
    );
}

#[test]
fn an_idle_run_repairs_drift_without_helm_and_a_helm_that_misbehaves_prunes_nothing() {
    let charm = charm_of(&[("settings.yaml", SETTINGS), ("login.yaml", LOGIN)]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let trace = charm.path().join("arguments");
    stand_in_for_helm(
        &charm,
        &format!(
            "echo \"$*\" > {}\nexec {} \"$@\"",
            trace.display(),
            helm().display()
        ),
    );
    shell.run("up").succeeds();
    let arguments = fs::read_to_string(&trace).unwrap();
    let output = arguments
        .split(' ')
        .skip_while(|word| *word != "--output-dir")
        .nth(1)
        .unwrap();
    assert!(!std::path::Path::new(output).parent().unwrap().exists());

    stand_in_for_helm(&charm, "echo broken >&2; exit 3");
    assert_eq!(shell.writes_during(|| shell.run("up").succeeds()), [""; 0]);
    let password = model.get("Secret/login")["data"].clone();
    model.play("[delete: Secret/login]");
    shell.run("up").succeeds();
    assert_eq!(model.get("Secret/login")["data"], password);

    charm.write("values.yaml", "colour: blue");
    for (script, message) in [
        (
            "echo broken >&2; exit 3",
            "Helm failed (exit status: 3): broken",
        ),
        ("sleep 0.5; exec yes", "passes the limit of 64 MiB"),
        ("sleep 600", "did not finish within 15 s"),
    ] {
        stand_in_for_helm(&charm, script);
        let up = || {
            shell
                .run("up")
                .env("KUBECHARM_TIMEOUT_SCALE", "0.1")
                .fails_with(message)
        };
        assert_eq!(shell.writes_during(up), [""; 0]);
    }
}

#[test]
fn a_chart_sees_the_clusters_kinds_and_leaves_the_definitions_of_others_alone() {
    let group = format!("g{}.example", fastrand::u32(..));
    let crd = |kind, versions: &[&str]| definition(&group, kind, versions);
    let sees = ["Own", "Later"].map(|kind| {
        format!("{kind}: '{{{{ .Capabilities.APIVersions.Has \"{group}/v1/{kind}\" }}}}'")
    });
    let objects = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: sees}}, data: {{ {}, install: '{{{{ .Release.IsInstall }}}}'}}}}
---
{{apiVersion: {group}/v1, kind: Own, metadata: {{name: mine}}}}",
        sees.join(", ")
    );
    let charm = charm_of(&[
        ("crds/own.yaml", &crd("Own", &["v1"]).to_string()),
        ("crds/shared.yaml", &crd("Shared", &["v1"]).to_string()),
        ("objects.yaml", &objects),
    ]);
    let mut model = charm.model();
    let shared = format!("CustomResourceDefinition/shareds.{group}");
    model.apply(&crd("Shared", &["v2", "v1"]), "someone");
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    assert_eq!(
        model.get("ConfigMap/sees")["data"],
        json!({"Own": "true", "Later": "false", "install": "true"})
    );
    assert_eq!(shell.writes_during(|| shell.run("up").succeeds()), [""; 0]);

    model.play(&json!([{"apply": crd("Later", &["v1"])}]).to_string());
    model.play(&format!(
        "[apply: {{apiVersion: {group}/v1, kind: Later, metadata: {{name: served}}}}]"
    ));
    shell.run("up").succeeds();
    assert_eq!(
        model.get("ConfigMap/sees")["data"],
        json!({"Own": "true", "Later": "true", "install": "true"})
    );

    shell
        .run("down --yes --removal-policy delete-all")
        .succeeds();
    assert_eq!(
        model.find(&format!("CustomResourceDefinition/owns.{group}")),
        None
    );
    let left = model.get(&shared);
    assert_eq!(
        (&left["metadata"]["generation"], &left["metadata"]["labels"]),
        (&json!(1), &json!(null))
    );
}

#[test]
fn under_juju_the_release_keeps_clear_of_jujus_names_and_overrides_reach_it() {
    let name = "{{ .Values.nameOverride | default .Chart.Name }}";
    let pods = chart_workload("Deployment", "'{{ .Release.Name }}'", "")
        .replace("run: web", &format!("app.kubernetes.io/name: '{name}'"));
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: '{{ .Release.Name }}'}}";
    let charm = charm_of(&[("pods.yaml", &pods), ("account.yaml", account)]);
    deployed(&charm).play(
        "
        - config: {images: 'shop.example/web: m.example/web:2', patches: '[{kind: Deployment, metadata: {name: app-workload}, spec: {replicas: 2}}]'}
        - expect:
            status: active
            present: [ServiceAccount/app-workload]
            objects:
              Deployment/app-workload:
                spec:
                  replicas: 2
                  template:
                    metadata: {labels: {app.kubernetes.io/name: app-workload}}
                    spec: {containers: [{image: 'm.example/web:2'}]}
        - config: {values: 'nameOverride: app'}
        - expect: {status: blocked, message: Juju would take the pods of, wrote: []}
        - remove
        - expect: {absent: [Deployment/app-workload]}
        ",
    );
}

#[test]
fn commands_without_a_cluster_say_what_they_assumed() {
    let needs = r#"{{ if .Values.strict }}{{ required "set the host" .Values.host }}{{ end }}"#;
    let charm = charm_of(&[
        ("web.yaml", &chart_workload("Deployment", "web", "")),
        ("needs.yaml", needs),
    ]);
    let run = |words: &[&str], code| charm.command().args(words).exits_with(code);
    assert_shows(
        &run(&["render", "--set", "values=image: other:2"], 0),
        &["image: other:2", "`lookup` finds nothing"],
    );
    assert!(run(&["images"], 0).starts_with("shop.example/web:1\n"));
    assert_shows(
        &run(&["lint"], 0),
        &["`lookup` finds nothing", "0 errors, 0 warnings"],
    );
    assert_shows(
        &run(&["lint", "--set", "values=strict: true"], 1),
        &["set the host"],
    );
    charm.write("values.yaml", "strict: true");
    assert_shows(
        &run(&["lint"], 0),
        &["set the host", "it may need the option `values`"],
    );
    charm.write("chart/templates/needs.yaml", "{{ if }}");
    assert_shows(&run(&["lint"], 1), &["parse error", "needs.yaml"]);
}
