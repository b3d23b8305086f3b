//! Missing trust, a missing server, and refusals that only look like either.

use crate::{
    fixtures::*,
    harness::{Model, start_control_plane},
};

/// The server takes a moment to notice a new webhook or policy.
#[track_caller]
fn await_refusal(model: &mut Model, object: &str, id: &str, words: &str) {
    let probe = format!("[sleep: 100ms, apply: {object}, delete: {id}]");
    let refusal = (0..300)
        .find_map(|_| model.try_play(&probe).err())
        .expect("it was never refused");
    assert!(format!("{refusal:#}").contains(words), "{refusal:#}");
}

#[test]
fn without_trust_it_names_the_command_and_recovers_once_trusted() {
    charm(&[CRD, &config_map("a")])
        .model_with("timeout-scale: 0.1")
        .play(
            "
        - deploy: {}
        - expect: {status: blocked, message: juju trust app --scope=cluster, absent: [ConfigMap/a]}
        - trust: true
        - expect: {present: [ConfigMap/a]}
        - update-status
        - expect: {status: active}
        - trust: false
        - expect: {status: blocked, message: juju trust}
        - remove
        - expect: {present: [CustomResourceDefinition/things.$MODEL.test]}
        ",
        );
}

#[test]
fn a_brief_refusal_does_not_read_as_missing_trust() {
    deployed(&charm(&[&config_map("a")])).play(
        "
        - fault: {effect: 403, times: 4}
        - config: {value: second}
        - expect: {status: active, never-shown: juju trust, objects: {ConfigMap/a: {data: {key: second}}}}
        ",
    );
}

#[test]
fn config_set_while_the_server_is_down_is_applied_by_the_next_hook() {
    let mut model =
        charm(&[&config_map("a")]).model_on(start_control_plane(false), "timeout-scale: 0.2");
    model.play(
        "
        - deploy: {trust: true}
        - api-server: stop
        - config: {value: second}
        - expect: {status: waiting, message: Kubernetes API is unavailable}
        - api-server: start
        - update-status
        - expect: {status: active, objects: {ConfigMap/a: {data: {key: second}}}}
        ",
    );
}

#[test]
fn a_terminating_namespace_is_waited_for_and_not_blamed_on_trust() {
    let elsewhere = |name| with_metadata(&config_map(name), "namespace: $MODEL-extra");
    let mut model = charm(&[&elsewhere("a")]).model_with("timeout-scale: 0.02");
    create(&mut model, NAMESPACE);
    create(
        &mut model,
        &with_metadata(&elsewhere("stuck"), "finalizers: [example.com/hold]"),
    );
    model.play(
        "
        - delete: Namespace/$MODEL-extra
        - deploy: {trust: true}
        - update-status
        - expect: {status: waiting, message: being terminated, never-shown: juju trust}
        - patch: {object: ConfigMap/$MODEL-extra/stuck, merge: {metadata: {finalizers: null}}}
        ",
    );
}

#[test]
fn a_policys_denial_blocks_with_its_words_whatever_its_code() {
    let mut model = deployed(&charm(&[&config_map("a")]));
    model.play(
        r#"
        - apply:
            apiVersion: admissionregistration.k8s.io/v1
            kind: ValidatingAdmissionPolicy
            metadata: {name: $MODEL}
            spec:
              matchConstraints:
                namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $MODEL}}
                resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps]}]
              validations:
                - {expression: "object.?data.?key.orValue('') != 'one'", message: one is not allowed}
                - expression: object.?data.?key.orValue('') != 'two'
                  reason: Forbidden
                  message: '"two" cannot be used, as its team is being terminated'
        - apply:
            apiVersion: admissionregistration.k8s.io/v1
            kind: ValidatingAdmissionPolicyBinding
            metadata: {name: $MODEL}
            spec: {policyName: $MODEL, validationActions: [Deny]}
        "#,
    );
    await_refusal(
        &mut model,
        &config_map("probe").replace("$VALUE", "one"),
        "ConfigMap/probe",
        "not allowed",
    );
    for (value, words) in [("one", "one is not allowed"), ("two", "cannot be used")] {
        let hooks = model.play(&format!(
            "[config: {{value: {value}}}, expect: {{status: blocked, message: {words}}}]"
        ));
        assert_eq!(
            hooks[0]
                .writes()
                .filter(|write| write.path.ends_with("configmaps/a"))
                .count(),
            1
        );
    }
}

#[test]
fn an_unreachable_webhook_of_ours_is_retried_then_waited_for() {
    let hook = webhook("$MODEL.test", "things")
        .replace("Fail", "{{ 'Fail' if config.enabled else 'Ignore' }}");
    let charm = charm_of_steps(&[
        ("", &[&hook, SERVICE, CRD]),
        ("when: config.value == 'second'", &[&thing("ours")]),
    ]);
    let mut model = deployed_with(&charm, "webhook-admission: true, timeout-scale: 0.05");
    await_refusal(
        &mut model,
        &thing("probe"),
        "Thing.$MODEL.test/probe",
        "check.example.com",
    );
    let hooks =
        model.play("[config: {value: second}, expect: {status: waiting, message: [Thing/ours, check.example.com]}]");
    assert!(
        hooks[0]
            .writes()
            .filter(|write| write.path.ends_with("things/ours"))
            .count()
            > 1
    );
    model.play(
        "[config: {enabled: false}, expect: {status: active, present: [Thing.$MODEL.test/ours]}]",
    );
}

#[test]
fn a_webhook_that_refuses_its_own_pods_is_named() {
    let charm = charm_of_steps(&[
        ("", &[&webhook("", "pods"), SERVICE]),
        (OPTIONAL, &[&deployment()]),
    ]);
    let mut model = charm.model_with("webhook-admission: true, timeout-scale: 0.02");
    model.play("[deploy: {trust: true, config: {enabled: false}}]");
    await_refusal(
        &mut model,
        &workload("Pod", ""),
        "Pod/web",
        "check.example.com",
    );
    model.play(
        "
        - config: {enabled: true}
        - expect: {objects: {Deployment/web: {status: {conditions: [{}, {}, {}]}}}}
        - update-status
        - expect: {status: waiting, message: [Deployment/web, check.example.com]}
        ",
    );
}
