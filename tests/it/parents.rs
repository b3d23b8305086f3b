//! Trying a controller without a cluster, and in a scenario.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    harness::{Charm, ROOT},
    operator::eventually,
    output::Run,
    shell::assert_shows,
};

fn notebooks() -> Charm {
    Charm::copy_of(&Path::new(ROOT).join("examples/notebook-controller"))
}

fn edit(charm: &Charm, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(charm.path().join(file)).unwrap();
    assert!(text.contains(old), "{file} lacks {old:?}");
    charm.write(file, &text.replace(old, new));
}

fn render(charm: &Charm, words: &str) -> Vec<Value> {
    let mut command = charm.command();
    command
        .current_dir(charm.path())
        .args(["render", "-o", "json"]);
    let output = command.args(words.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn render_gives_a_samples_children_and_status_with_its_crds_defaults() {
    let charm = notebooks();
    let with_default = "workingDir: {type: string, default: /work}";
    edit(
        &charm,
        "templates/crd.yaml.j2",
        "workingDir: {type: string}",
        with_default,
    );
    let objects = render(
        &charm,
        "--parent parents/lab.yaml -n team --set use-istio=true",
    );
    let kinds: Vec<_> = objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(
        kinds,
        ["StatefulSet", "Service", "VirtualService", "Notebook"]
    );
    let container = &objects[0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["workingDir"], "/work");
    assert_eq!(container["env"][0]["value"], "/notebook/team/lab");
    assert_eq!(objects[3]["status"]["readyReplicas"], 0);

    edit(&charm, "parents/lab.yaml", "  name: lab\n", "  name: a.b\n");
    let objects = render(&charm, "--parent parents/lab.yaml");
    assert_eq!(objects.len(), 1);
    assert_eq!(
        objects[0]["status"]["conditions"][0]["reason"],
        "InvalidName"
    );

    edit(&charm, "parents/lab.yaml", "kind: Notebook", "kind: Book");
    let mut command = charm.command();
    command
        .args(["render", "--parent"])
        .arg(charm.path().join("parents/lab.yaml"));
    command.fails_with("no controller watches Book");
}

#[test]
fn no_parent_sees_what_another_left_in_a_computed_value() {
    let parents = "
        {apiVersion: example.com/v1, kind: Site, metadata: {name: a, namespace: one}}
        ---
        {apiVersion: example.com/v1, kind: Site, metadata: {name: b, namespace: two}}
    ";
    let cases = [
        (
            "{notes: namespace(last='nobody')}",
            "{{ notes.last }}{% set notes.last = parent.metadata.name %} {{ notes.last }}",
            ["nobody a", "nobody b"],
        ),
        (
            "{all: \"[namespace(last='nobody')]\"}",
            "{% set notes = all[0] %}{{ notes.last }}{% set notes.last = 'somebody' %}",
            ["nobody", "nobody"],
        ),
        (
            "{make: joiner, dash: make('-')}",
            "{{ dash() }}x{{ dash() }}y",
            ["x-y", "x-y"],
        ),
    ];
    for (computed, text, expected) in cases {
        let spec = format!(
            "
            name: sites
            summary: s
            description: d
            computed: {computed}
            steps: []
            controllers:
              - name: site
                watch: {{api-version: example.com/v1, kind: Site}}
                children: [{{api-version: v1, kind: ConfigMap}}]
                steps: [{{name: page, templates: [page.j2]}}]
            "
        );
        let page = format!(
            "
            {{% set text %}}{{% autoescape false %}}{text}{{% endautoescape %}}{{% endset %}}
            apiVersion: v1
            kind: ConfigMap
            metadata: {{name: page}}
            data: {{text: {{{{ text }}}} }}
            "
        );
        let charm = Charm::new(&[
            ("charm.yaml", &spec),
            ("templates/page.j2", &page),
            ("parents.yaml", parents),
        ]);
        let objects = render(&charm, "--parent parents.yaml");
        let pages = objects.iter().filter(|each| each["kind"] == "ConfigMap");
        let texts: Vec<_> = pages.map(|page| &page["data"]["text"]).collect();
        assert_eq!(texts, expected, "{computed}");
    }
}

#[test]
fn lint_checks_samples_children_and_statuses_and_the_fields_that_templates_read() {
    let charm = notebooks();
    assert_eq!(
        charm.command().arg("lint").succeeds(),
        "0 errors, 0 warnings\n"
    );
    let server = "templates/notebook/server.yaml.j2";
    edit(&charm, server, "  replicas:", "  replica:");
    edit(
        &charm,
        server,
        "type: ClusterIP",
        "type: {{ (parent.spec or {}).templat or 'ClusterIP' }}",
    );
    edit(
        &charm,
        "templates/notebook/status.yaml.j2",
        "containerState:",
        "containerStat:",
    );
    edit(
        &charm,
        "charm.yaml",
        "      - {api-version: v1, kind: Service}\n",
        "",
    );
    edit(
        &charm,
        "templates/crd.yaml.j2",
        "plural: notebooks",
        "plural: books",
    );
    edit(
        &charm,
        "parents/lab.yaml",
        "\nspec:\n",
        "\nspec:\n  size: 3\n",
    );
    let output = charm.command().arg("lint").exits_with(1);
    for finding in [
        "parents/lab.yaml:6: error: Notebook/lab: there is no field spec.size",
        "server.yaml.j2:14: error: StatefulSet/lab: there is no field spec.replica;",
        "error: Service/lab: its kind is not among the controller's `children`",
        "server.yaml.j2:33: warning: the CRD has no field for `parent.spec.templat`; did you mean `template`?",
        "status.yaml.j2: error: there is no field status.containerStat;",
        "warning: controllers[0]: add `plural: books`",
    ] {
        assert_shows(&output, &[finding]);
    }
}

#[test]
fn rights_follow_what_the_controllers_declare() {
    let spec = "
        name: app
        summary: s
        description: d
        steps: [{name: all, templates: [rights.j2]}]
        controllers:
          - name: policies
            watch: {api-version: a.test/v1, kind: Policy}
            foreign-status: true
            steps:
              - name: all
                lookups:
                  keys: {api-version: v1, kind: Secret, namespace: namespace}
                  gates: {api-version: a.test/v1, kind: Gateway}
                  mice: {api-version: a.test/v1, kind: Mouse, plural: mice}
                computed: {old: \"'old.j2' | documents\"}
            deletions: [{objects: old}]
        ";
    let charm = Charm::new(&[
        ("charm.yaml", spec),
        ("templates/old.j2", "{{ lookups.mice | first }}"),
        (
            "templates/rights.j2",
            "{% include 'kubecharm/rights.yaml.j2' %}",
        ),
    ]);
    let objects = render(&charm, "");
    let rules = |role: &Value| -> Value {
        let rules = role["rules"].as_array().unwrap().iter();
        rules
            .map(|rule| {
                (
                    rule["resources"][0].as_str().unwrap(),
                    rule["verbs"].clone(),
                )
            })
            .collect()
    };
    let read = ["get", "list", "watch"];
    let cluster = rules(&objects[0]);
    let verbs = [
        "policies",
        "policies/status",
        "gateways",
        "mice",
        "secrets",
        "persistentvolumes",
    ]
    .map(|name| &cluster[name]);
    let with_delete = ["delete", "get", "list", "patch", "watch"];
    assert_eq!(
        json!(verbs),
        json!([read, null, read, with_delete, null, ["list"]])
    );
    assert_eq!(
        (&objects[2]["kind"], rules(&objects[2])),
        (&json!("Role"), json!({"secrets": read}))
    );
}

#[test]
fn a_scenario_names_the_right_that_its_controller_lacks() {
    let charm = notebooks();
    let mut model = charm.model();
    let group = format!("{}.test", model.name());
    for file in ["charm.yaml", "templates/crd.yaml.j2", "parents/lab.yaml"] {
        edit(&charm, file, "kubeflow.org", &group);
    }
    edit(
        &charm,
        "charm.yaml",
        "kind: Service}",
        "kind: Service, plural: servants}",
    );
    model.play("[deploy: {trust: true}, operate, apply: {file: parents/lab.yaml}]");
    let failure = eventually("it is refused", || {
        let failure = model.try_play("[expect: {present: [Service/lab], within: 200ms}]");
        Some(format!("{:#}", failure.unwrap_err())).filter(|text| text.contains("refused"))
    });
    assert_shows(
        &failure,
        &["the controller was refused GET /api/v1/", "/services"],
    );
}
