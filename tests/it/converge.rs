//! A valid template is applied, whatever defaults and other managers have left on the object.

use serde_json::json;

use crate::{
    fixtures::*,
    shell::{Shell, assert_shows},
};

/// `first` until the option `enabled` is turned off, and then `second`.
fn switch(first: &str, second: &str) -> String {
    format!("{{% if config.enabled %}}{first}{{% else %}}{second}{{% endif %}}")
}

/// The CRD of things, with this schema for their `spec`.
fn definition_with(spec: &str) -> String {
    let schema = format!("properties: {{spec: {{type: object, {spec} }} }}");
    CRD.replace("x-kubernetes-preserve-unknown-fields: true", &schema)
}

fn thing_with(spec: &str) -> String {
    format!(
        "{{apiVersion: $MODEL.test/v1, kind: Thing, metadata: {{name: a}}, spec: {{ {spec} }} }}"
    )
}

const NEXT: &str =
    "[config: {enabled: false}, expect: {status: active}, update-status, expect: {wrote: []}]";

#[test]
fn a_default_that_is_in_the_way_goes_and_the_diff_says_so() {
    let charm = charm(&[&workload(
        "Deployment",
        &switch("", "strategy: {type: Recreate}"),
    )]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    model.play("[patch: {object: Deployment/web, merge: {spec: {minReadySeconds: 1}}}]");

    let diff = shell.run("diff --set enabled=false").output().unwrap();
    assert_shows(
        &String::from_utf8(diff.stdout).unwrap(),
        &["- rollingUpdate:", "+ type: Recreate"],
    );
    assert_shows(
        &String::from_utf8(diff.stderr).unwrap(),
        &["spec.strategy.rollingUpdate"],
    );

    shell.report("up --set enabled=false", 0);
    let spec = &model.get("Deployment/web")["spec"];
    assert_eq!(spec["strategy"], json!({"type": "Recreate"}));
    assert_eq!(spec["minReadySeconds"], 1);
    assert_eq!(model.list("ReplicaSet", "").len(), 1);
    // Nothing but the template holds the field, so dropping it brings the default back.
    shell.report("up --reset enabled", 0);
    assert_eq!(
        model.get("Deployment/web")["spec"]["strategy"]["type"],
        "RollingUpdate"
    );
}

#[test]
fn an_edited_list_key_is_repaired_and_a_harmless_item_stays() {
    let service = SERVICE.replace("port: 443", "name: http, port: 80");
    deployed(&charm(&[&service])).play(
        "
        - patch: {object: Service/web, merge: {spec: {ports: [{name: http, port: 8080}, {name: debug, port: 9}]}}}
        - update-status
        - expect:
            status: active
            log: 'spec.ports[1] (set by kubectl)'
            objects: {Service/web: {spec: {ports: [{name: http, port: 80}, {name: debug}]}}}
        - update-status
        - expect: {wrote: []}
        ",
    );
}

#[test]
fn another_managers_choice_in_a_union_gives_way_only_when_asked() {
    let schema = "properties: {a: {type: string}, b: {type: string}, c: {type: string}}, oneOf: [required: [a], required: [b]]";
    let charm = charm(&[&definition_with(schema), &thing_with("a: ours")]);
    deployed(&charm).play(
        "
        - patch: {object: Thing.$MODEL.test/a, merge: {spec: {a: null, b: theirs, c: harmless}}}
        - update-status
        - expect: {status: blocked, message: 'spec.b (set by kubectl)', objects: {Thing.$MODEL.test/a: {spec: {b: theirs}}}}
        - action: {name: reconcile, params: {adopt: true}}
        - expect: {status: active, objects: {Thing.$MODEL.test/a: {spec: {a: ours, b: null, c: harmless}}}}
        ",
    );
}

#[test]
fn a_definition_drops_a_conversion_webhook_whose_authority_was_injected() {
    let webhook = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
        clientConfig: {service: {name: web, namespace: $MODEL} } } }, scope:";
    let mut model = deployed(&charm(
        &[&CRD.replace("scope:", &switch(webhook, "scope:"))],
    ));
    let pem = model.control_plane().endpoint().ca_pem().to_owned();
    let bundle = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pem);
    model.play(&format!(
        "[patch: {{object: CustomResourceDefinition/things.$MODEL.test, merge: {{spec: {{conversion: {{webhook: {{clientConfig: {{caBundle: {bundle}}}}}}}}}}}}}]"
    ));
    model.play(NEXT);
    let crd = model.get("CustomResourceDefinition/things.$MODEL.test");
    assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
}

#[test]
fn an_instance_outlives_the_version_that_its_managers_name() {
    let version = |name: &str, storage: bool| {
        format!(
            "{{name: {name}, served: true, storage: {storage}, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}} }} }}"
        )
    };
    let start = CRD.split_once("versions:").unwrap().0;
    let old = switch(&version("v0", false), "");
    let crd = format!("{start} versions: [{}, {old}] }} }}", version("v1", true));
    let instance = thing_with("a: $VALUE").replace("/v1", &switch("/v0", "/v1"));
    let mut model = deployed(&charm(&[&crd, &instance]));
    model.play("[config: {enabled: false, value: second}, expect: {status: active}]");
    model.play("[config: {value: third}, expect: {status: active, objects: {Thing.$MODEL.test/a: {spec: {a: third}}}}]");
}

#[test]
fn a_definition_and_its_instance_gain_a_field_together() {
    let crd = definition_with("properties: { $VALUE: {type: integer} }");
    let mut model = deployed(&charm(&[&crd, &thing_with("$VALUE: 1")]));
    for round in 0..8 {
        model.play(&format!(
            "[config: {{value: field{round}}}, expect: {{status: active}}]"
        ));
    }
}

#[test]
fn a_claim_that_someone_has_grown_keeps_its_size() {
    let class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $MODEL},
        provisioner: example.com/disks, allowVolumeExpansion: true}";
    let claim = CLAIM.replace("spec: {", "spec: {storageClassName: $MODEL, ");
    deployed(&charm(&[class, &claim])).play(
        "
        - patch: {object: PersistentVolumeClaim/data, merge: {spec: {resources: {requests: {storage: 2Gi}}}}}
        - update-status
        - expect: {status: active, objects: {PersistentVolumeClaim/data: {spec: {resources: {requests: {storage: 2Gi}}}}}}
        - update-status
        - expect: {wrote: []}
        ",
    );
}

#[test]
fn our_own_dead_webhook_goes_before_what_it_guards_is_applied() {
    let guard = webhook("", "services");
    let charm = charm_of_steps(&[
        ("", &[&switch(&config_map("a"), SERVICE)]),
        (OPTIONAL, &[&guard]),
    ]);
    deployed_with(&charm, "webhook-admission: true").play(
        "
        - config: {enabled: false}
        - expect: {status: active, present: [Service/web], absent: [ValidatingWebhookConfiguration/$MODEL]}
        ",
    );
}

#[test]
fn a_renamed_service_gets_the_port_of_its_predecessor() {
    let service = "{apiVersion: v1, kind: Service, metadata: {name: $VALUE },
        spec: {type: NodePort, ports: [{port: 80, nodePort: 30007}]}}";
    deployed(&charm(&[service])).play(
        "[config: {value: second}, expect: {status: active, present: [Service/second], absent: [Service/first]}]",
    );
}

#[test]
fn a_token_secret_is_written_after_its_account() {
    let objects = "{% for n in range(20) %}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
 metadata: {name: a{{ n }}, annotations: {kubernetes.io/service-account.name: a{{ n }} } } }
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: a{{ n }} } }
{% endfor %}";
    let model = deployed(&charm(&[objects]));
    let hooks = model.hooks_since(0);
    let writes = || hooks[0].writes();
    let accounts = writes().filter(|write| write.path.contains("/serviceaccounts/"));
    let last_account = accounts
        .map(|write| write.started + write.duration.unwrap())
        .max();
    let secrets = writes().filter(|write| write.path.contains("/secrets/a"));
    assert!(last_account.unwrap() < secrets.map(|write| write.started).min().unwrap());
}

#[test]
fn a_change_that_a_rule_forbids_in_place_blocks_or_recreates() {
    let schema = "properties: {a: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: frozen}]} }";
    let flag = "annotations: {kubecharm/recreate: '{{ not config.enabled }}'}";
    let mut model = deployed(&charm(&[
        &definition_with(schema),
        &with_metadata(&thing_with("a: $VALUE"), flag),
    ]));
    model.play(
        "
        - config: {value: second}
        - expect: {status: blocked, message: [spec.a, frozen, kubecharm/recreate]}
        - config: {enabled: false}
        - expect: {status: active, objects: {Thing.$MODEL.test/a: {spec: {a: second}}}}
        ",
    );
}

#[test]
fn a_body_that_is_invalid_alone_is_never_recreated_or_repaired() {
    let flag = "annotations: {kubecharm/recreate: 'true'}";
    let service = with_metadata(&SERVICE.replace("443", &switch("443", "99999 ")), flag);
    deployed(&charm(&[&service])).play(
        "[config: {enabled: false}, expect: {status: blocked, message: templates/step0.yaml, same-uid: [Service/web]}]",
    );
}

#[test]
fn a_null_that_an_empty_loop_leaves_is_left_out_unless_the_schema_takes_it() {
    let schema = "properties: {hosts: {type: array, items: {type: string} }, unset: {type: string, nullable: true} }";
    let instance = thing_with(&format!("unset: null, hosts: {}", switch("[a]", "")));
    let mut model = deployed(&charm(&[&definition_with(schema), &instance]));
    model.play(NEXT);
    assert_eq!(
        model.get("Thing.$MODEL.test/a")["spec"],
        json!({"unset": null})
    );
}

#[test]
fn two_applications_share_a_workload_whose_atomic_field_gets_a_default() {
    let variable = "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name} } }], image:";
    deployed(&charm(&[&deployment().replace("image:", variable)])).play(
        "
        - {deploy: {trust: true}, app: second}
        - {expect: {status: active}, app: second}
        - update-status
        - {update-status: {}, app: second}
        - update-status
        - expect: {status: active, wrote: []}
        - {config: {value: other}, app: second}
        - {expect: {status: blocked, message: disagrees}, app: second}
        ",
    );
}

#[test]
fn a_dropped_account_does_not_live_on_through_its_alias() {
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}";
    let name = switch("serviceAccountName: runner, containers:", "containers:");
    let workload = deployment().replace("{containers:", &format!("{{ {name}"));
    let mut model = deployed(&charm_of_steps(&[
        (OPTIONAL, &[account]),
        ("", &[&workload]),
    ]));
    model.play(NEXT);
    let pod = &model.get("Deployment/web")["spec"]["template"]["spec"];
    assert!(pod["serviceAccountName"].is_null() && pod["serviceAccount"].is_null());
    assert_eq!(model.list("ReplicaSet", "").len(), 2);
}

#[test]
fn a_service_that_cannot_stop_being_headless_says_so() {
    let service = SERVICE.replace("ports:", &switch("clusterIP: None, ports:", "ports:"));
    let charm = charm(&[&service]);
    deployed(&charm).play("[config: {enabled: false}, expect: {status: blocked, message: spec.clusterIP is immutable}]");
}

#[test]
fn an_edited_protocol_is_repaired() {
    deployed(&charm(&[&SERVICE.replace("port: 443", "name: http, port: 80")])).play(
        "
        - patch: {object: Service/web, merge: {spec: {ports: [{name: http, port: 80, protocol: UDP}]}}}
        - update-status
        - expect: {status: active, objects: {Service/web: {spec: {ports: [protocol: TCP]}}}}
        ",
    );
}

#[test]
fn of_anothers_sidecar_only_the_mount_of_a_dropped_volume_goes_and_only_when_asked() {
    let volumes = switch(
        "volumes: [{name: tmp, emptyDir: {} }], containers:",
        "containers:",
    );
    let charm = charm(&[&deployment().replace("{containers:", &format!("{{ {volumes}"))]);
    deployed(&charm).play(
        "
        - patch:
            object: Deployment/web
            strategic: {spec: {template: {spec: {volumes: [{name: theirs, emptyDir: {}}], containers: [
              {name: side, image: side, volumeMounts: [{name: theirs, mountPath: /data}, {name: tmp, mountPath: /tmp}]}]}}}}
        - config: {enabled: false}
        - expect: {status: blocked, message: 'containers[1] (set by kubectl)'}
        - action: {name: reconcile, params: {adopt: true}}
        - expect:
            status: active
            objects: {Deployment/web: {spec: {template: {spec: {containers: [name: main, volumeMounts: [name: theirs]]}}}}}
        ",
    );
}

#[test]
fn a_cron_jobs_account_follows_its_template_under_either_name() {
    let account = "{% if config.value != 'none' %}serviceAccount: $VALUE, {% endif %}";
    let cron_job = "{apiVersion: batch/v1, kind: CronJob, metadata: {name: web}, spec: {schedule: '0 0 1 1 *',
        jobTemplate: {spec: {template: {spec: { ACCOUNT restartPolicy: Never, containers: [{name: a, image: a}]} } } } } }";
    let mut model = deployed(&charm(&[&cron_job.replace("ACCOUNT", account)]));
    for (value, expected) in [("second", json!("second")), ("none", json!(null))] {
        model.play(&format!(
            "[config: {{value: {value}}}, expect: {{status: active}}]"
        ));
        let pod = &model.get("CronJob/web")["spec"]["jobTemplate"]["spec"]["template"]["spec"];
        assert_eq!(pod["serviceAccountName"], expected);
    }
}
