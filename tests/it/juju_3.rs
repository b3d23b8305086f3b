//! Names, models and bases that Juju 3.6 treats specially.

use serde_json::json;

use crate::{fixtures::*, harness::Charm, output::Run};

const DEFINITION: &str = "CustomResourceDefinition/things.$MODEL.test";

fn account(name: &str, labels: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, labels: {{{labels}}} }} }}"
    )
}

#[test]
fn a_name_that_would_cost_the_unit_blocks_before_it_is_created() {
    // Juju then deletes by the application's name across the cluster, so no other test may have it.
    let charm = charm(&[&config_map("a"), &account("lost-operator", "")]);
    let mut model = charm.model();
    model.play(
        "
        - {app: lost, deploy: {trust: true}}
        - expect:
            status: blocked
            message: [ServiceAccount/lost-operator, rename]
            absent: [ServiceAccount/lost-operator, ConfigMap/a]
        - restart-controller
        - expect: {status: blocked}
        ",
    );
    // This is what it would have cost.
    create(&mut model, &account("lost-operator", ""));
    model.play("[restart-controller, expect: {message: agent lost, absent: [StatefulSet/lost]}]");

    let findings = charm.command().args(["lint", "--app", "lost"]).succeeds();
    assert!(
        findings.contains("Juju 3 takes an object of this name"),
        "{findings}"
    );
    charm.model_with("juju-version: 4.0.15").play(
        "[{app: lost, deploy: {trust: true}}, restart-controller,
          expect: {status: active, present: [ServiceAccount/lost-operator]}]",
    );
}

#[test]
fn a_controller_restart_deletes_someones_old_looking_object_and_the_unit_recovers() {
    let charm = charm(&[&config_map("a")]);
    let mut model = charm.model();
    model.play("[{app: revived, deploy: {trust: true}}]");
    create(&mut model, &config_map("revived-operator-config"));
    model.play(
        "
        - restart-controller
        - expect:
            status: active
            hooks: [upgrade-charm, config-changed, start]
            absent: [ConfigMap/revived-operator-config]
        ",
    );
}

#[test]
fn an_older_models_inherited_definition_in_use_is_shielded() {
    let mut model = charm(&[CRD, &config_map("a")]).model();
    model.play("[model: {older: true}]");
    // In such a model Juju would sweep every test's `app`.
    create(
        &mut model,
        &with_metadata(CRD, "labels: {app.juju.is/created-by: older}"),
    );
    create(&mut model, &thing("users"));
    model.play(&format!(
        r#"
        - {{app: older, deploy: {{trust: true, config: {{value: "two\nlines"}}}}}}
        - expect: {{status: blocked}}
        - remove
        - expect: {{present: [{DEFINITION}, Thing.$MODEL.test/users]}}
        "#
    ));
}

#[test]
fn the_controller_model_is_deployed_into_the_pods_own_namespace() {
    let here = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {model: '{{ juju.model }}', in: $MODEL}}";
    let jujus = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: controller-app}}";
    deployed_with(&charm(&[here, jujus]), "model: controller").play(
        "
        - expect:
            objects: {ConfigMap/controller-sandbox/a: {data: {model: controller, in: controller-sandbox}}}
            absent: [Namespace/controller]
        - scale: 0
        - expect: {absent: [ConfigMap/a], present: [ClusterRole/controller-app]}
        ",
    );
}

#[test]
fn a_refresh_keeps_the_base_unless_it_is_given_one() {
    let charm = charm(&[&config_map("a")]);
    charm.write_archive(
        "old.charm",
        &[
            (
                "metadata.yaml",
                "{name: app, peers: {kubecharm-peers: kubecharm_peers}}",
            ),
            ("dispatch", "#!/bin/sh\n"),
            ("manifest.yaml", "bases: [{name: ubuntu, channel: '20.04'}]"),
        ],
    );
    let deploy = "deploy: {charm: old.charm, trust: true}";
    charm.model().play(&format!(
        "
        - {deploy}
        - refresh: {{charm: .}}
        - expect: {{refused: does not support the base ubuntu@20.04}}
        - refresh: {{charm: ., base: ubuntu@24.04}}
        - expect: {{status: active}}
        "
    ));
    // Juju 4 goes ahead on the old image, where the executable has to start.
    charm.model_with("juju-version: 4.0.15").play(&format!(
        "[{deploy}, refresh: {{charm: .}}, expect: {{status: active}}]"
    ));
}

#[test]
fn the_sweep_takes_any_labelled_secret_and_what_a_workloads_account_made() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: any-name}}";
    let worker = account("worker", "app.kubernetes.io/name: app");
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: worker},
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: app}, subjects: [{kind: ServiceAccount, name: worker}]}";
    let mut model = deployed(&charm(&[secret, &worker, binding]));
    let made = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made"}});
    model.create_as("worker", "configmaps", &made);
    model.play(
        "
        - expect: {objects: {ConfigMap/made: {metadata: {labels: {app.juju.is/created-by: app}}}}}
        - remove: {force: true}
        - expect: {absent: [Secret/any-name, ConfigMap/made], present: [Secret/kubecharm.app]}
        ",
    );
}

#[test]
fn destroying_the_model_spares_a_definition_that_is_in_use_elsewhere() {
    for version in JUJUS {
        let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $MODEL-role}}";
        let mut model = deployed_with(&charm(&[CRD, role]), &format!("juju-version: {version}"));
        create(&mut model, NAMESPACE);
        create(
            &mut model,
            &with_metadata(&thing("users"), "namespace: $MODEL-extra"),
        );
        model.play(&format!(
            "
            - destroy-model
            - expect:
                present: [{DEFINITION}, Thing.$MODEL.test/$MODEL-extra/users]
                absent: [ClusterRole/$MODEL-role]
                objects: {{Namespace/$MODEL: {{metadata: {{finalizers: null}}, status: {{phase: Terminating}}}}}}
            "
        ));
    }
}

#[test]
fn a_forced_removal_leaves_no_owner_that_blocks_another_application() {
    let shared = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
      metadata: {name: left-by-force, annotations: {key: '$VALUE'}}}";
    let charm: Charm = charm(&[shared]);
    let mut first = deployed_with(&charm, "juju-version: 3.6.9");
    first.play("[remove: {force: true}, expect: {present: [ClusterRole/left-by-force]}]");
    first.sibling().play(
        "
        - deploy: {trust: true, config: {value: second}}
        - expect: {status: active, objects: {ClusterRole/left-by-force: {metadata: {annotations: {key: second}}}}}
        ",
    );
}
