//! What the shipped interfaces send and accept, where the other side is particular about it.

use serde_json::{Value, json};

use crate::{
    fixtures::{deployed, deployed_with},
    harness::{Charm, Model},
    interfaces::charm,
    output::Run,
};

fn unit_bag(model: &Model, endpoint: &str, unit: &str) -> Value {
    json!(model.relation_data("app", endpoint, None).unwrap()[unit])
}

#[test]
fn an_authoritys_refusal_blocks_until_something_else_is_asked_for() {
    let charm = charm(
        "requires: {tls: tls-certificates}, relations: {tls: {use: tls-certificates, required: true, with: {names: [config.value]}}}",
        "relations.tls[0].data.crt",
    );
    let mut model = charm.model();
    model.play("[deploy: {trust: true}, integrate: {endpoint: tls, app-data: {}}]");
    let bags = model.relation_data("app", "tls", None).unwrap();
    let requests: serde_json::Value =
        serde_json::from_str(&bags["app/0"]["certificate_signing_requests"]).unwrap();
    let error = serde_json::json!({"code": 102, "name": "DOMAIN_NOT_ALLOWED", "message": "that domain is not allowed"});
    let errors =
        serde_json::json!([{"csr": requests[0]["certificate_signing_request"], "error": error}]);
    let refusal = serde_json::json!({"remote-data": {"endpoint": "tls", "app-data": {"request_errors": errors.to_string()}}});
    model.play(&format!(
        "[{refusal}, expect: {{status: blocked, message: 'remote refuses the request on the relation `tls`: that domain'}},
          config: {{value: second}}, update-status, expect: {{status: waiting}}]"
    ));
}

#[test]
fn a_policy_names_an_application_in_another_model_and_roles_are_joined() {
    let charm = charm(
        "requires: {mesh: service_mesh, require-cmr-mesh: cross_model_mesh, db: postgresql_client},
         provides: {metrics: any, provide-cmr-mesh: cross_model_mesh},
         relations: {metrics: {}, mesh: {use: service-mesh, with: {policies: [{from: relations.metrics}]}},
           provide-cmr-mesh: {use: cross-model-mesh-provider}, require-cmr-mesh: {use: cross-model-mesh},
           db: {use: postgresql, with: {database: app_name, roles: [\"'admin'\", \"'a'\"]}}}",
        "'a'",
    );
    deployed(&charm).play(
        "
        - integrate: mesh
        - integrate: {endpoint: metrics, remote: offered}
        - expect: {relation: {endpoint: mesh, app-data: {policies: [{source_app_name: offered, source_namespace: $MODEL}]}}}
        - integrate: {endpoint: provide-cmr-mesh, remote: offered}
        - expect: {relation: {endpoint: mesh, app-data: {policies: [{source_app_name: prometheus, source_namespace: cos}]}}}
        - integrate: require-cmr-mesh
        - expect: {relation: {endpoint: require-cmr-mesh, app-data: {cmr_data: {app_name: app, juju_model_name: $MODEL}}}}
        - integrate: db
        - expect: {relation: {endpoint: db, app-data: {extra-user-roles: 'admin,a'}}}
        ",
    );
}

#[test]
fn a_request_for_a_database_cannot_change() {
    let charm = charm(
        "requires: {db: postgresql_client}, relations: {db: {use: postgresql, with: {database: config.value}}}",
        "none",
    );
    deployed(&charm).play(
        "
        - integrate: db
        - config: {value: second}
        - expect: {status: blocked, message: '`database` cannot change', relation: {endpoint: db, app-data: {database: first}}}
        - remove-relation: db
        - integrate: db
        - expect: {status: active, relation: {endpoint: db, app-data: {database: second}}}
        ",
    );
}

#[test]
fn tracing_is_ready_only_with_the_protocol_that_was_asked_for() {
    let charm = charm(
        "requires: {traces: tracing}, relations: {traces: {use: tracing, required: true}}",
        "relations.traces[0].data.urls.otlp_http",
    );
    charm.model().play(
        r#"
        - deploy: {trust: true}
        - integrate: {endpoint: traces, app-data: {receivers: '[{"protocol": {"name": "zipkin"}, "url": "a"}]'}}
        - expect: {status: waiting}
        - remote-data: {endpoint: traces, app-data: {receivers: '[{"protocol": {"name": "otlp_http"}, "url": "b"}]'}}
        - expect: {status: active, objects: {ConfigMap/shown: {data: {value: b}}}}
        "#,
    );
}

#[test]
fn a_request_has_an_rsa_key_and_a_unit_keeps_the_key_that_it_has() {
    let spec = "requires: {ca: tls-certificates}, relations: {ca: {use: tls-certificates, with: {names: [config.value], KEY}}}";
    let charm = charm(
        &spec.replace(
            "KEY",
            "key-type: \"'ecdsa' if config.value == 'curve' else none\"",
        ),
        "none",
    );
    let key_bits = |model: &Model| {
        use x509_parser::{certification_request::X509CertificationRequest, prelude::FromDer};
        let requests = unit_bag(model, "ca", "app/0")["certificate_signing_requests"].take();
        let requests: Value = serde_json::from_str(requests.as_str().unwrap()).unwrap();
        let text = requests[0]["certificate_signing_request"].as_str().unwrap();
        let (_, pem) = x509_parser::pem::parse_x509_pem(text.as_bytes()).unwrap();
        let (_, request) = X509CertificationRequest::from_der(&pem.contents).unwrap();
        request
            .certification_request_info
            .subject_pki
            .parsed()
            .unwrap()
            .key_size()
    };
    for (name, bits) in [("usual", 2048), ("curve", 256)] {
        let mut model = charm.model();
        model.play(&format!("[deploy: {{trust: true, config: {{value: {name}}}}}, integrate: ca, config: {{value: other}}]"));
        assert_eq!(key_bits(&model), bits);
    }
}

#[test]
fn an_ingress_without_containers_leads_to_a_service() {
    let spec =
        "requires: {web: ingress}, relations: {web: {use: ingress, with: {port: 80, SERVICE}}}";
    charm(&spec.replace("SERVICE", ""), "none")
        .command()
        .arg("lint")
        .fails_with("name a Service under `with.service`");
    let mut model = deployed(&charm(
        &spec.replace("SERVICE", "service: config.value"),
        "none",
    ));
    model.play("[integrate: web]");
    let bag = unit_bag(&model, "web", "app/0");
    assert_eq!(
        bag["host"],
        format!("\"first.{}.svc.cluster.local\"", model.name())
    );
    assert!(bag["ip"].is_null());
}

#[test]
fn every_unit_publishes_what_a_lookup_finds() {
    let spec = "{name: app, summary: s, description: d, provides: {db: any}, relations: {db: {publish-unit: {host: lookups.a.data.host}}},
      steps: [{name: find, lookups: {a: {api-version: v1, kind: ConfigMap, name: \"'a'\"}}}]}";
    let charm = Charm::new(&[("charm.yaml", spec)]);
    charm.command().arg("lint").succeeds();
    let mut model = charm.model();
    model.play("[apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {host: here}}, deploy: {trust: true, units: 2}, integrate: db]");
    for unit in ["app/0", "app/1"] {
        assert_eq!(unit_bag(&model, "db", unit)["host"], "here");
    }
}

#[test]
fn a_relation_behind_a_check_does_not_keep_a_charm_from_being_packed() {
    let spec = "{name: app, summary: s, description: d, requires: {gateway: gateway_metadata}, relations: {gateway: {use: gateway-metadata}},
      steps: [{name: all, templates: [a.yaml], checks: [{that: relations.gateway, message: \"'no gateway'\"}]}]}";
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ relations.gateway[0].data.name }} } }";
    let charm = Charm::new(&[("charm.yaml", spec), ("templates/a.yaml", template)]);
    charm
        .command()
        .args(["pack", "-o"])
        .arg(charm.path().join("app.charm"))
        .succeeds();
}

#[test]
fn two_charms_send_one_dashboard_under_different_uids() {
    let uid_in = |name: &str| {
        let spec = format!("{{name: {name}, summary: s, description: d, steps: [], provides: {{boards: grafana_dashboard}},
          relations: {{boards: {{use: grafana-dashboard, with: {{dashboards: \"'boards'\"}}}}}}}}");
        let mut model = deployed(&Charm::new(&[
            ("charm.yaml", &spec),
            ("templates/boards/a.json", r#"{"uid": "same"}"#),
        ]));
        model.play("[integrate: boards]");
        let sent: Value = serde_json::from_str(
            &model.relation_data(name, "boards", None).unwrap()[name]["dashboards"],
        )
        .unwrap();
        let packed = base64::Engine::decode(
            &base64::prelude::BASE64_STANDARD,
            sent["templates"]["file:a"]["content"].as_str().unwrap(),
        )
        .unwrap();
        serde_json::from_reader::<_, Value>(lzma_rust2::XzReader::new(&packed[..], false)).unwrap()
            ["uid"]
            .take()
    };
    assert_ne!(uid_in("one"), uid_in("two"));
}

#[test]
fn manifests_are_sent_with_their_secret_or_not_at_all() {
    let charm = charm(
        "requires: {db: postgresql_client, out: kubernetes_manifest}, relations: {db: {use: postgresql, with: {database: app_name}},
           out: {use: kubernetes-manifest, with: {objects: \"[{'kind': 'ConfigMap', 'data': {'n': relations.db | length}}]\"}}}",
        "none",
    );
    let mut model = deployed_with(&charm, "timeout-scale: 0.05");
    model.play(
        "
        - integrate: {endpoint: db, app-data: {endpoints: 'a:1', secret-user: 'secret:absent'}}
        - integrate: out
        - expect: {relation: {endpoint: out, app-data: {is_secret: null, kubernetes_manifests: null}}}
        - remove-relation: db
        - expect: {relation: {endpoint: out, app-data: {is_secret: 'true'}, secrets: {kubernetes_manifests: {revisions: 1}}}}
        ",
    );
}

#[test]
fn one_value_is_sent_as_a_list_and_a_bucket_is_asked_for_only_where_it_must_be() {
    let charm = charm(
        "requires: {mesh: service_mesh, store: s3}, provides: {api: any, backup: velero_backup_config, idle: velero_backup_config, boards: grafana_dashboard},
         relations: {api: {}, store: {use: s3}, boards: {use: grafana-dashboard},
           mesh: {use: service-mesh, with: {policies: [{from: relations.api, ports: 8080}]}},
           idle: {use: velero-backup, with: {include-namespaces: []}},
           backup: {use: velero-backup, with: {include-namespaces: namespace}}}",
        "'a'",
    );
    let mut model = deployed(&charm);
    model.play(
        "
        - integrate: mesh
        - integrate: api
        - expect: {relation: {endpoint: mesh, app-data: {policies: [{endpoints: [{ports: [8080]}]}]}}}
        - integrate: backup
        - expect: {relation: {endpoint: backup, app-data: {spec: {include_namespaces: [$MODEL]}}}}
        - integrate: boards
        - expect: {relation: {endpoint: boards, app-data: {dashboards: {templates: {}}}}}
        - integrate: store
        - integrate: idle
        ",
    );
    let bags = model.relation_data("app", "idle", None).unwrap();
    assert!(bags.get("app").is_none_or(|bag| bag.is_empty()), "{bags:?}");
    let bucket = |model: &Model| {
        model.relation_data("app", "store", None).unwrap()["app"]
            .get("bucket")
            .cloned()
    };
    assert_eq!(bucket(&model), None);
    model.play("[remove-relation: store, integrate: {endpoint: store, app-data: {data: '{}'}}]");
    assert!(bucket(&model).unwrap().starts_with("relation-"));
}
