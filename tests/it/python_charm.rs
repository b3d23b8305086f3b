//! Refreshing from the Python charm and back. Its objects are ours, with its quirks and its field manager.

use std::{collections::BTreeMap, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::{
    harness::{Charm, Model, ROOT, root_model},
    shell::Shell,
};

const DEPLOYMENT: &str = "Deployment.apps/training-operator";
const SECRET: &str = "Secret/training-operator-webhook-cert";
const AGGREGATED_ROLE: &str = "ClusterRole.rbac.authorization.k8s.io/kubeflow-training-admin";
const WEBHOOKS: &str = "ValidatingWebhookConfiguration.admissionregistration.k8s.io/validator.training-operator.kubeflow.org";
const JOB: &str = "TFJob.kubeflow.org/job";

fn old_objects(model: &Model) -> BTreeMap<String, Value> {
    let mut objects = model.render(Path::new(ROOT), &[]);
    objects.get_mut(AGGREGATED_ROLE).unwrap()["rules"] = json!([]);
    objects.get_mut(SECRET).unwrap()["data"] = json!({});
    objects.get_mut(DEPLOYMENT).unwrap()["metadata"]["labels"]["only-in-python"] = "yes".into();
    objects
}

fn apply_as_lightkube(model: &Model, objects: &BTreeMap<String, Value>) {
    objects
        .values()
        .for_each(|object| drop(model.apply(object, "lightkube")));
}

/// Adds what Juju, the operator and a user would have by now.
fn put_to_use(model: &mut Model, objects: &BTreeMap<String, Value>, certificate: &str) {
    let labels = json!({
        "app.juju.is/created-by": "training-operator",
        "app.kubernetes.io/managed-by": "juju",
        "model.juju.is/name": model.name(),
        "model.juju.is/id": model.uuid(),
    });
    let definitions = objects
        .keys()
        .filter(|name| name.starts_with("CustomResourceDefinition"));
    let mut steps: Vec<_> = definitions
        .map(|name| json!({"patch": {"object": name, "manager": "juju", "merge": {"metadata": {"labels": labels}}}}))
        .collect();
    let webhooks = objects[WEBHOOKS]["webhooks"].as_array().unwrap().iter();
    let injected: Vec<_> = webhooks
        .map(|webhook| json!({"name": webhook["name"], "clientConfig": {"caBundle": certificate}}))
        .collect();
    steps.extend([
        json!({"patch": {"object": WEBHOOKS, "manager": "manager", "strategic": {"webhooks": injected}}}),
        json!({"patch": {"object": SECRET, "manager": "manager", "merge": {"data": {"tls.crt": certificate}}}}),
        json!({"apply": {
            "apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": {"name": "job"}, "spec": {"tfReplicaSpecs": {}},
        }}),
        json!({"expect": {"objects": {DEPLOYMENT: {"status": {"availableReplicas": 1}}}, "within": "60s"}}),
    ]);
    model.play(&json!(steps).to_string());
}

/// All that a refresh must leave as it is. The same pods mean that there was no rollout.
fn lasting_state(model: &Model, objects: &BTreeMap<String, Value>) -> Value {
    let uid = |object: &Value| object["metadata"]["uid"].clone();
    let names = objects.keys().map(String::as_str).chain([JOB]);
    let webhooks = model.get(WEBHOOKS);
    json!({
        "uids": names.map(|name| (name, uid(&model.get(name)))).collect::<BTreeMap<_, _>>(),
        "pods": model.list("Pod", "control-plane").iter().map(uid).collect::<Value>(),
        "generation": model.get(DEPLOYMENT)["metadata"]["generation"],
        "certificate": model.get(SECRET)["data"],
        "bundles": webhooks["webhooks"].as_array().unwrap().iter().map(|hook| hook["clientConfig"]["caBundle"].clone()).collect::<Value>(),
    })
}

#[test]
fn a_refresh_either_way_keeps_every_object_and_restarts_nothing() {
    let folder = Charm::new(&[]);
    folder.write_archive(
        "python.charm",
        &[
            ("dispatch", "#!/bin/sh"),
            ("metadata.yaml", "name: training-operator"),
        ],
    );
    let python = folder.path().join("python.charm").display().to_string();
    let mut model = root_model();
    model.play(&format!("[deploy: {{charm: {python}, trust: true}}]"));
    let objects = old_objects(&model);
    apply_as_lightkube(&model, &objects);
    let certificate = BASE64_STANDARD.encode(model.control_plane().endpoint().ca_pem());
    put_to_use(&mut model, &objects, &certificate);
    let before = lasting_state(&model, &objects);
    assert!(before["bundles"][0] == certificate && before["pods"][0].is_string());

    let forward = format!(
        "
        - refresh: {{charm: .}}
        - expect: {{status: active, objects: {{{DEPLOYMENT}: {{metadata: {{labels: {{only-in-python: null}}}}}}}}}}
        - update-status
        - expect: {{status: active, wrote: []}}
        "
    );
    let hooks = model.play(&forward);
    assert_eq!(lasting_state(&model, &objects), before);
    assert!(
        hooks
            .iter()
            .flat_map(|hook| hook.writes())
            .all(|write| write.method != "DELETE")
    );
    assert!(model.get(AGGREGATED_ROLE)["rules"][0].is_object());

    model.play(&format!("[refresh: {{charm: {python}}}]"));
    apply_as_lightkube(&model, &objects);
    assert_eq!(lasting_state(&model, &objects), before);

    // Once the objects are handed over, the Python charm can drop a field that both have set.
    Shell::new(Path::new(ROOT), &model)
        .report("down --hand-over lightkube --yes --even-under-juju", 0);
    let mut smaller = objects.clone();
    let role = smaller.get_mut(AGGREGATED_ROLE).unwrap();
    assert!(role["metadata"]["labels"].take().is_object());
    apply_as_lightkube(&model, &smaller);
    let labels = model.get(AGGREGATED_ROLE)["metadata"]["labels"].clone();
    let is_jujus = |key: &String| key.contains("juju") || key.ends_with("managed-by");
    assert!(labels.as_object().unwrap().keys().all(is_jujus), "{labels}");
    assert!(model.find("Secret/kubecharm.training-operator").is_none());
    apply_as_lightkube(&model, &objects);
    assert_eq!(lasting_state(&model, &objects), before);

    model.play(&forward);
    assert_eq!(lasting_state(&model, &objects), before);
    // Juju's sweep would take the job's CRD, had it kept the labels from the Python charm's time.
    model.play(&format!(
        "[remove, expect: {{same-uid: [{JOB}], present: [{JOB}], absent: [{DEPLOYMENT}]}}]"
    ));
}

#[test]
fn the_webhooks_key_goes_with_the_application_although_the_python_charm_made_its_secret() {
    let mut model = root_model();
    let objects = old_objects(&model);
    apply_as_lightkube(&model, &objects);
    // The operator takes a moment to start, and the server's times are in seconds.
    model.play("[sleep: 1s]");
    put_to_use(&mut model, &objects, &BASE64_STANDARD.encode("certificate"));
    let hooks = model.play("[deploy: {trust: true}, expect: {status: active}]");
    // Those who fill in certificates and aggregated rules are no predecessors.
    for hook in hooks {
        for manager in ["`manager`", "`clusterrole-aggregation-controller`"] {
            assert!(!hook.debug_log().contains(manager), "{}", hook.debug_log());
        }
    }
    model.play(&format!(
        "[remove, expect: {{absent: [{SECRET}, {DEPLOYMENT}], present: [{JOB}]}}]"
    ));
}
