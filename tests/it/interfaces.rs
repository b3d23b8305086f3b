//! Relations under `use`, and what any relation can do.

use serde_json::json;

use crate::{
    fixtures::{JUJUS, deployed, deployed_with},
    harness::{Charm, Model},
    output::Run,
    shell::Shell,
};

/// While `shown`, an expression, has a value, the ConfigMap of that name holds it as JSON.
pub fn charm(rest: &str, shown: &str) -> Charm {
    let spec = json!({"name": "all", "computed": {"shown": shown}, "when": "shown", "templates": ["a.j2"]});
    let spec = format!("{{name: app, summary: s, description: d, steps: [{spec}], {rest}}}");
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shown}, data: {value: {{ shown if shown is string else shown | tojson | text }} } }";
    Charm::new(&[
        ("charm.yaml", &spec),
        ("config.yaml", "options: {value: {default: first}}"),
        ("templates/a.j2", template),
    ])
}

pub fn shown(model: &Model) -> String {
    let value = &model.get("ConfigMap/shown")["data"]["value"];
    value.as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_idle(model: &mut Model) {
    let hooks = model.play("[update-status, expect: {status: active, wrote: []}]");
    let writers = ["relation-set", "secret-add", "secret-set", "secret-grant"];
    let mut calls = hooks.iter().flat_map(|hook| &hook.tool_calls);
    assert!(calls.all(|call| !writers.contains(&&*call.tool)));
}

#[test]
fn a_databases_secret_is_followed_and_masked_and_bad_data_prunes_nothing() {
    let charm = charm(
        "requires: {db: postgresql_client}, relations: {db: {use: postgresql, with: {database: app_name}}}",
        "relations.db and relations.db[0].ready and (relations.db[0].data.password ~ '@' ~ relations.db[0].data.host
           if config.value != 'fail' else fail(relations.db[0].data.password))",
    );
    for version in JUJUS {
        let mut model = deployed_with(&charm, &format!("juju-version: {version}"));
        model.play("[integrate: db, expect: {status: active, relation: {endpoint: db, app-data: {database: app}}}]");
        assert_eq!(shown(&model), "example-password@postgresql-primary.example");
        assert_idle(&mut model);
        model.play(
            "
            - secret: {name: db-secret-user, content: {username: user, password: second-password}}
            - expect: {hooks: [secret-changed], objects: {ConfigMap/shown: {data: {value: second-password@postgresql-primary.example}}}}
            - config: {value: fail}
            - expect: {status: blocked, message: '***', never-shown: second-password}
            - config: {value: first}
            - remote-data: {endpoint: db, app-data: {endpoints: nonsense}}
            - expect: {status: blocked, message: 'relation `db` with remote: its data is malformed', wrote: []}
            - remote-data: {endpoint: db, app-data: {endpoints: 'a:1', secret-user: 'secret:absent'}}
            - expect: {status: waiting, message: [relation `db`, not granted], wrote: []}
            - remove-relation: db
            - expect: {status: active, absent: [ConfigMap/shown]}
            ",
        );
    }
}

#[test]
fn exactly_one_of_several_endpoints_is_needed_and_lint_needs_no_stand_in() {
    let charm = charm(
        "requires: {minio: object-storage, s3: s3}, relations: {minio: {use: object-storage, one-of: store},
           s3: {use: s3, one-of: store, with: {bucket: app_name}}}",
        "relations.store[0].data.endpoint",
    );
    assert!(
        charm
            .command()
            .arg("lint")
            .succeeds()
            .contains("0 errors, 0 warnings")
    );
    assert!(
        charm
            .command()
            .arg("render")
            .succeeds()
            .contains("minio.storage:9000")
    );
    let mut model = charm.model();
    Shell::new(charm.path(), &model)
        .run("up")
        .fails_with("`minio` or `s3`");
    model.play(
        "
        - deploy: {trust: true}
        - expect: {status: blocked, message: '`minio` or `s3` is missing'}
        - integrate: {endpoint: s3, app-data: {access-key: a}}
        - expect: {status: waiting, message: has not sent secret-key}
        - remove-relation: s3
        - integrate: s3
        - expect: {status: active, objects: {ConfigMap/shown: {data: {value: s3.example}}}}
        - integrate: minio
        - expect: {status: blocked, message: exclude each other, wrote: []}
        - remove-relation: s3
        - expect: {status: active, objects: {ConfigMap/shown: {data: {value: 'minio.storage:9000'}}}}
        ",
    );
}

const OWN: &str = "
summary: Shares a token
interface: token
arguments: {token: {about: What to share, default: null}}
publish: 'for: {{ relation.app }}'
shares: {credentials: '{% if args.token %}token: {{ args.token ~ \" for \" ~ relation.app }}{% endif %}'}
secrets: [credentials]
gives: {token: secret?}
";

#[test]
fn two_charms_share_a_secret_by_an_interface_of_their_own() {
    let giver = charm(
        "provides: {out: token}, relations: {out: {use: own, with: {token: config.value}, publish: {id: relation.id}}}",
        "false",
    );
    let taker = charm(
        "requires: {in: token}, relations: {in: {use: own}}",
        "relations['in'] and relations['in'][0].data.token",
    );
    for charm in [&giver, &taker] {
        charm.write("interfaces/own.yaml", OWN);
    }
    let mut model = deployed(&giver);
    let deploy = json!([{"deploy": {"charm": taker.path(), "trust": true}, "app": "taker"}]);
    model.play(&deploy.to_string());
    model.play(
        "
        - integrate: {endpoint: out, with: 'taker:in'}
        - integrate: {endpoint: out, remote: other}
        - expect: {relation: {endpoint: out, remote: other, app-data: {for: other, id: 'out:4'}}}
        - config: {value: second}
        - expect:
            objects: {ConfigMap/shown: {data: {value: second for taker}}}
            relation: {endpoint: out, remote: taker, secrets: {credentials: {content: {token: second for taker}, revisions: 1}}}
        ",
    );
    assert_idle(&mut model);
    let hooks = model.play(
        "[remove-relation: {endpoint: out, remote: taker}, expect: {absent: [ConfigMap/shown]}]",
    );
    let mut calls = hooks.iter().flat_map(|hook| &hook.tool_calls);
    assert!(calls.any(|call| call.tool == "secret-remove" && call.error.is_none()));
}

#[test]
fn a_certificate_is_requested_once_and_renewed_without_a_gap() {
    let charm = charm(
        "requires: {tls: tls-certificates}, relations: {tls: {use: tls-certificates, with: {names: [config.value]}}}",
        "relations.tls and relations.tls[0].data.crt",
    );
    let mut model = deployed(&charm);
    model.play("[integrate: tls, expect: {present: [ConfigMap/shown]}]");
    let first = shown(&model);
    assert_idle(&mut model);
    model.play("[replace-pod, expect: {wrote: []}, config: {value: second}, expect: {same-uid: [ConfigMap/shown]}]");
    assert_ne!(shown(&model), first);
    let bags = model.relation_data("app", "tls", None).unwrap();
    let requests = &bags["app/0"]["certificate_signing_requests"];
    assert_eq!(requests.matches("BEGIN").count(), 1);

    model.play("[remove-relation: tls, integrate: {endpoint: tls, signs: 15s}]");
    let (short, uid) = (
        shown(&model),
        model.get("ConfigMap/shown")["metadata"]["uid"].clone(),
    );
    model.play("[sleep: 10s, update-status]");
    assert_ne!(shown(&model), short);
    assert_eq!(model.get("ConfigMap/shown")["metadata"]["uid"], uid);
}

#[test]
fn loki_and_the_mesh_reach_every_pod_and_leave_with_their_relations() {
    let spec = "{name: app, summary: s, description: d, containers: {web: {}},
      requires: {logging: loki_push_api, mesh: service_mesh}, provides: {metrics: prometheus_scrape},
      relations: {logging: {use: loki, with: {alert-rules: \"'rules'\"}}, metrics: {use: prometheus, with: {ports: [80]}},
        mesh: {use: service-mesh, with: {policies: [{from: relations.metrics, to: \"'unit'\"}]}}},
      steps: [{name: run, containers: {web: {layer: layer.yaml}}}]}";
    let layer = "services: {web: {override: replace, startup: enabled, command: serve}}";
    let charm = Charm::new(&[("charm.yaml", spec), ("templates/layer.yaml", layer)]);
    charm.write(
        "templates/rules/a.rule",
        "{alert: Noisy, expr: 'rate({%%juju_topology%%}[5m])'}",
    );
    let mut model = charm.model_with("timeout-scale: 0.05");
    model.play(
        r#"
        - deploy: {trust: true, units: 2}
        - integrate: logging
        - expect: {unit: 1, container: {started: [], plan: {log-targets: {remote/0: {services: [all], labels: {juju_unit: app/1}}}}}}
        - integrate: {endpoint: metrics, remote: prometheus}
        - expect: {unit: 1, relation: {endpoint: metrics, unit-data: {prometheus_scrape_unit_name: app/1}}}
        - integrate: mesh
        - expect:
            relation: {endpoint: mesh, app-data: {policies: [{source_app_name: prometheus, target_type: unit}]}}
            objects: {StatefulSet/app: {spec: {template: {metadata: {labels: {istio.io/dataplane-mode: ambient}}}}}}
        - replace-pod
        - remote-data: {endpoint: mesh, app-data: {labels: '{"app.kubernetes.io/name": "other"}'}}
        - expect: {status: blocked, message: relation `mesh`, wrote: []}
        - remote-data: {endpoint: mesh, app-data: {labels: '{"mesh": "two"}'}}
        - expect: {objects: {Service/app: {metadata: {labels: {mesh: two, istio.io/dataplane-mode: null}}}}}
        "#,
    );
    assert_idle(&mut model);
    let bags = model.relation_data("app", "logging", None).unwrap();
    assert!(bags["app"]["alert_rules"].contains("rate({juju_model="));
    model.play(
        "
        - remove-relation: mesh
        - expect: {absent: [ConfigMap/juju-service-mesh-app-labels], objects: {StatefulSet/app: {spec: {template: {metadata: {labels: {mesh: null}}}}}}}
        - remove-relation: logging
        - expect: {unit: 1, container: {plan: {log-targets: {remote/0: {services: [-all]}}}}}
        ",
    );
}

#[test]
fn an_endpoint_is_read_if_a_template_names_it() {
    let charm = charm(
        "provides: {metrics: prometheus_scrape}, requires: {bare: any}, relations: {metrics: {use: prometheus, with: {ports: [80]}}}",
        "(relations.metrics + relations['bare']) | map(attribute='app') | join(' ')",
    );
    let mut model = deployed(&charm);
    model.play(
        "[integrate: {endpoint: metrics, remote: one}, integrate: {endpoint: bare, remote: two}]",
    );
    assert_eq!(shown(&model), "one two");
}

#[test]
fn an_interface_that_only_publishes_reads_no_more_than_its_arguments_need() {
    for (name, is_read, published) in [("'fixed'", false, "fixed"), ("relation.app", true, "other")]
    {
        let endpoint =
            json!({"use": "k8s-service-info-provider", "with": {"port": "80", "name": name}});
        let rest = format!("provides: {{api: k8s-service}}, relations: {{api: {endpoint}}}");
        let mut model = deployed(&charm(&rest, "none"));
        model.play(&format!(
            "
            - integrate: {{endpoint: api, remote: other, app-data: {{}}}}
            - expect: {{relation: {{endpoint: api, app-data: {{name: {published}}}}}}}"
        ));
        let hooks = model.play("[update-status]");
        let mut calls = hooks[0].tool_calls.iter();
        assert_eq!(calls.any(|call| call.tool == "relation-list"), is_read);
    }
}

#[test]
fn mistakes_in_use_and_with_are_named() {
    for (entry, message) in [
        ("{use: postgres}", "did you mean `postgresql`"),
        (
            "{use: mysql, with: {database: app_name}}",
            "`interface: mysql_client`",
        ),
        ("{use: postgresql}", "needs `database` under `with`"),
        (
            "{use: postgresql, with: {database: app_name, role: 1}}",
            "did you mean `roles`",
        ),
        (
            "{use: postgresql, with: {database: shop}}",
            "`shop` is not defined",
        ),
        (
            "{use: postgresql, with: {database: null}}",
            "with.database has no value",
        ),
        ("{with: {database: app_name}}", "`with` needs `use`"),
    ] {
        let rest = format!("requires: {{db: postgresql_client}}, relations: {{db: {entry}}}");
        let output = charm(&rest, "false")
            .command()
            .arg("lint")
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(
            !output.status.success() && text.contains(message),
            "{entry}: {text}"
        );
    }
    let charm = charm("", "false");
    assert!(
        charm
            .command()
            .arg("interfaces")
            .succeeds()
            .contains("\nloki ")
    );
    let printed = charm.command().args(["interfaces", "s3"]).succeeds();
    assert!(printed.starts_with("summary:"));
}

#[test]
fn a_step_labels_what_it_does_not_own() {
    let spec = "{name: app, summary: s, description: d, steps: [{name: mark,
      lookups: {theirs: {api-version: v1, kind: ConfigMap, selector: \"'team=a'\"}},
      label: [{objects: lookups.theirs, set: {level: config.value}}]}]}";
    let charm = charm("", "false");
    charm.write("charm.yaml", spec);
    let mut model = charm.model_with("juju-version: 3.6.26");
    model.play(
        "
        - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, labels: {team: a}}}
        - deploy: {trust: true}
        - expect: {status: active, objects: {ConfigMap/theirs: {metadata: {labels: {level: first, team: a}}}}}
        ",
    );
    assert_idle(&mut model);
    // Neither a refused label nor a kill leaves the object to Juju's clean-up.
    model.play(
        "
        - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: killed, labels: {team: a}}}
        - fault: {effect: kill-after, path: configmaps}
        - update-status
        - expect: {struck: true}
        - update-status
        - config: {value: not a label}
        - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: refused, labels: {team: a}}}
        - update-status
        - expect: {status: blocked}
        - remove
        - expect: {present: [ConfigMap/theirs, ConfigMap/killed, ConfigMap/refused]}
        ",
    );
}

#[test]
fn a_wait_has_the_authors_words_and_hides_no_false_check() {
    let spec = r#"{name: app, summary: s, description: d, steps: [{name: wait, timeout: 1s,
      lookups: {token: {api-version: v1, kind: Secret, name: app_name}},
      computed: {token: lookups.token.data.token | b64decode | fromjson},
      wait-for: token, wait-message: "'no token yet'",
      checks: [{that: token.valid, message: "'it is not valid'"}, {that: config.value != 'bad', message: "'bad value'"}]}]}"#;
    let charm = charm("", "false");
    charm.write("charm.yaml", spec);
    charm.model().play(
        r#"
        - apply: {apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {other: key}}
        - deploy: {trust: true}
        - expect: {status: waiting, message: no token yet}
        - config: {value: bad}
        - expect: {status: blocked, message: bad value}
        - apply: {apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {token: '{"valid": true}'}}
        - config: {value: good}
        - expect: {status: active}
        "#,
    );
}

#[test]
fn what_is_published_stays_while_an_input_cannot_be_read() {
    let charm = charm(
        "requires: {db: mysql_client}, provides: {out: any, backup: velero_backup_config},
         computed: {host: 'relations.db[0].data.host'},
         relations: {db: {use: mysql, required: true, with: {database: app_name}},
           out: {publish: {count: relations.db | length}}, backup: {use: velero-backup, with: {ttl: host}}}",
        "false",
    );
    let kept =
        "expect: {relation: {endpoint: backup, app-data: {spec: {ttl: mysql-primary.example}}}}";
    charm.model().play(&format!(
        "
        - deploy: {{trust: true}}
        - integrate: db
        - integrate: out
        - integrate: backup
        - remote-data: {{endpoint: db, app-data: {{endpoints: nonsense}}}}
        - expect: {{status: blocked, relation: {{endpoint: out, app-data: {{count: '1'}}}}}}
        - remove-relation: db
        - {kept}
        "
    ));
}

#[test]
fn an_earlier_password_stays_published_until_it_is_stored() {
    let spec = |rest: &str| {
        format!(
            "{{name: app, summary: s, description: d, steps: [], provides: {{out: any}}, {rest}}}"
        )
    };
    let charm = charm("", "false");
    charm.write(
        "charm.yaml",
        &spec(r#"relations: {out: {publish: {password: "'earlier'"}}}"#),
    );
    let mut model = charm.model();
    model.play("[deploy, integrate: out]");
    let seeded = "generated: {root: {password: {initial: juju.published.out.password}}}, relations: {out: {publish: {version: 2}}}";
    charm.write("charm.yaml", &spec(seeded));
    model.play(
        "
        - fault: {effect: 401}
        - refresh
        - clear-faults
        - trust: true
        - expect: {status: active, objects: {Secret/kubecharm.app.generated: {data: {root: ZWFybGllcg==}}}}
        ",
    );
}

#[test]
fn one_target_is_a_list_of_one() {
    let rest = r#"provides: {metrics: prometheus_scrape},
      relations: {metrics: {use: prometheus, with: {targets: "'web:80'", ports: 90, scheme: "'https'"}}}"#;
    deployed(&charm(rest, "none")).play(
        "
        - integrate: metrics
        - expect:
            relation:
              endpoint: metrics
              app-data: {scrape_jobs: [{scheme: https, static_configs: [{targets: ['*:90', 'web:80']}]}]}
        ",
    );
}

#[test]
fn bad_targets_folders_and_links_are_named() {
    let links = |link: &str| format!("[{{'text': 'a', 'link': 'b', {link}}}]");
    let cases = [
        (
            "prometheus",
            "targets",
            "[none]".into(),
            "must be HOST:PORT",
        ),
        (
            "prometheus",
            "scheme",
            "'ftp'".into(),
            "must be http or https",
        ),
        (
            "prometheus",
            "alert-rules",
            "['other']".into(),
            "the name of one folder",
        ),
        (
            "prometheus",
            "alert-rules",
            "'other'".into(),
            "has no .rule",
        ),
        (
            "grafana-dashboard",
            "dashboards",
            "'other'".into(),
            "has no .json",
        ),
        (
            "grafana-dashboard",
            "dashboards",
            "'gone'".into(),
            "not a folder with files",
        ),
        ("dashboard-links", "links", "'a'".into(), "a list of maps"),
        (
            "dashboard-links",
            "links",
            links(""),
            "link 1 needs text under `location`",
        ),
        (
            "dashboard-links",
            "links",
            links("'location': 'top'"),
            "must be one of menu",
        ),
        (
            "dashboard-links",
            "links",
            links("'descr': 'c'"),
            "unknown key `descr`",
        ),
    ];
    for (used, argument, value, cause) in cases {
        let (role, interface) = match used {
            "prometheus" => ("provides", "prometheus_scrape"),
            "grafana-dashboard" => ("provides", "grafana_dashboard"),
            _ => ("requires", "kubeflow_dashboard_links"),
        };
        let endpoint = json!({"use": used, "with": {argument: value}});
        let charm = charm(
            &format!("{role}: {{it: {interface}}}, relations: {{it: {endpoint}}}"),
            "none",
        );
        charm.write("templates/other/notes.txt", "");
        let output = charm.command().arg("lint").output().unwrap();
        let findings = String::from_utf8_lossy(&output.stdout);
        assert!(
            !output.status.success() && findings.contains(cause),
            "{cause}: {findings}"
        );
    }
}
