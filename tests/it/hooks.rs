//! What each of Juju's events does, and what it costs.

use kubecharm::sandbox::HookRun;

use crate::harness::{Charm, Model, root_model, root_model_with};

fn settings_charm() -> Charm {
    Charm::new(&[
        (
            "charm.yaml",
            "
            {name: app, summary: s, description: d,
             provides: {db: {interface: any}},
             steps: [{name: all, templates: ['*']}]}
            ",
        ),
        (
            "config.yaml",
            "options: {colour: {type: string, default: red}, key: {type: secret}}",
        ),
        (
            "templates/a.j2",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {colour: {{ config.colour }} }}",
        ),
    ])
}

const DAMAGE: &str =
    "[patch: {object: ConfigMap/a, merge: {data: {colour: grey}}, manager: vandal}]";

fn colour(model: &Model) -> serde_json::Value {
    model.get("ConfigMap/a")["data"]["colour"].clone()
}

fn tools(hook: &HookRun) -> Vec<&str> {
    hook.tool_calls
        .iter()
        .map(|call| call.tool.as_str())
        .collect()
}

#[test]
fn the_leader_reconciles_on_every_event_that_may_mean_a_change() {
    let mut model = settings_charm().model();
    model.play("[deploy: {trust: true}]");
    let hooks = [
        "install",
        "config-changed",
        "upgrade-charm",
        "leader-elected",
        "start",
        "secret-changed",
        "update-status",
    ];
    let relation_steps = [
        "integrate: db",
        "remote-data: {endpoint: db, app-data: {a: b}}",
        "remove-relation: db",
    ];
    for step in hooks
        .map(|hook| format!("hook: {hook}"))
        .iter()
        .map(String::as_str)
        .chain(relation_steps)
    {
        model.play(DAMAGE);
        let hooks = model.play(&format!(
            "[{step}, expect: {{status: active, app-status: active}}]"
        ));
        assert_eq!(colour(&model), "red", "{step}");
        assert!(hooks.iter().all(|hook| !hook.requests.is_empty()), "{step}");
    }
}

#[test]
fn stop_and_unknown_events_do_nothing() {
    let mut model = settings_charm().model();
    model.play("[deploy: {trust: true}]");
    for name in [
        "stop",
        "leader-settings-changed",
        "collect-metrics",
        "data-storage-attached",
        "changed",
    ] {
        let hook = &model.play(&format!("[hook: {name}]"))[0];
        assert_eq!((hook.requests.len(), tools(hook)), (0, vec![]), "{name}");
    }
}

#[test]
fn a_follower_waits_and_never_calls_the_cluster() {
    let mut model = settings_charm().model();
    let hooks = model.play(
        "
        - deploy: {trust: true, units: 2}
        - integrate: db
        - config: {colour: blue}
        - update-status
        - refresh
        - expect: {unit: 1, status: waiting, message: Waiting for leadership, app-status: active}
        ",
    );
    let of_follower: Vec<_> = hooks.iter().filter(|hook| hook.unit == "app/1").collect();
    assert!(of_follower.len() > 10);
    assert!(of_follower.iter().all(|hook| hook.requests.is_empty()));
    model.play(DAMAGE);
    model.play("[elect: 1, expect: {unit: 1, status: active, objects: {ConfigMap/a: {data: {colour: blue}}}}]");
}

#[test]
fn a_dying_leader_ignores_the_end_of_its_relations() {
    let mut model = settings_charm().model();
    model.play("[deploy: {trust: true, units: 2}, integrate: db, elect: 1]");
    let hooks = model.play("[scale: 1, expect: {present: [ConfigMap/a]}]");
    let dying: Vec<_> = hooks.iter().filter(|hook| hook.unit == "app/1").collect();
    let names: Vec<_> = dying.iter().map(|hook| hook.hook.as_str()).collect();
    assert_eq!(
        names,
        [
            "db-relation-departed",
            "db-relation-broken",
            "stop",
            "remove"
        ]
    );
    assert!(dying.iter().all(|hook| hook.requests.is_empty()));
}

#[test]
fn remove_touches_nothing_while_the_unit_is_not_dying() {
    let mut model = settings_charm().model();
    model
        .play("[deploy: {trust: true}, hook: remove, expect: {wrote: [], present: [ConfigMap/a]}]");
}

#[test]
fn a_field_changed_by_another_manager_is_forced_back_and_logged() {
    let mut model = settings_charm().model();
    model.play("[deploy: {trust: true}]");
    model.play(DAMAGE);
    model.play(
        "
        - patch: {object: ConfigMap/a, merge: {data: {theirs: kept}}, manager: neighbour}
        - update-status
        - expect:
            log: 'WARNING ConfigMap/a: conflict; forcing .data.colour from vandal'
            objects: {ConfigMap/a: {data: {colour: red, theirs: kept}}}
        ",
    );
}

#[test]
fn a_template_dropped_in_a_refresh_is_pruned() {
    let charm = settings_charm();
    charm.write(
        "templates/b.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}",
    );
    let mut model = charm.model();
    model.play("[deploy: {trust: true}, expect: {present: [ConfigMap/b]}]");
    charm.remove("templates/b.yaml");
    model
        .play("[refresh, expect: {status: active, absent: [ConfigMap/b], present: [ConfigMap/a]}]");
}

#[test]
fn the_unit_shows_its_work_and_logs_at_each_level_without_a_process_per_line() {
    let mut model = settings_charm().model();
    let hooks = model.play("[deploy: {trust: true}]");
    let install = &hooks[0];
    let shown: Vec<_> = install.statuses.iter().map(ToString::to_string).collect();
    // Each is set on the unit and on the application.
    let applying = "maintenance: Applying all: 1 object";
    assert_eq!(shown, [applying, applying, "active", "active"]);
    let log = install.debug_log();
    assert!(
        log.contains(&format!("INFO created ConfigMap/{}/a", model.name())),
        "{log}"
    );
    assert!(log.matches("DEBUG ").count() > 4, "{log}");
    assert_eq!(
        tools(install)
            .iter()
            .filter(|tool| **tool == "juju-log")
            .count(),
        1
    );
}

#[test]
fn a_kubeconfig_works_as_well_as_the_pods_account_and_neither_uses_a_proxy() {
    for credentials in ["in-cluster", "kubeconfig"] {
        let settings =
            format!("credentials: {credentials}, env: {{HTTPS_PROXY: 'http://127.0.0.1:1'}}");
        let mut model = settings_charm().model_with(&settings);
        model.play("[deploy: {trust: true}, expect: {status: active, present: [ConfigMap/a]}]");
    }
}

#[test]
fn with_nothing_to_do_requests_grow_with_kinds_and_not_with_objects() {
    let template = "{% for i in range(config.count) %}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m{{ i }} }}\n{% endfor %}";
    let charm = Charm::of_templates(&[("many.j2", template)]);
    charm.write("config.yaml", "options: {count: {type: int, default: 20}}");
    let mut model = charm.model_with("juju-version: 3.6.9");
    let few = model
        .play("[deploy: {trust: true}, update-status]")
        .pop()
        .unwrap();
    let growth = model.play("[config: {count: 300}]").pop().unwrap();
    let many = model.play("[update-status]").pop().unwrap();
    // The new objects, and the inventory before and after them.
    assert_eq!(growth.writes().count(), 280 + 2);
    // Two for discovery, the inventory, and one list.
    assert_eq!(
        (
            few.requests.len(),
            many.requests.len(),
            many.writes().count()
        ),
        (4, 4, 0)
    );
}

#[test]
fn the_training_operator_is_deployed_changed_and_removed_with_the_fewest_writes() {
    let mut model = root_model_with("juju-version: 3.6.9");
    let deploy =
        model.play("[deploy: {trust: true}, expect: {status: active, version: 1.9.3-9e9ea13}]");
    let writes: Vec<_> = deploy.iter().map(|hook| hook.writes().count()).collect();
    // Each object, the inventory twice, and the webhook configuration's owner.
    assert_eq!(writes, [16 + 2 + 1, 0, 0, 0]);

    let idle = &model.play("[hook: config-changed]")[0];
    assert_eq!(idle.writes().count(), 0);
    // Discovery and the inventory, each object, and the workload's pod with its name.
    assert!(idle.requests.len() <= 3 + 16 + 2, "{:#?}", idle.requests);
    // Five for every charm, and a `relation-ids` for each of its five endpoints.
    assert!(idle.tool_calls.len() <= 5 + 5, "{:?}", tools(idle));
    let is_whole = |request: &&kubecharm::sandbox::ApiRequest| !request.accept.contains(";as=");
    let read_whole: Vec<_> = idle
        .requests
        .iter()
        .filter(is_whole)
        .filter_map(|request| request.path.rsplit('/').next())
        .collect();
    let pod = model.list("Pod", "control-plane")[0]["metadata"]["name"].take();
    assert_eq!(
        read_whole,
        [
            "kubecharm.training-operator",
            "training-operator",
            pod.as_str().unwrap()
        ]
    );

    let change = model.play(
        "
        - config: {training-operator-image: 'registry.example:5000/operator:2'}
        - expect: {status: active, version: '2', wrote: [Deployment/training-operator, Secret/kubecharm.training-operator]}
        ",
    );
    assert_eq!(change[0].writes().count(), 1 + 2);

    let created: Vec<_> = deploy[0]
        .changes
        .iter()
        .map(|change| change.object.to_string())
        .collect();
    assert_eq!(created.len(), 17);
    model.play(&format!(
        "[remove, expect: {{within: 0s, absent: {created:?}}}]"
    ));
}

#[test]
fn an_empty_image_means_the_default_and_a_malformed_one_blocks() {
    root_model().play(
        "
        - {deploy: {trust: true, config: {training-operator-image: ''}}, app: trainer}
        - expect: {status: active, version: 1.9.3-9e9ea13, present: [Deployment/trainer, ClusterRole/trainer]}
        - config: {training-operator-image: 'Not An Image'}
        - expect:
            status: blocked
            message: [training-operator-image, not an image reference]
            log: ERROR option
            wrote: []
            version: 1.9.3-9e9ea13
        - config: {training-operator-image: null}
        - expect: {status: active, wrote: []}
        ",
    );
}

#[test]
fn a_misspelt_removal_policy_blocks_any_charm() {
    let charm = settings_charm();
    charm.write(
        "config.yaml",
        "options: {colour: {default: red}, removal-policy: {default: keep_all}}",
    );
    charm.model().play(
        "[deploy: {trust: true}, expect: {status: blocked, message: must be one of, wrote: []}]",
    );
}
