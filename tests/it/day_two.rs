//! Living with applications from the command line.

use std::{fs::File, process::Stdio};

use serde_json::{Value, json};

use crate::{
    fixtures::*,
    harness::Charm,
    output::Run,
    shell::{Shell, assert_shows},
};

fn with_options() -> Charm {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {all: {{ config | tojson | tojson }} }}";
    let charm = Charm::of_templates(&[("a.yaml", map)]);
    let options = "options:
      size: {type: int, default: 1}
      motto: {type: string, default: ''}
      layout: {type: string, default: ''}
      api-token: {type: string, default: ''}";
    charm.write("config.yaml", options);
    charm
}

#[test]
fn options_come_from_several_files_and_from_standard_input() {
    let charm = with_options();
    charm.write(
        "base.yaml",
        "{size: 2, motto: first, layout: {rows: [1, 2]}}",
    );
    charm.write("input.yaml", "size: 010");
    charm.write("motto.txt", "one\ntwo\n");
    let output = charm
        .command()
        .current_dir(charm.path())
        .args("render -o json --config base.yaml --config - --set-file motto=motto.txt".split(' '))
        .stdin(Stdio::from(
            File::open(charm.path().join("input.yaml")).unwrap(),
        ))
        .succeeds();
    let parse = |text: &Value| serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap();
    let config = parse(&parse(&output.into())[0]["data"]["all"]);
    assert_eq!(
        (&config["size"], &config["motto"]),
        (&json!(10), &json!("one\ntwo\n"))
    );
    assert_eq!(parse(&config["layout"]), json!({"rows": [1, 2]}));
}

#[test]
fn status_shows_the_options_given_and_masks_those_that_look_secret() {
    let charm = with_options();
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell
        .run("up --set size=3 --set api-token=hunter2 --set motto=db://me:hunter2@db")
        .succeeds();
    let status = shell.run("status").succeeds();
    assert_shows(&status, &["Options: api-token=*** motto=*** size=3"]);
    assert!(!status.contains("hunter2"));
}

#[test]
fn a_summary_lists_what_would_be_created_changed_and_pruned_within_80_columns() {
    let long = config_map(&"a".repeat(55));
    let charm = charm(&[&config_map("changed"), &config_map("old"), CLAIM]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    write_step(&charm, 0, &[&config_map("changed"), &long, CLAIM]);
    let summary = shell.run("diff --summary --set value=second").exits_with(1);
    for part in [
        "update ConfigMap/changed",
        "create ConfigMap/a",
        "delete ConfigMap/old",
    ] {
        assert_shows(
            &summary,
            &[
                part,
                "on sandbox: 1 to create, 1 to update, 1 unchanged, 1 to delete",
            ],
        );
    }
    assert!(summary.lines().all(|line| line.len() <= 80), "{summary}");
    let writes = shell.writes_during(|| shell.run("up --ask").fails_with("needs a terminal"));
    assert_eq!(writes, [""; 0]);
}

#[test]
fn another_charm_replaces_an_application_only_when_told() {
    let first = charm(&[&config_map("a")]);
    let model = first.model();
    Shell::new(first.path(), &model).run("up").succeeds();
    let other = charm(&[&config_map("b")]);
    let spec = "{name: other, summary: s, description: d, autoescape: false, steps: [{name: all, templates: ['*']}]}";
    other.write("charm.yaml", spec);
    let shell = Shell::new(other.path(), &model);
    let writes = shell.writes_during(|| shell.run("up --app app").fails_with("up --replace"));
    assert_eq!(writes, [""; 0]);
    shell.run("up --app app --replace").succeeds();
    assert!(model.find("ConfigMap/a").is_none() && model.find("ConfigMap/b").is_some());
}

#[test]
fn list_shows_applications_with_and_without_juju_and_marks_leftovers() {
    let juju = charm(&[&config_map("a")]);
    let model = deployed(&juju);
    let charm = charm(&[CLAIM]);
    let shell = Shell::new(charm.path(), &model);
    shell.run("pack").succeeds();
    for words in ["up --app gone", "down --app gone --yes", "up --app plain"] {
        shell.run(&format!("-C app.charm {words}")).succeeds();
    }
    let name = model.name();
    let table = format!(
        "{name} app app juju 1 installed {name} gone app up 1 leftover {name} plain app up 1 installed"
    );
    assert_shows(&shell.run("list").succeeds(), &[&table]);
    let listed = shell.report(&format!("list -n {name}"), 0);
    assert_eq!(listed.as_array().unwrap().len(), 3);
    assert_eq!(listed[1]["torn-down"], true);
}

#[test]
fn the_servers_warnings_are_shown() {
    let charm = charm(&[&deployment()]);
    let mut model = charm.model();
    model.play("[patch: {object: Namespace/$MODEL, merge: {metadata: {labels: {pod-security.kubernetes.io/warn: restricted}}}}]");
    let output = Shell::new(charm.path(), &model).run("up").succeeds();
    assert_shows(
        &output,
        &["warning: Deployment/web: would violate PodSecurity"],
    );
}

#[test]
fn a_bad_structured_option_is_blamed_on_the_option() {
    let charm = with_options();
    let spec = "{name: app, summary: s, description: d, steps: [], computed: {rows: config.layout | fromyaml}}";
    charm.write("charm.yaml", spec);
    let mut command = charm.command();
    command
        .args(["render", "--set", "layout=[1"])
        .fails_with("option `layout`");
}
