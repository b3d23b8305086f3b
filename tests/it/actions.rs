//! The built-in actions.

use std::fs;

use crate::{
    fixtures::{self, config_map, deployed, deployment},
    harness::{Charm, Model, ROOT},
};

const SECRET: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: 'hidden-$VALUE'}}";
const DAMAGE: &str = "[patch: {object: ConfigMap/a, merge: {data: {key: edited}}}]";

/// Has the Training Operator's actions, and a misspelt one.
fn charm() -> Charm {
    let charm = fixtures::charm_of_steps(&[
        ("", &[&deployment(), SECRET]),
        (fixtures::OPTIONAL, &[&config_map("a")]),
    ]);
    charm.write(
        "actions.yaml",
        &(fs::read_to_string(format!("{ROOT}/actions.yaml")).unwrap() + "restrat: {}"),
    );
    charm
}

/// One result of an action, which must succeed without writing.
#[track_caller]
fn result(model: &mut Model, action: &str, key: &str) -> String {
    let run = model.play(&format!(
        "[action: {action}, expect: {{wrote: [], never-shown: [hidden-, aGlkZGVu]}}]"
    ));
    run[0].results[key]
        .as_str()
        .unwrap()
        .replace(&format!("{}/", model.name()), "")
}

#[test]
fn list_resources_shows_health_and_drift() {
    let mut model = deployed(&charm());
    model.play(DAMAGE);
    model.play("[delete: Secret/s]");
    let resources = result(&mut model, "list-resources", "resources");
    let expected = [
        "Secret/s: unhealthy (it does not exist), missing",
        "Deployment/web: healthy, in sync",
        "ConfigMap/a: healthy, drifted",
    ];
    assert_eq!(resources.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn diff_shows_drift_and_trial_config_without_writing() {
    let mut model = deployed(&charm());
    assert_eq!(result(&mut model, "diff", "changed"), "0");
    model.play(DAMAGE);
    let diff = result(&mut model, "diff", "diff");
    assert!(diff.contains("-  key: edited\n+  key: first\n"), "{diff}");

    let trial = "{name: diff, params: {config: '{value: second, enabled: false}'}}";
    let changes = result(&mut model, trial, "changes");
    assert_eq!(
        changes,
        "updated Secret/s\nupdated Deployment/web\ndeleted ConfigMap/a\n"
    );
    let diff = result(&mut model, trial, "diff");
    assert!(
        diff.contains("image: second") && diff.contains("*** (after)"),
        "{diff}"
    );
    model.play(
        "
        - action: {name: diff, params: {config: 'valeu: x'}}
        - expect: {failed: unknown option `valeu`, status: active, objects: {ConfigMap/a: {data: {key: edited}}}}
        ",
    );
}

#[test]
fn reconcile_applies_even_what_looks_unchanged() {
    let mut model = deployed(&charm());
    model.play(DAMAGE);
    let run = model
        .play("[action: reconcile, expect: {results: {changed: '1', status: active}}]")
        .remove(0);
    for name in ["/secrets/s", "/deployments/web", "/configmaps/a"] {
        assert!(
            run.writes().any(|request| request.path.ends_with(name)),
            "{name} was not applied"
        );
    }
    assert_eq!(model.get("ConfigMap/a")["data"]["key"], "first");
}

#[test]
fn a_restart_rolls_the_pods_once_and_is_not_rolled_back() {
    let mut model = deployed(&charm());
    let template = |model: &Model| model.get("Deployment/web")["spec"]["template"].clone();
    let before = template(&model);
    model.play("[action: restart, expect: {status: active}]");
    let restarted = template(&model);
    assert_ne!(restarted, before);
    model
        .play("[update-status, refresh, action: reconcile, action: list-resources, expect: {results: {drifted: '0'}}]");
    assert_eq!(template(&model), restarted);
}

#[test]
fn a_follower_may_look_but_refuses_to_write() {
    let mut model = charm().model();
    model.play("[deploy: {trust: true, units: 2}]");
    for action in ["reconcile", "restart", "pause", "resume"] {
        model.play(&format!(
            "[action: {{name: {action}, unit: 1}}, expect: {{failed: only the leader, wrote: []}}]"
        ));
    }
    assert_eq!(
        result(&mut model, "{name: list-images, unit: 1}", "images"),
        "first\n"
    );
    assert_eq!(
        result(&mut model, "{name: list-resources, unit: 1}", "total"),
        "3"
    );
    assert_eq!(result(&mut model, "{name: diff, unit: 1}", "changed"), "0");
}

#[test]
fn a_pause_outlasts_the_pod_and_the_leader() {
    let mut model = deployed(&charm());
    model.play("[action: pause, expect: {status: maintenance, app-message: Paused}]");
    model.play(DAMAGE);
    for step in [
        "replace-pod: {crash: true}",
        "config: {value: second}",
        "scale: 2",
        "elect: 1",
    ] {
        model.play(&format!(
            "[{step}, expect: {{status: maintenance, message: Paused, wrote: []}}]"
        ));
    }
    model.play(
        "
        - action: reconcile
        - expect: {failed: paused, wrote: []}
        - action: restart
        - expect: {failed: paused, wrote: []}
        - action: resume
        - expect: {status: active, objects: {ConfigMap/a: {data: {key: second}}}}
        ",
    );
}

#[test]
fn a_change_of_policy_takes_effect_while_paused() {
    deployed(&charm()).play(
        "
        - action: pause
        - config: {removal-policy: keep-all, value: second}
        - expect: {status: maintenance, message: Paused}
        # No hook runs, so only the marks keep the objects from Juju's own clean-up.
        - remove: {force: true}
        - expect: {present: [Deployment/web], objects: {ConfigMap/a: {data: {key: first}}}}
        ",
    );
}

#[test]
fn an_action_that_cannot_run_says_why_and_leaves_the_status() {
    deployed(&charm()).play(
        "
        - action: restrat
        - expect: {failed: 'no action `restrat`', status: active}
        - trust: false
        - action: list-resources
        - expect: {failed: juju trust app, status: blocked}
        ",
    );
}
