//! Reading and publishing on relations.

use std::{fs, os::unix::fs::PermissionsExt};

use kubecharm::sandbox::HookRun;
use serde_json::json;

use crate::{
    fixtures::{deployed, deployed_with},
    harness::Charm,
};

/// Keeps a ConfigMap for each relation on `db`, named after the other side and holding what it sent.
fn charm(endpoint: &str) -> Charm {
    let spec = format!(
        "{{name: app, summary: s, description: d, steps: [{{name: all, templates: ['*.j2']}}],
          requires: {{db: {{interface: any}}, other: {{interface: any}}}}, relations: {{db: {endpoint}}}}}"
    );
    let template = "
        {% for db in relations.db %}
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ db.app }} }
        data:
          host: {{ db.data.host | default('') }}
          data: {{ db.data | tojson | text }}
          units: {{ db.units | tojson | text }}
        {% endfor %}
        ";
    let options = "options: {value: {type: string, default: first}}";
    Charm::new(&[
        ("charm.yaml", &spec),
        ("config.yaml", options),
        ("templates/db.j2", template),
    ])
}

/// The unit of each `relation-set`, and whether it was for the application.
/// They are sorted, as a hook starts its writes together.
fn sets(hooks: &[HookRun]) -> Vec<(&str, bool)> {
    let calls = hooks
        .iter()
        .flat_map(|hook| hook.tool_calls.iter().map(move |call| (hook, call)));
    let sets = calls.filter(|(_, call)| call.tool == "relation-set");
    let mut sets: Vec<_> = sets
        .map(|(hook, call)| (hook.unit.as_str(), call.args.contains(&"--app".into())))
        .collect();
    sets.sort();
    sets
}

#[test]
fn only_the_leader_writes_application_data_and_only_when_it_changes() {
    let publish = "{publish: {value: config.value or none, list: '[1, true]'}, publish-unit: {me: juju.unit}}";
    let mut model = charm(publish).model();
    model.play("[deploy: {trust: true, units: 2}]");
    let hooks = model.play(
        "
        - integrate: db
        - expect: {relation: {endpoint: db, app-data: {value: first, list: '[1, true]'}, unit-data: {me: app/0}}}
        - expect: {unit: 1, relation: {endpoint: db, unit-data: {me: app/1}}}
        ",
    );
    assert_eq!(
        sets(&hooks),
        [("app/0", false), ("app/0", true), ("app/1", false)]
    );
    assert_eq!(sets(&model.play("[update-status, refresh, elect: 1]")), []);
    let hooks = model
        .play("[config: {value: ''}, expect: {relation: {endpoint: db, app-data: {value: null}}}]");
    assert_eq!(sets(&hooks), [("app/1", true)]);
}

#[test]
fn the_standard_interfaces_are_written_once_and_each_costs_one_call_while_unused() {
    let spec = r#"{name: app, summary: s, description: d, steps: [],
      provides: {metrics: prometheus_scrape, boards: grafana_dashboard},
      relations: {metrics: {use: prometheus, with: {ports: [80], alert-rules: "'alerts'"}},
                  boards: {use: grafana-dashboard, with: {dashboards: "'boards'"}}}}"#;
    let charm = Charm::new(&[("charm.yaml", spec)]);
    charm.write(
        "templates/alerts/deep/one.rule",
        "{alert: Down, expr: 'up{%%juju_topology%%,a=\"b\"} == 0'}",
    );
    charm.write("templates/boards/a.json.tmpl", "{}");
    let mut model = deployed(&charm);
    let idle = model.play("[update-status]").remove(0);
    let tools = idle.tool_calls.iter().map(|call| call.tool.as_str());
    let of_relations: Vec<_> = tools
        .filter(|tool| tool.starts_with("relation-") || *tool == "goal-state")
        .collect();
    assert_eq!(of_relations, ["relation-ids"; 2]);
    model.play(
        r#"
        - integrate: metrics
        - integrate: boards
        - expect: {relation: {endpoint: boards, app-data: {dashboards: {templates: {"file:a.json": {charm: app}}}}}}
        - expect:
            relation:
              endpoint: metrics
              app-data:
                alert_rules: {groups: [{rules: [{expr: 'up{a="b"} == 0', labels: {juju_application: app}}]}]}
        "#,
    );
    assert_eq!(sets(&model.play("[update-status, refresh]")), []);
}

#[test]
fn a_relation_that_vanishes_in_mid_hook_is_no_error() {
    let charm = charm("{publish: {value: config.value}}");
    let tools = tempfile::tempdir().unwrap();
    let wrapper = json!([
        "/bin/sh",
        "-c",
        format!("PATH={}:$PATH exec \"$0\"", tools.path().display())
    ]);
    let mut model = deployed_with(&charm, &format!("wrapper: {wrapper}"));
    model.play("[integrate: db]");
    let mut fail = |tool: &str, message: &str, expectation: &str| {
        let path = tools.path().join(tool);
        fs::write(
            &path,
            format!("#!/bin/sh\necho 'ERROR {message}' >&2\nexit 1\n"),
        )
        .unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        model.play(&format!(
            "[update-status, expect: {{{expectation}}}, config: {{value: {tool} {message}}}, expect: {{{expectation}}}]"
        ));
        fs::remove_file(path).unwrap();
    };
    // Any other failure says nothing of the relation, so its objects stay.
    fail(
        "relation-get",
        "connection is shut down",
        "status: waiting, present: [ConfigMap/remote]",
    );
    for tool in ["relation-set", "relation-get", "relation-list"] {
        fail(tool, "relation not found", "status: active");
        fail(tool, "permission denied", "status: active");
    }
}

#[test]
fn a_step_for_an_optional_relation_comes_with_its_data_and_goes_only_with_the_relation() {
    let step = "{name: db, when: 'relations.db and relations.db[0].ready',
      computed: {host: 'relations.db[0].data.host'}, templates: [a.j2]}";
    let spec = format!(
        "{{name: app, summary: s, description: d, requires: {{db: {{interface: any}}}}, relations: {{db: {{}}}}, steps: [{step}]}}"
    );
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {host: {{ host | tojson }} }}";
    deployed(&Charm::new(&[
        ("charm.yaml", &spec),
        ("templates/a.j2", map),
    ]))
    .play(
        "
        - integrate: db
        - expect: {status: active, absent: [ConfigMap/a]}
        - remote-data: {endpoint: db, app-data: {host: db.example}}
        - expect: {status: active, objects: {ConfigMap/a: {data: {host: db.example}}}}
        - remote-data: {endpoint: db, app-data: {host: ''}}
        - scale: 2
        - elect: 1
        - update-status
        - expect: {status: active, message: Pruning ConfigMap/a waits for remote to send its data, same-uid: [ConfigMap/a]}
        - remote-data: {endpoint: db, app-data: {host: db.example}}
        - expect: {status: active, same-uid: [ConfigMap/a]}
        - remote-data: {endpoint: db, app-data: {host: ''}}
        - remove-relation: db
        - expect: {status: active, absent: [ConfigMap/a]}
        ",
    );
}

#[test]
fn a_required_relation_blocks_or_waits_and_prunes_nothing() {
    let charm = charm(
        "{required: [host], publish: {request: app_name, echo: 'relations.db[0].data.host'}}",
    );
    charm.model().play(
        "
        - deploy: {trust: true}
        - expect: {status: blocked, message: 'juju integrate app:db'}
        - integrate: db
        - expect:
            status: waiting
            message: remote has not sent host on the relation `db`
            relation: {endpoint: db, app-data: {request: app, echo: null}}
        - remote-data: {endpoint: db, app-data: {host: a}}
        - expect: {status: active, objects: {ConfigMap/remote: {data: {host: a}}}}
        - remote-data: {endpoint: db, app-data: {host: ''}}
        - expect: {status: waiting, wrote: [], relation: {endpoint: db, app-data: {echo: a}}}
        - remove-relation: db
        - expect: {status: blocked, wrote: [], objects: {ConfigMap/remote: {data: {host: a}}}}
        ",
    );
}

#[test]
fn an_optional_relation_prunes_when_it_breaks_but_not_when_a_unit_leaves() {
    charm("{}").model().play(
        r#"
        - deploy: {trust: true, units: 2}
        - integrate: {endpoint: db, remote: one, units: [{port: '1'}]}
        - integrate: {endpoint: db, remote: two}
        - expect: {present: [ConfigMap/two], objects: {ConfigMap/one: {data: {units: '{"one/0": {"port": "1"}}'}}}}
        - elect: 1
        - scale: 1
        - expect: {status: active, wrote: [], same-uid: [ConfigMap/one, ConfigMap/two]}
        - remove-relation: {endpoint: db, remote: one}
        - expect: {status: active, absent: [ConfigMap/one], same-uid: [ConfigMap/two]}
        "#,
    );
}

#[test]
fn a_new_leader_prunes_nothing_before_it_has_heard_of_every_relation() {
    let charm = charm("{}");
    charm.write(
        "config.yaml",
        "options: {removal-policy: {type: string, default: keep-all}}",
    );
    let mut model = deployed(&charm);
    model.play(
        "
        - integrate: other
        - integrate: {endpoint: db, remote: one, units: [{port: '1'}]}
        - integrate: {endpoint: db, remote: two}
        - expect: {present: [ConfigMap/one, ConfigMap/two]}
        - scale: 0
        - scale: 1
        - expect: {status: active, same-uid: [ConfigMap/one, ConfigMap/two]}
        ",
    );
}

#[test]
fn serialized_data_is_read_and_written_once_the_versions_agree() {
    charm("{required: true, serialized: [v1], publish: {port: 80}}").model().play(
        r#"
        - deploy: {trust: true}
        - integrate: {endpoint: db, app-data: {_supported_versions: '- v1'}}
        - expect: {status: waiting, relation: {endpoint: db, app-data: {_supported_versions: [v1], data: {port: 80}}}}
        - remote-data: {endpoint: db, app-data: {data: "host: 12e3\nport: 5432"}}
        - expect: {status: active, objects: {ConfigMap/remote: {data: {data: '{"host": "12e3", "port": 5432}'}}}}
        - remote-data: {endpoint: db, app-data: {data: 'password: [hunter2'}}
        - expect: {status: blocked, message: not a YAML map, never-shown: hunter2, wrote: []}
        - remote-data: {endpoint: db, app-data: {data: 'host: b', _supported_versions: '- v2'}}
        - expect: {status: blocked, message: speaks none of the versions v1, wrote: []}
        "#,
    );
}

#[test]
fn remote_text_stays_text() {
    let mut model = deployed(&charm(
        "{publish: {echo: 'relations.db[0].data.host | default(none)'}}",
    ));
    model.play("[integrate: db]");
    let document = "x\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}";
    for text in [
        document,
        "{{ 7 * 7 }}{% if %}",
        "a\", extra: \"b' #",
        "a\u{85}b\u{2028}c",
        "*alias",
        "007",
    ] {
        let quoted = json!(text)
            .to_string()
            .replace('\u{85}', "\\u0085")
            .replace('\u{2028}', "\\u2028");
        model.play(&format!(
            "[remote-data: {{endpoint: db, app-data: {{host: {quoted}}}}}, expect: {{status: active}}]"
        ));
        assert_eq!(model.get("ConfigMap/remote")["data"]["host"], text);
        assert_eq!(
            model.relation_data("app", "db", None).unwrap()["app"]["echo"],
            text
        );
    }
    assert_eq!(model.find("ConfigMap/extra"), None);
}

#[test]
fn a_new_leader_prunes_nothing_before_the_remote_units_have_joined_it() {
    let charm = charm("{}");
    let each_unit = "{% for db in relations.db %}{% for name in db.units %}\n---
{apiVersion: v1, kind: Namespace, metadata: {name: {{ namespace ~ '-' ~ name[-1] }} }}\n{% endfor %}{% endfor %}";
    charm.write("templates/units.j2", each_unit);
    charm.write(
        "config.yaml",
        "options: {removal-policy: {default: keep-all}}",
    );
    let mut model = deployed(&charm);
    model.play(
        "[integrate: {endpoint: db, units: [{}, {}]}, expect: {present: [Namespace/$MODEL-0, Namespace/$MODEL-1]}]",
    );
    let hooks = model
        .play("[scale: 0, scale: 1, expect: {status: active, same-uid: [Namespace/$MODEL-0, Namespace/$MODEL-1]}]");
    assert!(
        hooks
            .iter()
            .flat_map(HookRun::writes)
            .all(|write| write.method != "DELETE")
    );
}

#[test]
fn a_looked_up_value_is_published_once_its_step_has_run_and_stays_while_it_waits() {
    let spec = "
        name: app
        summary: s
        description: d
        provides: {db: {interface: any}}
        relations: {db: {publish: {name: app_name, host: lookups.address.data.host}}}
        steps:
          - name: find
            lookups: {address: {api-version: v1, kind: ConfigMap, name: \"'address'\"}}
            wait-for: lookups.address
        ";
    let charm = Charm::new(&[("charm.yaml", spec)]);
    let mut model = charm.model_with("timeout-scale: 0.02");
    model.play(
        "
        - deploy: {trust: true}
        - integrate: db
        - expect: {status: waiting, relation: {endpoint: db, app-data: {name: app, host: null}}}
        - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: address}, data: {host: here}}
        - update-status
        - expect: {status: active, relation: {endpoint: db, app-data: {name: app, host: here}}}
        ",
    );
    let hooks = model.play(
        "
        - update-status
        - delete: ConfigMap/address
        - update-status
        - expect: {status: waiting, relation: {endpoint: db, app-data: {host: here}}}
        ",
    );
    assert_eq!(sets(&hooks), []);
}

#[test]
fn a_value_from_a_step_whose_turn_has_not_come_neither_blocks_nor_is_withdrawn() {
    let spec = "
        name: app
        summary: s
        description: d
        provides: {db: {interface: any}}
        relations: {db: {publish: {host: lookups.address.data.host}}}
        steps:
          - {name: web, templates: [web.yaml]}
          - name: find
            lookups: {address: {api-version: v1, kind: ConfigMap, name: \"'address'\"}}
        ";
    let workload = crate::fixtures::deployment().replace("$VALUE", "web");
    let charm = Charm::new(&[("charm.yaml", spec), ("templates/web.yaml", &workload)]);
    charm.model_with("timeout-scale: 0.05").play(
        "
        - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: address}, data: {host: here}}
        - deploy: {trust: true}
        - integrate: db
        - expect: {relation: {endpoint: db, app-data: {host: here}}}
        - node: {pods: NeverReady}
        - delete: ConfigMap/address
        - update-status
        - expect: {status: waiting, relation: {endpoint: db, app-data: {host: here}}}
        ",
    );
}

#[test]
fn new_versions_are_published_to_a_remote_that_does_not_speak_them() {
    let charm = charm("{serialized: [v1]}");
    let mut model = deployed(&charm);
    model.play("[integrate: {endpoint: db, app-data: {_supported_versions: '[v1]'}}]");
    let spec = fs::read_to_string(charm.path().join("charm.yaml")).unwrap();
    charm.write("charm.yaml", &spec.replace("[v1]", "[v2]"));
    model.play("[refresh, expect: {status: blocked, relation: {endpoint: db, app-data: {_supported_versions: [v2]}}}]");
}
