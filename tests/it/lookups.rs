//! Steps that read live objects, or total what was rendered before them.

use serde_json::{Value, json};

use crate::{
    fixtures::*,
    harness::Charm,
    output::Run,
    shell::{Shell, assert_shows, outcomes},
};

const AWAITS_ADDRESS: &str =
    "lookups: {source: {api-version: v1, kind: ConfigMap, name: \"'source'\",
    stand-in: {data: {address: stand-in}}}}, wait-for: lookups.source.data.address";

/// The ConfigMap `result`, which holds the expression's value.
fn result(expression: &str) -> String {
    config_map("result").replace("'$VALUE'", &format!("'{{{{ {expression} }}}}'"))
}

fn source(address: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: source}}, data: {{address: {address}}}}}"
    )
}

fn waiting_charm() -> Charm {
    let reader = result("lookups.source.data.address");
    charm_of_steps(&[
        ("", &[&config_map("before")]),
        (AWAITS_ADDRESS, &[]),
        ("", &[&reader]),
    ])
}

#[test]
fn a_selector_finds_what_an_earlier_step_made_and_what_others_did() {
    let labelled = |name| with_metadata(&config_map(name), "labels: {group: $MODEL}");
    let lookups = "lookups: {
        here: {api-version: v1, kind: ConfigMap, selector: \"{'group': namespace}\"},
        anywhere: {api-version: v1, kind: ConfigMap, namespace: \"'*'\", selector: \"'group=' ~ namespace\"},
        unknown: {api-version: example.com/v1, kind: Unknown}}";
    let reader = result(
        "lookups.here | map(attribute='metadata.name') | join(',') ~ ' ' ~ lookups.anywhere | length ~ ' ' ~ lookups.unknown | length",
    );
    let charm = charm_of_steps(&[
        ("", &[&labelled("ours"), &config_map("unlabelled")]),
        (lookups, &[&reader]),
    ]);
    let mut model = charm.model();
    create(&mut model, NAMESPACE);
    create(&mut model, &labelled("theirs"));
    create(
        &mut model,
        &with_metadata(&labelled("far"), "namespace: $MODEL-extra"),
    );
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    assert_eq!(
        model.get("ConfigMap/result")["data"]["key"],
        "ours,theirs 3 0"
    );
    assert_eq!(shell.writes_during(|| shell.run("up").succeeds()), [""; 0]);
}

#[test]
fn up_waits_for_a_value_and_prunes_nothing_while_it_is_gone() {
    let charm = waiting_charm();
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let up = shell.start_until(
        "up",
        "Waiting for step `step1`: `lookups.source.data.address` does not hold yet",
    );
    model.play("[expect: {present: [ConfigMap/before], absent: [ConfigMap/result]}]");
    create(&mut model, &source("found"));
    assert!(up.wait_with_output().unwrap().status.success());
    assert_eq!(model.get("ConfigMap/result")["data"]["key"], "found");

    model.play("[delete: ConfigMap/source]");
    assert_shows(
        &shell.run("up --timeout 0s").exits_with(3),
        &["not finished: step `step1`"],
    );
    assert_eq!(model.get("ConfigMap/result")["data"]["key"], "found");
}

#[test]
fn status_knows_that_a_run_stopped_at_a_lookup() {
    let charm = waiting_charm();
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    assert_eq!(
        outcomes(&shell.report("up --timeout 0s", 3)),
        ["created ConfigMap/before"]
    );
    assert_shows(
        &shell.run("status").exits_with(3),
        &["not every step has been applied"],
    );
}

#[test]
fn hooks_wait_for_a_value_and_follow_its_changes() {
    let mut model = waiting_charm().model_with("timeout-scale: 0.02");
    model.play(&format!(
        "
        - deploy: {{trust: true}}
        - expect: {{status: waiting, message: does not hold yet, present: [ConfigMap/before], absent: [ConfigMap/result]}}
        - apply: {}
        - update-status
        - expect: {{status: active, objects: {{ConfigMap/result: {{data: {{key: one}}}}}}}}
        - apply: {}
        - update-status
        - expect: {{status: active, objects: {{ConfigMap/result: {{data: {{key: two}}}}}}}}
        - update-status
        - expect: {{wrote: []}}
        - remove
        - expect: {{absent: [ConfigMap/result], present: [ConfigMap/source]}}
        ",
        source("one"),
        source("two"),
    ));
}

#[test]
fn offline_commands_take_stand_ins() {
    let charm = waiting_charm();
    assert_shows(
        &charm.command().arg("render").succeeds(),
        &["key: stand-in"],
    );
    charm.write("given.yaml", "lookups: {source: {data: {address: given}}}");
    let output = charm
        .command()
        .args(["render", "--stand-ins"])
        .arg(charm.path().join("given.yaml"))
        .succeeds();
    assert_shows(&output, &["key: given"]);
}

#[test]
fn diff_takes_stand_ins_only_until_the_application_is_up() {
    let optional = AWAITS_ADDRESS.split(", wait-for").next().unwrap();
    let charm = charm_of_steps(&[(
        optional,
        &[&result(
            "lookups.source.data.address if lookups.source else 'unset'",
        )],
    )]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("diff").fails_with("+  key: stand-in");
    shell.run("up").succeeds();
    assert_eq!(model.get("ConfigMap/result")["data"]["key"], "unset");
    shell.run("diff").succeeds_with_no_stdout();
}

#[test]
fn templates_total_the_requests_before_them_and_compute_with_quantities() {
    let requesting = |kind, spec, requests: &str| {
        workload(kind, spec).replace(
            "name: main,",
            &format!("name: main, resources: {{requests: {{{requests}}}}},"),
        )
    };
    let totals = "{apiVersion: v1, kind: ConfigMap, metadata: {name: totals}, data: {
        cpu: '{{ total_requests().workloads.cpu | to_quantity('m') }}',
        memory: '{{ (total_requests().daemonsets.memory + '1Gi' | quantity) | to_quantity('Mi') }}'}}";
    let charm = charm_of_steps(&[
        (
            "",
            &[
                &requesting("Deployment", "replicas: 3", "cpu: 100m"),
                &requesting("DaemonSet", "", "cpu: 1, memory: 64Mi"),
            ],
        ),
        (OPTIONAL, &[&requesting("Job", "", "cpu: 2")]),
        ("", &[totals]),
        ("", &[&requesting("StatefulSet", "", "cpu: 8")]),
    ]);
    let totals = |option| {
        let output = charm
            .command()
            .args(["render", "-o", "json", "--set", option])
            .succeeds();
        let objects: Vec<Value> = serde_json::from_str(&output).unwrap();
        objects
            .iter()
            .find(|object| object["kind"] == "ConfigMap")
            .unwrap()["data"]
            .clone()
    };
    assert_eq!(
        totals("enabled=true"),
        json!({"cpu": "2300m", "memory": "1088Mi"})
    );
    assert_eq!(
        totals("enabled=false"),
        json!({"cpu": "300m", "memory": "1088Mi"})
    );

    write_step(&charm, 2, &[&result("'1 GB' | quantity")]);
    charm
        .command()
        .arg("render")
        .fails_with("templates/step2.yaml:1: \"1 GB\" is not a quantity");
}

#[test]
fn an_empty_lookup_excuses_only_the_failures_that_use_it() {
    let settings = "lookups: {made: {api-version: v1, kind: ConfigMap, name: \"'before'\"}}, computed: {key: lookups.made.data.key}";
    let absent = "lookups: {absent: {api-version: v1, kind: ConfigMap, name: \"'absent'\"}}, computed: {size: config.value | quantity}";
    let charm = charm_of_steps(&[
        ("", &[&config_map("before")]),
        (settings, &[]),
        (absent, &[&result("key ~ size")]),
    ]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell
        .run("up --set value=1k --timeout 400000000000y")
        .succeeds();
    assert_eq!(model.get("ConfigMap/result")["data"]["key"], "1k1000");
    assert_eq!(
        shell.writes_during(|| shell.run("up --set value=1kB").fails_with("not a quantity")),
        [""; 0]
    );
}

#[test]
fn a_blank_selector_finds_nothing_and_a_name_is_found_in_any_namespace() {
    let blanks = ["none", "\"''\"", "'{}'", "\"' , '\""].iter().enumerate();
    let mut lookups: String = blanks
        .map(|(at, blank)| {
            format!("b{at}: {{api-version: v1, kind: ConfigMap, selector: {blank}}}, ")
        })
        .collect();
    lookups += "far: {api-version: v1, kind: ConfigMap, namespace: \"'*'\", name: namespace}";
    let reader = result(
        "(lookups.b0 + lookups.b1 + lookups.b2 + lookups.b3) | length ~ lookups.far.metadata.namespace",
    );
    let charm = charm_of_steps(&[(&format!("lookups: {{{lookups}}}"), &[&reader])]);
    let mut model = charm.model();
    create(&mut model, NAMESPACE);
    create(&mut model, &config_map("bystander"));
    create(
        &mut model,
        &with_metadata(&config_map("$MODEL"), "namespace: $MODEL-extra"),
    );
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    assert_eq!(
        model.get("ConfigMap/result")["data"]["key"],
        format!("0{}-extra", model.name())
    );
    create(&mut model, &config_map("$MODEL"));
    shell.run("up").fails_with("both have one of that name");
}

#[test]
fn an_object_of_any_depth_stops_no_lookup_and_no_removal() {
    let lookups = "lookups: {all: {api-version: $MODEL.test/v1, kind: Thing}}";
    let reader = result("lookups.all | tojson | fromjson | length");
    let charm = charm(&[]);
    let mut model = charm.model();
    let lookups = lookups.replace("$MODEL", model.name());
    let charm = charm_of_steps(&[("", &[CRD]), (&lookups, &[&reader])]);
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    create(&mut model, &thing("plain"));
    let api_version = format!("{}.test/v1", model.name());
    let deep = json!({"apiVersion": api_version, "kind": "Thing", "metadata": {"name": "deep"}, "spec": nested(130)});
    model.apply(&deep, "tenant");
    shell.run("up").succeeds();
    assert_eq!(model.get("ConfigMap/result")["data"]["key"], "2");
    assert_shows(&shell.run("down --yes").succeeds(), &["it has instances"]);
}

#[test]
fn a_lookup_that_cannot_work_blocks_instead_of_finding_nothing() {
    for (kind, message) in [
        (
            "api-version: v1, kind: ConfigMaps",
            "did you mean `ConfigMap`",
        ),
        (
            "api-version: batch/v1beta1, kind: CronJob",
            "another version, such as v1",
        ),
    ] {
        let charm = charm_of_steps(&[(&format!("lookups: {{found: {{{kind}}}}}"), &[])]);
        let model = charm.model();
        Shell::new(charm.path(), &model)
            .run("up")
            .fails_with(message);
    }
}
