//! `kubecharm lint`, and what `pack` does with its findings.

use std::process::Command;

use serde_json::Value;

use crate::{
    harness::{Charm, EXECUTABLE, ROOT},
    output::Run,
};

const HEAD: &str = "name: app\nsummary: s\ndescription: d\n";
const ALL: &str = "steps: [{name: all, templates: ['*.j2']}]";

fn charm(spec: &str, files: &[(&str, &str)]) -> Charm {
    let charm = Charm::new(files);
    charm.write("charm.yaml", &format!("{HEAD}{spec}"));
    charm
}

fn map(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  key: {value}\n")
}

/// Each finding must be listed, as `file:line severity rule` and a part of its message.
#[track_caller]
fn assert_finds(charm: &Charm, expected: &[(&str, &str)]) {
    let code = expected
        .iter()
        .any(|(place, _)| place.contains(" error "))
        .into();
    let output = charm
        .command()
        .args(["lint", "-o", "json"])
        .exits_with(code);
    let findings: Vec<Value> = serde_json::from_str(&output).unwrap();
    let place = |found: &Value| {
        format!(
            "{}:{} {} {}",
            found["file"], found["line"], found["severity"], found["rule"]
        )
        .replace('"', "")
    };
    let places: Vec<_> = expected.iter().map(|(place, _)| *place).collect();
    assert_eq!(
        findings.iter().map(place).collect::<Vec<_>>(),
        places,
        "{output}"
    );
    for (finding, (_, part)) in findings.iter().zip(expected) {
        assert!(
            finding["message"].as_str().unwrap().contains(part),
            "expected {part:?} in {finding}"
        );
    }
}

#[test]
fn the_projects_own_charms_have_no_errors() {
    let examples = std::fs::read_dir(format!("{ROOT}/examples"))
        .into_iter()
        .flatten();
    let folders = examples
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.join("charm.yaml").exists());
    for folder in folders.chain([ROOT.into()]) {
        Command::new(EXECUTABLE)
            .arg("-C")
            .arg(folder)
            .arg("lint")
            .succeeds();
    }
}

#[test]
fn every_mistake_in_the_charms_own_files_is_reported_at_once() {
    let spec = "\
name: My_App
summary: s
description: d
autoescpe: true
base: ubuntu@18.04
charm-user: me
provides:
  juju-x: {interface: http}
  web: {limit: 1}
requires:
  web: http
validate:
  size: {choices: [s, m]}
steps:
  - {name: a, templates: [gone.yaml], wiat: false}
  - {name: a}
";
    let config = "
        options:
          count: {type: integer, default: 1}
          port: {type: int, default: http}
          size: {default: xl}
    ";
    let actions = "
        Backup: {}
        juju-run: {}
        restrat: {}
        diff:
          params: {config: {$ref: x}}
        pause: {description: Stops applying.}
    ";
    let charm = Charm::new(&[
        ("charm.yaml", spec),
        ("config.yaml", config),
        ("actions.yaml", actions),
    ]);
    assert_finds(
        &charm,
        &[
            ("actions.yaml:1 error bad-action", "lower-case"),
            ("actions.yaml:2 error bad-action", "reserves"),
            (
                "actions.yaml:3 error unknown-action",
                "did you mean `restart`?",
            ),
            ("actions.yaml:5 error bad-action", "`$ref`"),
            ("charm.yaml:1 error invalid-file", "`My_App` must be"),
            (
                "charm.yaml:4 error invalid-file",
                "did you mean `autoescape`?",
            ),
            ("charm.yaml:5 error bad-metadata", "ubuntu@18.04"),
            ("charm.yaml:6 error bad-metadata", "non-root"),
            ("charm.yaml:8 error bad-metadata", "reserves"),
            ("charm.yaml:9 error bad-metadata", "needs an `interface`"),
            ("charm.yaml:11 error bad-metadata", "under `provides` too"),
            ("charm.yaml:15 error invalid-file", "matches no file"),
            ("charm.yaml:15 error invalid-file", "did you mean `wait`?"),
            ("charm.yaml:16 error invalid-file", "two steps"),
            ("config.yaml:2 error invalid-file", "`integer`"),
            ("config.yaml:3 error invalid-file", "whole number"),
            ("config.yaml:4 error bad-config", "must be one of s, m"),
        ],
    );
}

#[test]
fn syntax_and_names_are_checked_in_steps_and_branches_that_are_off() {
    let spec = "computed:\n  a: b\n  b: 1 +\nsteps:\n- {name: x, when: false, templates: ['*.j2']}";
    let names = "
        {% set own = 1 %}{% for item in [own] %}{% include 'part' %}{% endfor %}
        {% if config.tls %}{{ app_nam }}
        {{ config.tsl }}
        {{ own | shout }}{% endif %}
        {% if extra %}{{ extra }}{% endif %}
    ";
    let files = [
        (
            "config.yaml",
            "options: {tls: {type: boolean, default: false}}",
        ),
        ("templates/a.j2", "a: 1\n{% if %}"),
        ("templates/b.j2", names),
        (
            "templates/part",
            "{% if false %}{{ item }}{{ lookups.nodes }}{% endif %}",
        ),
    ];
    assert_finds(
        &charm(spec, &files),
        &[
            (
                "charm.yaml:5 error undefined-name",
                "computed.a: `b` is not defined",
            ),
            ("charm.yaml:6 error syntax", "computed.b: syntax error"),
            ("templates/a.j2:2 error syntax", "syntax error"),
            (
                "templates/b.j2:2 error undefined-name",
                "did you mean `app_name`?",
            ),
            (
                "templates/b.j2:3 error undefined-name",
                "unknown option `tsl`",
            ),
            ("templates/b.j2:4 error undefined-name", "no filter `shout`"),
            (
                "templates/b.j2:5 warning undefined-name",
                "`extra` is not defined",
            ),
            (
                "templates/part:1 error undefined-name",
                "the lookup `nodes`",
            ),
        ],
    );
}

#[test]
fn what_apply_would_refuse_is_found_at_its_line_in_the_template() {
    let workload = "
        {# A comment
           of two lines. #}
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replica: 1
          template:
            spec:
              containers:
                - name: web
                  ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
                  env:
                    - {name: A, value: a}
                    - {name: A, value: b}
                    - {name: PORT, value: 80}
        ---
        apiVersion: example.com/v1
        kind: Widget
        metadata:
          name: w
          metadata: {}
          annotations: {kubecharm/ready-when: 'object.status =='}
        anything: goes
        ---
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: widgets.example.com}
        spec:
          versions: [{schema: {openAPIV3Schema: {items: {enum: [a], default: a, tpye: string}}}}]
    ";
    let (first, second) = (map("a", "x"), map("a, namespace: default", "y"));
    let files = [
        ("templates/a.j2", &*first),
        ("templates/b.j2", &*second),
        ("templates/c.j2", "kind: Secret"),
        ("templates/d.j2", workload),
    ];
    assert_finds(
        &charm(ALL, &files),
        &[
            (
                "templates/b.j2:1 error duplicate-object",
                "ConfigMap/a: it is in templates/a.j2:1 too",
            ),
            ("templates/c.j2:1 error render", "no apiVersion"),
            (
                "templates/d.j2:7 error unknown-field",
                "spec.replica; did you mean `replicas`?",
            ),
            (
                "templates/d.j2:11 warning no-readiness-probe",
                "container web has no readinessProbe",
            ),
            (
                "templates/d.j2:15 error duplicate-key",
                "containers[0].env has two items with the name \"A\"",
            ),
            (
                "templates/d.j2:16 error wrong-type",
                "env[2].value must be a string",
            ),
            ("templates/d.j2:22 error unknown-field", "metadata.metadata"),
            ("templates/d.j2:23 error syntax", "kubecharm/ready-when"),
            (
                "templates/d.j2:30 error unknown-field",
                "items.tpye; did you mean `type`?",
            ),
        ],
    );
}

#[test]
fn a_step_that_is_off_may_repeat_an_object_and_lack_its_values() {
    let spec =
        "steps: [{name: a, when: true, templates: [a]}, {name: b, when: false, templates: [b]}]";
    assert_finds(
        &charm(
            spec,
            &[
                ("templates/a", &map("a", "x")),
                ("templates/b", &map("a", "0")),
            ],
        ),
        &[("templates/b:5 warning wrong-type", "data.key")],
    );
}

#[test]
fn clashes_with_juju_and_missing_roles_are_warnings() {
    let objects = "
        {apiVersion: v1, kind: Service, metadata: {name: app}}
        --- {apiVersion: v1, kind: Service, metadata: {name: app, namespace: other}}
        --- {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app.kubernetes.io/name: app}}}
        --- {apiVersion: v1, kind: Pod, metadata: {name: b, labels: {app.kubernetes.io/name: b}}}
        --- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: own}}
        {% for role in ['own', 'view', 'system:auth-delegator', 'absent'] %}
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: 'to-{{ loop.index }}'}
        roleRef: {kind: ClusterRole, name: {{ role }} }
        {% endfor %}
    ";
    assert_finds(
        &charm(ALL, &[("templates/a.j2", objects)]),
        &[
            ("templates/a.j2:1 warning juju-name", "Service/app"),
            ("templates/a.j2:3 warning juju-label", "Pod/a"),
            (
                "templates/a.j2:11 warning missing-role",
                "ClusterRole/absent",
            ),
        ],
    );
}

#[test]
fn only_a_webhook_that_fails_closed_on_its_own_pods_or_the_inventory_is_a_deadlock() {
    let not_in = |key| {
        format!("{{matchExpressions: [{{key: {key}, operator: NotIn, values: [default, hook]}}]}}")
    };
    let cases = [
        ("failurePolicy: Fail".to_owned(), true),
        (format!("objectSelector: {}", not_in("other")), true),
        ("failurePolicy: Ignore".into(), false),
        (format!("objectSelector: {}", not_in("app")), false),
        (
            format!(
                "namespaceSelector: {}",
                not_in("kubernetes.io/metadata.name")
            ),
            false,
        ),
        (
            "namespaceSelector: {matchLabels: {inject: enabled}}".into(),
            false,
        ),
    ];
    let objects = "
        {apiVersion: v1, kind: Pod, metadata: {name: hook, labels: {app: hook}}}
        --- {apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: hook}}}
        ---
        apiVersion: admissionregistration.k8s.io/v1
        kind: MutatingWebhookConfiguration
        metadata: {name: hook}
        webhooks:
          - name: pods.example.com
            clientConfig: {service: {namespace: default, name: hook}}
            rules: [{apiGroups: [''], resources: [pods], operations: [CREATE]}]
            SETTING
    ";
    for (setting, is_deadlock) in cases {
        let charm = charm(
            ALL,
            &[("templates/a.j2", &objects.replace("SETTING", &setting))],
        );
        let warning = [(
            "templates/a.j2:8 warning webhook-deadlock",
            "pods.example.com",
        )];
        assert_finds(&charm, if is_deadlock { &warning } else { &[] });
    }
    let of_secrets = objects.replace(
        "[pods], operations: [CREATE]",
        "[secrets], operations: ['*']",
    );
    let spared =
        "objectSelector: {matchExpressions: [{key: kubecharm/inventory, operator: DoesNotExist}]}";
    let charm = |setting| {
        charm(
            ALL,
            &[("templates/a.j2", &of_secrets.replace("SETTING", setting))],
        )
    };
    assert_finds(
        &charm(""),
        &[(
            "templates/a.j2:8 warning webhook-deadlock",
            "kubecharm/inventory",
        )],
    );
    assert_finds(&charm(spared), &[]);
}

#[test]
fn too_few_quotes_around_a_value_are_a_warning_and_too_many_an_error() {
    let config =
        "options: {motd: {default: hi}, size: {default: s}, port: {type: int, default: 1}}";
    let spec = format!(
        "validate: {{size: {{choices: [s]}}}}\ncomputed: {{loud: config.motd | upper}}\n{ALL}"
    );
    let template = r#"
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a}
        bare: {{ config.motd }}
        computed: {{ loud }}
        encoded: {{ config.motd | tojson }}
        chosen: {{ config.size }}
        number: {{ config.port }}
        tested: {{ 1 if config.motd else 2 }}
        block: |
          {{ config.motd }}
    "#;
    let quoted = map("b", "'{{ config.motd }}'");
    let files = [
        ("config.yaml", config),
        ("templates/a.j2", template),
        ("templates/b.j2", &quoted),
    ];
    let expected = [
        "templates/a.j2:4 warning unquoted-config",
        "templates/a.j2:5 warning unquoted-config",
    ];
    assert_finds(
        &charm(&format!("autoescape: false\n{spec}"), &files),
        &expected.map(|place| (place, "`motd`")),
    );
    assert_finds(
        &charm(&spec, &files),
        &[
            ("templates/a.j2:11 error render", "a whole value"),
            ("templates/b.j2:5 error render", "a whole value"),
        ],
    );
}

#[test]
fn what_only_a_deployment_supplies_causes_no_error_and_hides_none() {
    let spec = "\
requires: {db: {interface: db}}
relations: {db: {required: [host]}}
validate: {domain: {required: true, pattern: '.+[.]com'}}
computed: {password: config.domain ~ config.login.password}
steps:
  - name: all
    lookups: {gate: {api-version: v1, kind: Service, name: app_name}}
    templates: ['*.j2']
";
    let charm = charm(
        spec,
        &[(
            "config.yaml",
            "options: {domain: {type: string}, login: {type: secret}}",
        )],
    );
    let values = [
        "config.domain ~ relations.db[0].data.host",
        "password",
        "lookups.gate.spec.clusterIP",
        "[][0].x",
    ];
    for (name, value) in ["a", "b", "c", "d"].into_iter().zip(values) {
        charm.write(
            &format!("templates/{name}.j2"),
            &map(name, &format!("{{{{ {value} }}}}")),
        );
    }
    let expected = [
        (
            "charm.yaml:7 note not-rendered",
            "the option `domain` and the secret `login`",
        ),
        ("templates/b.j2:5 note not-rendered", "the secret `login`"),
        ("templates/c.j2:5 note not-rendered", "the lookup `gate`"),
        ("templates/d.j2:5 error render", "undefined"),
    ];
    assert_finds(&charm, &expected);
    charm.remove("templates/d.j2");
    assert_finds(&charm, &expected[..3]);
}

#[test]
fn alert_rules_and_dashboards_must_parse() {
    let spec = "\
provides: {metrics: prometheus_scrape, boards: grafana_dashboard}
relations:
  metrics: {use: prometheus, with: {alert-rules: \"'rules'\"}}
  boards: {use: grafana-dashboard, with: {dashboards: \"'boards'\"}}
steps: []
";
    let files = [
        (
            "templates/rules/good.rule",
            "{alert: Down, expr: up < 1, annotations: {summary: '{{ $labels.x }}'}}",
        ),
        (
            "templates/rules/bad.rules",
            "groups: [{rules: [{alert: Down}]}]",
        ),
        ("templates/boards/good.json", "{}"),
        ("templates/boards/bad.json.tmpl", "{\n  \"title\": ,\n}"),
    ];
    assert_finds(
        &charm(spec, &files),
        &[
            (
                "templates/boards/bad.json.tmpl:2 error bad-dashboard",
                "JSON object",
            ),
            (
                "templates/rules/bad.rules:null error bad-alert-rules",
                "`expr`",
            ),
        ],
    );
}

#[test]
fn pack_refuses_errors_and_passes_warnings_on() {
    let charm = charm(ALL, &[("templates/a.j2", "{% if %}")]);
    let pack = |flags: &[&str], code| {
        charm
            .command()
            .arg("pack")
            .args(flags)
            .current_dir(charm.path())
            .exits_with(code)
    };
    let output = pack(&[], 1);
    assert!(
        output.contains("templates/a.j2:1: error: syntax error") && output.contains("1 error"),
        "{output}"
    );
    assert!(!charm.path().join("app.charm").exists());
    // A dispatch that is no program shows how far `pack` got, without the time that packing takes.
    assert!(pack(&["--no-lint", "--dispatch", "charm.yaml"], 1).contains("cannot be the dispatch"));
    charm.write(
        "templates/a.j2",
        "{apiVersion: v1, kind: Service, metadata: {name: app}}",
    );
    let output = pack(&["--dispatch", "charm.yaml"], 1);
    assert!(
        output.contains("[juju-name]") && output.contains("cannot be the dispatch"),
        "{output}"
    );
}

#[test]
fn a_controllers_templates_and_expressions_are_read() {
    let spec = "steps: []\ncontrollers:
- name: site
  watch: {api-version: v1, kind: Pod}
  steps: [{name: all, computed: {own: parent.spec}, templates: [a.j2]}]
  events: [{when: not problem and own, reason: Up, message: parnet.metadata.name}]";
    let charm = charm(spec, &[("templates/a.j2", "{{ own }}\n{% if %}")]);
    let output = charm.command().arg("lint").exits_with(1);
    for expected in [
        "templates/a.j2:2",
        "controllers[0].events",
        "did you mean `parent`",
        "2 errors",
    ] {
        assert!(output.contains(expected), "{expected}: {output}");
    }
}

#[test]
fn a_name_that_kubecharm_defines_too_is_refused() {
    let spec = "\
context: {now: 1, fine: 2}
computed: {config: 1}
steps: [{name: a, computed: {objects: 1}}]
controllers:
- name: c
  watch: {api-version: v1, kind: ConfigMap}
  steps: [{name: a, computed: {objects: 1}}]
";
    assert_finds(
        &charm(spec, &[]),
        &[
            ("charm.yaml:4 error invalid-file", "`now`"),
            ("charm.yaml:5 error invalid-file", "`config`"),
            ("charm.yaml:10 error invalid-file", "`objects`"),
        ],
    );
}

#[test]
fn a_key_without_effect_is_reported() {
    let spec = "\
steps:
- name: a
  keep: true
  lookups: {x: {api-version: v1, kind: Secret, pin: unknown}}
  checks: [{that: true, message: \"'m'\", retry: true}]
controllers:
- name: c
  watch: {api-version: v1, kind: ConfigMap}
  steps:
  - name: a
    timeout: 1m
    lookups: {x: {api-version: v1, kind: Secret, pin: unknown}}
";
    assert_finds(
        &charm(spec, &[]),
        &[
            ("charm.yaml:6 warning no-effect", "without templates"),
            ("charm.yaml:7 warning no-effect", "pin has no effect"),
            ("charm.yaml:8 warning no-effect", "retry has no effect"),
            ("charm.yaml:14 warning no-effect", "never wait"),
            ("charm.yaml:15 error undefined-name", "`unknown`"),
        ],
    );
}

#[test]
fn metadata_is_judged_as_jujus_own_reader_judges_it() {
    let volume = "storage: {d: {type: filesystem}}\n";
    let refused = [
        ("assumes: ['juju > 3.6']", "is none of FEATURE"),
        ("assumes: [{juju: 3.6}]", "is none of FEATURE"),
        ("assumes: [{any-of: [k8s-api, 'juju >= x']}]", "juju >= x"),
        ("resources: {a: {type: file}}", "needs a `filename`"),
        ("resources: {a: {filename: a/b}}", "without a folder"),
        ("resources: {a: {type: image}}", "file or oci-image"),
        ("extra-bindings: {x: 1}", "takes no value"),
        (
            "extra-bindings: {x: null}\nprovides: {x: y}",
            "no endpoint has",
        ),
        ("terms: ['A b']", "not the name of a term"),
        ("tags: [1]", "only strings"),
        (
            "storage: {d: {type: filesystem, minimum-size: lots}}",
            "a size",
        ),
        (
            "storage: {d: {type: filesystem, multiple: {range: 0}}}",
            "a `range`",
        ),
        (
            "storage: {d: {type: block, location: /d}}",
            "only for a filesystem",
        ),
        ("devices: {gpu: {countmin: 1}}", "needs a `type`"),
        ("containers: {c: {uid: 1000}}", "outside 1000 to 9999"),
        (
            "containers: {c: {mounts: [{storage: d, location: /d}]}}",
            "one of `storage`",
        ),
    ];
    for (metadata, cause) in refused {
        let charm = charm(&format!("steps: []\n{metadata}"), &[]);
        let findings = charm.command().arg("lint").exits_with(1);
        assert!(findings.contains(cause), "{metadata}: {findings}");
    }
    let accepted = format!(
        "steps: []\n{volume}assumes: [k8s-api, 'juju>=3.6', {{all-of: ['juju < 5.0.0']}}]
terms: [owner/some-terms/1]\nextra-bindings: {{x: null}}\nresources: {{a: {{filename: a.txt}}}}"
    );
    let options =
        "options: {a: {type: secret, default: ''}, b: {type: secret, default: 'secret:abc'}}";
    assert_finds(&charm(&accepted, &[("config.yaml", options)]), &[]);

    let files = [
        (
            "config.yaml",
            "options: {a: {type: secret, default: {key: value}}}",
        ),
        (
            "actions.yaml",
            "diff: {params: {a: {type: text}, b: {required: true}}}",
        ),
    ];
    assert_finds(
        &charm("steps: []", &files),
        &[
            (
                "actions.yaml:1 error bad-action",
                "`a`, whose `type` must be one of",
            ),
            (
                "actions.yaml:1 error bad-action",
                "`b`, whose `required` must be a list",
            ),
            ("config.yaml:1 error bad-config", "as its default"),
        ],
    );
}

#[test]
fn a_status_is_no_unknown_field_as_it_is_never_sent() {
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, status: {}}";
    let spec = "steps: [{name: a, templates: [a.j2]}]";
    assert_finds(&charm(spec, &[("templates/a.j2", object)]), &[]);
}
