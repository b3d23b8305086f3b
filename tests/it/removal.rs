//! The order of removal, and what it does when things are not as it left them.

use crate::fixtures::*;

/// Juju's own clean-up would hide what the charm leaves.
const UNSWEPT: &str = "juju-version: 3.6.9";

#[test]
fn every_prefix_of_a_removal_is_safe() {
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}";
    let hook = webhook("", "pods");
    let steps: [(_, &[&str]); 2] = [
        ("", &[CRD, &thing("ours"), &hook]),
        ("", &[account, SERVICE, &deployment()]),
    ];
    let hooks = deployed(&charm_of_steps(&steps)).play("[remove]");
    let deletions = hooks
        .iter()
        .flat_map(|hook| hook.writes())
        .filter(|write| write.method == "DELETE");
    let kinds: Vec<_> = deletions
        .map(|deletion| deletion.path.rsplit('/').nth(1).unwrap())
        .collect();
    let expected = "things validatingwebhookconfigurations deployments services serviceaccounts \
                    customresourcedefinitions secrets";
    assert_eq!(kinds.join(" "), expected);
}

#[test]
fn removal_needs_no_render_and_covers_every_revision_and_namespace() {
    let elsewhere = with_metadata(&config_map("$MODEL"), "namespace: default");
    let charm = charm(&[CRD, &thing("ours"), &elsewhere, &webhook("", "pods")]);
    let mut model = deployed_with(&charm, UNSWEPT);
    write_step(&charm, 0, &["{{ undefined_name }}"]);
    model.play(
        "
        - refresh
        - expect: {status: blocked, present: [ConfigMap/default/$MODEL]}
        - delete: CustomResourceDefinition/things.$MODEL.test
        - expect: {absent: [CustomResourceDefinition/things.$MODEL.test]}
        - remove
        - expect: {absent: [ConfigMap/default/$MODEL, ValidatingWebhookConfiguration/$MODEL, Secret/kubecharm.app]}
        ",
    );
}

#[test]
fn jujus_own_objects_are_never_deleted() {
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}";
    let service = "{apiVersion: v1, kind: Service, metadata: {name: app, annotations: {a: b}}}";
    deployed(&charm_of_steps(&[(OPTIONAL, &[account, service])])).play(
        "
        - expect: {present: [ServiceAccount/app, Service/app]}
        - config: {enabled: false}
        - expect: {status: active, same-uid: [ServiceAccount/app, Service/app]}
        - config: {enabled: true}
        - scale: 0
        - expect: {same-uid: [ServiceAccount/app, Service/app], absent: [Secret/kubecharm.app]}
        ",
    );
}

#[test]
fn a_finalizer_is_named_never_stripped_and_keeps_its_controller() {
    let mut model = charm(&[CRD, &thing("ours"), &deployment()])
        .model_with(&format!("{UNSWEPT}, timeout-scale: 0.05"));
    model.play(
        "
        - deploy: {trust: true}
        - patch: {object: Thing.$MODEL.test/ours, merge: {metadata: {finalizers: [example.com/hold]}}}
        - remove
        - expect:
            log: [left Thing/ours, example.com/hold]
            present: [Deployment/web, CustomResourceDefinition/things.$MODEL.test]
            objects: {Thing.$MODEL.test/ours: {metadata: {finalizers: [example.com/hold]}}}
        ",
    );
}

#[test]
fn a_terminating_definition_does_not_count_as_applied() {
    let mut model = deployed_with(&charm(&[CRD]), "timeout-scale: 0.1");
    create(
        &mut model,
        &with_metadata(&thing("users"), "finalizers: [example.com/hold]"),
    );
    model.play(
        "
        - delete: CustomResourceDefinition/things.$MODEL.test
        - sleep: 200ms
        - update-status
        - expect: {status: waiting, message: still being deleted}
        - patch: {object: Thing.$MODEL.test/users, merge: {metadata: {finalizers: null}}}
        - expect: {absent: [CustomResourceDefinition/things.$MODEL.test], within: 30s}
        - hook: config-changed
        - expect: {status: active, present: [CustomResourceDefinition/things.$MODEL.test]}
        ",
    );
}

#[test]
fn a_webhook_that_cannot_be_deleted_keeps_its_backend() {
    deployed_with(
        &charm(&[&webhook("", "pods"), SERVICE, &deployment()]),
        UNSWEPT,
    )
    .play(
        "
        - fault: {effect: 403, method: DELETE, path: validatingwebhookconfigurations}
        - remove
        - expect: {log: left ValidatingWebhookConfiguration, present: [Service/web, Deployment/web]}
        ",
    );
}

#[test]
fn removal_goes_on_past_an_ordinary_failure() {
    deployed_with(&charm(&[&config_map("a"), SERVICE]), UNSWEPT).play(
        "
        - fault: {effect: 403, path: services}
        - remove
        - expect: {log: left Service/web, present: [Service/web, Secret/kubecharm.app], absent: [ConfigMap/a]}
        ",
    );
}

#[test]
fn someone_elses_object_of_the_same_name_stays() {
    let mut model = deployed(&charm(&[&config_map("a")]));
    model.play("[delete: ConfigMap/a]");
    create(&mut model, &config_map("a"));
    model.play("[remove, expect: {same-uid: [ConfigMap/a]}]");
}

#[test]
fn our_own_dead_webhook_does_not_stop_a_removal() {
    let guard = webhook("$MODEL.test", "things").replace("CREATE", "DELETE");
    let charm = charm(&[CRD, SERVICE, &guard, &thing("one")]);
    deployed_with(&charm, "webhook-admission: true, juju-version: 3.6.9")
        .play("[sleep: 1s, remove, expect: {absent: [Service/web, CustomResourceDefinition/things.$MODEL.test]}]");
}
