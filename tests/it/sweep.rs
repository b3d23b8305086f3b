//! What survives each removal policy, with and without Juju's own clean-up.

use serde_json::json;

use crate::{fixtures::*, harness::Model};

const DEFINITION: &str = "CustomResourceDefinition/things.$MODEL.test";
const INSTANCE: &str = "Thing.$MODEL.test/users";
const WORKLOAD: &str = "Deployment/web";

fn in_use(version: &str, policy: &str) -> Model {
    let mut model = charm(&[CRD, &deployment()]).model_with(&format!("juju-version: {version}"));
    model.play(&format!("[deploy: {{trust: true, config: {{removal-policy: {policy}}}}}, expect: {{status: active}}]"));
    create(&mut model, &thing("users"));
    model.play(&format!(
        "[expect: {{present: [{DEFINITION}, {INSTANCE}, {WORKLOAD}]}}]"
    ));
    model
}

#[track_caller]
fn expect_survivors(model: &mut Model, survivors: &[&str]) {
    let gone: Vec<_> = [DEFINITION, INSTANCE, WORKLOAD]
        .into_iter()
        .filter(|id| !survivors.contains(id))
        .collect();
    let (gone, kept) = (gone.join(", "), survivors.join(", "));
    model.play(&format!(
        "[expect: {{absent: [{gone}], present: [{kept}], same-uid: [{kept}]}}]"
    ));
}

/// `forced` is what survives a forced removal by a Juju that sweeps. An earlier one leaves everything.
fn check(policy: &str, survivors: &[&str], forced: &[&str]) {
    for version in ["3.6.9", "3.6.11", "3.6.14"] {
        let forced = if version == "3.6.9" {
            &[DEFINITION, INSTANCE, WORKLOAD]
        } else {
            forced
        };
        for (ending, survivors) in [
            ("scale: 0", survivors),
            ("remove", survivors),
            ("remove: {force: true}", forced),
        ] {
            println!("{policy}, Juju {version}, {ending}");
            let mut model = in_use(version, policy);
            model.play(&format!("[{ending}]"));
            expect_survivors(&mut model, survivors);
        }
    }
}

#[test]
fn keep_data_keeps_a_users_instance_however_the_application_ends() {
    check(
        "keep-data",
        &[DEFINITION, INSTANCE],
        &[DEFINITION, INSTANCE],
    );
}

#[test]
fn keep_all_keeps_everything_however_the_application_ends() {
    check(
        "keep-all",
        &[DEFINITION, INSTANCE, WORKLOAD],
        &[DEFINITION, INSTANCE, WORKLOAD],
    );
}

#[test]
fn delete_all_leaves_nothing_unless_an_old_juju_is_forced() {
    check("delete-all", &[], &[]);
}

#[test]
fn a_webhook_does_not_outlive_its_backend_however_the_application_ends() {
    let configuration = "ValidatingWebhookConfiguration/$MODEL";
    for version in JUJUS {
        for (policy, outcome) in [("keep-data", "absent"), ("keep-all", "present")] {
            // A forced end can leave Juju's own role, so `destroy-model` must find it by the labels too.
            let labels = match policy {
                "keep-all" => "{app.juju.is/created-by: null}",
                _ => {
                    "{app.juju.is/created-by: app, app.kubernetes.io/managed-by: juju, model.juju.is/name: $MODEL}"
                }
            };
            let charm = charm(&[&deployment(), SERVICE, &webhook("", "configmaps")]);
            charm.model_with(&format!("juju-version: {version}")).play(&format!(
                "
                - deploy: {{trust: true, config: {{removal-policy: {policy}}}}}
                - update-status
                - expect: {{wrote: [], objects: {{{configuration}: {{metadata: {{labels: {labels}}}}}}}}}
                - remove: {{force: true}}
                - expect: {{{outcome}: [{WORKLOAD}, {configuration}], within: 60s}}
                "
            ));
        }
    }
}

#[test]
fn a_policy_set_while_blocked_governs_jujus_sweep() {
    let cases: [(_, _, &[&str]); 4] = [
        ("delete-all", "keep-data", &[DEFINITION, INSTANCE]),
        ("delete-all", "misspelt", &[DEFINITION, INSTANCE]),
        ("keep-data", "keep-all", &[DEFINITION, INSTANCE, WORKLOAD]),
        ("keep-all", "delete-all", &[]),
    ];
    for (before, after, survivors) in cases {
        let mut model = in_use("3.6.11", before);
        model.play(r#"[config: {value: "two\nlines"}, expect: {status: blocked}]"#);
        model.play(&format!(
            "[config: {{removal-policy: {after}}}, expect: {{status: blocked}}, remove: {{force: true}}]"
        ));
        expect_survivors(&mut model, survivors);
    }
}

#[test]
fn labels_that_juju_adds_or_overwrites_are_not_drift() {
    let labelled = with_metadata(
        &config_map("a"),
        "labels: {app.kubernetes.io/managed-by: spark}",
    );
    deployed_with(&charm(&[&labelled]), "juju-version: 3.6.11").play(
        "
        - update-status
        - expect:
            wrote: []
            objects:
              ConfigMap/a: {metadata: {labels: {app.kubernetes.io/managed-by: juju, app.juju.is/created-by: app}}}
        - config: {value: second}
        - expect: {status: active, never-shown: conflict}
        - scale: 0
        - expect: {absent: [ConfigMap/a]}
        ",
    );
}

#[test]
fn what_a_forced_removal_leaves_is_taken_up_again() {
    let mut model = in_use("3.6.9", "keep-data");
    model.play("[remove: {force: true}, deploy: {trust: true}, expect: {status: active}]");
    expect_survivors(&mut model, &[DEFINITION, INSTANCE, WORKLOAD]);
    model.play("[remove]");
    expect_survivors(&mut model, &[DEFINITION, INSTANCE]);
}

#[test]
fn an_object_that_turns_create_only_is_shielded_from_then_on() {
    let charm = charm(&[&config_map("a")]);
    let mut model = deployed(&charm);
    write_step(
        &charm,
        0,
        &[&with_metadata(
            &config_map("a"),
            "annotations: {kubecharm/create-only: 'true'}",
        )],
    );
    model.play(
        "
        - refresh: {config: {value: second}}
        - update-status
        - expect: {wrote: [], objects: {ConfigMap/a: {metadata: {annotations: {kubecharm/keep: 'true'}}}}}
        - remove: {force: true}
        - expect: {objects: {ConfigMap/a: {data: {key: first}}}}
        ",
    );
}

#[test]
fn an_object_that_was_create_only_for_a_while_is_updated_and_removed_again() {
    let mut model = deployed(&charm(&[&config_map("a")]));
    for (settings, value) in [
        ("create-only: true", "first"),
        ("keep: true", "second"),
        ("", "second"),
    ] {
        let revision = charm_of_steps(&[(settings, &[&config_map("a")])]);
        model.play(&format!(
            "[refresh: {{charm: {}, config: {{value: second}}}}, expect: {{objects: {{ConfigMap/a: {{data: {{key: {value}}}}}}}}}]",
            revision.path().display()
        ));
    }
    model.play("[scale: 0, expect: {absent: [ConfigMap/a]}]");
}

#[test]
fn the_definition_of_a_kept_object_is_shielded_even_under_delete_all() {
    charm_of_steps(&[("", &[CRD]), ("keep: true", &[&thing("users")])]).model().play(&format!(
        "
        - deploy: {{trust: true, config: {{removal-policy: delete-all}}}}
        - update-status
        - expect: {{status: active, wrote: []}}
        - remove: {{force: true}}
        - expect: {{objects: {{{DEFINITION}: {{metadata: {{deletionTimestamp: null}}}}}}, present: [{INSTANCE}]}}
        "
    ));
}

#[test]
fn a_predecessors_definition_in_use_outlives_a_charm_that_never_applied_it() {
    let mut model = charm(&[CRD, &config_map("a")]).model();
    let labels = format!(
        "labels: {{app.juju.is/created-by: app, app.kubernetes.io/managed-by: juju, model.juju.is/name: $MODEL,
          model.juju.is/id: {}}}",
        model.uuid()
    );
    create(&mut model, &with_metadata(CRD, &labels));
    create(&mut model, &thing("users"));
    model.play(r#"[deploy: {trust: true, config: {value: "two\nlines"}}, expect: {status: blocked}, remove]"#);
    let live = json!({DEFINITION: {"metadata": {"deletionTimestamp": null, "labels": {"app.juju.is/created-by": null}}}});
    model.play(&json!([{"expect": {"objects": live, "present": [INSTANCE]}}]).to_string());
}
