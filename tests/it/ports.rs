//! The ports of Juju's own Service.

use serde_json::{Value, json};

use crate::{
    harness::{Charm, Model},
    output::Run,
};

fn charm(ports: &str) -> Charm {
    let spec = format!("{{name: app, summary: s, description: d, steps: [], ports: {ports}}}");
    let options = "options: {port: {type: int, default: 8080}, extra: {}}";
    Charm::new(&[("charm.yaml", &spec), ("config.yaml", options)])
}

/// Each as `NAME PORT TARGET`, sorted.
fn on_service(model: &Model) -> Vec<String> {
    let service = model.get("Service/app");
    let describe = |port: &Value| {
        format!(
            "{} {} {}",
            port["name"].as_str().unwrap(),
            port["port"],
            port["targetPort"]
        )
    };
    let mut ports: Vec<_> = service["spec"]["ports"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect();
    ports.sort();
    ports
}

#[test]
fn ports_are_opened_and_closed_as_they_change_and_a_refresh_may_close_them_all() {
    let charm = charm("[config.port, config.extra]");
    let mut model = charm.model();
    model.play(
        "
        - deploy: {units: 2, config: {extra: 53/udp}}
        - expect: {unit: 1, ports: [8080, 53/udp]}
        - config: {port: 9090, extra: null}
        - expect: {status: active, ports: [9090]}
        - config: {extra: 80-90}
        - expect: {status: blocked, message: ['ports[1]', not a port], ports: [9090]}
        - config: {extra: null}
        ",
    );
    assert_eq!(on_service(&model), ["juju-9090-tcp 9090 9090"]);
    let idle = model.play("[update-status]");
    assert!(
        idle.iter()
            .flat_map(|hook| &hook.tool_calls)
            .all(|call| !call.tool.ends_with("-port"))
    );
    charm.write(
        "charm.yaml",
        "{name: app, summary: s, description: d, steps: []}",
    );
    model.play("[refresh, expect: {status: active, ports: []}]");
    assert_eq!(on_service(&model), ["kubecharm-placeholder 65535 65535"]);
}

#[test]
fn what_a_python_charm_patched_in_gives_way_and_a_port_can_have_another_target() {
    let charm = charm("[config.port, {port: 443, target: config.port + 1}]");
    charm.write_archive(
        "python.charm",
        &[("dispatch", "#!/bin/sh"), ("metadata.yaml", "name: app")],
    );
    let mut model = charm.model();
    let port = |name: &str, port: u16| json!({"name": name, "port": port, "targetPort": port});
    let patch = |manager: &str, how: &str, ports: Value| json!({"patch": {"object": "Service/app", "manager": manager, how: {"spec": {"ports": ports}}}});
    let steps = json!([
        {"deploy": {"charm": "python.charm"}},
        patch("python-httpx", "merge", json!([port("http", 8080), port("https", 443), port("old", 9000)])),
        patch("kubectl", "strategic", json!([port("debug", 6060)])),
        {"refresh": {"charm": "."}},
        {"expect": {"status": "active", "ports": [8080]}},
        "update-status",
        {"expect": {"wrote": []}},
    ]);
    model.play(&steps.to_string());
    assert_eq!(
        on_service(&model),
        [
            "debug 6060 6060",
            "juju-8080-tcp 8080 8080",
            "kubecharm-443-tcp 443 8081"
        ]
    );
    model.play("[config: {port: 7000}]");
    assert_eq!(
        on_service(&model),
        [
            "debug 6060 6060",
            "juju-7000-tcp 7000 7000",
            "kubecharm-443-tcp 443 7001"
        ]
    );
}

#[test]
fn a_named_port_keeps_its_name_through_a_refresh_and_follows_its_option() {
    let charm = charm("[{port: config.port, name: grpc-api}, 9090]");
    charm.write_archive(
        "python.charm",
        &[("dispatch", "#!/bin/sh"), ("metadata.yaml", "name: app")],
    );
    let mut model = charm.model();
    model.play(
        "
        - deploy: {charm: python.charm}
        - patch: {object: Service/app, manager: python-httpx, merge: {spec: {ports: [{name: grpc-api, port: 8080}]}}}
        - refresh: {charm: .}
        - update-status
        - expect: {status: active, wrote: []}
        ",
    );
    assert_eq!(
        on_service(&model),
        ["grpc-api 8080 8080", "juju-9090-tcp 9090 9090"]
    );
    model.play("[config: {port: 6789}, expect: {status: active}]");
    assert_eq!(
        on_service(&model),
        ["grpc-api 6789 6789", "juju-9090-tcp 9090 9090"]
    );
    for (ports, cause) in [
        ("[{port: 80, name: \"'http'\"}]", "must be plain text"),
        (
            "[{port: 80, name: a}, {port: 81, name: a}]",
            "two ports are named `a`",
        ),
        ("[{port: 80, name: juju-a}]", "Juju drops"),
    ] {
        let findings = self::charm(ports).command().arg("lint").exits_with(1);
        assert!(findings.contains(cause), "{findings}");
    }
}

#[test]
fn a_named_port_takes_the_place_of_jujus_placeholder() {
    let mut model = charm("[{port: 80, name: http}]").model();
    model.play("[deploy, update-status, expect: {status: active, wrote: []}]");
    assert_eq!(on_service(&model), ["http 80 80"]);
}
