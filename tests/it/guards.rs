//! What neither prune nor removal may destroy.

use crate::{fixtures::*, harness::Model};

const DEFINITION: &str = "CustomResourceDefinition/things.$MODEL.test";

fn prunable(objects: &[&str]) -> Model {
    deployed(&charm_of_steps(&[(OPTIONAL, objects)]))
}

/// Prunes, then removes, and expects the objects to outlive both for the given reason.
#[track_caller]
fn expect_kept(model: &mut Model, objects: &str, reason: &str) {
    model.play(&format!(
        "
        - config: {{enabled: false}}
        - expect: {{status: active, log: {reason}, present: [{objects}]}}
        - update-status
        - expect: {{status: active, wrote: []}}
        - remove
        - expect: {{present: [{objects}]}}
        "
    ));
}

#[test]
fn a_definition_is_pruned_only_once_it_has_no_instance_anywhere() {
    let mut model = prunable(&[CRD]);
    create(
        &mut model,
        &with_metadata(&thing("users"), "namespace: default"),
    );
    model.play(&format!(
        "
        - config: {{enabled: false}}
        - expect: {{status: active, log: it has instances, present: [{DEFINITION}]}}
        - delete: Thing.$MODEL.test/default/users
        - hook: config-changed
        - expect: {{status: active, absent: [{DEFINITION}]}}
        "
    ));
}

#[test]
fn a_definition_that_serves_no_version_stays() {
    let mut model = prunable(&[CRD]);
    create(&mut model, &thing("users"));
    model.play(&format!(
        "
        - patch: {{object: {DEFINITION}, json: [{{op: replace, path: /spec/versions/0/served, value: false}}]}}
        - remove
        - expect: {{log: cannot tell, present: [{DEFINITION}]}}
        - patch: {{object: {DEFINITION}, json: [{{op: replace, path: /spec/versions/0/served, value: true}}]}}
        - expect: {{present: [Thing.$MODEL.test/users]}}
        "
    ));
}

#[test]
fn a_failed_list_never_means_no_instances() {
    for code in [403, 404, 500] {
        deployed_with(&charm(&[CRD]), "timeout-scale: 0.1").play(&format!(
            "[fault: {{effect: {code}, path: v1/things}}, remove, expect: {{present: [{DEFINITION}]}}]"
        ));
    }
}

#[test]
fn an_empty_definition_that_is_slow_to_be_served_still_goes() {
    deployed(&charm(&[CRD])).play(&format!(
        "[fault: {{effect: 404, path: v1/things, for: 3s}}, scale: 0, expect: {{absent: [{DEFINITION}]}}]"
    ));
}

#[test]
fn a_claim_stays_unless_the_policy_is_delete_all() {
    let mut model = prunable(&[CLAIM]);
    expect_kept(&mut model, "PersistentVolumeClaim/data", "it holds data");
    model.play(
        "
        - deploy: {trust: true, config: {removal-policy: delete-all}}
        - expect: {status: active, same-uid: [PersistentVolumeClaim/data]}
        - remove
        - expect: {absent: [PersistentVolumeClaim/data, Secret/kubecharm.app]}
        ",
    );
}

#[test]
fn a_stateful_set_that_would_take_its_claims_along_stays() {
    let spec = format!(
        "persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}}, volumeClaimTemplates: [{CLAIM}]"
    );
    let mut model = prunable(&[&workload("StatefulSet", &spec)]);
    expect_kept(
        &mut model,
        "StatefulSet/web, PersistentVolumeClaim/data-web-0",
        "would delete PersistentVolumeClaim",
    );
}

#[test]
fn an_indirect_owner_of_a_claim_stays() {
    let mut model = prunable(&[&config_map("top")]);
    let middle = owned_by(&config_map("middle"), &model.get("ConfigMap/top"));
    create(&mut model, &middle);
    let claim = owned_by(CLAIM, &model.get("ConfigMap/middle"));
    create(&mut model, &claim);
    expect_kept(
        &mut model,
        "ConfigMap/top, PersistentVolumeClaim/data",
        "would delete PersistentVolumeClaim/data",
    );
}

#[test]
fn the_owner_of_a_namespace_or_of_a_definition_in_use_stays() {
    let role =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $MODEL}}";
    let claim = with_metadata(CLAIM, "namespace: $MODEL-extra");
    for (container, content) in [(NAMESPACE, claim), (CRD, thing("users"))] {
        let mut model = prunable(&[role]);
        let container = owned_by(container, &model.get("ClusterRole/$MODEL"));
        create(&mut model, &container);
        create(&mut model, &content);
        expect_kept(&mut model, "ClusterRole/$MODEL", "deleting it would delete");
    }
}

#[test]
fn a_namespace_that_we_did_not_create_survives_even_delete_all() {
    let mut model = charm(&[NAMESPACE, &NAMESPACE.replace("-extra", "")]).model();
    create(&mut model, NAMESPACE);
    model.play(
        "
        - deploy: {trust: true, config: {removal-policy: delete-all}}
        - expect: {status: active}
        - remove
        - expect: {present: [Namespace/$MODEL, Namespace/$MODEL-extra], absent: [Secret/kubecharm.app]}
        ",
    );
}

#[test]
fn a_namespace_that_holds_a_strangers_object_stays() {
    let mut model = prunable(&[NAMESPACE]);
    create(
        &mut model,
        &with_metadata(&config_map("users"), "namespace: $MODEL-extra"),
    );
    expect_kept(
        &mut model,
        "Namespace/$MODEL-extra",
        "it holds ConfigMap/users",
    );
}

#[test]
fn a_namespace_that_holds_something_we_keep_stays() {
    let mut model = prunable(&[NAMESPACE, &with_metadata(CLAIM, "namespace: $MODEL-extra")]);
    expect_kept(
        &mut model,
        "Namespace/$MODEL-extra",
        "objects that stay depend on it",
    );
}

#[test]
fn a_namespace_goes_with_what_our_objects_spawned() {
    let inside = |object: &str| with_metadata(object, "namespace: $MODEL-extra");
    prunable(&[NAMESPACE, &inside(&deployment()), &inside(SERVICE)])
        .play("[remove, expect: {log: deleted Namespace, absent: [Namespace/$MODEL-extra, Secret/kubecharm.app]}]");
}

#[test]
fn a_keep_step_outlives_prune_and_delete_all() {
    let kept = format!("{OPTIONAL}, keep: true");
    let mut model = deployed(&charm_of_steps(&[
        ("", &[CRD]),
        (&kept, &[&config_map("a"), &thing("ours")]),
    ]));
    model.play("[config: {removal-policy: delete-all}]");
    expect_kept(
        &mut model,
        "ConfigMap/a, Thing.$MODEL.test/ours",
        "marked to be kept",
    );
}

#[test]
fn keep_all_does_not_stop_a_prune() {
    prunable(&[&config_map("a"), CLAIM]).play(
        "
        - config: {removal-policy: keep-all, enabled: false}
        - expect: {status: active, absent: [ConfigMap/a], present: [PersistentVolumeClaim/data]}
        ",
    );
}

#[test]
fn nothing_is_pruned_while_an_object_fails_to_apply() {
    let named = config_map("'$VALUE'");
    deployed(&charm(&[&named])).play(
        "
        - config: {value: Not_A_Name}
        - expect: {status: blocked, present: [ConfigMap/first]}
        - config: {value: second}
        - expect: {status: active, absent: [ConfigMap/first]}
        ",
    );
}
