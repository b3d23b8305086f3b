//! Applying: order, immutable fields, and templates that the server refuses.

use crate::fixtures::*;

const RECREATE: &str = "annotations: {kubecharm/recreate: 'true'}";
const FROZEN: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, immutable: true, data: {key: '$VALUE'}}";

#[test]
fn a_refresh_adds_a_definition_and_its_instance_in_dependency_order() {
    let charm = charm(&[&config_map("old")]);
    let mut model = deployed(&charm);
    write_step(
        &charm,
        0,
        &[
            &thing("ours"),
            &webhook("", "pods"),
            &deployment(),
            SERVICE,
            &config_map("new"),
            CRD,
        ],
    );
    let hooks = model.play("[refresh, expect: {status: active, absent: [ConfigMap/old]}]");
    let created = hooks
        .iter()
        .flat_map(|hook| hook.writes())
        .filter(|write| write.status == Some(201));
    let kinds: Vec<_> = created
        .map(|write| write.path.rsplit('/').nth(1).unwrap())
        .collect();
    let expected = "customresourcedefinitions configmaps services deployments validatingwebhookconfigurations things";
    assert_eq!(kinds.join(" "), expected);
}

#[test]
fn a_foreign_kind_is_named_and_waited_for() {
    let mut model = charm(&[&thing("ours")]).model_with("timeout-scale: 0.05");
    model.play(
        "[deploy: {trust: true}, expect: {status: waiting, message: [Thing, install its CRD]}]",
    );
    create(&mut model, &CRD.replace("Namespaced", "Cluster"));
    create(&mut model, &thing("users"));
    model.play("[update-status, expect: {status: active, present: [Thing.$MODEL.test/ours]}]");
}

/// Objects whose immutable field follows the option `value`, each with that field.
fn immutables() -> [(String, &'static str, &'static str); 6] {
    let binding =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a},
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: '$VALUE'}}";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, type: 'example.com/$VALUE'}";
    [
        (
            deployment().replace("run: web", "run: '$VALUE'"),
            "Deployment/web",
            "spec.selector",
        ),
        (
            workload("StatefulSet", "serviceName: '$VALUE'"),
            "StatefulSet/web",
            "spec",
        ),
        (workload("Job", ""), "Job/web", "spec.template"),
        (binding.into(), "RoleBinding/a", "roleRef"),
        (secret.into(), "Secret/a", "type"),
        (FROZEN.into(), "ConfigMap/a", "data"),
    ]
}

#[test]
fn an_immutable_field_blocks_until_its_object_opts_into_recreation() {
    for (object, id, field) in immutables() {
        let opted = with_metadata(
            &object,
            "annotations: {kubecharm/recreate: '{{ (not config.enabled) | lower }}'}",
        );
        let mut model = deployed(&charm(&[&opted]));
        let uid = model.get(id)["metadata"]["uid"].clone();
        model.play(&format!(
            "[config: {{value: second}}, expect: {{status: blocked, message: '{id}: {field} is immutable'}}]"
        ));
        assert_eq!(model.get(id)["metadata"]["uid"], uid);
        model.play("[config: {enabled: false}, expect: {status: active}]");
        assert_ne!(model.get(id)["metadata"]["uid"], uid);
    }
}

#[test]
fn a_claim_is_never_recreated() {
    let claim = with_metadata(
        &CLAIM.replace("spec: {", "spec: {storageClassName: '$VALUE', "),
        RECREATE,
    );
    deployed(&charm(&[&claim])).play(
        "
        - config: {value: second}
        - expect:
            status: blocked
            message: never recreated
            present: [PersistentVolumeClaim/data]
            same-uid: [PersistentVolumeClaim/data]
        ",
    );
}

#[test]
fn an_object_that_an_operator_marked_to_be_kept_is_never_recreated() {
    deployed(&charm(&[&with_metadata(FROZEN, RECREATE)])).play(
        "
        - patch: {object: ConfigMap/a, merge: {metadata: {annotations: {kubecharm/keep: 'true'}}}}
        - config: {value: second}
        - expect: {status: blocked, message: never recreated, objects: {ConfigMap/a: {data: {key: first}}}}
        ",
    );
}

#[test]
fn an_object_is_not_deleted_for_a_replacement_that_is_invalid() {
    let object = with_metadata(&deployment().replace("run: web", "run: '$VALUE'"), RECREATE);
    deployed(&charm(&[&object]))
        .play("[config: {value: not a label}, expect: {status: blocked, present: [Deployment/web], same-uid: [Deployment/web]}]");
}

#[test]
fn a_malformed_object_blocks_at_once_naming_file_and_field() {
    let in_container =
        |field: &str| deployment().replace("name: main", &format!("name: main, {field}"));
    let cases = [
        (
            in_container("env: [{name: FOO, value: a}, {name: FOO, value: b}]"),
            "FOO",
        ),
        (in_container("imagePolicy: Always"), "imagePolicy"),
        (workload("Deployment", "replicas: many"), "replicas"),
        (with_metadata(&config_map("a"), "metadata: {}"), "metadata"),
        (
            config_map("a").replacen('{', "{$patch: delete, ", 1),
            "$patch",
        ),
        (with_metadata(&config_map("a"), "labels: [a]"), "labels"),
        (with_metadata(&config_map("a"), "labels: {a: 1}"), "labels"),
        (deployment().replace("apps/v1", "apps/v1beta1"), "v1beta1"),
        (deployment().replace("apps/v1", "app/v1"), "app/v1"),
    ];
    let steps: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(at, _)| format!("when: config.value == 'case{at}'"))
        .collect();
    let objects: Vec<_> = cases.iter().map(|(object, _)| [object.as_str()]).collect();
    let steps: Vec<_> = steps
        .iter()
        .zip(&objects)
        .map(|(when, object)| (when.as_str(), &object[..]))
        .collect();
    let mut model = deployed(&charm_of_steps(&steps));
    for (at, (_, field)) in cases.iter().enumerate() {
        let hooks = model.play(&format!(
            "[config: {{value: case{at}}}, expect: {{status: blocked, message: [step{at}.yaml, '{field}']}}]"
        ));
        assert!(
            hooks[0].writes().filter(|write| !write.succeeded()).count() <= 1,
            "{field} was retried"
        );
    }
}

#[test]
fn the_same_object_twice_blocks_before_any_write() {
    let explicit = with_metadata(&config_map("a"), "namespace: $MODEL");
    charm_of_steps(&[("", &[&config_map("a"), SERVICE]), ("", &[&explicit])])
        .model()
        .play("[deploy: {trust: true}, expect: {status: blocked, message: [step0.yaml, step1.yaml], wrote: []}]");
}

#[test]
fn an_octal_mode_arrives_as_kubectl_would_send_it() {
    let volumes = "volumes: [{name: v, secret: {secretName: s, defaultMode: 0640}}], containers:";
    let model = deployed(&charm(&[&deployment().replace("containers:", volumes)]));
    assert_eq!(
        model.get("Deployment/web")["spec"]["template"]["spec"]["volumes"][0]["secret"]["defaultMode"],
        0o640
    );
}

#[test]
fn a_secret_that_cannot_be_applied_is_not_shown() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  key: $VALUE";
    let mut model = deployed(&charm(&[secret]));
    for value in [
        "8675309",
        "[8675309",
        "a: 8675309: b",
        "*a8675309",
        "!a8675309 b",
        "{a8675309: b}",
    ] {
        model.play(&format!(
            "
            - config: {{value: '{value}'}}
            - expect: {{message: step0.yaml, never-shown: '8675309', objects: {{Secret/a: {{data: {{key: Zmlyc3Q=}}}}}}}}
            "
        ));
    }
}

#[test]
fn a_secret_from_an_unchanged_file_is_hidden_in_another_objects_refusal() {
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter two}}";
    let labelled = with_metadata(&config_map("a"), "labels: {key: '$VALUE'}");
    deployed(&charm_of_steps(&[("", &[secret]), ("", &[&labelled])]))
        .play("[config: {value: hunter two}, expect: {status: blocked, message: '***', never-shown: hunter}]");
}
