//! The inventory is lost, damaged, too new, too large, or from an earlier release.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::{
    harness::{Charm, Model, ROOT},
    shop::{DEPLOY, INVENTORY, Shop},
};

const LOSE: &str = "delete: Secret/kubecharm.app";
const DAMAGE: &str =
    "patch: {object: Secret/kubecharm.app, merge: {data: {inventory.json.gz: AAAA}}}";

fn contents(model: &Model) -> Value {
    let stored = BASE64_STANDARD
        .decode(
            model.get(INVENTORY)["data"]["inventory.json.gz"]
                .as_str()
                .unwrap(),
        )
        .unwrap();
    serde_json::from_reader(GzDecoder::new(&stored[..])).unwrap()
}

#[test]
fn a_reconcile_rebuilds_it_and_still_prunes() {
    let mut shop = Shop::new("");
    shop.play(DEPLOY);
    for (mishap, edition) in [(LOSE, 2), (DAMAGE, 1)] {
        shop.play(&format!(
            "[{mishap}, config: {{edition: {edition}}}, expect: {{log: rebuilt, same-uid: [Deployment/shop]}}]"
        ));
        shop.assert_converged(&[&format!("edition={edition}")]);
    }
}

#[test]
fn it_is_rebuilt_even_if_no_object_keeps_its_name() {
    let map =
        |name: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    let charm = Charm::of_templates(&[("map.yaml", &map("old"))]);
    let mut model = charm.model();
    model.play(DEPLOY);
    for (mishap, old, new) in [(DAMAGE, "old", "new"), (LOSE, "new", "newer")] {
        charm.write("templates/map.yaml", &map(new));
        model.play(&format!(
            "[{mishap}, refresh, expect: {{present: [ConfigMap/{new}], absent: [ConfigMap/{old}]}}]"
        ));
    }
}

#[test]
fn a_removal_rebuilds_it_and_still_keeps_data() {
    for mishap in [LOSE, DAMAGE] {
        let mut shop = Shop::new("");
        shop.play(DEPLOY);
        let job = shop.add_job("Gadget", "job");
        // Nothing says any more that the namespace is of our making.
        shop.play(&format!(
            "
            - {mishap}
            - scale: 0
            - expect:
                present: [{job}, Namespace/$MODEL-annex]
                absent:
                  - Deployment/shop
                  - ConfigMap/$MODEL-annex/edition-1
                  - ValidatingWebhookConfiguration/$MODEL-1
                  - CustomResourceDefinition/widgets.$MODEL.example.com
            "
        ));
    }
}

#[test]
fn a_newer_format_blocks_and_changes_nothing() {
    let mut shop = Shop::new("");
    shop.play(DEPLOY);
    let hooks = shop.play(
        "
        - patch: {object: Secret/kubecharm.app, merge: {stringData: {format: '2'}}}
        - config: {edition: 2, removal-policy: delete-all}
        - expect: {status: blocked, message: [format 2, newer]}
        - scale: 0
        - expect: {log: format 2}
        ",
    );
    assert_eq!(hooks.iter().flat_map(|hook| hook.writes()).count(), 0);
}

#[test]
fn one_that_would_be_too_large_is_refused_before_any_write() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut role = || {
        let name: String = (0..250).map(|_| rng.alphanumeric()).collect();
        format!(
            "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: r{name}}}}}\n"
        )
    };
    // Their names alone would fit, but not with the digests that applying them adds.
    let roles: String = (0..4200).map(|_| role()).collect();
    let hooks = Charm::of_templates(&[("roles.yaml", &roles)]).model().play(
        "
        - fault: {effect: 401}
        - deploy: {trust: true}
        - clear-faults
        - update-status
        - expect: {status: blocked, message: 1 MiB}
        ",
    );
    assert_eq!(hooks.iter().flat_map(|hook| hook.writes()).count(), 0);
}

/// The fixture is what the first release left in a cluster. Never regenerate it.
#[test]
fn format_1_is_opened_whole_pruned_from_and_torn_down() {
    let restore = format!(
        "[apply: {{file: {ROOT}/tests/fixtures/inventory-v1.yaml, manager: kubecharm/inventory-v1/app}}]"
    );
    let mut shop = Shop::new("model: inventory-v1");
    shop.play(&restore);
    let mut expected = contents(&shop.model);

    // A charm that cannot render still records a new policy, and so writes back all that it read.
    shop.play(
        r#"[deploy: {trust: true, config: {removal-policy: keep-all, greeting: "a\nb"}}, expect: {status: blocked}]"#,
    );
    expected["policy"] = "keep-all".into();
    assert_eq!(contents(&shop.model), expected);

    shop.play("[config: {removal-policy: null, greeting: null, edition: 2}, expect: {never-shown: rebuil}]");
    shop.assert_converged(&["edition=2"]);
    shop.play("[scale: 0]");
    shop.assert_no_orphans();

    // This time no hook gets to rewrite it before the removal.
    shop.play("[fault: {effect: 401}, scale: 1, clear-faults]");
    shop.play(&restore);
    shop.play("[scale: 0, expect: {never-shown: rebuil}]");
    shop.assert_no_orphans();
}
