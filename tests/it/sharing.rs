//! Two hooks, two units or two applications want the same objects.

use std::path::Path;

use crate::{
    harness::{Charm, Model, ROOT, root_model},
    shop::{DEPLOY, INVENTORY, Shop},
};

const CRD: &str = "CustomResourceDefinition/things.$MODEL.example.com";

/// A model for applications that all render one CRD and one ClusterRole.
fn model() -> Model {
    let charm = Charm::of_templates(&[(
        "shared.yaml",
        "
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: things.{{ namespace }}.example.com}
        spec:
          group: {{ namespace }}.example.com
          scope: Namespaced
          names: {kind: Thing, plural: things}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, description: {{ config.schema }} }}
        ---
        {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ namespace }}-shared}}
        ",
    )]);
    charm.write(
        "config.yaml",
        "options: {schema: {type: string, default: old}, removal-policy: {type: string, default: keep-data}}",
    );
    charm.model()
}

fn model_with_both() -> Model {
    let mut model = model();
    model.play(
        "
        - {deploy: {trust: true}, app: first}
        - {deploy: {trust: true}, app: second}
        - {expect: {status: active}, app: second}
        - apply: {apiVersion: $MODEL.example.com/v1, kind: Thing, metadata: {name: job}}
        ",
    );
    model
}

fn schema(model: &Model) -> serde_json::Value {
    model.get(CRD)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"].clone()
}

#[test]
fn hooks_that_race_through_an_install_and_an_upgrade_converge() {
    let mut shop = Shop::new("");
    for (operation, edition) in [
        ("deploy: {trust: true}", "edition=1"),
        ("config: {edition: 2}", "edition=2"),
    ] {
        shop.play(&format!(
            "[fault: {{effect: 401}}, {operation}, clear-faults]"
        ));
        let hooks = shop.play("[race: [{name: config-changed}, {name: leader-elected}]]");
        let endings: Vec<_> = hooks
            .iter()
            .map(|hook| hook.statuses.last().unwrap())
            .collect();
        assert!(
            !endings.is_empty() && endings.iter().all(|status| status.name == "active"),
            "{endings:?}"
        );
        shop.play("[update-status]");
        shop.assert_converged(&[edition]);
    }
    shop.play("[scale: 0]");
    shop.assert_no_orphans();
}

#[test]
fn of_two_racing_units_only_the_leader_writes() {
    let mut shop = Shop::new("");
    shop.play(DEPLOY);
    shop.play(&format!(
        "[scale: 2, delete: Deployment/shop, delete: {INVENTORY}]"
    ));
    let hooks = shop
        .play("[race: [{name: config-changed, unit: 0}, {name: config-changed, unit: 1}, {name: remove, unit: 1}]]");
    assert!(
        hooks
            .iter()
            .all(|hook| (hook.unit == "app/0") == hook.writes().next().is_some())
    );
    shop.assert_converged(&[]);
}

#[test]
fn two_dying_units_can_tear_down_at_once() {
    let mut shop = Shop::new("");
    shop.play("[deploy: {trust: true, units: 2}, fault: {effect: kill-before, times: 2}, scale: 0, clear-faults]");
    let hooks = shop.play("[race: [{name: remove, unit: 0}, {name: remove, unit: 1}]]");
    assert!(hooks.iter().all(|hook| hook.status.message == "Removed"));
    shop.assert_no_orphans();
}

#[test]
fn shared_objects_go_with_their_last_owner() {
    for (leaver, stayer) in [("first", "second"), ("second", "first")] {
        model_with_both().play(&format!(
            "
            - {{config: {{removal-policy: delete-all}}, app: {leaver}}}
            - {{remove: {{}}, app: {leaver}}}
            - expect: {{present: [{CRD}, ClusterRole/$MODEL-shared], same-uid: [Thing.$MODEL.example.com/job]}}
            - {{config: {{removal-policy: delete-all}}, app: {stayer}}}
            - {{expect: {{status: active}}, app: {stayer}}}
            - {{remove: {{}}, app: {stayer}}}
            - expect: {{absent: [{CRD}, ClusterRole/$MODEL-shared, Secret/kubecharm.first, Secret/kubecharm.second]}}
            "
        ));
    }
}

#[test]
fn owners_that_agree_do_not_keep_rewriting_each_other() {
    model_with_both().play(
        "
        - {update-status: {}, app: first}
        - {update-status: {}, app: second}
        - {update-status: {}, app: first}
        - expect: {status: active, wrote: []}
        - {update-status: {}, app: second}
        - {expect: {status: active, wrote: []}, app: second}
        ",
    );
}

#[test]
fn two_owners_upgrade_a_shared_crd_in_turn() {
    let mut model = model_with_both();
    model.play(
        "
        - {config: {schema: new}, app: first}
        - expect: {status: blocked, message: [second in $MODEL, .spec.versions]}
        - {update-status: {}, app: second}
        - {expect: {status: active}, app: second}
        ",
    );
    assert_eq!(schema(&model), "old");
    model.play(
        "
        - {config: {schema: new}, app: second}
        - {expect: {status: active}, app: second}
        - {update-status: {}, app: first}
        - expect: {status: active, same-uid: [Thing.$MODEL.example.com/job]}
        ",
    );
    assert_eq!(schema(&model), "new");
}

#[test]
fn a_blocked_owner_keeps_its_claim_and_goes_ahead_once_the_other_leaves() {
    let mut model = model_with_both();
    model.play(
        "
        - {config: {schema: new}, app: first}
        - {config: {removal-policy: delete-all}, app: second}
        - {remove: {}, app: second}
        - update-status
        - expect: {status: active, same-uid: [Thing.$MODEL.example.com/job]}
        ",
    );
    assert_eq!(schema(&model), "new");
}

#[test]
fn of_two_applications_that_disagree_and_install_at_once_one_blocks() {
    let mut model = model();
    let hooks = model.play(
        "
        - fault: {effect: 401}
        - {deploy: {trust: true, config: {schema: first}}, app: first}
        - {deploy: {trust: true, config: {schema: second}}, app: second}
        - clear-faults
        - race: [{name: config-changed, app: first}, {name: config-changed, app: second}]
        ",
    );
    let unit_that_is = |status: &str| {
        &hooks[hooks.len() - 2..]
            .iter()
            .find(|hook| hook.status.name == status)
            .unwrap()
            .unit
    };
    assert_ne!(unit_that_is("active"), unit_that_is("blocked"));
    assert_eq!(
        schema(&model),
        unit_that_is("active").trim_end_matches("/0")
    );
}

#[test]
fn the_training_operator_in_a_second_model_blocks_and_touches_nothing() {
    let mut first = root_model();
    first.play(DEPLOY);
    let objects = first.render(Path::new(ROOT), &[]);
    let states = |model: &Model| -> Vec<_> {
        let metadata = objects
            .keys()
            .map(|name| model.get(name)["metadata"].take());
        metadata
            .map(|metadata| ["uid", "generation", "labels"].map(|field| metadata[field].clone()))
            .collect()
    };
    let before = states(&first);

    let hooks = first.sibling().play(&format!(
        "[deploy: {{trust: true}}, expect: {{status: blocked, message: training-operator in {}}}, remove]",
        first.name()
    ));
    assert_eq!(hooks.iter().flat_map(|hook| hook.writes()).count(), 0);
    assert_eq!(states(&first), before);
    first.play("[update-status, expect: {status: active, wrote: []}]");
}
