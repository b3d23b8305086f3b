//! Juju 4.0, which may remove a unit before its hook `remove` has run.

use serde_json::json;

use crate::{
    fixtures::*,
    harness::{Charm, Model},
    output::Run,
    shell::Shell,
};

const JUJU_4: &str = "juju-version: 4.0.15";
const DEFINITION: &str = "CustomResourceDefinition/things.$MODEL.test";
const CRON_JOB: &str = "{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: '0 0 1 1 *',
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: '$VALUE'}]} } } } } }";
const CLASS: &str =
    "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $MODEL}, value: 1}";

/// Objects that Juju's own clean-up misses: by their kind, their namespace, and their labels.
fn missed() -> [String; 4] {
    [
        CRON_JOB.into(),
        CLASS.into(),
        with_metadata(&config_map("elsewhere"), "namespace: $MODEL-extra"),
        with_metadata(
            &config_map("helms"),
            "labels: {app.kubernetes.io/managed-by: Helm}",
        ),
    ]
}
const MISSED: &str =
    "[CronJob/nightly, PriorityClass/$MODEL, ConfigMap/$MODEL-extra/elsewhere, ConfigMap/helms]";

fn with_data() -> Charm {
    let missed = missed();
    let mut objects: Vec<_> = missed.iter().map(String::as_str).collect();
    let ours = thing("ours");
    let kept = with_metadata(
        &CRON_JOB.replace("nightly", "kept"),
        "annotations: {kubecharm/keep: 'true'}",
    );
    objects.extend([CRD, NAMESPACE, CLAIM, &kept]);
    charm_of_steps(&[("", &objects), ("", &[&ours])])
}
const DATA: &str =
    "[Namespace/$MODEL-extra, PersistentVolumeClaim/data, CronJob/kept, Thing.$MODEL.test/users]";

/// Juju 4 refuses a refresh that adds an endpoint. So this application has no peers, and nothing holds Juju off.
fn refreshed_to(charm: &Charm) -> Model {
    let metadata = "{name: app, summary: s, description: d}";
    charm.write_archive(
        "old.charm",
        &[("metadata.yaml", metadata), ("dispatch", "#!/bin/sh")],
    );
    let mut model = charm.model_with(JUJU_4);
    let pack = ["pack", "--no-lint", "--no-peer-endpoint", "-o"];
    charm
        .command()
        .args(pack)
        .arg(charm.path().join("new.charm"))
        .succeeds();
    model.play(
        "
        - deploy: {charm: old.charm, trust: true}
        - refresh: {charm: .}
        - expect: {refused: '\"kubecharm-peers\" do not exist', hooks: []}
        - refresh: {charm: new.charm}
        - expect: {status: active}
        ",
    );
    model
}

fn in_use(remove_hook: &str) -> Model {
    let mut model = refreshed_to(&with_data());
    create(&mut model, &thing("users"));
    model.play(&format!(
        "[model: {{remove-hook: {remove_hook}}}, update-status, expect: {{wrote: [], present: {MISSED}}}]"
    ));
    model
}

#[test]
fn ordinary_objects_go_and_data_stays_when_remove_is_skipped_or_cut_short() {
    for (remove_hook, hooks) in [("skipped", "[]"), ("cut-short", "[stop, remove]")] {
        let mut model = in_use(remove_hook);
        model.play(&format!(
            "[remove, expect: {{hooks: {hooks}, absent: {MISSED}, within: 60s}}, expect: {{present: {DATA}}}]"
        ));
        // The command line knows that the application is gone, and finishes its removal.
        let shell = Shell::new(model.dir(), &model);
        assert_eq!(
            shell.report("status --app app", 0)["application"]["torn-down"],
            true
        );
        shell.report("down --app app --yes", 0);
        model.play(&format!(
            "[expect: {{absent: [Thing.$MODEL.test/ours], present: [{DEFINITION}, Thing.$MODEL.test/users]}}]"
        ));
    }
}

#[test]
fn removal_and_scaling_to_zero_end_as_under_juju_3_also_after_the_agent_has_restarted() {
    let (workload, ours) = ("Deployment/web", "Secret/kubecharm.app");
    let policies = [
        (
            "keep-data",
            format!("absent: [{workload}, {DEFINITION}, {ours}]"),
        ),
        (
            "keep-all",
            format!("present: [{workload}, {DEFINITION}, {ours}]"),
        ),
        (
            "delete-all",
            format!("absent: [{workload}, {DEFINITION}, {ours}]"),
        ),
    ];
    for (policy, outcome) in policies {
        for ending in [
            "remove",
            "replace-pod, remove",
            "scale: 2, refresh, scale: 0",
        ] {
            charm(&[CRD, &deployment()]).model_with(JUJU_4).play(&format!(
                "[deploy: {{trust: true, config: {{removal-policy: {policy}}}}}, {ending}, expect: {{{outcome}}}]"
            ));
        }
    }
}

#[test]
fn the_peers_that_hold_juju_off_are_not_the_authors_concern() {
    let charm = charm(&[&deployment()]);
    charm.model_with(JUJU_4).play(
        "
        - deploy: {trust: true, units: 2}
        - expect: {unit: 0, hooks: [install, leader-elected, config-changed, start]}
        - replace-pod: {unit: 1}
        - scale: 1
        - expect: {status: active, present: [Deployment/web]}
        ",
    );
    // A revision without manifests keeps the endpoint, or Juju would refuse it.
    let mut model = deployed_with(&charm, JUJU_4);
    charm.write(
        "charm.yaml",
        "{name: app, summary: s, description: d, steps: []}",
    );
    model.play("[refresh, expect: {status: active, absent: [Deployment/web]}]");
    charm.write(
        "charm.yaml",
        "{name: app, summary: s, description: d, steps: [], peers: {kubecharm-peers: any}}",
    );
    charm
        .command()
        .arg("render")
        .fails_with("adds the endpoint `kubecharm-peers` itself");
}

#[test]
fn nothing_is_tied_to_jujus_objects_once_it_is_kept_or_shared() {
    let loose = "{metadata: {ownerReferences: null}}";
    let tied = "{metadata: {ownerReferences: [{kind: ClusterRole}]}}";
    let class = CLASS.replace("$MODEL", "tied-or-shared");
    let object = "PriorityClass/tied-or-shared";
    let mut model = deployed_with(&charm(&[&class]), JUJU_4);
    model.play(&format!(
        r#"
        - expect: {{objects: {{{object}: {tied}}}}}
        - config: {{value: "two\nlines", removal-policy: keep-all}}
        - expect: {{objects: {{{object}: {loose}}}}}
        - config: {{value: null, removal-policy: null}}
        - expect: {{objects: {{{object}: {tied}}}}}
        "#
    ));
    let mut second = model.sibling();
    second.play(&format!(
        "[deploy: {{trust: true}}, expect: {{status: active, objects: {{{object}: {loose}}}}}]"
    ));
    model.play("[update-status, remove]");
    second.play(&format!(
        "[update-status, expect: {{same-uid: [{object}]}}]"
    ));
}

#[test]
fn what_is_kept_by_hand_or_holds_anothers_keys_outlives_a_skipped_remove() {
    let objects = [CRON_JOB, &config_map("kept"), &config_map("mixed")];
    let mut model = refreshed_to(&charm(&objects));
    let keep = "merge: {metadata: {annotations: {kubecharm/keep: 'true'}}}";
    model.play(&format!(
        "
        - patch: {{object: CronJob/nightly, {keep}}}
        - patch: {{object: ConfigMap/kept, {keep}}}
        - patch: {{object: ConfigMap/mixed, manager: user, merge: {{data: {{theirs: a}}}}}}
        - update-status
        - expect: {{objects: {{CronJob/nightly: {{metadata: {{ownerReferences: null}}}}}}}}
        - remove
        - expect: {{hooks: [], present: [CronJob/nightly, ConfigMap/kept, ConfigMap/mixed]}}
        "
    ));
    Shell::new(model.dir(), &model)
        .run("down --app typo --hand-over lightkube --yes")
        .fails_with("there is no application");
}

#[test]
fn without_peers_scaling_to_zero_leaves_the_workload_until_down_is_run() {
    let mut model = refreshed_to(&charm(&[&deployment()]));
    model.play("[scale: 0, expect: {hooks: [], present: [Deployment/web]}]");
    Shell::new(model.dir(), &model).report("down --app app --yes --even-under-juju", 0);
    model.play("[expect: {absent: [Deployment/web]}, scale: 1, expect: {status: active}]");
}

#[test]
fn a_predecessors_definition_is_shielded_without_waiting_for_remove() {
    let mut model = charm(&[&config_map("a")]).model_with(JUJU_4);
    let labels = format!(
        "labels: {{app.juju.is/created-by: app, app.kubernetes.io/managed-by: juju, model.juju.is/name: $MODEL,
          model.juju.is/id: {}}}",
        model.uuid()
    );
    create(&mut model, &with_metadata(CRD, &labels));
    model.play(
        r#"[deploy: {trust: true, config: {value: "two\nlines"}}, expect: {status: blocked}]"#,
    );
    create(&mut model, &thing("users"));
    model.play(&format!(
        "[remove, expect: {{hooks: [], present: [{DEFINITION}, Thing.$MODEL.test/users]}}]"
    ));
}

#[test]
fn a_secret_that_is_not_granted_blocks_with_the_command() {
    let charm = charm(&[&config_map("a")]);
    charm.write(
        "config.yaml",
        "options: {value: {default: a}, token: {type: secret, default: ''}}",
    );
    deployed_with(&charm, JUJU_4).play(
        "
        - secret: {name: api, content: {token: abcd}, grant: false}
        - config: {token: 'secret:api'}
        - expect: {status: blocked, message: juju grant-secret}
        ",
    );
}

#[test]
fn a_refresh_may_not_drop_a_peer_endpoint_and_a_unit_has_no_private_address() {
    let spec = |peers: &str| {
        format!(
            "{{name: app, summary: s, description: d, requires: {{db: any}}, {peers}
              relations: {{db: {{}}}}, steps: [{{name: a, when: relations.db, templates: [a.j2]}}]}}"
        )
    };
    let keys = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a},
      data: {keys: {{ relations.db[0].units.values() | map('list') | list | tojson | text }} } }";
    let addresses = ["egress-subnets", "ingress-address", "private-address"];
    for (version, addresses) in [(JUJUS[0], &addresses[..]), (JUJUS[1], &addresses[..2])] {
        let charm = Charm::new(&[
            ("charm.yaml", &spec("peers: {cluster: any},")),
            ("templates/a.j2", keys),
        ]);
        let mut model = deployed_with(&charm, &format!("juju-version: {version}"));
        model.play("[integrate: db]");
        let keys = model.get("ConfigMap/a")["data"]["keys"].clone();
        let keys: serde_json::Value = serde_json::from_str(keys.as_str().unwrap()).unwrap();
        assert_eq!(keys, json!([addresses]));
        charm.write("charm.yaml", &spec(""));
        model.play(
            "[refresh, {juju: 3, expect: {status: active}}, {juju: 4, expect: {refused: 'app:cluster'}}]",
        );
    }
}

#[test]
fn a_unit_with_storage_removes_the_application_before_its_agent_can_crash() {
    let charm = charm(&[CRD]);
    let spec = "{name: app, summary: s, description: d, autoescape: false, storage: {data: {type: filesystem}},
      steps: [{name: all, templates: ['*']}]}";
    charm.write("charm.yaml", spec);
    charm.model_with(JUJU_4).play(&format!(
        "
        - deploy: {{trust: true, units: 2}}
        - model: {{remove-hook: skipped}}
        - scale: 1
        - expect: {{present: [{DEFINITION}]}}
        - remove
        - expect: {{hooks: [data-storage-detaching], absent: [{DEFINITION}, Secret/kubecharm.app]}}
        "
    ));
}

#[test]
fn a_claim_outlasts_the_object_of_ours_that_a_user_made_its_owner() {
    let charm = charm(&[CRON_JOB]);
    for mut model in [refreshed_to(&charm), deployed_with(&charm, JUJU_4)] {
        let claim = owned_by(CLAIM, &model.get("CronJob/nightly"));
        create(&mut model, &claim);
        model.play("[remove, sleep: 5s]");
        let claim = model.get("PersistentVolumeClaim/data");
        let has_owner = !claim["metadata"]["ownerReferences"].is_null();
        assert_eq!(claim["metadata"]["deletionTimestamp"], json!(null));
        // Either the hook has kept the owner, or the garbage collector has let go of the claim.
        assert_eq!(model.find("CronJob/nightly").is_some(), has_owner);
    }
}
