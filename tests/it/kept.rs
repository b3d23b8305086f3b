//! Whatever a report calls kept, and whatever is someone else's, is still there afterwards.

use serde_json::json;

use crate::{
    fixtures::*,
    harness::{Charm, Model},
    output::Run,
    proofs::restore,
    shell::{Shell, assert_shows, outcomes},
};

fn secret(name: &str, metadata: &str, data: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, {metadata} }}, stringData: {{ {data} }} }}"
    )
}

/// An application, and a copy of its namespace with all marks, in the second model.
fn original_and_copy(charm: &Charm) -> [(Model, Shell); 2] {
    let original = charm.model();
    let copy = original.sibling();
    let shells = [&original, &copy].map(|model| Shell::new(charm.path(), model));
    shells[0].report("up", 0);
    for object in ["ConfigMap/a", "Secret/kubecharm.app"] {
        restore(&copy, &original.get(object), copy.name());
    }
    let [first, second] = shells;
    [(original, first), (copy, second)]
}

#[test]
fn what_is_kept_is_detached_from_an_owner_that_goes() {
    let keys = secret("keys", "annotations: {kubecharm/keep: 'true'}", "a: b");
    let charm = charm_of_steps(&[
        ("", &[CRD, &keys]),
        ("", &[&config_map("owner"), &deployment()]),
    ]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    let owner = model.get("ConfigMap/owner");
    let pod = &model.list("Pod", "")[0]["metadata"];
    let through_a_pod =
        json!([{"apiVersion": "v1", "kind": "Pod", "name": pod["name"], "uid": pod["uid"]}]);
    model.play(&format!("[patch: {{object: Secret/keys, merge: {{metadata: {{ownerReferences: {through_a_pod}}}}}}}]"));
    create(&mut model, &owned_by(&thing("users"), &owner));
    create(
        &mut model,
        &owned_by(&thing("spawned"), &owner).replace("\"uid\"", "\"controller\":true,\"uid\""),
    );

    let plan = shell.run("down").fails_with("pass --yes");
    assert_shows(
        &plan,
        &["delete ConfigMap/owner", "Thing/spawned goes with it"],
    );
    assert_shows(&plan, &["keep Secret/keys"]);
    shell.run("down --yes").succeeds();
    model.play(
        "
        - expect:
            absent: [ConfigMap/owner, Thing.$MODEL.test/spawned]
            objects:
              Secret/keys: {metadata: {ownerReferences: null}}
              Thing.$MODEL.test/users: {metadata: {ownerReferences: null}}
            within: 90s
        ",
    );
}

#[test]
fn taking_the_original_down_twice_spares_its_copy() {
    let charm = charm(&[&config_map("a")]);
    let [(original, first), (copy, second)] = original_and_copy(&charm);
    first.report("down --yes", 0);
    first.report("down --yes", 0);
    assert_eq!(original.find("ConfigMap/a"), None);
    copy.get("ConfigMap/a");
    assert_eq!(
        outcomes(&second.report("down --yes", 0)),
        ["deleted ConfigMap/a"]
    );
}

#[test]
fn a_copy_changes_and_goes_without_touching_its_original() {
    for is_original_down in [false, true] {
        let charm = charm(&[&config_map("a")]);
        let [(original, first), (copy, second)] = original_and_copy(&charm);
        if is_original_down {
            first.report("down --yes --removal-policy keep-all", 0);
        }
        let before = original.get("ConfigMap/a");
        second.report("up --set value=other", 0);
        assert_eq!(copy.get("ConfigMap/a")["data"]["key"], "other");
        assert_eq!(
            outcomes(&second.report("down --yes", 0)),
            ["deleted ConfigMap/a"]
        );
        assert_eq!(original.get("ConfigMap/a"), before);
    }
}

#[test]
fn a_flag_is_honoured_as_a_boolean_prints_and_an_unclear_one_deletes_nothing() {
    let flagged = with_metadata(&config_map("a"), "annotations: {kubecharm/keep: '$VALUE'}");
    charm(&[&flagged, &config_map("b"), &config_map("c")]).model().play(
        "
        - deploy: {trust: true, config: {value: perhaps}}
        - expect: {status: blocked, message: 'kubecharm/keep of ConfigMap/a must be \"true\" or \"false\"'}
        - config: {value: 'True'}
        - patch: {object: ConfigMap/b, merge: {metadata: {annotations: {kubecharm/keep: please}}}}
        - patch: {object: ConfigMap/c, merge: {metadata: {annotations: {kubecharm/keep: 'False'}}}}
        - remove
        - expect: {present: [ConfigMap/a, ConfigMap/b], absent: [ConfigMap/c]}
        ",
    );
}

#[test]
fn only_our_key_leaves_a_users_secret() {
    let mut model = charm_of_steps(&[(OPTIONAL, &[&secret("theirs", "", "ours: b")])]).model();
    create(
        &mut model,
        "{apiVersion: v1, kind: Secret, metadata: {name: theirs}, data: {own: YQ==}}",
    );
    model.play(
        "
        - deploy: {trust: true}
        - expect: {objects: {Secret/theirs: {data: {own: YQ==, ours: Yg==}}}}
        - config: {enabled: false}
        - expect: {status: active, log: it holds keys of kubectl}
        - remove
        - expect: {same-uid: [Secret/theirs], objects: {Secret/theirs: {data: {own: YQ==, ours: null}}}}
        ",
    );
}

#[test]
fn space_around_a_removal_policy_or_another_choice_is_ignored() {
    let charm = charm(&[&config_map("a")]);
    let spec = std::fs::read_to_string(charm.path().join("charm.yaml")).unwrap();
    charm.write(
        "charm.yaml",
        &format!("{spec}validate: {{value: {{choices: [first, second]}}}}\n"),
    );
    charm.model().play(
        r#"
        - deploy: {trust: true, config: {removal-policy: "keep-all\n", value: "second\n"}}
        - expect: {status: active}
        - remove
        - expect: {objects: {ConfigMap/a: {data: {key: second}}}}
        "#,
    );
}

#[test]
fn what_is_kept_outlives_an_owner_that_is_recreated() {
    let job = with_metadata(
        &workload("Job", ""),
        "annotations: {kubecharm/recreate: 'true'}",
    );
    let mut model = deployed(&charm(&[CRD, &job]));
    let instance = owned_by(&thing("users"), &model.get("Job/web"));
    create(&mut model, &instance);
    model.play(
        "
        - config: {value: second}
        - expect: {status: active, objects: {Thing.$MODEL.test/users: {metadata: {ownerReferences: null}}}}
        ",
    );
}
