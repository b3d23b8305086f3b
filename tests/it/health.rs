//! `active` means that the current generation is healthy, and any other status says why not.

use kubecharm::sandbox::HookRun;

use crate::{fixtures::*, harness::Model};

const TYPO: &str = "node: {image: typo, pods: ImagePullBackOff}";

fn has_watched(hooks: &[HookRun]) -> bool {
    hooks
        .iter()
        .flat_map(|hook| &hook.requests)
        .any(|request| request.is_watch())
}

fn job_creations(model: &Model) -> usize {
    let hooks = model.hooks_since(0);
    let writes = hooks.iter().flat_map(HookRun::writes);
    writes
        .filter(|write| write.path.contains("/jobs/") && write.status == Some(201))
        .count()
}

#[test]
fn every_kind_of_workload_names_its_pods_reason_and_recovers() {
    for kind in [
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "Job",
        "Pod",
    ] {
        charm(&[&workload(kind, "")]).model().play(&format!(
            "
            - {TYPO}
            - deploy: {{trust: true, config: {{value: typo}}}}
            - expect: {{status: blocked, message: [{kind}/web, ImagePullBackOff]}}
            - node: {{image: typo, pods: Ready}}
            - hook: config-changed
            - expect: {{status: active}}
            "
        ));
    }
}

#[test]
fn a_pod_that_fails_later_shows_on_update_status() {
    let mut model = deployed(&charm(&[&deployment()]));
    for reason in [
        "CrashLoopBackOff",
        "OOMKilled",
        "CreateContainerConfigError",
        "Unschedulable",
    ] {
        model.play(&format!(
            "[node: {{image: first, pods: {reason}}}, update-status, expect: {{message: {reason}}}]"
        ));
    }
}

#[test]
fn a_failing_revision_blocks_although_the_old_one_runs_and_a_fixed_one_is_awaited() {
    for object in [
        deployment(),
        workload("DaemonSet", ""),
        workload("StatefulSet", "podManagementPolicy: Parallel"),
    ] {
        deployed(&charm(&[&object])).play(&format!(
            "
            - {TYPO}
            - config: {{value: typo}}
            - expect: {{status: blocked, message: ImagePullBackOff}}
            - config: {{value: fixed}}
            - expect: {{status: active}}
            "
        ));
    }
}

#[test]
fn an_outdated_pod_that_nothing_will_replace_is_named() {
    for object in [
        workload("StatefulSet", ""),
        workload("DaemonSet", "updateStrategy: {type: OnDelete}"),
    ] {
        let mut model = charm(&[&object]).model();
        model.play(&format!(
            "
            - {TYPO}
            - deploy: {{trust: true, config: {{value: typo}}}}
            - config: {{value: fixed}}
            - expect: {{status: blocked, message: delete this outdated pod}}
            "
        ));
        let pod = &model.list("Pod", "run=web")[0]["metadata"]["name"];
        model.play(&format!(
            "[delete: Pod/{}, hook: config-changed, expect: {{status: active}}]",
            pod.as_str().unwrap()
        ));
    }
}

#[test]
fn a_daemon_set_that_never_rolls_by_itself_is_healthy_with_its_old_pods() {
    deployed(&charm(&[&workload(
        "DaemonSet",
        "updateStrategy: {type: OnDelete}",
    )]))
    .play("[config: {value: second}, expect: {status: active}]");
}

#[test]
fn a_hook_does_not_wait_again_for_the_same_change() {
    let mut model = charm_of_steps(&[("timeout: 2s", &[&deployment()])]).model();
    let hooks = model.play("[node: {image: first, pods: NeverReady}, deploy: {trust: true}]");
    assert!(has_watched(&hooks));
    let hooks =
        model.play("[hook: config-changed, expect: {status: waiting, message: 0 of 1 pods ready}]");
    assert!(!has_watched(&hooks));
}

#[test]
fn a_step_that_is_not_awaited_holds_nothing_back_but_still_shows() {
    let hooks = charm_of_steps(&[("wait: false", &[&deployment()]), ("", &[&config_map("a")])])
        .model()
        .play(
            "
        - node: {image: first, pods: NeverReady}
        - deploy: {trust: true}
        - expect: {status: waiting, message: Deployment/web, present: [ConfigMap/a]}
        ",
        );
    assert!(!has_watched(&hooks));
}

#[test]
fn an_unhealthy_step_holds_back_new_content_but_not_repairs() {
    deployed(&charm_of_steps(&[("", &[&deployment()]), ("", &[&config_map("a"), SERVICE])])).play(&format!(
        "
        - {TYPO}
        - config: {{value: typo}}
        - delete: Service/web
        - update-status
        - expect: {{status: blocked, present: [Service/web], objects: {{ConfigMap/a: {{data: {{key: first}}}}}}}}
        - node: {{image: typo, pods: Ready}}
        - hook: config-changed
        - expect: {{status: active, objects: {{ConfigMap/a: {{data: {{key: typo}}}}}}}}
        "
    ));
}

#[test]
fn a_custom_resource_is_judged_by_its_ready_condition() {
    deployed(&charm(&[CRD, &thing("ours")])).play(
        "
        - patch: {object: Thing.$MODEL.test/ours, merge: {status: {conditions: [{type: Ready, status: 'False', reason: Cold}]}}}
        - update-status
        - expect: {status: waiting, message: [Thing/ours, Cold]}
        ",
    );
}

#[test]
fn a_job_that_expires_after_completing_does_not_run_again() {
    let job = with_metadata(
        &workload("Job", "ttlSecondsAfterFinished: 0"),
        "finalizers: [example.com/hold]",
    );
    let mut model = deployed(&charm(&[&job]));
    model.play(
        "
        - expect: {objects: {Job/web: {metadata: {finalizers: [example.com/hold], deletionGracePeriodSeconds: 0}}}}
        - update-status
        - expect: {status: active}
        - patch: {object: Job/web, merge: {metadata: {finalizers: null}}}
        - expect: {absent: [Job/web]}
        - hook: config-changed
        - expect: {status: active}
        ",
    );
    assert_eq!(job_creations(&model), 1);
    model.play("[config: {value: second}, expect: {status: active}]");
    assert_eq!(job_creations(&model), 2);
}

#[test]
fn a_job_that_expires_after_failing_is_no_success() {
    charm(&[&workload(
        "Job",
        "ttlSecondsAfterFinished: 0, backoffLimit: 0",
    )])
    .model()
    .play(
        "
        - node: {image: first, pods: CrashLoopBackOff}
        - deploy: {trust: true}
        - expect: {absent: [Job/web]}
        - hook: config-changed
        - expect: {status: blocked, message: Job/web}
        ",
    );
}

#[test]
fn a_job_that_outlasts_a_hook_expires_only_once_its_success_is_seen() {
    let mut model =
        charm(&[&workload("Job", "ttlSecondsAfterFinished: 0")]).model_with("timeout-scale: 0.03");
    model.play(
        "
        - node: {image: first, pods: NeverReady}
        - deploy: {trust: true}
        - node: {image: first, pods: Ready}
        - expect: {objects: {Job/web: {status: {succeeded: 1}}}, within: 30s}
        - sleep: 1s
        - update-status
        - expect: {status: active, absent: [Job/web]}
        - update-status
        - expect: {status: active}
        ",
    );
    assert_eq!(job_creations(&model), 1);
}

#[test]
fn a_job_that_vanishes_unseen_runs_again_and_holds_back_what_follows() {
    let job = workload("Job", "ttlSecondsAfterFinished: 0");
    charm_of_steps(&[("", &[&job]), ("", &[&config_map("after")])])
        .model_with("timeout-scale: 0.03")
        .play(
            "
        - node: {image: first, pods: NeverReady}
        - deploy: {trust: true}
        - delete: Job/web
        - expect: {absent: [Job/web]}
        - update-status
        - expect: {status: waiting, present: [Job/web], absent: [ConfigMap/after]}
        ",
        );
}

#[test]
fn an_old_pod_does_not_satisfy_a_readiness_condition() {
    let condition = "annotations: {kubecharm/ready-when: object.status.readyReplicas == 1}";
    deployed(&charm(&[&with_metadata(&deployment(), condition)])).play(
        "
        - node: {image: second, pods: ImagePullBackOff}
        - config: {value: second}
        - expect: {status: blocked, message: ImagePullBackOff}
        ",
    );
}

#[test]
fn an_application_without_units_is_not_active() {
    deployed(&charm(&[&deployment()])).play("[scale: 0, expect: {app-status: maintenance}]");
}

#[test]
fn a_custom_resource_replaces_one_with_a_status_only_once_it_has_one_too() {
    let charm = charm(&[&thing("$VALUE")]);
    let mut model = charm.model_with("timeout-scale: 0.02");
    create(&mut model, CRD);
    let serve = |name| {
        format!("patch: {{object: Thing.$MODEL.test/{name}, merge: {{status: {{phase: Up}}}}}}")
    };
    model.play(&format!(
        "
        - deploy: {{trust: true}}
        - config: {{value: second}}
        - expect: {{status: active, absent: [Thing.$MODEL.test/first]}}
        - {}
        - config: {{value: third}}
        - update-status
        - expect: {{status: waiting, message: has not seen, present: [Thing.$MODEL.test/second]}}
        - {}
        - update-status
        - expect: {{status: active, absent: [Thing.$MODEL.test/second]}}
        ",
        serve("second"),
        serve("third")
    ));
}
