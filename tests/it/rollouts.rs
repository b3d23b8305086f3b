//! A failed release leaves the old one whole, and pods are judged as a kubelet reports them.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use serde_json::json;

use crate::{
    fixtures::*,
    harness::{Charm, Model},
    shell::{Shell, assert_shows, outcomes},
};

const TYPO: &str = "node: {image: typo, pods: ImagePullBackOff}";
const QUICK: &str = "timeout-scale: 0.1";

/// Each `value` gives another image, and a ConfigMap of another name.
fn renaming_charm() -> Charm {
    charm(&[&config_map("settings-$VALUE"), &deployment()])
}

fn without_probe(workload: &str) -> String {
    workload.replace(", readinessProbe: {tcpSocket: {port: 80}}", "")
}

fn mounting_a_secret() -> String {
    let volumes = "volumes: [{name: v, secret: {secretName: keys}}], containers:";
    deployment().replace("containers:", volumes)
}

fn quick(shell: &Shell, words: &str) -> (Option<i32>, String) {
    let mut command = shell.run(words);
    let output = command
        .env("KUBECHARM_TIMEOUT_SCALE", "0.1")
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn restarts(model: &Model) -> u64 {
    let pods = json!(model.list("Pod", ""));
    pods[0]["status"]["containerStatuses"][0]["restartCount"]
        .as_u64()
        .unwrap_or(0)
}

#[test]
fn what_the_old_release_needs_stays_until_the_new_one_is_healthy() {
    deployed(&renaming_charm()).play(&format!(
        "
        - {TYPO}
        - config: {{value: typo}}
        - update-status
        - expect:
            status: blocked
            message: [ImagePullBackOff, pruning ConfigMap/settings-first waits for this]
            present: [ConfigMap/settings-first, ConfigMap/settings-typo]
        - config: {{value: fixed}}
        - expect: {{status: active, absent: [ConfigMap/settings-first, ConfigMap/settings-typo]}}
        "
    ));
}

#[test]
fn the_action_reconcile_prunes_regardless_if_told() {
    let charm = renaming_charm();
    charm.write(
        "actions.yaml",
        "reconcile: {params: {force-prune: {type: boolean}}}",
    );
    deployed(&charm).play(&format!(
        "
        - {TYPO}
        - config: {{value: typo}}
        - action: reconcile
        - expect: {{failed: ImagePullBackOff, present: [ConfigMap/settings-first]}}
        - action: {{name: reconcile, params: {{force-prune: true}}}}
        - expect: {{failed: ImagePullBackOff, absent: [ConfigMap/settings-first]}}
        "
    ));
}

#[test]
fn up_says_what_awaits_pruning_and_prunes_first_if_told() {
    let charm = renaming_charm();
    let mut model = charm.model();
    model.play(&format!("[{TYPO}]"));
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);

    let report = shell.report("up --set value=typo", 1);
    assert_eq!(report["awaiting-prune"][0]["name"], "settings-first");
    let text = shell.run("up --set value=typo").output().unwrap().stdout;
    assert_shows(
        &String::from_utf8(text).unwrap(),
        &["Not pruned until", "--force-prune", "settings-first"],
    );
    model.get("ConfigMap/settings-first");

    let report = shell.report("up --set value=typo --force-prune", 1);
    assert_eq!(outcomes(&report)[0], "deleted ConfigMap/settings-first");
    assert_eq!(report["awaiting-prune"], json!(null));
}

#[test]
fn a_step_that_is_not_awaited_does_not_hold_up_pruning() {
    let objects = [&*config_map("settings-$VALUE"), &deployment()];
    charm_of_steps(&[("wait: false", &objects)]).model().play(
        "
        - node: {pods: NeverReady}
        - deploy: {trust: true}
        - config: {value: second}
        - expect: {status: waiting, absent: [ConfigMap/settings-first]}
        ",
    );
}

#[test]
fn a_container_without_a_probe_that_keeps_crashing_is_never_a_success() {
    let charm = charm(&[&without_probe(&deployment())]);
    let mut model = charm.model_with("timeout-scale: 0.25");
    model.play("[node: {crash: {code: 2}}]");
    let shell = Shell::new(charm.path(), &model);
    let output = shell.run("up").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let expected = "CrashLoopBackOff: container main exited with code 2";
    assert_shows(&String::from_utf8(output.stderr).unwrap(), &[expected]);
}

#[test]
fn a_crash_loop_keeps_one_status_through_all_its_phases() {
    let charm = charm(&[&without_probe(&deployment())]);
    let mut model = charm.model_with("timeout-scale: 0.01");
    model.play("[node: {crash: {code: 2, message: no database}}]");
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 1);
    let mut phases = BTreeSet::new();
    let mut statuses = BTreeSet::new();
    let phase = |model: &Model| {
        let state = &model.list("Pod", "")[0]["status"]["containerStatuses"][0]["state"];
        state.as_object().unwrap().keys().next().unwrap().clone()
    };
    for _ in 0..600 {
        let before = phase(&model);
        if !phases.contains(&before) {
            statuses.insert(shell.report("status", 1)["problem"]["message"].to_string());
            phases.insert(before);
        }
        if phases.len() == 3 {
            break;
        }
        sleep(Duration::from_millis(50));
    }
    assert_eq!(Vec::from_iter(phases), ["running", "terminated", "waiting"]);
    assert_eq!(statuses.len(), 1, "{statuses:?}");
    let status = statuses.pop_first().unwrap();
    assert_shows(
        &status,
        &["CrashLoopBackOff", "exited with code 2: no database"],
    );
}

#[test]
fn a_container_without_a_probe_is_healthy_once_it_has_stayed_up() {
    let hooks = charm(&[&without_probe(&deployment())])
        .model_with("timeout-scale: 0.5")
        .play("[node: {pods: Ready}, deploy: {trust: true}, expect: {status: active}]");
    let shown: String = hooks
        .iter()
        .flat_map(|hook| &hook.statuses)
        .map(ToString::to_string)
        .collect();
    assert_shows(&shown, &["has only just started"]);
}

#[test]
fn a_container_that_fails_twice_and_then_serves_is_a_success() {
    let charm = charm(&[&deployment()]);
    let mut model = charm.model_with(QUICK);
    model.play("[node: {crash: {times: 2}}]");
    let (code, errors) = quick(&Shell::new(charm.path(), &model), "up");
    assert_eq!(code, Some(0), "{errors}");
    assert_eq!(restarts(&model), 2);
}

#[test]
fn a_job_that_succeeds_on_its_fourth_try_is_not_cleaned_up() {
    let charm = charm(&[&workload("Job", "").replace("Never", "OnFailure")]);
    let mut model = charm.model_with(QUICK);
    model.play("[node: {crash: {times: 3}}]");
    let (code, errors) = quick(&Shell::new(charm.path(), &model), "up --cleanup-on-failure");
    assert_eq!(code, Some(0), "{errors}");
    assert_eq!(restarts(&model), 3);
}

#[test]
fn a_job_that_has_failed_for_good_says_so() {
    charm(&[&workload("Job", "backoffLimit: 0")]).model().play(
        "
        - node: {crash: {code: 7}}
        - deploy: {trust: true}
        - expect: {status: blocked, message: [BackoffLimitExceeded, exited with code 7]}
        ",
    );
}

#[test]
fn a_secret_that_arrives_late_is_waited_for() {
    let variable = "env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: a}}}], image:";
    for workload in [
        mounting_a_secret(),
        deployment().replace("image:", variable),
    ] {
        let charm = charm(&[&workload]);
        let mut model = charm.model();
        model.play("[node: {strict-references: true}]");
        let shell = Shell::new(charm.path(), &model);
        let up = shell.start_until("up", "secret \"keys\" not found");
        create(
            &mut model,
            "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {a: b}}",
        );
        assert!(up.wait_with_output().unwrap().status.success());
    }
}

#[test]
fn a_mount_that_keeps_failing_is_named() {
    charm(&[&mounting_a_secret()]).model_with(QUICK).play(
        r#"
        - node: {strict-references: true}
        - deploy: {trust: true}
        - update-status
        - expect: {status: blocked, message: [FailedMount, 'secret "keys" not found']}
        "#,
    );
}

#[test]
fn a_workloads_pods_are_gone_before_what_they_need() {
    let charm = charm_of_steps(&[("", &[SERVICE]), ("", &[&deployment()])]);
    let mut model = charm.model();
    model.play("[node: {stop-after: 20s}]");
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);

    let report = shell.report("down --yes --timeout 1s", 3);
    assert_shows(
        &report["problem"]["message"].to_string(),
        &["its pods have not stopped"],
    );
    assert_eq!(
        outcomes(&report),
        ["left Deployment/web", "left Service/web"]
    );
    assert_eq!(model.list("Pod", "").len(), 1);

    model.play("[node: {stop-after: 2s}]");
    shell.report("down --yes", 0);
    assert!(model.list("Pod", "").is_empty() && model.find("Service/web").is_none());
}

#[test]
fn a_claim_that_waits_for_a_consumer_is_healthy_and_binds_once_it_has_one() {
    let class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $MODEL},
        provisioner: example.com/disks, volumeBindingMode: WaitForFirstConsumer}";
    let claim = CLAIM.replace("spec: {", "spec: {storageClassName: $MODEL, ");
    let volumes = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers:";
    let consumer = deployment().replace("containers:", volumes);
    charm_of_steps(&[("", &[class, &claim]), (OPTIONAL, &[&consumer])]).model().play(
        "
        - deploy: {trust: true, config: {enabled: false}}
        - expect: {status: active, objects: {PersistentVolumeClaim/data: {status: {phase: Pending}}}}
        - config: {enabled: true}
        - expect: {objects: {PersistentVolumeClaim/data: {status: {phase: Bound}}}}
        ",
    );
}

#[test]
fn a_pause_that_holds_a_rollout_back_is_named() {
    deployed(&charm(&[&deployment()])).play(
        "
        - patch: {object: Deployment/web, merge: {spec: {paused: true}}}
        - hook: config-changed
        - expect: {status: active}
        - config: {value: second}
        - expect: {status: blocked, message: it is paused}
        ",
    );
}

#[test]
fn only_the_first_hook_waits_for_a_namespace_that_nothing_creates() {
    let stray = with_metadata(&config_map("a"), "namespace: $MODEL-missing");
    let mut model = charm(&[&stray]).model_with("timeout-scale: 0.05");
    let hooks = model.play("[deploy: {trust: true}, expect: {status: waiting}]");
    let tries = |at: usize| {
        hooks[at]
            .writes()
            .filter(|write| write.path.contains("-missing"))
            .count()
    };
    // The later ones only give it a moment.
    assert!(tries(0) >= 4, "{}", tries(0));
    assert!(tries(hooks.len() - 1) <= 3, "{}", tries(hooks.len() - 1));
}

#[test]
fn others_pods_that_match_a_workloads_selector_do_not_count() {
    let mut model = deployed(&charm(&[&deployment()]));
    model.play(
        "
        - node: {image: other, pods: CrashLoopBackOff}
        - apply: {apiVersion: v1, kind: Pod, metadata: {name: other, labels: {run: web}}, spec: {containers: [{name: c, image: other}]}}
        - expect: {objects: {Pod/other: {status: {phase: Running}}}}
        - update-status
        - expect: {status: active}
        ",
    );
}

#[test]
fn pods_that_cannot_be_read_are_not_taken_for_healthy() {
    deployed_with(&renaming_charm(), "timeout-scale: 0.03").play(
        "
        - fault: {effect: 500, method: GET, path: /pods}
        - config: {value: second}
        - expect: {status: waiting, struck: true, present: [ConfigMap/settings-first]}
        ",
    );
}

#[test]
fn what_the_pods_behind_a_partition_need_stays() {
    let partition = "replicas: 2, updateStrategy: {rollingUpdate: {partition: {{ 1 if config.enabled else 0 }} }}";
    deployed(&charm(&[&config_map("settings-$VALUE"), &workload("StatefulSet", partition)])).play(
        "
        - config: {value: second}
        - expect: {status: active, message: the outdated pods of StatefulSet/web, present: [ConfigMap/settings-first]}
        - config: {enabled: false}
        - expect: {status: active, absent: [ConfigMap/settings-first]}
        ",
    );
}

#[test]
fn the_remove_hook_leaves_nothing_behind_for_a_pod_that_outlasts_it() {
    let charm = charm_of_steps(&[("", &[SERVICE]), ("", &[&deployment()])]);
    deployed_with(&charm, "timeout-scale: 0.03, juju-version: 3.6.9")
        .play("[node: {stop-after: 30s}, remove, expect: {log: its pods have not stopped, absent: [Service/web]}]");
}

#[test]
fn the_application_is_not_active_during_a_rollout_and_its_status_says_what_the_new_pod_lacks() {
    let mut model = deployed_with(&charm(&[&deployment()]), "timeout-scale: 0.05");
    let lack = "container main has yet to pass its readiness probe";
    let hooks = model.play(&format!(
        "[node: {{image: second, pods: NeverReady}}, config: {{value: second}},
          expect: {{app-status: waiting, app-message: [old pods are still running, {lack}]}}]"
    ));
    let calls = hooks[0]
        .tool_calls
        .iter()
        .filter(|call| call.tool == "status-set");
    let (of_application, of_unit): (Vec<_>, Vec<_>) =
        calls.partition(|call| call.args[0] == "--application");
    let of_application: Vec<_> = of_application.iter().map(|call| &call.args[1..]).collect();
    assert_eq!(
        of_application,
        Vec::from_iter(of_unit.iter().map(|call| &call.args[..]))
    );
    assert_eq!(of_application[0][0], "maintenance");
}
