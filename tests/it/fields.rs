//! Sharing an object's fields with autoscalers, controllers, people and predecessors.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{fixtures::*, harness::Model};

const AUTOSCALER: &str =
    "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}";

#[track_caller]
fn expect_replicas(model: &mut Model, step: &str, workload: &str, replicas: u64) {
    model.play(&format!("[{step}]"));
    assert_eq!(model.get(workload)["spec"]["replicas"], replicas);
}

#[test]
fn replicas_are_an_autoscalers_for_as_long_as_it_exists() {
    let mut model = deployed(&charm(&[&workload("Deployment", "replicas: 2")]));
    create(&mut model, AUTOSCALER);
    expect_replicas(&mut model, "config: {value: second}", "Deployment/web", 2);
    model.play("[patch: {object: Deployment/web, subresource: scale, manager: hpa, merge: {spec: {replicas: 3}}}]");
    expect_replicas(&mut model, "update-status", "Deployment/web", 3);
    expect_replicas(&mut model, "config: {value: third}", "Deployment/web", 3);
    expect_replicas(
        &mut model,
        "delete: HorizontalPodAutoscaler/web, update-status",
        "Deployment/web",
        2,
    );
}

#[test]
fn a_template_can_stop_and_start_an_autoscaled_workload() {
    let mut model = deployed(&charm(&[
        &workload("Deployment", "replicas: {{ 2 if config.enabled else 0 }}"),
        AUTOSCALER,
    ]));
    expect_replicas(&mut model, "config: {enabled: false}", "Deployment/web", 0);
    expect_replicas(
        &mut model,
        "config: {enabled: true}, update-status",
        "Deployment/web",
        2,
    );
}

#[test]
fn a_revision_that_trades_replicas_for_an_autoscaler_keeps_its_pods() {
    let charm = charm(&[&workload("Deployment", "replicas: 3")]);
    let mut model = deployed(&charm);
    write_step(&charm, 0, &[&deployment(), AUTOSCALER]);
    expect_replicas(&mut model, "refresh", "Deployment/web", 3);
}

#[test]
fn a_replication_controller_yields_to_an_autoscaler_too() {
    let mut model = deployed(&charm(&[&workload("ReplicationController", "replicas: 2")]));
    create(
        &mut model,
        &AUTOSCALER.replace(
            "apps/v1, kind: Deployment",
            "v1, kind: ReplicationController",
        ),
    );
    expect_replicas(
        &mut model,
        "config: {value: second}, expect: {status: active}",
        "ReplicationController/web",
        2,
    );
}

#[test]
fn edits_to_our_fields_are_undone_and_additions_stay() {
    deployed(&charm(&[
        &workload("Deployment", "replicas: 1"),
        &config_map("a"),
        SERVICE,
    ]))
    .play(
        "
        - patch: {object: ConfigMap/a, merge: {data: {theirs: b}}}
        - update-status
        - expect: {wrote: []}
        - patch: {object: Deployment/web, subresource: scale, merge: {spec: {replicas: 0}}}
        - patch: {object: ConfigMap/a, merge: {data: {key: null}}}
        - patch: {object: Service/web, merge: {spec: {selector: {run: other}}}}
        - update-status
        - expect:
            objects:
              Deployment/web: {spec: {replicas: 1}}
              ConfigMap/a: {data: {key: first, theirs: b}}
              Service/web: {spec: {selector: {run: web}}}
        ",
    );
}

#[test]
fn what_others_fill_in_survives_adoption_and_every_later_apply() {
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $MODEL}, rules: [],
      aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}}";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {blank: ''}}";
    let hook = webhook("", "pods");
    let objects = [role, secret, &hook]
        .map(|object| with_metadata(object, "annotations: {revision: '$VALUE'}"));
    let bundle = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----");
    let filled = [
        role.into(),
        secret.replace("''", "eA==, added: eQ=="),
        hook.replace("Cg==", &bundle),
    ];
    let untouched = format!(
        "expect: {{status: active, objects: {{Secret/a: {{data: {{blank: eA==, added: eQ==}}}},
           ValidatingWebhookConfiguration/$MODEL: {{webhooks: [{{clientConfig: {{caBundle: {bundle}}}}}]}}}}}}"
    );
    for (manager, before, after) in [
        ("predecessor", "", "deploy: {trust: true},"),
        ("operator", "deploy: {trust: true}", ""),
    ] {
        let mut model = charm(&objects.each_ref().map(String::as_str)).model();
        model.play(&format!("[{before}]"));
        for object in &filled {
            model.play(&format!(
                "[apply: {}]",
                object.replacen('{', &format!("{{manager: {manager}, "), 1)
            ));
        }
        let hooks = model.play(&format!("[{after} config: {{value: second}}, {untouched}]"));
        let writes = hooks.iter().flat_map(|hook| hook.writes());
        let to_role: Vec<_> = writes
            .filter(|write| write.path.contains("clusterroles"))
            .collect();
        assert!(
            !to_role.is_empty()
                && to_role
                    .iter()
                    .all(|write| write.json().get("rules").is_none())
        );
    }
}

#[test]
fn a_field_that_only_a_predecessor_set_goes_whether_it_applied_or_updated() {
    let mut model = charm(&[&config_map("a")]).model();
    model.play(
        "
        - apply: {manager: predecessor, apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: old, applied: x}}
        - patch: {object: ConfigMap/a, manager: predecessor, merge: {data: {updated: x}}}
        - patch: {object: ConfigMap/a, manager: person, merge: {data: {theirs: x}}}
        - deploy: {trust: true}
        - expect:
            status: active
            same-uid: [ConfigMap/a]
            objects: {ConfigMap/a: {data: {key: first, applied: null, updated: null, theirs: x}}}
        ",
    );
}

#[test]
fn our_marks_stay_out_of_selectors_and_pod_templates() {
    let spec = &deployed(&charm(&[&deployment()])).get("Deployment/web")["spec"];
    let labels = serde_json::json!({"run": "web"});
    assert_eq!(
        (
            &spec["selector"]["matchLabels"],
            &spec["template"]["metadata"]["labels"]
        ),
        (&labels, &labels)
    );
}

#[test]
fn a_definitions_injected_certificate_outlives_its_placeholder() {
    let conversion =
        "spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
      clientConfig: {caBundle: Cg==, service: {name: web, namespace: $MODEL}}}}, ";
    let definition = with_metadata(
        &CRD.replacen("spec: {", conversion, 1),
        "annotations: {revision: '$VALUE'}",
    );
    let mut model = deployed(&charm(&[&definition]));
    model.play("[expect: {present: [ConfigMap/kube-root-ca.crt]}]");
    let authority = model.get("ConfigMap/kube-root-ca.crt");
    let bundle = BASE64_STANDARD.encode(authority["data"]["ca.crt"].as_str().unwrap());
    let injected = serde_json::json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}});
    model.play(&format!(
        "
        - patch: {{object: CustomResourceDefinition/things.$MODEL.test, manager: injector, merge: {injected}}}
        - config: {{value: second}}
        - expect: {{status: active, objects: {{CustomResourceDefinition/things.$MODEL.test: {injected}}}}}
        "
    ));
}
